"""A survey of many Helm releases, beside the least that it has to read.

That is `helm list -A`, and a list of each CRD's metadata that is not parsed.
"""

from __future__ import annotations

import json
import statistics
import time

from lab import LabError, repository
from lab.api import Client, Object
from lab.bench import inputs
from lab.bench.migration import collection, create_objects
from lab.bench.rig import Figures, Rig, bare_plane, measured
from lab.control_plane import ControlPlane

OPERATORS = 100
OBJECTS_EACH = 500
ROUNDS = 5
METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def hundred_releases(rig: Rig) -> Figures:
    crds = [one["spec"]["crds"][0] for one in inputs.operators(OPERATORS, OPERATORS)]
    with bare_plane() as plane:
        names = [inputs.operator_name(index) for index in range(OPERATORS)]
        archives = {(name, "1.0.0"): _install(plane, name, crd) for name, crd in zip(names, crds)}
        client, surveys, lists = plane.client(), [], []
        plane.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        for crd in crds:
            create_objects(client, crd, OBJECTS_EACH)
        with repository.served(repository.of_charts(archives)) as address:
            arguments = ["survey", "--output=json", f"--repository={address}"]
            _check(json.loads(plane.run(rig.program, *arguments)))
            for _ in range(ROUNDS):
                lists.append(_bare_lists(plane, client, crds))
                surveys.append(measured(rig.program, plane, *arguments))
    return {
        "seconds": statistics.median(seconds for seconds, _ in surveys),
        "peak_mib": max(mib for _, mib in surveys),
        "lists": statistics.median(lists),
    }


def _install(plane: ControlPlane, name: str, crd: Object) -> bytes:
    """Has Helm install a chart of a CRD and a Deployment, and returns its archive."""
    chart = plane.folder / name
    (chart / "templates").mkdir(parents=True)
    description = {"apiVersion": "v2", "name": name, "version": "1.0.0"}
    (chart / "Chart.yaml").write_text(json.dumps(description))
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", **inputs.idle_deployment(name)}
    for file, content in {"crd.yaml": crd, "controller.yaml": deployment}.items():
        (chart / "templates" / file).write_text(json.dumps(content, indent=2))
    plane.run("helm", "package", chart, "-d", chart)
    archive = chart / f"{name}-1.0.0.tgz"
    plane.run("helm", "install", name, archive, "-n", name, "--create-namespace")
    return archive.read_bytes()


def _check(survey: Object) -> None:
    counts = [crd["objects"] for one in survey["operators"] if one["latest"] for crd in one["crds"]]
    if counts != [OBJECTS_EACH] * OPERATORS:
        raise LabError(f"the survey has counted {counts}")


def _bare_lists(plane: ControlPlane, client: Client, crds: list[Object]) -> float:
    start = time.monotonic()
    plane.run("helm", "list", "--all-namespaces")
    for crd in crds:
        client.fetch(collection(crd, "v1"), METADATA)
    return time.monotonic() - start
