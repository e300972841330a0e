"""The node cluster, as a process inside it sees it."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

from lab import LabError
from lab.api import NAMESPACES, ApiError, Client, Object
from lab.real.checks import eventually

NODE_ADDRESS = "10.244.0.1"
BUSYBOX = "localhost/busybox:lab"
NO_SUCH_IMAGE = "localhost/no-such-image"
USERS = "users"
"""The namespace of the objects that the operators reconcile."""

_APPLY_PATCH = "application/apply-patch+yaml"


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        output = (done.stdout + done.stderr)[-4000:]
        raise LabError(f"`{' '.join(map(str, command))}` failed:\n{output}")
    return done.stdout


def dig(item: Any, *path: str | int) -> Any:
    """The value at a path, or None while some part of it is missing."""
    try:
        for key in path:
            item = item[key]
    except (KeyError, IndexError, TypeError):
        return None
    return item


def busybox_pod(*command: str) -> Object:
    container = {"name": "main", "image": BUSYBOX, "command": command}
    return {"containers": [container], "terminationGracePeriodSeconds": 0}


class Cluster(Client):
    def __init__(self, work: Path) -> None:
        self.work = work
        self.kubeconfig = work / "kubeconfig.json"
        self.kubeconfig.write_text(run("kubectl", "config", "view", "--flatten", "--output=json"))
        super().__init__(self.kubeconfig)

    def items(self, path: str) -> list[Object]:
        return list(self.get(path)["items"])

    def exists(self, path: str) -> bool:
        try:
            self.get(path)
        except ApiError as error:
            if error.code != 404:
                raise
            return False
        return True

    def apply(self, path: str, kind: str, **fields: object) -> None:
        """Applies the object at `path`, as soon as its kind and its webhooks are served."""
        _, root, group, version, *_ = path.split("/")
        body = {
            "apiVersion": group if root == "api" else f"{group}/{version}",
            "kind": kind,
            "metadata": {"name": path.rpartition("/")[2]},
            **fields,
        }
        url = f"{path}?fieldManager=lab&force=true"
        what = f"{kind} {dig(body, 'metadata', 'name')} is applied"
        eventually(what, lambda: self.patch(url, body, _APPLY_PATCH)["kind"], kind)

    def refusal(self, collection: str, body: Object) -> str:
        """Why the object could not be created, or nothing if it could."""
        try:
            self.create(f"{collection}?dryRun=All", body)
        except ApiError as error:
            return str(error)
        return ""

    def pods(self, namespace: str) -> list[Object]:
        """Those that are meant to go on running, and so no Job's."""
        pods = self.items(f"{NAMESPACES}/{namespace}/pods")
        return [pod for pod in pods if pod["spec"]["restartPolicy"] == "Always"]

    def restarts(self, namespace: str) -> dict[str, list[int]]:
        """The restart counts of each pod's containers, by the pod's UID."""
        return {
            pod["metadata"]["uid"]: [
                container["restartCount"]
                for container in dig(pod, "status", "containerStatuses") or []
            ]
            for pod in self.pods(namespace)
        }

    def images(self, namespace: str) -> set[str]:
        pods = self.pods(namespace)
        return {container["image"] for pod in pods for container in pod["spec"]["containers"]}

    def present(self, objects: list[Object]) -> list[str]:
        """Which of an inventory's objects exist. Their kinds must still be served."""
        found: list[str] = []
        for namespace in sorted({item.get("namespace") or "default" for item in objects}):
            names = [
                f"{item['kind']}.{item.get('group') or ''}/{item['name']}"
                for item in objects
                if (item.get("namespace") or "default") == namespace
            ]
            get = ["kubectl", "get", "--ignore-not-found", "--output=name", "-n", namespace]
            found += run(*get, *names).split()
        return found


def values_file(folder: Path, name: str, values: Object) -> Path:
    path = folder / f"{name}.values.json"
    path.write_text(json.dumps(values))
    return path
