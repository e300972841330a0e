"""KEDA: an aggregated API, whose certificate the operator injects."""

from __future__ import annotations

from lab.api import Object
from lab.real.checks import eventually
from lab.real.cluster import NO_SUCH_IMAGE, USERS, Cluster, busybox_pod, dig
from lab.real.operator import Operator

_DEPLOYMENTS = f"/apis/apps/v1/namespaces/{USERS}/deployments"
_SCALED_OBJECTS = f"/apis/keda.sh/v1alpha1/namespaces/{USERS}/scaledobjects"
_AUTOSCALER = f"/apis/autoscaling/v2/namespaces/{USERS}/horizontalpodautoscalers/keda-hpa-worker"

# One worker for each pod of the Deployment `load`.
_SCALING = {
    "scaleTargetRef": {"name": "worker"},
    "pollingInterval": 2,
    "cooldownPeriod": 1,
    "triggers": [
        {"type": "kubernetes-workload", "metadata": {"podSelector": "app=load", "value": "1"}}
    ],
}


def _create_objects(cluster: Cluster) -> list[str]:
    for name in ("load", "worker"):
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": busybox_pod("sleep", "86400")}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        cluster.apply(f"{_DEPLOYMENTS}/{name}", "Deployment", spec=spec)
    cluster.apply(f"{_SCALED_OBJECTS}/worker", "ScaledObject", spec=_SCALING)
    eventually("KEDA makes an autoscaler", lambda: cluster.exists(_AUTOSCALER), True)
    return [f"{_SCALED_OBJECTS}/worker", _AUTOSCALER]


def _exercise(cluster: Cluster, name: str) -> None:
    def follow(what: str, replicas: int) -> None:
        cluster.patch(f"{_DEPLOYMENTS}/load/scale", {"spec": {"replicas": replicas}})
        worker = f"{_DEPLOYMENTS}/worker"
        eventually(what, lambda: dig(cluster.get(worker), "spec", "replicas"), replicas)

    # The operator scales between 0 and 1. Beyond that, the autoscaler asks the aggregated API.
    follow("KEDA scales the workers to 2, through its metrics API", 2)
    follow("it scales them to 0", 0)
    rival: Object = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "spec": _SCALING}
    rival["metadata"] = {"name": name}
    eventually(
        "its webhook refuses a second ScaledObject for them",
        lambda: "already managed by" in cluster.refusal(_SCALED_OBJECTS, rival),
        True,
    )


_PATIENT_PROBES = {
    "livenessProbe": {"timeoutSeconds": 10},
    "readinessProbe": {"timeoutSeconds": 10},
}
_REGISTRY, _REPOSITORY = NO_SUCH_IMAGE.split("/")

OPERATOR = Operator(
    name="keda",
    values={
        "image": {"pullPolicy": "IfNotPresent"},
        "operator": _PATIENT_PROBES,
        "metricsServer": _PATIENT_PROBES,
        "webhooks": _PATIENT_PROBES,
    },
    wrong_image={"image": {"keda": {"registry": _REGISTRY, "repository": _REPOSITORY}}},
    create_objects=_create_objects,
    exercise=_exercise,
)
