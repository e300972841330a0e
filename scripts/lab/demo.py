"""A tour of Windlass on a throw-away control plane. Your own cluster is never touched.

Windlass is built with cargo, unless WINDLASS_BIN names a binary.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys

from lab import LabError, entry, repository, tutorial, windlass
from lab.api import DEPLOYMENTS, Object
from lab.control_plane import ControlPlane
from lab.watch import Watch

INSTALLATIONS = ["widgets", "gadgets", "flux"]
SHOW_SHARED_ROLE = "kubectl describe clusterrole windlass-common"
PATIENCE = 300
GIZMO = "{apiVersion: example.windlass.dev/v1, kind: Gizmo, metadata: {name: a}, spec: {size: 3}}"
HELM_RELEASE = """\
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: gizmos-system}
spec: {url: "%s"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: gizmos, namespace: gizmos-system}
spec:
  chart:
    spec: {chart: gizmos, version: 2.0.0, sourceRef: {kind: HelmRepository, name: charts}}
"""


def _say(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m# {text}\033[0m" if bold else f"\n# {text}", flush=True)


def _image(deployment: Object) -> str:
    return str(deployment["spec"]["template"]["spec"]["containers"][0]["image"])


def _example_chart(plane: ControlPlane) -> dict[str, bytes]:
    """Like many real charts, it has its CRD among its templates.

    The image of 1.2.0 does not start, and 2.0.0 renames a field.
    """
    chart = shutil.copytree(windlass.PROJECT / "examples" / "chart", plane.folder / "chart")
    crd = (chart / "crds" / "gizmos.yaml").rename(chart / "templates" / "gizmos.yaml")
    values, archives = (chart / "values.yaml").read_text(), {}
    for version, tag, field in [
        ("1.0.0", "1.0.0", "size"),
        ("1.1.0", "1.1.0", "size"),
        ("1.2.0", "broken", "size"),
        ("2.0.0", "2.0.0", "width"),
    ]:
        crd.write_text(crd.read_text().replace("size", field))
        (chart / "values.yaml").write_text(values.replace("controller:1.0.0", f"controller:{tag}"))
        plane.run("helm", "package", chart, "--version", version, "-d", plane.folder)
        archives["gizmos", version] = (plane.folder / f"gizmos-{version}.tgz").read_bytes()
    return repository.of_charts(archives)


class Tour:
    """Shows each command as the user would type it, then runs exactly that."""

    def __init__(self, controller: windlass.Controller) -> None:
        self._controller = controller
        self._plane = controller.plane
        # A link, because WINDLASS_BIN may have another name or other programs beside it.
        links = self._plane.folder / "bin"
        links.mkdir()
        (links / "windlass").symlink_to(controller.program)
        self._path = f"{links}{os.pathsep}{self._plane.tools}"

    def install_by_helm(self, address: str) -> None:
        _say("Windlass is not installed yet. Helm installs an operator, and someone uses it.")
        self._run(
            f"helm install gizmos gizmos --repo {address} --version 1.0.0"
            " --namespace gizmos-system --create-namespace"
        )
        self._run("kubectl wait --for=condition=Established crd --all")
        self._run(f"echo '{GIZMO}' | kubectl apply -f -")

    def survey(self, address: str) -> None:
        _say("What is at risk in this cluster?")
        self._run(f"windlass survey --repository {address}")
        _say("A pull request bumps its HelmRelease to 2.0.0. The plan fails, and says why.")
        file = self._plane.folder / "helmrelease.yaml"
        file.write_text(HELM_RELEASE % address)
        self._run(f"! windlass plan -f {shlex.quote(str(file))}")

    def install(self) -> None:
        _say("Install two controllers, each declared as a CRD, an image and a few rules.")
        self._run("kubectl apply -f examples/widgets.yaml -f examples/gadgets.yaml")
        _say("Install a real operator, Flux, from its unchanged release file.")
        self._run(
            "flux install --export"
            " | windlass import flux -f - --namespace flux-system"
            " | kubectl apply -f -"
        )
        for name in INSTALLATIONS:
            self._run(f"windlass status {name} --wait")
        self._run("windlass status")
        _say("The two examples share one role, which holds the union of their rules.")
        self._run(SHOW_SHARED_ROLE)

    def move_chart(self, address: str) -> None:
        _say("Take the Helm release over. No pod restarts, and its password stays.")
        folder = shlex.quote(str(self._plane.folder / "operators"))
        self._run(f"windlass import --all -d {folder} --repository {address} >/dev/null")
        self._run(f"sh {folder}/move.sh")

    def repair(self) -> None:
        edited, deleted = "widgets-system/widget-controller", "flux-system/source-controller"
        with Watch(self._plane.client(), DEPLOYMENTS) as watch:
            before = dict(watch.objects)

            def restored() -> bool:
                now, then = watch.objects[edited], before[edited]
                changed = now["metadata"]["generation"] > then["metadata"]["generation"]
                return changed and _image(now) == _image(then)

            def recreated() -> bool:
                now, then = watch.objects.get(deleted), before[deleted]
                return now is not None and now["metadata"]["uid"] != then["metadata"]["uid"]

            _say("Change an image behind Windlass's back. A watch notices, and it is put back.")
            self._run("kubectl -n widgets-system set image deploy/widget-controller '*=oops:1'")
            watch.until("the image to be restored", restored)
            self._run("kubectl -n widgets-system get deploy -o wide")
            _say("Delete one of Flux's Deployments. It comes back too.")
            self._run("kubectl -n flux-system delete deploy source-controller --wait=false")
            watch.until("the Deployment to be recreated", recreated)
        self._run("kubectl -n flux-system get deploy")

    def follow_tutorial(self, address: str) -> None:
        _say("Run the commands of docs/tutorial.md.")
        folder = self._plane.folder / "tutorial"
        folder.mkdir()
        (folder / "tutorial.sh").write_text(tutorial.script())
        script = f"CHARTS={address} bash -o pipefail tutorial.sh 2>&1"
        self._run(f"cd {shlex.quote(str(folder))} && {script}")

    def uninstall(self) -> None:
        _say("Uninstall widgets. The shared role loses only the rules that gadgets does not need.")
        self._run("kubectl delete cinst widgets")
        self._run(SHOW_SHARED_ROLE)
        _say("Uninstall the rest. Namespaces stay, and CRDs that no installation has created.")
        self._run("kubectl delete gizmo a")
        self._run("kubectl delete cinst gadgets flux gizmos")
        self._run("kubectl get crds,deploy --all-namespaces")

    def hand_over(self, address: str) -> None:
        _say("The cluster is yours, as for docs/tutorial.md. In another terminal:")
        print(f"export KUBECONFIG={shlex.quote(str(self._plane.kubeconfig()))}")
        print(f"export KUBECACHEDIR={shlex.quote(self._plane.env['KUBECACHEDIR'])}")
        print(f'export PATH={shlex.quote(self._path)}:"$PATH"')
        print(f"export CHARTS={address}")
        print(f"\nWindlass's log: {self._plane.folder / 'windlass.log'}")
        print(f"Its metrics: http://127.0.0.1:{self._controller.port}/metrics")
        print("An image with `broken` in its name fails to start.")
        _say("Press Ctrl-C here to stop it and clean up.")
        signal.pause()

    def _run(self, command: str) -> None:
        print(f"$ {command}", flush=True)
        try:
            subprocess.run(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=windlass.PROJECT,
                env={**self._plane.env, "PATH": self._path + os.pathsep + self._plane.env["PATH"]},
                stdin=subprocess.DEVNULL,
                timeout=PATIENCE,
                check=True,
            )
        except subprocess.SubprocessError as error:
            log = self._plane.folder / "windlass.log"
            hung = isinstance(error, subprocess.TimeoutExpired)
            raise LabError(
                f"`{command}` {'timed out' if hung else 'failed'}. "
                f"Windlass's log ends:\n{log.read_text()[-4000:] if log.exists() else ''}"
            ) from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", action="store_true", help="no tour: only set up a cluster, and run until Ctrl-C"
    )
    parser.add_argument(
        "--tutorial", action="store_true", help="no tour: run the tutorial's commands instead"
    )
    arguments = parser.parse_args()
    program = windlass.binary()
    _say("Start etcd, kube-apiserver and kube-controller-manager on loopback.")
    print("This cluster has no nodes. Pods are simulated by this script, not by Windlass.")
    sys.stdout.flush()
    with ControlPlane() as plane, repository.served(_example_chart(plane)) as address:
        controller = windlass.Controller(plane, program)
        tour = Tour(controller)
        has_tour = not (arguments.keep or arguments.tutorial)
        tour.install_by_helm(address)
        if has_tour:
            tour.survey(address)
        _say("Start Windlass.")
        controller.set_up()
        if has_tour:
            tour.install()
            tour.move_chart(address)
            tour.repair()
            tour.uninstall()
        if arguments.tutorial:
            tour.follow_tutorial(address)
        if arguments.keep:
            tour.hand_over(address)
        entry.ignore_signals()
    _say("Done. The control plane is stopped and its files are removed.")
