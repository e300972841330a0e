"""One simulated member's objects. Nothing is validated, and all is ready at once."""

from __future__ import annotations

import base64
import json
import re
import time
import uuid
from dataclasses import dataclass, field
from typing import Any, Callable

from lab import rollout
from lab.api import Object
from lab.members import kinds
from lab.members.kinds import Kind

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")
# Members hold the same large texts, so each is kept once.
_TEXTS: dict[bytes, bytes] = {}


@dataclass
class Stored:
    metadata: Object
    # All else, as JSON.
    rest: bytes
    is_deleted: bool = False

    def text(self, whole: bool) -> bytes:
        metadata = json.dumps(self.metadata).encode()
        if whole:
            return b'{"metadata":%b,%b' % (metadata, self.rest[1:])
        head = b'"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata"'
        return b'{%b,"metadata":%b}' % (head, metadata)

    def parsed(self) -> Object:
        whole: Object = json.loads(self.text(True))
        return whole


@dataclass
class Collection:
    objects: dict[tuple[str, str], Stored] = field(default_factory=dict)
    watchers: set[Callable[[Stored], None]] = field(default_factory=set)


class Member:
    def __init__(self, built_in: list[Kind]) -> None:
        self.kinds = {(kind.group, kind.version, kind.plural): kind for kind in built_in}
        self.version = 1
        self.is_silent = False
        self._collections: dict[tuple[str, str], Collection] = {}
        for name in ("default", "kube-system"):
            self.put(self.kinds["", "v1", "namespaces"], {"metadata": {"name": name}})

    def collection(self, kind: Kind) -> Collection:
        return self._collections.setdefault((kind.group, kind.plural), Collection())

    def get(self, kind: Kind, namespace: str, name: str) -> Stored | None:
        found = self.collection(kind).objects.get((namespace, name))
        return found if found and not found.is_deleted else None

    def put(self, kind: Kind, body: Object, dry_run: bool = False) -> Stored:
        """Replaces the object, but for what the API server owns."""
        metadata, now = body["metadata"], time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        metadata.setdefault("name", f"{metadata.get('generateName')}{self.version}")
        old = self.get(kind, metadata.get("namespace", ""), metadata["name"])
        known = old.metadata if old else {"uid": str(uuid.uuid4()), "creationTimestamp": now}
        manager = {"manager": "windlass", "operation": "Apply", "time": now, "fieldsV1": {}}
        self.version += not dry_run
        metadata.update(
            uid=known["uid"],
            creationTimestamp=known["creationTimestamp"],
            generation=old.metadata["generation"] + 1 if old else 1,
            resourceVersion=str(self.version),
            managedFields=[{**manager, "apiVersion": kind.api_version}],
        )
        _settle(kind, body, now)
        rest = {**body, "apiVersion": kind.api_version, "kind": kind.name}
        del rest["metadata"]
        text = json.dumps(rest).encode()
        if dry_run:
            return Stored(metadata, text)
        if kind.name == "CustomResourceDefinition":
            self.kinds.update(
                {(new.group, new.version, new.plural): new for new in kinds.of_crd(body)}
            )
        if kind.name == "Job":
            self._fill_ca_bundles(body)
        written = self._announce(kind, Stored(metadata, _TEXTS.setdefault(text, text)))
        if "status" in body:
            # A real controller would report in a write of its own.
            self.version += 1
            self._announce(
                kind, Stored({**metadata, "resourceVersion": str(self.version)}, written.rest)
            )
        return written

    def delete(self, kind: Kind, old: Stored) -> None:
        self.version += 1
        metadata = {**old.metadata, "resourceVersion": str(self.version)}
        self._announce(kind, Stored(metadata, old.rest, is_deleted=True))

    def _announce(self, kind: Kind, new: Stored) -> Stored:
        collection = self.collection(kind)
        collection.objects[new.metadata.get("namespace", ""), new.metadata["name"]] = new
        for tell in collection.watchers:
            tell(new)
        return new

    def _fill_ca_bundles(self, job: Object) -> None:
        for name in rollout.patched_webhooks(job):
            for role in ("validating", "mutating"):
                kind = self.kinds[
                    "admissionregistration.k8s.io", "v1", f"{role}webhookconfigurations"
                ]
                if found := self.get(kind, "", name):
                    body = found.parsed()
                    for webhook in body["webhooks"]:
                        webhook["clientConfig"]["caBundle"] = base64.b64encode(
                            b"simulated"
                        ).decode()
                    self.put(kind, body)


def _settle(kind: Kind, body: Object, now: str) -> None:
    def holding(*names: str) -> list[Object]:
        return [{"type": name, "status": "True"} for name in names]

    if kind.name in _WORKLOADS and kind.group in ("apps", "batch"):
        if kind.name in _WORKLOADS[:2]:
            body["spec"].setdefault("replicas", 1)
        body.pop("status", None)
        body["status"] = rollout.status_change(kind.name, body, now) or {}
    elif kind.name == "APIService":
        body["status"] = {"conditions": holding("Available")}
    elif kind.name == "CustomResourceDefinition":
        stored = [version["name"] for version in body["spec"]["versions"] if version["storage"]]
        conditions = holding("NamesAccepted", "Established")
        body["status"] = {
            "conditions": conditions,
            "storedVersions": stored,
            "acceptedNames": body["spec"]["names"],
        }


def merged(base: Any, patch: Any) -> Any:
    """The result of a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def selection(namespace: str, labels: str, fields: str) -> Callable[[Stored], bool]:
    """Selectors of equality and existence. Of fields, only the name is known."""
    terms = re.findall(r"(!?)([^,=!]+)(!?=?)([^,]*)", labels)
    names = re.findall(r"metadata\.name=([^,]*)", fields)

    def fits(stored: Stored) -> bool:
        metadata = stored.metadata
        own = metadata.get("labels") or {}
        return (
            namespace in ("", metadata.get("namespace"))
            and all(metadata["name"] == name for name in names)
            and all(
                (own.get(key) == value) == (sign == "=") if sign else (key in own) != bool(lacks)
                for lacks, key, sign, value in terms
            )
        )

    return fits
