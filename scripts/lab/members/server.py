"""`python -m lab.members.server KUBECONFIG PORT` plays any number of members, over plain HTTP.

A member's name is the first part of the path, and it exists from its first request on. The API
server in KUBECONFIG lends its version and its built-in kinds. After `POST /NAME/silence`, a member
answers nothing more and closes no connection.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from lab.api import MERGE_PATCH, Client, Object
from lab.members import kinds, store
from lab.members.kinds import Kind
from lab.members.store import Member, Stored

Answer = tuple[int, bytes]
_HEAD = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\n"


@dataclass
class Request:
    method: str
    path: list[str]
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes

    @property
    def wants_whole(self) -> bool:
        return "PartialObjectMetadata" not in self.headers.get("accept", "")


def _document(value: Object) -> Answer:
    return 200, json.dumps(value).encode()


def _failure(code: int, reason: str, name: str = "") -> Answer:
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code}
    return code, _document(
        {**status, "reason": reason, "message": reason, "details": {"name": name}}
    )[1]


class Server:
    def __init__(self, lender: Client) -> None:
        self._version = lender.get("/version")
        self._built_in = kinds.built_in(lender)
        self._members: dict[str, Member] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                request = await _read(reader)
                name = request.path.pop(0)
                if name not in self._members:
                    self._members[name] = Member(self._built_in)
                member = self._members[name]
                if member.is_silent:
                    await reader.read()
                    return
                if answer := await self._answer(member, request, writer):
                    head = _HEAD + b"Content-Length: %d\r\n\r\n"
                    writer.write(head % (answer[0], len(answer[1])) + answer[1])

    async def _answer(
        self, member: Member, request: Request, writer: asyncio.StreamWriter
    ) -> Answer | None:
        path = request.path
        if path == ["silence"]:
            member.is_silent = True
            return _document({})
        if path == ["version"]:
            return _document(self._version)
        place = ["", *path[1:]] if path[0] == "api" else path[1:]
        if len(place) < 3:
            return _discover(member, place)
        group, version, *rest = place
        namespace = rest[1] if len(rest) > 2 else ""
        plural, name = [*rest[2 if namespace else 0 :], ""][:2]
        kind = member.kinds.get((group, version, plural))
        if kind is None:
            return _failure(404, "NotFound")
        if request.method != "GET":
            return _write(member, kind, request, namespace, name)
        if name:
            found = member.get(kind, namespace, name)
            return (
                (200, found.text(request.wants_whole)) if found else _failure(404, "NotFound", name)
            )
        return await _list_or_watch(member, kind, request, namespace, writer)


async def _read(reader: asyncio.StreamReader) -> Request:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    method, target, _ = first.split(" ")
    headers = {key.lower(): value for key, _, value in (line.partition(": ") for line in lines)}
    body, address = (
        await reader.readexactly(int(headers.get("content-length", 0))),
        urlsplit(target),
    )
    path = [unquote(part) for part in address.path.split("/") if part]
    return Request(method, path, dict(parse_qsl(address.query)), headers, body)


def _discover(member: Member, place: list[str]) -> Answer:
    served = member.kinds.values()
    if place in ([], [""]):
        return _document(
            kinds.aggregated([kind for kind in served if bool(kind.group) != bool(place)])
        )
    found = [kind for kind in served if [kind.group, kind.version][: len(place)] == place]
    describe = kinds.of_group if len(place) == 1 else kinds.of_version
    return _document(describe(found)) if found else _failure(404, "NotFound")


def _write(member: Member, kind: Kind, request: Request, namespace: str, name: str) -> Answer:
    body: Object = json.loads(request.body or "{}")
    if kind.name == "SelfSubjectAccessReview":
        return _document({"status": {"allowed": True}})
    metadata = body.get("metadata", {})
    old = member.get(kind, namespace, name or metadata.get("name", ""))
    is_merge = request.headers.get("content-type") == MERGE_PATCH
    if old is None and (is_merge or request.method == "DELETE"):
        return _failure(404, "NotFound", name)
    if old and request.method == "DELETE":
        member.delete(kind, old)
        return _document({"kind": "Status", "status": "Success"})
    if old and (
        request.method == "POST"
        or metadata.get("resourceVersion") not in (None, old.metadata["resourceVersion"])
    ):
        return _failure(409, "Conflict", name)
    if old and is_merge:
        body = store.merged(old.parsed(), body)
    if namespace:
        body["metadata"]["namespace"] = namespace
    return 200, member.put(kind, body, "dryRun" in request.query).text(request.wants_whole)


async def _list_or_watch(
    member: Member, kind: Kind, request: Request, namespace: str, writer: asyncio.StreamWriter
) -> Answer | None:
    query, collection = request.query, member.collection(kind)
    fits = store.selection(
        namespace, query.get("labelSelector", ""), query.get("fieldSelector", "")
    )
    if "watch" not in query:
        present = (
            each for each in collection.objects.values() if not each.is_deleted and fits(each)
        )
        items = b",".join(each.text(request.wants_whole) for each in present)
        head = f'"apiVersion":"{kind.api_version}","kind":"{kind.name}List"'.encode()
        return 200, b'{%b,"metadata":{"resourceVersion":"%d"},"items":[%b]}' % (
            head,
            member.version,
            items,
        )

    def tell(stored: Stored) -> None:
        if fits(stored) and not writer.is_closing():
            change = b"DELETED" if stored.is_deleted else b"MODIFIED"
            event = b'{"type":"%b","object":%b}\n' % (change, stored.text(request.wants_whole))
            writer.write(b"%x\r\n%b\r\n" % (len(event), event))

    writer.write(_HEAD % 200 + b"Transfer-Encoding: chunked\r\n\r\n")
    since = int(query.get("resourceVersion", 0))
    versions = (
        (int(each.metadata["resourceVersion"]), each) for each in collection.objects.values()
    )
    for _, stored in sorted(
        (pair for pair in versions if pair[0] > since), key=lambda pair: pair[0]
    ):
        tell(stored)
    collection.watchers.add(tell)
    await asyncio.sleep(int(query.get("timeoutSeconds", 30)))
    collection.watchers.remove(tell)
    if not member.is_silent:
        writer.write(b"0\r\n\r\n")
    return None


async def _run(kubeconfig: Path, port: int) -> None:
    server = Server(Client(kubeconfig))
    listener = await asyncio.start_server(server.serve, "127.0.0.1", port, backlog=4096)
    print("started", flush=True)
    await listener.serve_forever()


if __name__ == "__main__":
    # Searching millions of stored values for cycles would take longer than serving them.
    gc.disable()
    asyncio.run(_run(Path(sys.argv[1]), int(sys.argv[2])))
