"""Trials that save many custom resources, and bring them back.

The bare client lists in pages of 500, and creates eight objects at a time, as Windlass does.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from lab import LabError
from lab.api import INSTALLATIONS, Client, Object, is_ready
from lab.bench import inputs
from lab.bench.migration import collection, create_objects
from lab.bench.rig import Figures, Rig, measured, profiled
from lab.watch import Watch

COUNT = 50_000
# As kubectl asks for them.
PAGE = 500
LISTS = 3


def file_and_back(rig: Rig) -> Figures:
    """A bare client fills one cluster and lists it. Windlass copies that into a second."""
    [installation] = inputs.operators(1, 1)
    [crd], name = installation["spec"]["crds"], installation["metadata"]["name"]
    with tempfile.TemporaryDirectory() as folder:
        with rig.windlass() as subject:
            subject.install([installation])
            with profiled(subject.plane) as creates:
                create_objects(subject.plane.client(), crd, COUNT)
            lists, saves = [], []
            for index in range(LISTS):
                lists.append(_list(subject.plane.client(), crd))
                file = Path(folder) / f"{index}.tar.gz"
                saves.append(
                    measured(rig.program, subject.plane, "snapshot", name, f"--file={file}")
                )
        with rig.windlass() as subject:
            subject.install([installation])
            arguments = ["restore", name, f"--file={file}", "--yes"]
            restore, restore_mib = measured(rig.program, subject.plane, *arguments)
            _list(subject.plane.client(), crd)
    return {
        "list": statistics.median(lists),
        "save": statistics.median(seconds for seconds, _ in saves),
        "save_mib": max(mib for _, mib in saves),
        "creates": creates["seconds"],
        "restore": restore,
        "restore_mib": restore_mib,
    }


def checked_upgrades(rig: Rig) -> Figures:
    """Four upgrades that each check 10,000 objects. The second and the third take a snapshot."""
    [installation] = inputs.operators(1, 1)
    [crd], name = installation["spec"]["crds"], installation["metadata"]["name"]
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    figures = {"with": 0.0, "without": 0.0}
    with rig.windlass() as subject:
        subject.install([installation])
        client = subject.plane.client()
        create_objects(client, crd, 10_000)
        with Watch(client, INSTALLATIONS) as watch:
            for index, snapshots in enumerate([False, True, True, False]):
                fields["properties"]["size"]["maximum"] = 1_000_000 - index
                spec = {"crds": [crd], "snapshots": snapshots}
                with profiled(subject.plane) as profile:
                    _upgrade(client, watch, name, spec)
                figures["with" if snapshots else "without"] += profile["seconds"] / 2
            if watch.objects[name]["status"].get("snapshot") != f"{name}-2":
                raise LabError("the upgrades did not take two snapshots")
    return figures


def _upgrade(client: Client, watch: Watch, name: str, spec: Object) -> None:
    generation = client.patch(f"{INSTALLATIONS}/{name}", {"spec": spec})["metadata"]["generation"]

    def upgraded() -> bool:
        live = watch.objects[name]
        return bool(live["metadata"]["generation"] == generation and is_ready(live))

    watch.until("the upgrade", upgraded, 900)


def _list(client: Client, crd: Object) -> float:
    """The seconds that it takes to list the objects, which must all be there."""
    start, token, count = time.monotonic(), "", 0
    while True:
        page = client.get(f"{collection(crd, 'v1')}?limit={PAGE}&continue={quote(token)}")
        token, count = page["metadata"].get("continue", ""), count + len(page["items"])
        if not token:
            break
    if count != COUNT:
        raise LabError(f"there are {count} objects, not {COUNT}")
    return time.monotonic() - start
