"""A local copy of a collection, kept current by list and watch."""

from __future__ import annotations

import http.client
import json
import time
from typing import Callable
from urllib.parse import urlencode

from lab import LabError
from lab.api import CONNECTION_ERRORS, ApiError, Client, Object


def key_of(item: Object) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    metadata = item["metadata"]
    return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))


class Watch:
    """Reads events only when asked, in the caller's thread, so no hand-over blurs a timing."""

    def __init__(self, client: Client, path: str, selector: str = "") -> None:
        self.objects: dict[str, Object] = {}
        self._client = client
        self._path = path
        self._query = {"labelSelector": selector}
        self._connection = client.connect()
        self._stream: http.client.HTTPResponse | None = None

    def __enter__(self) -> Watch:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def advance(self, timeout: float | None = None) -> list[str]:
        """Waits for a change and returns the keys that it may have touched."""
        try:
            if self._stream is None:
                self._open()
                return list(self.objects)
            self._connection.sock.settimeout(timeout)
            line = self._stream.readline()
            event = json.loads(line) if line.endswith(b"\n") else None
            if event and event["type"] != "ERROR":
                return [self._record(event["type"], event["object"])]
        except (ApiError, *CONNECTION_ERRORS):
            # The API server is down or restarting; it must not be spun on.
            time.sleep(0.1)
        self._close()
        return []

    def until(self, what: str, condition: Callable[[], bool], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise LabError(f"timed out after {timeout:g} s waiting for {what}")
            self.advance(remaining)

    def until_all(self, count: int, done: Callable[[Object], bool], patience: float = 300) -> None:
        """Waits for `count` objects to be done, for as long as more of them keep finishing."""
        finished = {key for key, item in self.objects.items() if done(item)}
        most, deadline = len(finished), time.monotonic() + patience
        while len(finished) < count:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                stuck = (item for key, item in self.objects.items() if key not in finished)
                raise LabError(
                    f"only {len(finished)} of {count} in {self._path} finished; another has "
                    f"the status {json.dumps(next(stuck, {}).get('status'))[:2000]}"
                )
            for key in self.advance(remaining):
                if key in self.objects and done(self.objects[key]):
                    finished.add(key)
                else:
                    finished.discard(key)
            if len(finished) > most:
                most, deadline = len(finished), time.monotonic() + patience

    def _open(self) -> None:
        listing = self._client.get(f"{self._path}?{urlencode(self._query)}")
        version = listing["metadata"]["resourceVersion"]
        path = f"{self._path}?{urlencode({**self._query, 'watch': 1, 'resourceVersion': version})}"
        self._connection.request("GET", path, headers=self._client.headers)
        response = self._connection.getresponse()
        if response.status != 200:
            raise ApiError(f"GET {path}", response.status, response.read())
        self.objects = {key_of(item): item for item in listing["items"]}
        self._stream = response

    def _record(self, change: str, item: Object) -> str:
        key = key_of(item)
        if change == "DELETED":
            self.objects.pop(key, None)
        else:
            self.objects[key] = item
        return key

    def _close(self) -> None:
        self._connection.close()
        self._stream = None
