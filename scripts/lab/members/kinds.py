"""What a simulated member serves: the built-in kinds of a real API server, and its own CRDs."""

from __future__ import annotations

import json
from dataclasses import dataclass

from lab.api import Client, Object

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"]


@dataclass(frozen=True, order=True)
class Kind:
    group: str
    version: str
    plural: str
    name: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".lstrip("/")


def built_in(client: Client) -> list[Kind]:
    roots = (json.loads(client.fetch(root, AGGREGATED)) for root in ("/api", "/apis"))
    return [
        Kind(
            group["metadata"].get("name", ""),
            version["version"],
            entry["resource"],
            entry["responseKind"]["kind"],
            entry["scope"] == "Namespaced",
        )
        for root in roots
        for group in root["items"]
        if group["metadata"].get("name") != "windlass.dev"
        for version in group["versions"]
        for entry in version["resources"]
    ]


def of_crd(crd: Object) -> list[Kind]:
    spec, names = crd["spec"], crd["spec"]["names"]
    served = (version["name"] for version in spec["versions"] if version["served"])
    namespaced = spec["scope"] == "Namespaced"
    return [
        Kind(spec["group"], name, names["plural"], names["kind"], namespaced) for name in served
    ]


def aggregated(kinds: list[Kind]) -> Object:
    groups: dict[str, dict[str, list[Object]]] = {}
    for kind in sorted(kinds):
        entry = {
            "resource": kind.plural,
            "responseKind": {"group": kind.group, "version": kind.version, "kind": kind.name},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "singularResource": kind.name.lower(),
            "verbs": _VERBS,
        }
        groups.setdefault(kind.group, {}).setdefault(kind.version, []).append(entry)
    items = [
        {
            "metadata": {"name": group},
            "versions": [
                {"version": version, "resources": resources, "freshness": "Current"}
                for version, resources in versions.items()
            ],
        }
        for group, versions in groups.items()
    ]
    return {"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items}


def of_group(kinds: list[Kind]) -> Object:
    versions = sorted({(kind.api_version, kind.version) for kind in kinds})
    listed = [{"groupVersion": whole, "version": version} for whole, version in versions]
    return {"apiVersion": "v1", "kind": "APIGroup", "name": kinds[0].group, "versions": listed}


def of_version(kinds: list[Kind]) -> Object:
    resources = [
        {"name": kind.plural, "kind": kind.name, "namespaced": kind.namespaced, "verbs": _VERBS}
        for kind in sorted(kinds)
    ]
    head = {"apiVersion": "v1", "kind": "APIResourceList"}
    return {**head, "groupVersion": kinds[0].api_version, "resources": resources}
