"""A small Kubernetes client. Starting kubectl takes longer than much of what is measured."""

from __future__ import annotations

import base64
import copy
import http.client
import json
import ssl
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lab import LabError

Object = dict[str, Any]

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
DEPLOYMENTS = "/apis/apps/v1/deployments"
INSTALLATIONS = "/apis/windlass.dev/v1/controllerinstallations"
NAMESPACES = "/api/v1/namespaces"

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class ApiError(LabError):
    def __init__(self, request: str, code: int, body: bytes) -> None:
        super().__init__(f"{request}: {code} {body.decode(errors='replace')[:1000]}")
        self.code = code


class Client:
    """Keeps one connection open for each thread that uses it."""

    def __init__(self, kubeconfig: Path) -> None:
        """Reads a kubeconfig as ControlPlane writes it: JSON, with everything inline."""
        config = json.loads(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._address: str = urlsplit(cluster["server"]).netloc
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._tls.load_verify_locations(cadata=authority)
        self.headers = {
            "Authorization": f"Bearer {config['users'][0]['user']['token']}",
            "User-Agent": "lab",
        }
        self._local = threading.local()

    def at(self, port: int) -> Client:
        """For a server with the same certificate, at another port."""
        other = copy.copy(self)
        other._address, other._local = f"127.0.0.1:{port}", threading.local()
        return other

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=70)

    def get(self, path: str) -> Object:
        return self._json("GET", path)

    def fetch(self, path: str, accepted: str) -> bytes:
        return self._request("GET", path, None, {**self.headers, "Accept": accepted})

    def create(self, path: str, body: Object) -> Object:
        return self._json("POST", path, body)

    def patch(self, path: str, body: object, patch_type: str = MERGE_PATCH) -> Object:
        return self._json("PATCH", path, body, patch_type)

    def force(self, path: str, body: Object) -> Object:
        """A forced server-side apply."""
        return self.patch(
            f"{path}?fieldManager=lab&force=true", body, "application/apply-patch+yaml"
        )

    def delete(self, path: str) -> None:
        """Succeeds when the object is gone already."""
        try:
            self._json("DELETE", path)
        except ApiError as error:
            if error.code != 404:
                raise

    def answers(self, path: str) -> bool:
        try:
            self._request("GET", path, None, self.headers)
        except (ApiError, *CONNECTION_ERRORS):
            return False
        return True

    def _json(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Object:
        data = None if body is None else json.dumps(body).encode()
        headers = {**self.headers, "Content-Type": content_type}
        answer: Object = json.loads(self._request(method, path, data, headers))
        return answer

    def _request(self, method: str, path: str, data: bytes | None, headers: Object) -> bytes:
        if not hasattr(self._local, "connection"):
            self._local.connection = self.connect()
        connection: http.client.HTTPSConnection = self._local.connection
        reused = connection.sock is not None
        try:
            connection.request(method, path, data, headers)
            response = connection.getresponse()
            answer = response.read()
        except CONNECTION_ERRORS:
            connection.close()
            if not reused:
                raise
            # The server closes idle connections, which shows only at their next use.
            return self._request(method, path, data, headers)
        if response.status >= 300:
            raise ApiError(f"{method} {path}", response.status, answer)
        return answer


def has_condition(item: Object, kind: str) -> bool:
    conditions = item.get("status", {}).get("conditions") or []
    return any(entry["type"] == kind and entry["status"] == "True" for entry in conditions)


def is_ready(item: Object) -> bool:
    """Whether one of Windlass's resources is Ready at its current spec."""
    generation = item["metadata"]["generation"]
    observed = item.get("status", {}).get("observedGeneration", generation)
    return has_condition(item, "Ready") and observed == generation
