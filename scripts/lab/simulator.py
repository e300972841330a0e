"""Stands in for nodes: `python -m lab.simulator KUBECONFIG` reports workloads as rolled out.

An image with `broken` in its name never starts, and a workload annotated
`simulator.windlass.dev/hold` is left alone.
"""

from __future__ import annotations

import base64
import itertools
import queue
import sys
import threading
import time
from pathlib import Path

from lab import rollout
from lab.api import CONNECTION_ERRORS, NAMESPACES, ApiError, Client, Object
from lab.watch import Watch

KINDS = {
    "Deployment": "/apis/apps/v1",
    "StatefulSet": "/apis/apps/v1",
    "DaemonSet": "/apis/apps/v1",
    "Job": "/apis/batch/v1",
}
MANAGER = "fieldManager=simulator"
# With one writer, a busy API server would make the simulator the slowest part of an install.
WRITERS = 4


class Simulator:
    """Follows one kind of workload."""

    def __init__(self, client: Client, kind: str) -> None:
        self._client = client
        self._kind = kind
        self._plural = f"{kind.lower()}s"
        self._watch = Watch(client, f"{KINDS[kind]}/{self._plural}")
        self._queues: list[queue.SimpleQueue[str]] = [queue.SimpleQueue() for _ in range(WRITERS)]
        self._stuck_pods: dict[str, str] = {}

    def start(self) -> None:
        threading.Thread(target=self._follow).start()
        for keys in self._queues:
            threading.Thread(target=self._work, args=[keys]).start()

    def _follow(self) -> None:
        while True:
            for key in self._watch.advance():
                # A workload always goes to the same writer, so its writes never overlap.
                self._queues[hash(key) % WRITERS].put(key)

    def _work(self, keys: queue.SimpleQueue[str]) -> None:
        while True:
            key = keys.get()
            workload = self._watch.objects.get(key)
            if workload is None or rollout.is_left_alone(workload):
                continue
            try:
                self._settle(workload)
            except (ApiError, *CONNECTION_ERRORS) as error:
                print(f"{self._kind} {key}: {error}", file=sys.stderr)
                threading.Timer(0.25, keys.put, [key]).start()

    def _settle(self, workload: Object) -> None:
        # The pod goes first, so that whoever reacts to the status finds the reason for it.
        if self._kind != "Job":
            self._settle_pod(workload)
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        status = rollout.status_change(self._kind, workload, now)
        if status is None:
            return
        if self._kind == "Job":
            self._fill_ca_bundles(workload)
        metadata = workload["metadata"]
        collection = f"{KINDS[self._kind]}/namespaces/{metadata['namespace']}/{self._plural}"
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        try:
            self._client.patch(f"{collection}/{metadata['name']}/status?{MANAGER}", patch)
        except ApiError as error:
            # The workload changed or went, and the watch is about to say so.
            if error.code not in (404, 409):
                raise

    def _fill_ca_bundles(self, job: Object) -> None:
        """Does the work of kube-webhook-certgen's `patch`, which many charts run as a hook."""
        names = rollout.patched_webhooks(job)
        for name, kind in itertools.product(names, ["validating", "mutating"]):
            path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{name}"
            if self._client.answers(path):
                webhooks = self._client.get(path)["webhooks"]
                for webhook in webhooks:
                    webhook["clientConfig"]["caBundle"] = base64.b64encode(b"simulated").decode()
                self._client.patch(f"{path}?{MANAGER}", {"webhooks": webhooks})

    def _settle_pod(self, workload: Object) -> None:
        uid = workload["metadata"]["uid"]
        pods = f"{NAMESPACES}/{workload['metadata']['namespace']}/pods"
        container = rollout.broken_container(workload)
        pod = rollout.stuck_pod(self._kind, workload, container) if container else None
        name = pod["metadata"]["name"] if pod else None
        if self._stuck_pods.get(uid) == name:
            return
        if uid in self._stuck_pods:
            self._client.delete(f"{pods}/{self._stuck_pods[uid]}")
            del self._stuck_pods[uid]
        if pod and name:
            try:
                self._client.create(f"{pods}?{MANAGER}", pod)
            except ApiError as error:
                if error.code != 409:
                    raise
            self._client.patch(f"{pods}/{name}/status?{MANAGER}", {"status": pod["status"]})
            self._stuck_pods[uid] = name


def main() -> None:
    client = Client(Path(sys.argv[1]))
    for kind in KINDS:
        Simulator(client, kind).start()
    print("started", flush=True)
    # Python refuses to start the retry timers' threads once the main thread has ended.
    threading.Event().wait()


if __name__ == "__main__":
    main()
