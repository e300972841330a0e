"""Trials with many small operators.

kubectl applies what Windlass renders, an object at a time, while Windlass works on all at once.
Both are timed until every CRD is established and every Deployment available.
"""

from __future__ import annotations

import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Callable

from lab.api import CRDS, DEPLOYMENTS, JSON_PATCH, Client, Object, has_condition
from lab.bench import inputs, procfs
from lab.bench.rig import Figures, Rig, apply, bare_plane, profiled, rendered
from lab.control_plane import ControlPlane
from lab.watch import Watch

COUNT = 100
SHARED_CRDS = 10
BYSTANDERS = 5000


def windlass_install(rig: Rig) -> Figures:
    with rig.windlass() as subject:
        profile = subject.install(inputs.operators(COUNT, COUNT))
        return {
            **profile,
            "requests": len(subject.rest()),
            "mib": procfs.resident_mib(subject.pid),
        }


def kubectl_install(rig: Rig) -> Figures:
    with bare_plane() as plane:
        manifest = inputs.as_list(rendered(rig, plane, inputs.operators(COUNT, COUNT)))
        client = plane.client()
        with Watch(client, CRDS) as crds, Watch(client, DEPLOYMENTS) as deployments:
            with profiled(plane) as profile:
                apply(plane, manifest)
                crds.until_all(COUNT, lambda crd: has_condition(crd, "Established"))
                deployments.until_all(COUNT, lambda each: has_condition(each, "Available"))
            return profile


def hundred_sharing(rig: Rig) -> Figures:
    return _sharing(rig, COUNT)


def thousand_sharing(rig: Rig) -> Figures:
    return _sharing(rig, 10 * COUNT)


def among_bystanders(rig: Rig) -> Figures:
    def crowd(plane: ControlPlane) -> None:
        client = plane.client()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda pair: client.create(*pair), inputs.bystanders(BYSTANDERS)))

    with rig.windlass(crowd) as subject:
        subject.install(inputs.operators(COUNT, COUNT))
        return {"mib": subject.memory_at_rest()}


def restart(rig: Rig) -> Figures:
    with rig.windlass() as subject:
        subject.install(inputs.operators(COUNT, COUNT))
        subject.rest()
        subject.controller.daemon.terminate()
        subject.controller.start()
        requests = subject.rest()
        return {"requests": len(requests), "writes": sum(each.is_write for each in requests)}


def repair(rig: Rig) -> Figures:
    with rig.windlass() as subject:
        subject.install(inputs.operators(COUNT, COUNT))
        subject.rest()
        client, repairs, applies = subject.plane.client(), [], []
        with Watch(client, DEPLOYMENTS) as watch:
            # Each Deployment is edited once: repeated edits would look like a contest.
            for name in map(inputs.operator_name, range(COUNT)):
                repairs.append(_repair(client, watch, name, name, lambda: None))
                applies.append(_bare_repair(client, watch, name))
        return {
            "apply_ms": 1000 * statistics.median(applies),
            "median_ms": 1000 * statistics.median(repairs),
            "p99_ms": 1000 * sorted(repairs)[math.ceil(0.99 * len(repairs)) - 1],
        }


def _sharing(rig: Rig, count: int) -> Figures:
    with rig.windlass() as subject:
        cpu = procfs.cpu_seconds(subject.pid)
        subject.install(inputs.operators(count, SHARED_CRDS))
        requests = subject.rest()
        return {
            "requests_each": len(requests) / count,
            "cpu_ms_each": 1000 * (procfs.cpu_seconds(subject.pid) - cpu) / count,
            "anonymous_mib": procfs.anonymous_mib(subject.pid),
            "mib": procfs.resident_mib(subject.pid),
        }


def _set_image(client: Client, namespace: str, name: str, image: str) -> Object:
    # An edit by any manager but kubectl's counts as a contesting controller, and is backed off.
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}?fieldManager=kubectl-edit"
    edit = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}
    return client.patch(path, [edit], JSON_PATCH)


def _bare_repair(client: Client, watch: Watch, name: str) -> float:
    """The same for a copy of the Deployment, which an apply restores right after the edit."""
    live, key = watch.objects[f"{name}/{name}"], f"{name}/bare"
    body = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "bare"},
        "spec": live["spec"],
    }
    restore = partial(client.force, f"/apis/apps/v1/namespaces/{name}/deployments/bare", body)
    restore()
    watch.until(
        f"the rollout of {key}", lambda: has_condition(watch.objects.get(key, {}), "Available")
    )
    return _repair(client, watch, name, "bare", restore)


def _repair(
    client: Client, watch: Watch, namespace: str, name: str, act: Callable[[], object]
) -> float:
    """Seconds from the answer to an edit until a watch shows it undone."""
    key = f"{namespace}/{name}"
    declared = watch.objects[key]["spec"]["template"]
    edited = _set_image(client, namespace, name, "example.com/edited:1")["metadata"]["generation"]
    start = time.monotonic()

    def restored() -> bool:
        live = watch.objects[key]
        return bool(
            live["metadata"]["generation"] > edited and live["spec"]["template"] == declared
        )

    def rolled_out() -> bool:
        live = watch.objects[key]
        return bool(live["status"]["observedGeneration"] == live["metadata"]["generation"])

    act()
    watch.until(f"the repair of {key}", restored)
    seconds = time.monotonic() - start
    watch.until(f"the rollout of {key}", rolled_out)
    return seconds
