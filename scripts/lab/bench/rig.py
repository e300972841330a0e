"""What a trial is given: the binary, real releases, and a way to measure a running Windlass."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from lab import LabError, windlass
from lab.api import INSTALLATIONS, Object, is_ready
from lab.audit import AuditLog, Request
from lab.bench import inputs, procfs
from lab.control_plane import ControlPlane
from lab.waiting import poll
from lab.watch import Watch, key_of

Figures = dict[str, float]

QUIET_SECONDS = 2
# Renewing the Lease takes a little CPU even at rest.
QUIET_CPU_SECONDS = 0.05


def apply(plane: ControlPlane, manifest: str) -> None:
    plane.run("kubectl", "apply", "--server-side", "-f", "-", stdin=manifest)


def timed_apply(
    plane: ControlPlane, manifest: str, path: str, count: int, done: Callable[[Object], bool]
) -> Figures:
    """The profile of the time from starting kubectl until `count` objects at `path` are done."""
    with Watch(plane.client(), path) as watch, profiled(plane) as profile:
        apply(plane, manifest)
        watch.until_all(count, done)
    return profile


@contextmanager
def profiled(plane: ControlPlane) -> Iterator[Figures]:
    """Fills in the seconds that its block takes, and the CPU seconds of each program by name."""
    figures: Figures = {}
    before = {name: procfs.cpu_seconds(pid) for name, pid in plane.pids().items()}
    start = time.monotonic()
    yield figures
    figures["seconds"] = time.monotonic() - start
    for name, pid in plane.pids().items():
        figures[name] = procfs.cpu_seconds(pid) - before[name]


def measured(program: Path, plane: ControlPlane, *arguments: str) -> tuple[float, float]:
    """The seconds and the peak memory of a command. `wait4` would count this process's too."""
    start, peak = time.monotonic(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        command = [str(program), *arguments]
        with subprocess.Popen(command, stdout=log, stderr=log, env=plane.env) as process:
            while process.poll() is None:
                # A process that has just ended has no figures.
                with suppress(OSError, ValueError):
                    peak = procfs.peak_mib(process.pid)
                time.sleep(0.01)
        if process.returncode != 0:
            log.seek(0)
            raise LabError(f"windlass {arguments[0]} failed: {log.read()[-1000:]}")
    return time.monotonic() - start, peak


@contextmanager
def bare_plane(webhooks: bool = True) -> Iterator[ControlPlane]:
    """A control plane without Windlass, which has had as long to settle as one with it."""
    with ControlPlane(webhooks=webhooks) as plane:
        time.sleep(QUIET_SECONDS)
        yield plane


class Subject:
    """A Windlass under measurement."""

    def __init__(self, controller: windlass.Controller) -> None:
        self.controller = controller
        self.plane = controller.plane
        self.logs = [AuditLog(self.plane.audit_log)]

    @property
    def pid(self) -> int:
        return self.controller.daemon.pid

    def install(self, installations: list[Object]) -> Figures:
        manifest = inputs.as_list(installations)
        return timed_apply(self.plane, manifest, INSTALLATIONS, len(installations), is_ready)

    def rest(self) -> list[Request]:
        """Waits until Windlass is at rest, and returns its requests since the last rest."""
        requests: list[Request] = []
        since, cpu = time.monotonic(), procfs.cpu_seconds(self.pid)

        def quiet() -> bool:
            nonlocal since, cpu
            new = [request for log in self.logs for request in log.read()]
            requests.extend(new)
            if new or procfs.cpu_seconds(self.pid) - cpu > QUIET_CPU_SECONDS:
                since, cpu = time.monotonic(), procfs.cpu_seconds(self.pid)
            return time.monotonic() - since >= QUIET_SECONDS

        poll("Windlass to come to rest", quiet, 300)
        # A process that has died is quiet too.
        self.controller.daemon.wait_until(lambda: True)
        return requests

    def memory_at_rest(self) -> float:
        self.rest()
        return procfs.resident_mib(self.pid)


@dataclass(frozen=True)
class Rig:
    program: Path
    corpus: Path
    charts: Path

    @contextmanager
    def windlass(
        self, prepare: Callable[[ControlPlane], None] = lambda _plane: None, webhooks: bool = True
    ) -> Iterator[Subject]:
        """A fresh control plane, filled by `prepare`, and then Windlass at rest on it."""
        with ControlPlane(webhooks=webhooks) as plane:
            prepare(plane)
            controller = windlass.Controller(plane, self.program)
            controller.set_up()
            subject = Subject(controller)
            try:
                subject.rest()
                yield subject
            except LabError as error:
                log = controller.daemon.tail()
                raise LabError(f"{error}\nWindlass's log ends:\n{log}") from None


Trial = Callable[[Rig], Figures]


def rendered(rig: Rig, plane: ControlPlane, installations: list[Object]) -> list[Object]:
    """What Windlass would apply: each object once, and namespaces first."""
    stream = plane.run(rig.program, "render", "-f", "-", stdin=inputs.as_list(installations))
    # Python has no YAML reader of its own, so an empty offline patch turns it into JSON.
    convert = ["kubectl", "patch", "--local", "-f-", "--type=merge", "--patch={}", "-o=json"]
    text = plane.run(*convert, stdin=stream).strip()
    objects: dict[tuple[str, str], Object] = {}
    while text:
        item, end = json.JSONDecoder().raw_decode(text)
        objects[item["kind"], key_of(item)] = item
        text = text[end:].lstrip()
    return sorted(objects.values(), key=lambda item: item["kind"] != "Namespace")
