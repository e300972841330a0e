"""A fleet of each real chart on every one of many simulated members.

The members validate nothing. Stored sizes are those of the installations as JSON and of their
Secrets, after the first rollout.
"""

from __future__ import annotations

import json
import secrets
import sys
from collections.abc import Iterator

from lab import windlass
from lab.api import INSTALLATIONS, NAMESPACES, Client, Object, is_ready
from lab.bench import charts, fleet, inputs, procfs
from lab.bench.rig import Figures, Rig, apply, profiled
from lab.members.front import Front
from lab.watch import Watch

SECRETS = f"{NAMESPACES}/{windlass.NAMESPACE}/secrets"
# What differs between the members, beside the passwords that charts make up.
OWN_PASSWORD = {
    "secret": {"name": "db-${cluster.name}", "key": "password"},
    "path": "auth.password",
}
OWN_VALUES = {
    "aws-load-balancer-controller": {"clusterName": "${cluster.name}"},
    "karpenter": {"settings": {"clusterName": "${cluster.name}"}},
}


def twenty_members(rig: Rig) -> Figures:
    return _estate(rig, 20)


def two_hundred_members(rig: Rig) -> Figures:
    return _estate(rig, 200)


def _estate(rig: Rig, members: int) -> Figures:
    names = fleet.NAMES[:members]
    with charts.published(rig, with_claims=True) as (address, releases), rig.windlass() as hub:
        front, client = Front.of_simulated(hub.plane), hub.plane.client()
        alone = procfs.resident_mib(hub.pid)
        fleet.join(hub, front, names)
        for name in names:
            password = {"password": secrets.token_hex(12)}
            client.create(SECRETS, {"metadata": {"name": f"db-{name}"}, "stringData": password})
        newest = {release.name: release for release in releases}
        with (
            Watch(client, f"{fleet.API}/fleetinstallations") as fleets,
            profiled(hub.plane) as profile,
        ):
            for done, release in enumerate(
                sorted(newest.values(), key=lambda each: "needs" in each.chart)
            ):
                print(release.name, end=" ", file=sys.stderr, flush=True)
                for item in _declaration(release, address):
                    apply(hub.plane, json.dumps(item))
                fleets.until_all(done + 1, is_ready, patience=1800)
        count, rest = members * len(newest), fleet.cost_at_rest(hub, front, members)
        return {
            **rest,
            **_stored(client, count),
            "seconds": profile["seconds"],
            "peak_mib": procfs.peak_mib(hub.pid),
            "kib_each": 1024 * (rest["mib"] - alone) / count,
            "cpu_ms_each": 1000 * profile["windlass"] / count,
            "api_ms_each": 1000 * profile["kube-apiserver"] / count,
        }


def _declaration(release: charts.Release, address: str) -> list[Object]:
    values, installation = charts.installation_of(release, address)
    template = installation["spec"]
    helm = template["sources"][0]["helm"]
    helm["values"] = OWN_VALUES.get(release.name, {})
    if release.name == "postgresql":
        helm["valuesFrom"].append(OWN_PASSWORD)
    rollout = {"maxConcurrent": fleet.MAX_CONCURRENT}
    spec = {"template": template, "placement": {"selector": {}}, "rollout": rollout}
    return [values, inputs.resource("FleetInstallation", release.name, spec)]


def _stored(client: Client, count: int) -> Figures:
    """A Secret counts with its data decoded, and all else as JSON."""
    own, revisions, shared = sum(map(_size, _paged(client, INSTALLATIONS))), 0, 0
    for secret in _paged(client, SECRETS):
        size = _size(secret) - sum(len(text) // 4 for text in secret["data"].values())
        if "windlass.dev/installation" in secret["metadata"].get("labels", {}):
            own += size
            revisions += size if secret["type"] == "windlass.dev/revision" else 0
        elif secret["type"].startswith("windlass.dev/"):
            shared += size
    return {
        "stored_kib_each": own / count / 1024,
        "revision_kib_each": revisions / count / 1024,
        "shared_mib": shared / 1024**2,
    }


def _size(item: Object) -> int:
    return len(json.dumps(item, separators=(",", ":")))


def _paged(client: Client, path: str) -> Iterator[Object]:
    page = client.get(f"{path}?limit=200")
    yield from page["items"]
    while token := page["metadata"].get("continue"):
        page = client.get(f"{path}?limit=200&continue={token}")
        yield from page["items"]
