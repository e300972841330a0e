"""Measures Windlass beside kubectl and Helm, and prints a Markdown table. Needs Linux.

Every run of every contender gets a fresh control plane. A release build is measured, unless
WINDLASS_BIN names a binary. `upgrade` and `peak` read real operators' release files, as
NAME/VERSION.yaml, from the folder WINDLASS_CORPUS, and `charts` and `estate` read the folder
WINDLASS_CHARTS. The exit status is 1 if a trial could not finish.
"""

from __future__ import annotations

import argparse
import os
import resource
import sys
import time
from pathlib import Path

from lab import LabError, tools, windlass
from lab.api import CONNECTION_ERRORS
from lab.bench import procfs, releases, report
from lab.bench.rig import QUIET_SECONDS, Rig, Trial
from lab.bench.scenarios import NEED_CORPUS, SCENARIOS


def _arguments() -> tuple[int, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", metavar="N", type=int, default=3, help="default: 3")
    parser.add_argument("--only", metavar="NAME,...", help=f"any of: {', '.join(SCENARIOS)}")
    arguments = parser.parse_args()
    names = arguments.only.split(",") if arguments.only else list(SCENARIOS)
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    for name in names:
        if name not in SCENARIOS:
            parser.error(f"no scenario is named {name!r}; choose from {', '.join(SCENARIOS)}")
    return arguments.runs, names


def _corpus(names: list[str]) -> Path:
    corpus = Path(os.environ.get("WINDLASS_CORPUS", ""))
    needy = sorted(NEED_CORPUS.intersection(names))
    if needy and not (corpus / releases.PROMETHEUS).is_file():
        raise LabError(
            f"for {' and '.join(needy)}, WINDLASS_CORPUS must name a folder that holds "
            f"{releases.PROMETHEUS}; or choose other scenarios with --only"
        )
    return corpus


def _charts(names: list[str]) -> Path:
    folder = os.environ.get("WINDLASS_CHARTS", "")
    if {"charts", "estate"}.intersection(names) and not (folder and Path(folder).is_dir()):
        raise LabError("for charts and estate, WINDLASS_CHARTS must name a folder; or use --only")
    return Path(folder)


def _measure(rig: Rig, trials: list[Trial], runs: int) -> report.Results:
    """Leaves out any trial that fails, so that one failure does not cost the others' figures."""
    results: report.Results = {trial: [] for trial in trials}
    for run in range(1, runs + 1):
        # Reversing every other run keeps a machine's slow drift from favouring one contender.
        for trial in list(results)[:: 1 if run % 2 else -1]:
            print(f"run {run} of {runs}, {trial.__name__}: ", end="", file=sys.stderr, flush=True)
            start = time.monotonic()
            try:
                figures = trial(rig)
            except (LabError, *CONNECTION_ERRORS) as error:
                print(f"failed: {error}", file=sys.stderr)
                del results[trial]
                continue
            results[trial].append(figures)
            summary = " ".join(f"{name}={value:.4g}" for name, value in figures.items())
            print(f"{summary} (took {time.monotonic() - start:.0f} s)", file=sys.stderr)
    return results


def main() -> None:
    runs, names = _arguments()
    if not Path("/proc/self/status").exists():
        raise LabError("memory and CPU time are read from /proc, so this needs Linux")
    # Each watch of a simulated member takes a connection behind nginx.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    rig = Rig(corpus=_corpus(names), charts=_charts(names), program=windlass.binary(release=True))
    scenarios = {name: SCENARIOS[name] for name in names}
    figures = [figure for rows in scenarios.values() for row in rows for figure in row.figures()]
    trials = [figure.trial for figure in figures]
    results = _measure(rig, trials, runs)
    print(report.table(scenarios, results))
    print(
        f"\nMedians of {runs} {'run' if runs == 1 else 'alternating runs'}, with the range in "
        "brackets. Memory is the resident set. Requests come from the audit log, without the "
        f"leader's Lease. At rest means {QUIET_SECONDS} s without a request. Pods are simulated.\n"
        f"\nKubernetes {tools.kubernetes_version()} and Helm "
        f"{tools.groups()['cluster']['kubernetes-helm']}, all on one machine: {procfs.hardware()}."
    )
    if set(trials) - set(results):
        raise LabError("some trials failed; their causes are printed above")
