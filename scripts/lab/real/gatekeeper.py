"""Gatekeeper: hooks, a `crds` folder, a certificate that it injects, and CRDs that it makes."""

from __future__ import annotations

from lab.api import NAMESPACES
from lab.real.checks import eventually
from lab.real.cluster import NO_SUCH_IMAGE, USERS, Cluster, dig
from lab.real.operator import Operator

_TEMPLATE = "/apis/templates.gatekeeper.sh/v1/constrainttemplates/requiredlabel"
_CONSTRAINT = "/apis/constraints.gatekeeper.sh/v1beta1/requiredlabel/config-maps"
_CONFIG_MAPS = f"{NAMESPACES}/{USERS}/configmaps"
_REGO = """package requiredlabel
violation[{"msg": msg}] {
  not input.review.object.metadata.labels[input.parameters.label]
  msg := sprintf("lacks %v", [input.parameters.label])
}"""


def _create_objects(cluster: Cluster) -> list[str]:
    cluster.apply(f"{_CONFIG_MAPS}/policed", "ConfigMap")
    schema = {"type": "object", "properties": {"label": {"type": "string"}}}
    crd = {"names": {"kind": "RequiredLabel"}, "validation": {"openAPIV3Schema": schema}}
    target = {"target": "admission.k8s.gatekeeper.sh", "rego": _REGO}
    cluster.apply(_TEMPLATE, "ConstraintTemplate", spec={"crd": {"spec": crd}, "targets": [target]})
    _require(cluster, "owner")
    return [_TEMPLATE, _CONSTRAINT]


def _require(cluster: Cluster, label: str) -> None:
    kinds = [{"apiGroups": [""], "kinds": ["ConfigMap"]}]
    match = {"kinds": kinds, "namespaces": [USERS], "name": "policed*"}
    spec = {"match": match, "parameters": {"label": label}}
    cluster.apply(_CONSTRAINT, "RequiredLabel", spec=spec)


def _exercise(cluster: Cluster, label: str) -> None:
    def refusal(labels: dict[str, str]) -> str:
        metadata = {"name": "policed-too", "labels": labels}
        return cluster.refusal(_CONFIG_MAPS, {"metadata": metadata})

    def violations() -> list[tuple[str, str]]:
        found = dig(cluster.get(_CONSTRAINT), "status", "violations") or []
        return [(violation["name"], violation["message"]) for violation in found]

    _require(cluster, label)
    complaint = f"lacks {label}"
    eventually("Gatekeeper enforces the changed Constraint", lambda: complaint in refusal({}), True)
    eventually("it admits what complies", lambda: refusal({label: "yes"}), "")
    eventually("its audit finds the stored ConfigMap", violations, [("policed", complaint)])


_PATIENT_PROBES = {"livenessTimeout": 10, "readinessTimeout": 10}

OPERATOR = Operator(
    name="gatekeeper",
    values={
        "replicas": 1,
        "auditInterval": 10,
        "auditMatchKindOnly": True,
        "enableExternalData": False,
        "controllerManager": _PATIENT_PROBES,
        "audit": _PATIENT_PROBES,
    },
    wrong_image={"image": {"repository": NO_SUCH_IMAGE}},
    create_objects=_create_objects,
    exercise=_exercise,
)
