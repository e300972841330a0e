"""Trials that check and migrate many custom resources.

The bare client sends each object an empty patch, eight at a time, as Windlass does.
"""

from __future__ import annotations

import copy
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from lab import LabError
from lab.api import CRDS, DEPLOYMENTS, INSTALLATIONS, Client, Object, is_ready
from lab.bench import inputs, procfs
from lab.bench.rig import Figures, Rig, Subject, apply, bare_plane, profiled
from lab.waiting import poll
from lab.watch import Watch

# As many requests as Windlass has under way for one installation.
THREADS = 8


def thousand_objects(rig: Rig) -> Figures:
    return _migrate(rig, 1000)


def ten_thousand_objects(rig: Rig) -> Figures:
    return _migrate(rig, 10_000)


def bare_rewrite(_rig: Rig) -> Figures:
    """A client that lists 10,000 objects and sends each an empty patch. It checks nothing."""
    count, [installation] = 10_000, inputs.operators(1, 1)
    [crd] = installation["spec"]["crds"]
    with bare_plane() as plane:
        client = plane.client()
        client.create(CRDS, crd)
        poll("the CRD to be served", lambda: client.answers(collection(crd, "v1")))
        create_objects(client, crd, count)
        [old] = crd["spec"]["versions"]
        versions = [{**old, "storage": False}, _next_version(old)]
        client.patch(f"{CRDS}/{crd['metadata']['name']}", {"spec": {"versions": versions}})
        path = collection(crd, "v2")
        poll("the new version to be served", lambda: client.answers(f"{path}?limit=1"))

        def rewrite(item: Object) -> bool:
            patched = client.patch(f"{path}/{item['metadata']['name']}", {})
            return bool(patched["metadata"] != item["metadata"])

        with ThreadPoolExecutor(THREADS) as pool, profiled(plane) as profile:
            rewritten = sum(pool.map(rewrite, client.get(path)["items"]))
        if rewritten < 0.99 * count:
            raise LabError(f"only {rewritten} of {count} objects were rewritten")
        return _for_each(profile, count)


def interruptions(rig: Rig) -> Figures:
    """How soon Windlass acts on each kind of request while it migrates 10,000 objects."""
    with rig.windlass() as subject:
        installation = _populate(subject, 10_000)
        client, name = subject.plane.client(), installation["metadata"]["name"]
        own, key = f"{INSTALLATIONS}/{name}", f"{name}/{name}"
        with Watch(client, INSTALLATIONS) as status, Watch(client, DEPLOYMENTS) as deployments:

            def shows(reason: str) -> Callable[[], bool]:
                return lambda: status.objects[name]["status"]["conditions"][0]["reason"] == reason

            def seconds(act: Callable[[], object], watch: Watch, done: Callable[[], bool]) -> float:
                status.until("the migration", shows("MigratingStorage"), 900)
                act()
                start = time.monotonic()
                watch.until("Windlass to act", done)
                return time.monotonic() - start

            def edit(**spec: object) -> None:
                generation = client.patch(own, {"spec": spec})["metadata"]["generation"]
                status.until(
                    "the edit", lambda: status.objects[name]["metadata"]["generation"] >= generation
                )

            def live() -> Object:
                return deployments.objects.get(key, {})

            apply(subject.plane, inputs.as_list([installation]))
            uid = live()["metadata"]["uid"]
            figures = {
                "repair": seconds(
                    lambda: client.delete(f"/apis/apps/v1/namespaces/{name}/deployments/{name}"),
                    deployments,
                    lambda: live().get("metadata", {}).get("uid", uid) != uid,
                ),
                "suspend": seconds(lambda: edit(suspend=True), status, shows("Suspended")),
            }
            edit(suspend=False)
            figures["newer"] = seconds(
                lambda: edit(controllers=[{"name": name, "image": "example.com/newer:2"}]),
                deployments,
                lambda: "example.com/newer:2" in str(live()["spec"]),
            )
            figures["delete"] = seconds(
                lambda: client.delete(own), status, shows("CustomResourcesRemain")
            )
        return figures


def _populate(subject: Subject, count: int) -> Object:
    """Installs an operator with `count` objects, and returns its next release.

    That tightens the schema and replaces the only version with another.
    """
    [installation] = inputs.operators(1, 1)
    [crd] = installation["spec"]["crds"]
    subject.install([installation])
    create_objects(subject.plane.client(), crd, count)
    crd["spec"]["versions"] = [_next_version(*crd["spec"]["versions"])]
    return installation


def collection(crd: Object, version: str) -> str:
    return f"/apis/{inputs.GROUP}/{version}/namespaces/default/{crd['spec']['names']['plural']}"


def create_objects(client: Client, crd: Object, count: int) -> None:
    identity = {"apiVersion": f"{inputs.GROUP}/v1", "kind": crd["spec"]["names"]["kind"]}

    def create(index: int) -> None:
        thing = {**identity, "metadata": {"name": f"thing-{index}"}, "spec": {"size": index}}
        client.create(collection(crd, "v1"), thing)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(create, range(count)))


def _next_version(old: Object) -> Object:
    version = {**copy.deepcopy(old), "name": "v2"}
    fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["size"]["minimum"] = 0
    return version


def _for_each(profile: Figures, count: int) -> Figures:
    """A profile in milliseconds for each object."""
    return {f"{name}_ms": 1000 * seconds / count for name, seconds in profile.items()}


def _migrate(rig: Rig, count: int) -> Figures:
    with rig.windlass() as subject:
        installation = _populate(subject, count)
        client, messages = subject.plane.client(), set()

        with Watch(client, INSTALLATIONS) as watch:

            def upgraded() -> bool:
                [live] = watch.objects.values()
                messages.add(live["status"]["conditions"][0]["message"])
                return bool(live["metadata"]["generation"] > 1 and is_ready(live))

            with profiled(subject.plane) as profile:
                apply(subject.plane, inputs.as_list([installation]))
                watch.until("the migration", upgraded, 900)
        return {
            **_for_each(profile, count),
            "peak_mib": procfs.peak_mib(subject.pid),
            "reports": sum(message.endswith("objects") for message in messages),
        }
