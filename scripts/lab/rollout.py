"""The status that the real controllers and a kubelet would give a workload. No I/O."""

from __future__ import annotations

import hashlib
import json

from lab import tools
from lab.api import Object

HOLD = "simulator.windlass.dev/hold"


def is_left_alone(workload: Object) -> bool:
    metadata = workload["metadata"]
    return HOLD in metadata.get("annotations", {}) or "deletionTimestamp" in metadata


def broken_container(workload: Object) -> Object | None:
    """The first container whose image cannot be pulled, unless no pod would run it."""
    if workload["spec"].get("replicas") == 0:
        return None
    pod = workload["spec"]["template"]["spec"]
    containers: list[Object] = pod.get("initContainers", []) + pod["containers"]
    return next((entry for entry in containers if "broken" in entry.get("image", "")), None)


def status_change(kind: str, workload: Object, now: str) -> Object | None:
    """A merge patch for the status, or None when it is as it should be."""
    wanted = _STATUS[kind](workload, broken_container(workload) is None, now)
    current = workload.get("status", {})
    if all(_essence(value) == _essence(current.get(field)) for field, value in wanted.items()):
        return None
    return wanted


def patched_webhooks(job: Object) -> list[str]:
    """The configurations that a Job of kube-webhook-certgen gives a `caBundle`."""
    arguments = job["spec"]["template"]["spec"]["containers"][0].get("args") or []
    return [word.partition("=")[2] for word in arguments if word.startswith("--webhook-name=")]


def stuck_pod(kind: str, workload: Object, container: Object) -> Object:
    """A pod that waits for the container's image. It passes Pod Security `restricted`."""
    metadata = workload["metadata"]
    name, image = container["name"], container["image"]
    template = workload["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": metadata["name"]}
    privileges = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
    return {
        "metadata": {
            "name": f"{metadata['name'][:200]}-{_digest([metadata['uid'], template])}",
            "labels": template["metadata"].get("labels", {}),
            "ownerReferences": [
                {**owner, "uid": metadata["uid"], "controller": True, "blockOwnerDeletion": True}
            ],
        },
        "spec": {
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": name, "image": image, "securityContext": privileges}],
        },
        "status": {
            "phase": "Pending",
            "containerStatuses": [
                {"name": name, "image": image, "ready": False, "state": {"waiting": waiting}}
            ],
        },
    }


def _deployment(workload: Object, healthy: bool, now: str) -> Object:
    replicas = workload["spec"]["replicas"]
    available = replicas if healthy else 0
    availability = "MinimumReplicasAvailable" if healthy else "MinimumReplicasUnavailable"
    progress = "NewReplicaSetAvailable" if healthy else "ReplicaSetUpdated"
    return {
        "observedGeneration": workload["metadata"]["generation"],
        "replicas": replicas,
        "updatedReplicas": replicas,
        "readyReplicas": available,
        "availableReplicas": available,
        "unavailableReplicas": replicas - available,
        "conditions": [
            {**_condition("Available", healthy, availability, now), "lastUpdateTime": now},
            {**_condition("Progressing", True, progress, now), "lastUpdateTime": now},
        ],
    }


def _stateful_set(workload: Object, healthy: bool, _now: str) -> Object:
    replicas = workload["spec"]["replicas"]
    available = replicas if healthy else 0
    revision = f"{workload['metadata']['name']}-{_digest(workload['spec']['template'])}"
    previous = workload.get("status", {}).get("currentRevision", revision)
    current = revision if healthy else previous
    return {
        "observedGeneration": workload["metadata"]["generation"],
        "replicas": replicas,
        "updatedReplicas": replicas,
        "currentReplicas": replicas if current == revision else 0,
        "readyReplicas": available,
        "availableReplicas": available,
        "currentRevision": current,
        "updateRevision": revision,
    }


def _daemon_set(workload: Object, healthy: bool, _now: str) -> Object:
    nodes = 1
    available = nodes if healthy else 0
    return {
        "observedGeneration": workload["metadata"]["generation"],
        "desiredNumberScheduled": nodes,
        "currentNumberScheduled": nodes,
        "updatedNumberScheduled": nodes,
        "numberReady": available,
        "numberAvailable": available,
        "numberUnavailable": nodes - available,
    }


def _job(workload: Object, healthy: bool, now: str) -> Object:
    spec, status = workload["spec"], workload.get("status", {})
    kinds = {entry["type"] for entry in status.get("conditions", []) if entry["status"] == "True"}
    if spec.get("suspend") or kinds & {"Complete", "Failed"}:
        return {}
    # Newer API servers accept a final condition only beside the interim one that precedes it.
    if healthy:
        conditions, reason = ["SuccessCriteriaMet", "Complete"], "CompletionsReached"
        result = {"succeeded": spec.get("completions", 1), "completionTime": now}
        if tools.kubernetes_version().startswith("1.30."):
            # This release alone refuses the interim condition on a Job that is not indexed.
            conditions.remove("SuccessCriteriaMet")
    else:
        conditions, reason = ["FailureTarget", "Failed"], "BackoffLimitExceeded"
        result = {"failed": 1}
    return {
        **result,
        "startTime": status.get("startTime", now),
        "active": 0,
        "ready": 0,
        "conditions": [_condition(kind, True, reason, now) for kind in conditions],
    }


_STATUS = {
    "Deployment": _deployment,
    "StatefulSet": _stateful_set,
    "DaemonSet": _daemon_set,
    "Job": _job,
}


def _condition(kind: str, holds: bool, reason: str, now: str) -> Object:
    return {"type": kind, "status": str(holds), "reason": reason, "lastTransitionTime": now}


def _essence(value: object) -> object:
    """Leaves out the times of conditions, and zeros, which the API server omits."""
    if isinstance(value, list):
        return [(entry["type"], entry["status"], entry.get("reason")) for entry in value]
    return value or None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
