"""Files, and Helm charts among them, served over HTTP."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def served(files: dict[str, bytes], host: str = "127.0.0.1") -> Iterator[str]:
    """Yields the address under which each file has its name."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            content = files.get(self.path[1:])
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def of_charts(archives: dict[tuple[str, str], bytes]) -> dict[str, bytes]:
    """The files of a Helm repository with these archives, by chart and version."""
    files: dict[str, bytes] = {}
    entries: dict[str, list[object]] = {}
    for (name, version), archive in archives.items():
        file, digest = f"{name}-{version}.tgz", hashlib.sha256(archive).hexdigest()
        release = {"name": name, "version": version, "digest": digest, "urls": [file]}
        entries.setdefault(name, []).append(release)
        files[file] = archive
    return {**files, "index.yaml": json.dumps({"apiVersion": "v1", "entries": entries}).encode()}
