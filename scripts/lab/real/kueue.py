"""Kueue: a conversion webhook between v1beta1 and v1beta2, and webhooks that fail closed."""

from __future__ import annotations

from lab.api import CRDS, has_condition
from lab.real.checks import eventually, expect
from lab.real.cluster import NO_SUCH_IMAGE, USERS, Cluster, busybox_pod, dig
from lab.real.operator import Operator

_OLD = "/apis/kueue.x-k8s.io/v1beta1"
_NEW = "/apis/kueue.x-k8s.io/v1beta2"
_FLAVOR = "resourceflavors/plain"
_QUEUE = "clusterqueues/shared"
_LOCAL_QUEUE = f"namespaces/{USERS}/localqueues/jobs"
_JOBS = f"/apis/batch/v1/namespaces/{USERS}/jobs"


def _create_objects(cluster: Cluster) -> list[str]:
    flavor = {"name": "plain", "resources": [{"name": "cpu", "nominalQuota": "1"}]}
    group = {"coveredResources": ["cpu"], "flavors": [flavor]}
    quota = {"namespaceSelector": {}, "resourceGroups": [group]}
    cluster.apply(f"{_OLD}/{_FLAVOR}", "ResourceFlavor")
    cluster.apply(f"{_OLD}/{_QUEUE}", "ClusterQueue", spec=quota)
    cluster.apply(f"{_NEW}/{_LOCAL_QUEUE}", "LocalQueue", spec={"clusterQueue": "shared"})
    return [f"{_NEW}/{path}" for path in (_FLAVOR, _QUEUE, _LOCAL_QUEUE)]


def _exercise(cluster: Cluster, name: str) -> None:
    _convert(cluster, name)
    _expect_migrated(cluster)
    _run_job(cluster, name)


def _convert(cluster: Cluster, name: str) -> None:
    """The field has another name in each version, so only the webhook can carry its value over."""

    def carry(source: str, field: str, target: str, renamed: str, value: str) -> None:
        def read_back() -> object:
            cluster.patch(f"{source}/{_QUEUE}", {"spec": {field: value}})
            return dig(cluster.get(f"{target}/{_QUEUE}"), "spec", renamed)

        eventually(f"Kueue's webhook converts {field} to {renamed}", read_back, value)

    carry(_OLD, "cohort", _NEW, "cohortName", f"{name}-up")
    carry(_NEW, "cohortName", _OLD, "cohort", f"{name}-down")


def _expect_migrated(cluster: Cluster) -> None:
    query = f"{CRDS}?labelSelector=app.kubernetes.io/name=kueue"
    stored = {
        crd["spec"]["names"]["kind"]: crd["status"]["storedVersions"]
        for crd in cluster.items(query)
    }
    mixed = {kind: versions for kind, versions in stored.items() if len(versions) > 1}
    expect(f"each kind has one stored version, ClusterQueue {stored['ClusterQueue'][0]}", mixed, {})


def _run_job(cluster: Cluster, name: str) -> None:
    pod = {**busybox_pod("true"), "restartPolicy": "Never"}
    pod["containers"][0]["resources"] = {"requests": {"cpu": "10m"}}
    metadata = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": "jobs"}}
    job = {"metadata": metadata, "spec": {"template": {"spec": pod}}}
    eventually("its webhook admits a Job", lambda: cluster.refusal(_JOBS, job), "")
    created = cluster.create(_JOBS, job)
    expect("it suspends the Job", created["spec"]["suspend"], True)
    workloads = f"workloads?labelSelector=kueue.x-k8s.io/job-uid={created['metadata']['uid']}"

    def outcome() -> list[tuple[str, bool]]:
        return [
            (dig(item, "status", "admission", "clusterQueue"), has_condition(item, "Finished"))
            for version in (_OLD, _NEW)
            for item in cluster.items(f"{version}/{workloads}")
        ]

    eventually(
        "its Workload is admitted and ends, in both versions", outcome, [("shared", True)] * 2
    )
    expect("the Job is complete", has_condition(cluster.get(f"{_JOBS}/{name}"), "Complete"), True)


OPERATOR = Operator(
    name="kueue",
    values={
        "controllerManager": {
            "manager": {
                "image": {"pullPolicy": "IfNotPresent"},
                "resources": {"requests": {"cpu": "100m"}},
            },
            "livenessProbe": {"timeoutSeconds": 10},
            "readinessProbe": {"timeoutSeconds": 10},
        }
    },
    wrong_image={"controllerManager": {"manager": {"image": {"repository": NO_SUCH_IMAGE}}}},
    create_objects=_create_objects,
    exercise=_exercise,
)
