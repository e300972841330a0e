"""Real charts, one at a time, under Windlass and under Helm.

Both install a chart's last version but one from a repository on loopback, and then upgrade it.
The times include fetching and rendering. Helm runs with --wait, and before its upgrade kubectl
applies the chart's crds folder. harbor is left out, since Helm would wait for its claims.
"""

from __future__ import annotations

import json
import re
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import LabError, repository, windlass
from lab.api import INSTALLATIONS, NAMESPACES, Object, is_ready
from lab.bench import inputs
from lab.bench.rig import Figures, Rig, apply, bare_plane
from lab.control_plane import ControlPlane
from lab.watch import Watch

# No pod serves an APIService here. Helm does not wait for one, and Windlass would for ever.
LOCAL_API = {
    "target": {"kind": "APIService"},
    "patch": [
        {"op": "add", "path": "/spec/insecureSkipTLSVerify", "value": False},
        {"op": "remove", "path": "/spec/service"},
    ],
}


@dataclass(frozen=True)
class Release:
    """One version of a chart, to be installed or upgraded to."""

    # A row of tests/charts.json.
    chart: Object
    archive: Path
    is_upgrade: bool

    @property
    def name(self) -> str:
        return str(self.chart["name"])

    @property
    def version(self) -> str:
        return self.archive.stem

    @property
    def has_broken_schema(self) -> bool:
        return bool(self.chart.get("brokenSchema") == self.version)

    def values(self) -> str:
        files = map(self.archive.with_name, [f"{self.version}.values.yaml", "values.yaml"])
        return next((file.read_text() for file in files if file.exists()), "{}")


def windlass_charts(rig: Rig) -> Figures:
    with published(rig) as (address, releases), rig.windlass(webhooks=False) as subject:
        with Watch(subject.plane.client(), INSTALLATIONS) as watch:
            times = [_time_windlass(subject.plane, watch, each, address) for each in releases]
        return {**_summary(releases, times), "mib": subject.memory_at_rest()}


def helm_charts(rig: Rig) -> Figures:
    with published(rig) as (address, releases), bare_plane(webhooks=False) as plane:
        return _summary(releases, [_retry_helm(plane, each, address) for each in releases])


def _time_windlass(plane: ControlPlane, watch: Watch, release: Release, address: str) -> float:
    values, installation = installation_of(release, address)
    plane.client().create(f"{NAMESPACES}/{windlass.NAMESPACE}/configmaps", values)

    generation = 2 if release.is_upgrade else 1

    def is_done() -> bool:
        live = watch.objects.get(release.name)
        return bool(live and live["metadata"]["generation"] >= generation and is_ready(live))

    start = time.monotonic()
    # Not as a List, for which kubectl would first download the schemas of all CRDs.
    apply(plane, json.dumps(installation))
    watch.until(f"{release.name} {release.version} to be Ready", is_done, 300)
    return time.monotonic() - start


def _retry_helm(plane: ControlPlane, release: Release, address: str) -> float:
    """Helm can miss the end of a hook Job that takes no time. Only the try that succeeds counts."""
    for _ in range(8):
        try:
            return _time_helm(plane, release, address)
        except LabError as error:
            print(f"trying {release.name} again: {error}", file=sys.stderr)
        if not release.is_upgrade:
            plane.run("helm", "uninstall", release.name, "--namespace", release.chart["namespace"])
    return _time_helm(plane, release, address)


def _time_helm(plane: ControlPlane, release: Release, address: str) -> float:
    crds = plane.run("helm", "show", "crds", release.archive) if release.is_upgrade else ""
    command = [
        *["helm", "upgrade" if release.is_upgrade else "install", release.name, release.name],
        *["--repo", address, "--version", release.version, "--values=-", "--wait"],
        "--timeout=20s",
        *["--namespace", release.chart["namespace"], "--create-namespace"],
        f"--skip-schema-validation={release.has_broken_schema}",
    ]
    start = time.monotonic()
    # Helm upgrades no CRD in a `crds` folder, so its users do that first.
    if "CustomResourceDefinition" in crds:
        plane.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f-", stdin=crds)
    plane.run(*command, stdin=release.values())
    seconds = time.monotonic() - start
    # A dead APIService would slow the discovery of every later install.
    if release.chart.get("hasApiService"):
        plane.run("kubectl", "delete", "apiservices", "-l", "app.kubernetes.io/managed-by")
    return seconds


def _summary(releases: list[Release], times: list[float]) -> Figures:
    figures: Figures = {}
    for kind, is_upgrade in [("install", False), ("upgrade", True)]:
        chosen = {r.name: t for r, t in zip(releases, times) if r.is_upgrade == is_upgrade}
        print(kind, *(f"{name}={seconds:.2f}" for name, seconds in chosen.items()), file=sys.stderr)
        figures[f"{kind}_median"] = statistics.median(chosen.values())
        figures[f"{kind}_total"] = sum(chosen.values())
    return figures


@contextmanager
def published(rig: Rig, with_claims: bool = False) -> Iterator[tuple[str, list[Release]]]:
    """A repository, and its releases in order: each chart's last but one, then each one's last."""
    charts: list[Object] = json.loads((windlass.PROJECT / "tests" / "charts.json").read_text())
    releases = []
    # Helm would wait for claims, which nothing here binds.
    for chart in (chart for chart in charts if with_claims or not chart.get("hasClaims")):
        archives = sorted((rig.charts / chart["name"]).glob("*.tgz"), key=_precedence)
        # Such a chart hands its CRDs to another on the way, which is no upgrade of one chart.
        kept = archives[-1:] if "needsFrom" in chart else archives[-2:]
        releases += [Release(chart, archive, archive != kept[0]) for archive in kept]
    releases.sort(key=lambda release: (release.is_upgrade, "needs" in release.chart))
    files = {(each.name, each.version): each.archive.read_bytes() for each in releases}
    with repository.served(repository.of_charts(files)) as address:
        yield address, releases


def _precedence(archive: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", archive.stem)]


def installation_of(release: Release, address: str) -> list[Object]:
    name = f"{release.name}-{release.version}"
    values = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": windlass.NAMESPACE},
        "data": {"values.yaml": release.values()},
    }
    helm = {
        "repository": address,
        "plainHTTP": True,
        "chart": release.name,
        "version": release.version,
        "valuesFrom": [{"configMap": {"name": name}}],
        "skipSchemaValidation": release.has_broken_schema,
    }
    spec = {
        "namespace": release.chart["namespace"],
        "sources": [{"helm": helm}],
        "patches": [LOCAL_API] if release.chart.get("hasApiService") else [],
    }
    return [values, inputs.resource("ControllerInstallation", release.name, spec)]
