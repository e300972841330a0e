"""What each member cluster costs the hub, and how long a rollout of a small chart over all takes.

Where one real API server plays all the members, each member's objects have names of their own.
"""

from __future__ import annotations

import io
import json
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lab import repository
from lab.api import CRDS, DEPLOYMENTS, INSTALLATIONS, Client, Object, has_condition, is_ready
from lab.bench import inputs, procfs
from lab.bench.rig import Figures, Rig, Subject, bare_plane, profiled, rendered, timed_apply
from lab.control_plane import ControlPlane
from lab.members.front import Front
from lab.watch import Watch

MEMBERS = 500
MAX_CONCURRENT = 20
# Longer than a watch's term. With this many watches, the hub is never without a request.
SETTLE_SECONDS = 40
API = "/apis/windlass.dev/v1"
NAMES = [f"member{index}" for index in range(MEMBERS)]


def _chart(plane: ControlPlane, rig: Rig) -> bytes:
    """The small operator of the other scenarios, with the member's name for its own."""
    operator = inputs.operators(1, 1)[0]
    operator["spec"]["rbac"] = {"set": inputs.operator_name(0)}
    objects = plane.run(rig.program, "render", "-f", "-", stdin=json.dumps(operator))
    objects = objects.replace(f"{inputs.operator_name(0)}:1", "operator:{{ .Values.tag }}")
    name = inputs.operator_name(0)
    objects = objects.replace(name, "{{ .Values.name }}")
    files = {
        "Chart.yaml": "{apiVersion: v2, name: small, version: 1.0.0}",
        "templates/all.yaml": objects.replace(name.capitalize(), "{{ title .Values.name }}"),
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"small/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def _fleet(address: str, values: Object, overrides: list[Object]) -> Object:
    chart = {"repository": address, "plainHTTP": True, "chart": "small", "version": "1.0.0"}
    canary = {"name": "canary", "selector": {"matchLabels": {"tier": "canary"}}, "maxConcurrent": 1}
    spec = {
        "template": {"namespace": "home", "sources": [{"helm": {**chart, "values": values}}]},
        "placement": {"selector": {}},
        "overrides": overrides,
        "rollout": {"maxConcurrent": MAX_CONCURRENT, "waves": [canary]},
    }
    return inputs.resource("FleetInstallation", "fleet", spec)


def _own_namespace(name: str) -> Object:
    rename = {"op": "replace", "path": "/metadata/name", "value": f"{name}-home"}
    patch = {"target": {"kind": "Namespace", "name": "home"}, "patch": [rename]}
    return {"cluster": name, "patches": [patch]}


def join(hub: Subject, front: Front, names: list[str]) -> None:
    members = [item for name in names for item in inputs.member(name, front.kubeconfig(name))]
    members[1]["metadata"]["labels"] = {"tier": "canary"}
    timed_apply(hub.plane, inputs.as_list(members), f"{API}/memberclusters", len(names), is_ready)


def cost_at_rest(hub: Subject, front: Front, members: int) -> Figures:
    time.sleep(SETTLE_SECONDS / 2)
    cpu = procfs.cpu_seconds(hub.pid)
    time.sleep(SETTLE_SECONDS)
    return {
        "mib": procfs.resident_mib(hub.pid),
        "connections_each": procfs.connections(hub.pid, front.port) / members,
        "cores": (procfs.cpu_seconds(hub.pid) - cpu) / SETTLE_SECONDS,
    }


def _roll_out(hub: Subject, fleet: Object, names: list[str]) -> Figures:
    """Until the installations on these members are Ready with the fleet's tag."""
    tag, awaited = fleet["spec"]["template"]["sources"][0]["helm"]["values"]["tag"], set(names)

    def is_done(installation: Object) -> bool:
        spec = installation["spec"]
        has_tag = spec["sources"][0]["helm"]["values"]["tag"] == tag
        return bool(has_tag and spec["cluster"] in awaited and is_ready(installation))

    return timed_apply(hub.plane, inputs.as_list([fleet]), INSTALLATIONS, len(names), is_done)


def _named(stage: str, figures: Figures) -> Figures:
    return {f"{stage}_{name}": value for name, value in figures.items()}


def fleet(rig: Rig) -> Figures:
    with ControlPlane() as member, rig.windlass() as hub:
        front, alone = Front.of_real(member), procfs.resident_mib(hub.pid)

        def cost(stage: str) -> Figures:
            figures = cost_at_rest(hub, front, MEMBERS)
            return _named(stage, {**figures, "kib_each": 1024 * (figures["mib"] - alone) / MEMBERS})

        def roll_out(stage: str, fleet: Object) -> Figures:
            with profiled(member) as there:
                figures = _roll_out(hub, fleet, NAMES)
            return _named(stage, {**figures, **_named("member", there)})

        join(hub, front, NAMES)
        figures, overrides = cost("bare"), [_own_namespace(name) for name in NAMES]
        files = repository.of_charts({("small", "1.0.0"): _chart(member, rig)})
        with repository.served(files) as address:
            first, second = (
                _fleet(address, {"name": "${cluster.name}", "tag": tag}, overrides)
                for tag in (1, 2)
            )
            figures.update(roll_out("install", first))
            figures.update(cost("installed"))
            return {**figures, **roll_out("upgrade", second)}


def bare_fleet(rig: Rig) -> Figures:
    """A client that makes the same writes to the members, as many at a time, and no others."""
    with bare_plane() as plane:
        operator = inputs.operators(1, 1)[0]
        operator["spec"]["rbac"] = {"set": inputs.operator_name(0)}
        client, text = plane.client(), json.dumps(rendered(rig, plane, [operator]))

        def roll_out(member: str, tag: int) -> None:
            name = inputs.operator_name(0)
            own = text.replace(f"{name}:1", f"operator:{tag}").replace(name, member)
            for item in json.loads(own.replace(name.capitalize(), member.capitalize())):
                if tag == 1 or item["kind"] == "Deployment":
                    _apply(client, item)

        def is_done(deployment: Object, tag: int) -> bool:
            is_seen = deployment.get("status", {}).get("observedGeneration") == tag
            return is_seen and has_condition(deployment, "Available")

        figures: Figures = {}
        for tag, stage in [(1, "install"), (2, "upgrade")]:
            with Watch(client, CRDS) as crds, Watch(client, DEPLOYMENTS) as deployments:
                pool = ThreadPoolExecutor(MAX_CONCURRENT)
                with pool, profiled(plane) as profile:
                    list(pool.map(roll_out, NAMES, [tag] * MEMBERS))
                    crds.until_all(MEMBERS, lambda crd: has_condition(crd, "Established"))
                    deployments.until_all(MEMBERS, partial(is_done, tag=tag))
            figures.update(_named(stage, profile))
        return figures


def _apply(client: Client, item: Object) -> None:
    api, metadata = item["apiVersion"], item["metadata"]
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    root = f"/apis/{api}" if "/" in api else f"/api/{api}"
    client.force(f"{root}{scope}/{item['kind'].lower()}s/{metadata['name']}", item)


def tenth_silent(rig: Rig) -> Figures:
    """Simulated members. Each tenth stops answering just before an upgrade."""
    silent = NAMES[5::10]
    others = [name for name in NAMES if name not in silent]
    with rig.windlass() as hub:
        front = Front.of_simulated(hub.plane)
        join(hub, front, NAMES)
        files = repository.of_charts({("small", "1.0.0"): _chart(hub.plane, rig)})
        with repository.served(files) as address:

            def roll_out(tag: int, awaited: list[str]) -> Figures:
                return _roll_out(hub, _fleet(address, {"name": "small", "tag": tag}, []), awaited)

            figures = _named("install", roll_out(1, NAMES))
            figures.update(_named("upgrade", roll_out(2, NAMES)))
            for name in silent:
                front.silence(name)
            figures.update(_named("silent", roll_out(3, others)))
            return {
                **figures,
                "upgrade_ms_each": 1000 * figures["upgrade_seconds"] / MEMBERS,
                "silent_ms_each": 1000 * figures["silent_seconds"] / len(others),
            }
