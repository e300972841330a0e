"""Windlass's requests, as the API server recorded them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from lab import windlass
from lab.api import Object

_WRITES = {"create", "update", "patch", "delete", "deletecollection"}


@dataclass(frozen=True)
class Request:
    is_write: bool
    group: str
    resource: str
    namespace: str
    name: str

    def is_bookkeeping(self) -> bool:
        """Whether it concerns status, Events or stored revisions, and so no managed object."""
        own = self.group == "windlass.dev" or self.namespace == windlass.NAMESPACE
        return own or self.resource == "events"


class AuditLog:
    def __init__(self, path: Path, user: str = windlass.USER) -> None:
        self._user = user
        self._path = path
        self._offset = 0

    def read(self) -> list[Request]:
        """The requests since the last call, without renewals of the Lease and of watches."""
        with self._path.open("rb") as log:
            log.seek(self._offset)
            # The last line may be half written.
            lines, newline, _ = log.read().rpartition(b"\n")
        self._offset += len(lines) + len(newline)
        events = map(json.loads, lines.splitlines())
        return [_request(event) for event in events if _counts(event, self._user)]


def _counts(event: Object, user: str) -> bool:
    # A watch is logged twice: when it starts, and when it ends.
    stage = "ResponseStarted" if event["verb"] == "watch" else "ResponseComplete"
    return bool(
        event["stage"] == stage
        and event["user"].get("username") == user
        and event.get("objectRef", {}).get("resource") != "leases"
        and not event["requestURI"].endswith("&timeoutSeconds=30")
    )


def _request(event: Object) -> Request:
    target = event.get("objectRef", {})
    group = target.get("apiGroup", "")
    dry_run = "dryRun" in parse_qs(urlsplit(event["requestURI"]).query)
    # An access review is a question that is sent as a create; nothing is stored.
    stores = event["verb"] in _WRITES and not dry_run and group != "authorization.k8s.io"
    names = (target.get(field, "") for field in ("resource", "namespace", "name"))
    return Request(stores, group, *names)
