"""The node cluster from outside: its start with a release of Windlass, its images, and its end."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lab import entry, tools, windlass
from lab.real.checks import note, step
from lab.real.cluster import run

_SCRIPTS = windlass.PROJECT / "scripts"
_NODE = _SCRIPTS / "node-cluster"


@contextmanager
def running(images: Sequence[Path], keep: bool) -> Iterator[Path]:
    """Yields a folder that holds `cluster`, and the command line in `bin`."""
    program = windlass.binary()
    tools.install("monitoring")  # Nothing can be fetched from inside.
    work = Path(tempfile.mkdtemp(prefix="windlass-real.")).resolve()
    cluster, release = work / "cluster", work / "release"
    try:
        step("A release of Windlass, and a cluster that has the images")
        (work / "bin").mkdir()
        shutil.copy(program, work / "bin/windlass")
        run(
            _SCRIPTS / "release",
            "--image",
            "localhost/windlass",
            "--binaries",
            work / "bin",
            release,
        )
        run(_NODE, "up", cluster)
        for image in [*release.glob("windlass-image-*.tar"), *images]:
            run(_NODE, "load", cluster, image)
        (chart,) = release.glob("windlass-*[0-9].tgz")
        run(
            _NODE,
            "exec",
            cluster,
            "kubectl",
            "apply",
            "-f",
            windlass.PROJECT / "deploy/namespace.yaml",
        )
        run(
            _NODE,
            "exec",
            cluster,
            "helm",
            "install",
            "windlass",
            chart,
            "-n",
            windlass.NAMESPACE,
            "--wait",
        )
        yield work
    finally:
        entry.ignore_signals()
        if keep:
            note(
                f"Kept {work}. Use `scripts/node-cluster exec {cluster} ...`, and `down` to end it."
            )
        else:
            if cluster.exists():
                run(_NODE, "down", cluster)
            shutil.rmtree(work)


def call(work: Path, *command: str | Path) -> int:
    """Runs a program inside, where the API server and the pods can be reached."""
    env = {**os.environ, "PATH": f"{work / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run([_NODE, "exec", work / "cluster", *command], env=env).returncode
