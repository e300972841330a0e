"""Installs a group of pinned programs from conda-forge and prints the folder that holds them.

They are cached in windlass/ under $XDG_CACHE_HOME or ~/.cache. WINDLASS_K8S picks the
Kubernetes version of the cluster group.
"""

from __future__ import annotations

import argparse
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Callable

from lab import LabError

KUBERNETES = "1.34.3"
RATTLER = "py-rattler==0.25.0"

# Runs in the installer's own virtual environment, the only place that has rattler.
_INSTALL = """
import asyncio, os, pathlib, sys
import rattler

async def main(prefix, cache, *specs):
    cache = pathlib.Path(cache)
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

asyncio.run(main(*sys.argv[1:]))
# rattler's worker threads can crash an interpreter that is shutting down.
os._exit(0)
"""


def kubernetes_version() -> str:
    version = os.environ.get("WINDLASS_K8S") or KUBERNETES
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise LabError(f"WINDLASS_K8S must be a version such as {KUBERNETES}, not {version!r}")
    return version


def groups() -> dict[str, dict[str, str]]:
    """Each group's packages and their versions."""
    release = {"kubernetes-helm": "4.2.0", "kustomize": "5.8.1", "crane": "0.21.6"}
    return {
        "release": release,
        "cluster": {
            **release,
            "kubernetes-server": kubernetes_version(),
            "kubernetes-client": kubernetes_version(),
            "etcd": "3.4.16",
            "flux": "2.8.8",
            "oras": "1.2.3",
            "cosign": "3.0.4",
            "gnupg": "2.5.18",
            # Makes the service account key, which Python's standard library cannot.
            "openssl": "3.6.5",
        },
        "lint": {
            "actionlint": "1.7.12",
            "shellcheck": "0.11.0",
            "ruff": "0.16.9",
            "mypy": "1.20.0",
            "cargo-deny": "0.19.0",
        },
        # Argo CD's health checks are Lua 5.1.
        "monitoring": {"prometheus": "2.34.0", "lua": "5.1.5"},
        "argocd": {"argocd-cli": "3.4.3", "redis-server": "8.8.0"},
        "bench": {"nginx": "1.31.1"},
        "dns": {"coredns": "1.8.4"},
    }


def install(group: str = "cluster") -> Path:
    """Returns the folder of the group's programs, fetching them first if need be."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "windlass"
    specs = [f"{name}=={version}" for name, version in groups()[group].items()]
    # Naming the folder by its pins lets checkouts with different pins share one cache.
    prefix = cache / f"{group}-{_digest(*specs)}"

    def fetch() -> None:
        print(f"Fetching from conda-forge: {', '.join(specs)}", file=sys.stderr)
        python = _installer(cache)
        _call(f"install the {group} tools", python, "-I", "-c", _INSTALL, prefix, cache, *specs)

    if not _complete(prefix).exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _build_once(prefix, fetch)
    return prefix / "bin"


def _installer(cache: Path) -> Path:
    # A virtual environment works only with the interpreter that made it.
    venv = cache / f"installer-{_digest(RATTLER, sys.base_prefix, sys.version)}"
    python = venv / "bin" / "python"

    def create() -> None:
        _call("create a virtual environment", sys.executable, "-m", "venv", venv)
        _call(f"install {RATTLER}", python, "-m", "pip", "install", "--quiet", RATTLER)

    _build_once(venv, create)
    return python


def _build_once(folder: Path, build: Callable[[], None]) -> None:
    """Builds in place and marks the end: both kinds of folder embed their path, so cannot move."""
    if not _complete(folder).exists():
        shutil.rmtree(folder, ignore_errors=True)
        build()
        _complete(folder).touch()


def _complete(folder: Path) -> Path:
    return folder / ".complete"


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


def _call(purpose: str, *command: str | Path) -> None:
    # Callers capture stdout for the folder's name, and may be sending commands on stdin.
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode != 0:
        raise LabError(f"could not {purpose}; the cause is printed above")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", nargs="?", default="cluster", choices=list(groups()))
    print(install(parser.parse_args().group))
