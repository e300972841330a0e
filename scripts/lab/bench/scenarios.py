"""What is reported. Scenarios that need the same trial share its runs."""

from __future__ import annotations

from functools import partial

from lab.bench import (
    catalog,
    catalog_image,
    charts,
    estate,
    fleet,
    migration,
    operators,
    releases,
    snapshots,
    survey,
)
from lab.bench.report import Figure, Row

_install = partial(Figure, operators.windlass_install)
_kubectl_install = partial(Figure, operators.kubectl_install)
_hundred = partial(Figure, operators.hundred_sharing)
_thousand = partial(Figure, operators.thousand_sharing)
_crowded = partial(Figure, operators.among_bystanders)
_repair = partial(Figure, operators.repair)
_restart = partial(Figure, operators.restart)
_upgrade = partial(Figure, releases.windlass_upgrade)
_kubectl_upgrade = partial(Figure, releases.kubectl_upgrade)
_largest = partial(Figure, releases.largest_release)
_few_objects = partial(Figure, migration.thousand_objects)
_many_objects = partial(Figure, migration.ten_thousand_objects)
_bare_rewrite = partial(Figure, migration.bare_rewrite)
_interrupted = partial(Figure, migration.interruptions)
_copy = partial(Figure, snapshots.file_and_back)
_checked = partial(Figure, snapshots.checked_upgrades)
_survey = partial(Figure, survey.hundred_releases)
_fleet = partial(Figure, fleet.fleet)
_bare_fleet = partial(Figure, fleet.bare_fleet)
_silent = partial(Figure, fleet.tenth_silent)
_twenty = partial(Figure, estate.twenty_members)
_two_hundred = partial(Figure, estate.two_hundred_members)
_charts = partial(Figure, charts.windlass_charts)
_helm_charts = partial(Figure, charts.helm_charts)
_catalog = partial(Figure, catalog.catalog)
_image = partial(Figure, catalog_image.catalog_image)

_CONTROL_PLANE = {
    "kube-apiserver": "the API server",
    "etcd": "etcd",
    "kube-controller-manager": "the controller manager",
}

NEED_CORPUS = {"upgrade", "peak"}

SCENARIOS = {
    "install": [
        Row(
            "100 small operators, from apply to all Ready",
            _install("seconds"),
            "s",
            baseline=_kubectl_install("seconds"),
            baseline_label="kubectl",
        ),
        *(
            Row(f"CPU time of {label}", _install(name), "s", _kubectl_install(name), "kubectl")
            for name, label in _CONTROL_PLANE.items()
        ),
        Row("CPU time of Windlass", _install("windlass"), "s"),
        Row("Requests for the 100", _install("requests")),
    ],
    "upgrade": [
        Row(
            "One image changed in prometheus-operator v0.93.0, with `windlass import`",
            _upgrade("seconds"),
            "s",
            baseline=_kubectl_upgrade("seconds"),
            baseline_label="kubectl",
        ),
        Row("Managed objects written", _upgrade("written")),
        Row("Requests for the change", _upgrade("requests")),
    ],
    "repair": [
        Row(
            "From an edit's answer to its repair, median of 100",
            _repair("median_ms"),
            "ms",
            baseline=_repair("apply_ms"),
            baseline_label="a bare server-side apply",
        ),
        Row("The same, 99th percentile", _repair("p99_ms"), "ms"),
    ],
    "memory": [
        Row("At rest, 100 installations", _install("mib"), "MiB"),
        Row("At rest, 1,000 that share 10 CRDs", _thousand("mib"), "MiB"),
        Row("The same without mapped program code", _thousand("anonymous_mib"), "MiB"),
    ],
    "peak": [
        Row("Peak while installing the largest release", _largest("peak_mib"), "MiB"),
        Row("At rest afterwards", _largest("mib"), "MiB"),
    ],
    "unrelated": [
        Row(
            "100 installations among 5,000 unrelated Secrets, ConfigMaps and Deployments",
            _crowded("mib"),
            "MiB",
            baseline=_install("mib"),
            baseline_label="without them",
        ),
    ],
    "restart": [
        Row("Requests at a restart with 100 installed", _restart("requests")),
        Row("Writes among them", _restart("writes")),
    ],
    "scale": [
        Row(
            "Requests for each of 1,000 installations",
            _thousand("requests_each"),
            baseline=_hundred("requests_each"),
            baseline_label="each of 100",
        ),
        Row(
            "Own CPU time for each of 1,000 installations",
            _thousand("cpu_ms_each"),
            "ms",
            baseline=_hundred("cpu_ms_each"),
            baseline_label="each of 100",
        ),
    ],
    "migration": [
        Row(
            "Checking and migrating each of 10,000 objects",
            _many_objects("seconds_ms"),
            "ms",
            baseline=_bare_rewrite("seconds_ms"),
            baseline_label="a bare rewrite",
        ),
        Row(
            "CPU time of the API server for each",
            _many_objects("kube-apiserver_ms"),
            "ms",
            baseline=_bare_rewrite("kube-apiserver_ms"),
            baseline_label="a bare rewrite",
        ),
        Row("CPU time of Windlass for each", _many_objects("windlass_ms"), "ms"),
        Row(
            "Peak memory meanwhile",
            _many_objects("peak_mib"),
            "MiB",
            baseline=_few_objects("peak_mib"),
            baseline_label="with 1,000",
        ),
        Row("Reports of progress in status", _many_objects("reports")),
    ],
    "interrupt": [
        Row("A repair, while 10,000 objects migrate", _interrupted("repair"), "s"),
        Row("`suspend`, until status shows it", _interrupted("suspend"), "s"),
        Row("A newer spec, until its Deployment is written", _interrupted("newer"), "s"),
        Row("A delete, until status names what it waits for", _interrupted("delete"), "s"),
    ],
    "snapshot": [
        Row("50,000 objects to a file", _copy("save"), "s", _copy("list"), "a bare list"),
        Row("Peak memory meanwhile", _copy("save_mib"), "MiB"),
        Row("Back into another cluster", _copy("restore"), "s", _copy("creates"), "bare creates"),
        Row("Peak memory meanwhile", _copy("restore_mib"), "MiB"),
        Row(
            "An upgrade that checks 10,000 objects, with its snapshot",
            _checked("with"),
            "s",
            baseline=_checked("without"),
            baseline_label="without",
        ),
    ],
    "survey": [
        Row(
            "100 Helm releases with 50,000 objects",
            _survey("seconds"),
            "s",
            baseline=_survey("lists"),
            baseline_label="`helm list` and bare lists",
        ),
        Row("Peak memory meanwhile", _survey("peak_mib"), "MiB"),
    ],
    "charts": [
        *(
            Row(label, _charts(name), "s", _helm_charts(name), "Helm")
            for name, label in {
                "install_median": "Installing 24 real charts in turn: the median",
                "install_total": "All 24 together",
                "upgrade_median": "Upgrading 22 of them in turn: the median",
                "upgrade_total": "All 22 together",
            }.items()
        ),
        Row("At rest after the upgrades", _charts("mib"), "MiB"),
    ],
    "fleet": [
        Row("Hub at rest with 500 bare members", _fleet("bare_mib"), "MiB"),
        Row("Memory for each bare member", _fleet("bare_kib_each"), "KiB"),
        Row("Connections to each bare member", _fleet("bare_connections_each")),
        Row("Hub at rest with an installation on each", _fleet("installed_mib"), "MiB"),
        Row("Memory for each such member", _fleet("installed_kib_each"), "KiB"),
        Row("Connections to each such member", _fleet("installed_connections_each")),
        Row("Cores that the hub uses meanwhile", _fleet("installed_cores")),
        *(
            Row(
                f"{label} the 500, 20 at a time",
                _fleet(name),
                "s",
                _bare_fleet(name),
                "a bare client",
            )
            for name, label in {
                "install_seconds": "A first rollout over",
                "upgrade_seconds": "An upgrade of",
            }.items()
        ),
    ],
    "silent": [
        Row(
            "A first rollout over 500 simulated members, 20 at a time",
            _silent("install_seconds"),
            "s",
        ),
        Row(
            "An upgrade while a tenth are silent, for each of the others",
            _silent("silent_ms_each"),
            "ms",
            baseline=_silent("upgrade_ms_each"),
            baseline_label="with none silent",
        ),
    ],
    "estate": [
        Row(label, _two_hundred(name), unit, _twenty(name), "20 members")
        for name, (label, unit) in {
            "mib": ("200 simulated members with 25 real charts each: the hub at rest", "MiB"),
            "kib_each": ("Its memory for each installation", "KiB"),
            "peak_mib": ("Its peak memory, without Helm's", "MiB"),
            "connections_each": ("Connections to each member", ""),
            "cores": ("Cores that it uses at rest", ""),
            "stored_kib_each": ("What it stores for each installation", "KiB"),
            "revision_kib_each": ("Of which its revision", "KiB"),
            "shared_mib": ("What it stores for the fleets", "MiB"),
            "seconds": ("Rolling them out, one fleet after the other", "s"),
            "cpu_ms_each": ("Its CPU time for each installation, without Helm's", "ms"),
            "api_ms_each": ("That of its API server", "ms"),
        }.items()
    ],
    "catalog": [
        Row("500 packages and 10,000 bundles, from apply to Ready", _catalog("load_seconds"), "s"),
        Row("Solving a chain of 10 packages in it", _catalog("resolve_seconds"), "s"),
        Row("At rest with the catalog", _catalog("mib"), "MiB"),
        Row("Of which added since the start", _catalog("added_mib"), "MiB"),
    ],
    "image": [
        Row("The same catalog in an image with a base system: its size", _image("gigabytes"), "GB"),
        Row("From apply to Ready", _image("seconds"), "s"),
        Row("Peak memory meanwhile", _image("peak_mib"), "MiB"),
        Row("At rest afterwards", _image("mib"), "MiB"),
    ],
}
