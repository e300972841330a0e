"""Runs Gatekeeper, KEDA and Kueue as pods under Windlass, and checks its alerts in Prometheus.

FOLDER holds the folders gatekeeper, keda and kueue. Each has an older and a newer chart as
NAME-X.Y.Z.tgz, and as *.tar every image that the two name, as `docker save` writes it, since the
node can pull none. Kueue must be 0.15 or later.

It needs root, cgroup v1 and `scripts/node-cluster install`. WINDLASS_BIN names a binary to use
instead of building one.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from lab import LabError, repository
from lab.real import alerts, folder, gatekeeper, keda, kueue, life_cycle, node, prometheus
from lab.real.checks import conclude, eventually, note, step
from lab.real.cluster import NODE_ADDRESS, Cluster
from lab.real.trial import Trial

_OPERATORS = {module.OPERATOR.name: module.OPERATOR for module in (gatekeeper, keda, kueue)}
_PARTS = [*_OPERATORS, "alerts"]


def _play(work: Path, files: dict[str, folder.Files], with_alerts: bool) -> None:
    cluster = Cluster(work)
    charts = {
        (name, chart.version): chart.archive.read_bytes()
        for name, found in files.items()
        for chart in (found.old, found.new)
    }
    served = repository.served(repository.of_charts(charts), NODE_ADDRESS)
    with served as address, prometheus.running(cluster) as monitor:
        step("Prometheus")
        note(
            f"The rules' durations are divided by {prometheus.SPEED_UP},"
            f" and cut at {prometheus.LONGEST_WAIT}s."
        )
        eventually("it scrapes two replicas", lambda: monitor.total("windlass_build_info"), 2)
        eventually("one of them leads", lambda: monitor.total("windlass_leader"), 1)
        trial = Trial(cluster, monitor, address)
        if files:
            subjects = [life_cycle.Subject(trial, _OPERATORS[name], files[name]) for name in files]
            life_cycle.play(trial, subjects)
        if with_alerts:
            alerts.play(trial)
    conclude()


def _show_cluster() -> None:
    step("Failed; the cluster's state follows")
    subprocess.run(["windlass", "status"])
    subprocess.run(["kubectl", "get", "pods", "--all-namespaces"])
    subprocess.run(["kubectl", "events", "--namespace=default"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--only", action="append", choices=_PARTS, help="run this part; repeats")
    parser.add_argument("--keep", action="store_true", help="leave the cluster running")
    # The cluster has a network of its own, so the script starts itself again in there.
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    parts = options.only or _PARTS
    files = {name: folder.read(options.folder, name) for name in _OPERATORS if name in parts}
    if options.inside:
        try:
            _play(options.inside, files, "alerts" in parts)
        except LabError:
            _show_cluster()
            raise
    else:
        images = [image for found in files.values() for image in found.images]
        with node.running(images, options.keep) as work:
            sys.exit(node.call(work, sys.executable, *sys.argv, f"--inside={work}"))
