"""Takes the operators from Helm through an upgrade and two rollbacks to an uninstall."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from lab.api import CRDS, INSTALLATIONS, JSON_PATCH, NAMESPACES, Object
from lab.real.checks import eventually, expect, step
from lab.real.cluster import NO_SUCH_IMAGE, USERS, run, values_file
from lab.real.folder import Chart, Files
from lab.real.operator import Operator
from lab.real.prometheus import Alert
from lab.real.trial import Trial


class Subject:
    """One operator on its way."""

    def __init__(self, trial: Trial, operator: Operator, files: Files) -> None:
        self.trial = trial
        self.cluster = trial.cluster
        self.operator = operator
        self.name = operator.name
        self.namespace = operator.namespace
        self.files = files
        self.uids: dict[str, str] = {}
        self.images: dict[Chart, set[str]] = {}
        self.pods_under_helm: dict[str, list[int]] = {}

    def install_with_helm(self) -> None:
        values = values_file(self.cluster.work, self.name, self.operator.values)
        options = ["-n", self.namespace, "--create-namespace", f"--values={values}", "--wait"]
        run("helm", "install", self.name, self.files.old.archive, *options)
        self.uids = {path: self._uid(path) for path in self.operator.create_objects(self.cluster)}
        self.exercise("under-helm")
        self.pods_under_helm = self.cluster.restarts(self.namespace)
        expect(f"{self.name} has pods", bool(self.pods_under_helm), True)

    def adopt(self) -> None:
        source = [f"--from-helm={self.name}", f"--repository={self.trial.repository}"]
        manifest = run(
            "windlass", "import", self.name, "-n", self.namespace, *source, "--plain-http"
        )
        run("windlass", "plan", "-f", "-", stdin=manifest)
        run("kubectl", "apply", "-f", "-", stdin=manifest)
        self._await_running(self.files.old)
        run(
            "kubectl",
            "-n",
            self.namespace,
            "delete",
            "secret",
            "-l",
            f"owner=helm,name={self.name}",
        )

    def expect_pods_of_helm(self) -> None:
        what = f"{self.name} has Helm's {len(self.pods_under_helm)} pods, and none has restarted"
        expect(what, self.cluster.restarts(self.namespace), self.pods_under_helm)

    def upgrade(self) -> None:
        self._set_chart("version", self.files.new.version)
        self._await_running(self.files.new)
        kept = self.images[self.files.old] & self.images[self.files.new]
        expect(f"no pod of {self.name} has an image of the older chart", kept, set())

    def roll_back(self) -> None:
        run("windlass", "rollback", self.name)
        self._await_running(self.files.old)

    def break_upgrade(self) -> None:
        """Upgrades from the older chart, so that the rollback has CRDs and hooks to take back."""
        self.trial.change(self.name, onFailure="Rollback")
        self._set_chart("values", _merged(self.operator.values, self.operator.wrong_image))
        run("windlass", "unpin", self.name)

        def has_wrong_image() -> bool:
            return any(NO_SUCH_IMAGE in image for image in self.cluster.images(self.namespace))

        # Set any sooner, a short timeout could end the upgrade in its checks or its hooks.
        eventually(f"a pod of {self.name} has the wrong image", has_wrong_image, True)
        self.trial.change(self.name, timeout="60s")
        self.trial.await_state(self.name, "Failed", "RolledBack", self.files.old.version)
        self._await_images(self.files.old)

    def mend_upgrade(self) -> None:
        self._set_chart("values", self.operator.values)
        self.trial.change(self.name, timeout=None)
        self._await_running(self.files.new)

    def exercise(self, occasion: str) -> None:
        self.operator.exercise(self.cluster, occasion)
        uids = {path: self._uid(path) for path in self.uids}
        expect(f"the users' objects of {self.name} have their UIDs", uids, self.uids)

    def uninstall(self) -> None:
        inventory = json.loads(run("windlass", "status", self.name, "-o", "json"))["inventory"]
        found = len(self.cluster.present(inventory))
        expect(f"the {len(inventory)} objects of {self.name} exist", found, len(inventory))
        self.cluster.delete(f"{INSTALLATIONS}/{self.name}")
        self.trial.await_state(self.name, "Terminating", "CustomResourcesRemain")
        self.exercise("terminating")
        run("windlass", "uninstall", self.name, "--policy=Cascade", "--yes", "--timeout=5m")
        expect("Cascade ends it", self.cluster.exists(f"{INSTALLATIONS}/{self.name}"), False)
        left = self.cluster.present(inventory)
        expect("only its namespace is left", left, [f"namespace/{self.namespace}"])
        expect("nor any pod", self.cluster.restarts(self.namespace), {})
        eventually(
            "nor its users' objects", lambda: list(filter(self.cluster.exists, self.uids)), []
        )

    def _uid(self, path: str) -> str:
        return str(self.cluster.get(path)["metadata"]["uid"])

    def _set_chart(self, field: str, value: object) -> None:
        patch = [{"op": "add", "path": f"/spec/sources/0/helm/{field}", "value": value}]
        self.cluster.patch(f"{INSTALLATIONS}/{self.name}", patch, JSON_PATCH)

    def _await_running(self, chart: Chart) -> None:
        self.trial.await_state(self.name, "Ready", "Installed", chart.version)
        self._await_images(chart)

    def _await_images(self, chart: Chart) -> None:
        """Helm says which they are, so that Windlass's status is not taken at its word."""
        if chart not in self.images:
            values = values_file(self.cluster.work, self.name, self.operator.values)
            text = run("helm", "template", self.name, chart.archive, "--no-hooks", "-f", values)
            self.images[chart] = set(re.findall(r"^ +(?:- )?image: [\"']?([\w./:@-]+)", text, re.M))
        what = f"its pods run {', '.join(sorted(self.images[chart]))}"
        eventually(what, lambda: self.cluster.images(self.namespace), self.images[chart])


def _merged(base: Object, extra: Object) -> Object:
    nested = {key: _merged(base[key], extra[key]) for key in base.keys() & extra.keys()}
    return {**base, **extra, **nested}


def play(trial: Trial, subjects: Sequence[Subject]) -> None:
    def each(title: str, action: Callable[[Subject], None]) -> None:
        for subject in subjects:
            step(f"{subject.name}: {title}")
            action(subject)

    def together(title: str, action: Callable[[Subject], None]) -> None:
        step(title)
        with ThreadPoolExecutor() as pool:
            list(pool.map(action, subjects))

    def rest(occasion: str, *alerts: Alert) -> None:
        trial.begin_rest()
        together("The operators work, and Windlass rests", lambda one: one.exercise(occasion))
        trial.end_rest()
        trial.expect_no_contest()
        trial.await_alerts(*alerts)

    trial.cluster.apply(f"{NAMESPACES}/{USERS}", "Namespace")
    each("Helm installs the older chart", Subject.install_with_helm)
    together("Windlass adopts the releases", Subject.adopt)
    rest("adopted")
    each("the adoption has restarted nothing", Subject.expect_pods_of_helm)
    together("An upgrade to the newer charts", Subject.upgrade)
    rest("upgraded")
    together("`windlass rollback`", Subject.roll_back)
    rest("pinned")
    together("An upgrade with a wrong image is rolled back", Subject.break_upgrade)
    rest("rolled-back", *(("WindlassInstallationFailed", subject.name) for subject in subjects))
    together("The upgrade with the right image", Subject.mend_upgrade)
    rest("mended")
    each("the uninstall waits for users' objects, until Cascade", Subject.uninstall)
    crds = [crd["spec"]["group"] for crd in trial.cluster.items(CRDS)]
    expect("only Windlass's CRDs are left", set(crds), {"windlass.dev"})
    trial.expect_no_contest()
    trial.await_alerts()
