"""Provokes every alert, beside states that look alike and must fire none, and ends each cause."""

from __future__ import annotations

from datetime import datetime, timezone

from lab import windlass
from lab.api import INSTALLATIONS, NAMESPACES, Object
from lab.real.checks import eventually, expect, step
from lab.real.cluster import BUSYBOX, NO_SUCH_IMAGE, NODE_ADDRESS, dig, run
from lab.real.prometheus import Alert
from lab.real.trial import Trial

_FLEETS = "/apis/windlass.dev/v1/fleetinstallations"
_OWN_SCALE = f"/apis/apps/v1/namespaces/{windlass.NAMESPACE}/deployments/windlass/scale"


def _controllers(name: str, version: str, image: str = BUSYBOX) -> list[Object]:
    # A process with the ID 1 ends at SIGTERM only if it has a handler.
    script = f"trap exit TERM; echo {version}; sleep 86400 & wait"
    return [{"name": name, "image": image, "command": ["sh", "-c", script]}]


def _spec(name: str, version: str = "1.0.0") -> Object:
    return {"namespace": name, "version": version, "controllers": _controllers(name, version)}


def _install(trial: Trial, name: str) -> None:
    trial.cluster.apply(f"{INSTALLATIONS}/{name}", "ControllerInstallation", spec=_spec(name))
    trial.await_state(name, "Ready")


def _pin(trial: Trial, name: str) -> None:
    _install(trial, name)
    trial.change(name, **_spec(name, "2.0.0"))
    trial.await_state(name, "Ready", "Installed", "2.0.0")
    run("windlass", "rollback", name)
    trial.await_state(name, "Ready", "Installed", "1.0.0")


def _place(trial: Trial, name: str, template: Object, phase: str) -> None:
    spec = {"template": template, "placement": {"clusters": ["here"]}}
    trial.cluster.apply(f"{_FLEETS}/{name}", "FleetInstallation", spec=spec)
    trial.await_state(name, phase, collection=_FLEETS)


def _join(name: str, trial: Trial, lifetime: str = "14days") -> None:
    """The only cluster at hand is a member of itself."""
    kubeconfig = f"--member-kubeconfig={trial.cluster.kubeconfig}"
    server = f"--server=https://{NODE_ADDRESS}:6443"
    run("windlass", "join", name, kubeconfig, server, f"--token-lifetime={lifetime}")


def _wait_on_purpose(trial: Trial) -> None:
    """These begin first, so that each has outlasted every rule's `for` when the others fire."""
    _pin(trial, "pinned-idly")
    spec = {**_spec("unapproved"), "approval": "Manual"}
    trial.cluster.apply(f"{INSTALLATIONS}/unapproved", "ControllerInstallation", spec=spec)
    trial.await_state("unapproved", "AwaitingApproval")
    _install(trial, "windowed")
    far_hour = (datetime.now(timezone.utc).hour + 12) % 24
    windows = [{"schedule": f"0 {far_hour} * * *", "duration": "1h"}]
    trial.change("windowed", windows=windows, **_spec("windowed", "2.0.0"))
    trial.await_state("windowed", "Pending", "OutsideWindow")


def _trouble_installations(trial: Trial) -> list[Alert]:
    spec = {**_spec("stuck"), "requires": [{"installation": "required"}]}
    trial.cluster.apply(f"{INSTALLATIONS}/stuck", "ControllerInstallation", spec=spec)
    _install(trial, "suspended")
    run("windlass", "suspend", "suspended")
    _pin(trial, "pinned")
    trial.change("pinned", **_spec("pinned", "3.0.0"))
    return [
        ("WindlassInstallationStuck", "stuck"),
        ("WindlassInstallationSuspended", "suspended"),
        ("WindlassInstallationPinned", "pinned"),
    ]


def _trouble_fleets(trial: Trial) -> list[Alert]:
    _join("here", trial)
    for version in ("1.0.0", "2.0.0"):
        _place(trial, "held", _spec("held", version), "Ready")
    run("windlass", "rollback", "held")
    wrong = _controllers("halted", "1.0.0", NO_SUCH_IMAGE)
    _place(trial, "halted", {**_spec("halted"), "controllers": wrong, "timeout": "5s"}, "Failed")
    unfetchable = {"namespace": "sourceless", "sources": [{"configMap": {"name": "missing"}}]}
    _place(trial, "sourceless", unfetchable, "Pending")
    # Its first renewal is hours away, which to the shortened rule is never.
    _join("brief", trial, "1day")
    _join("lost", trial)
    # That revokes the token in its kubeconfig.
    trial.cluster.delete(f"{NAMESPACES}/{windlass.NAMESPACE}/serviceaccounts/windlass-member-lost")
    return [
        ("WindlassFleetPinned", "held"),
        ("WindlassFleetStuck", "sourceless"),
        ("WindlassFleetFailed", "halted"),
        ("WindlassInstallationFailed", "halted-here"),
        ("WindlassMemberUnreachable", "lost"),
        ("WindlassMemberTokenExpiring", "brief"),
    ]


def _mend(trial: Trial) -> None:
    _install(trial, "required")
    run("windlass", "resume", "suspended")
    run("windlass", "unpin", "pinned")
    run("windlass", "unpin", "held")
    for name in ("halted", "sourceless"):
        _place(trial, name, _spec(name), "Ready")
    _join("lost", trial)
    _join("brief", trial)


def _fail_over(trial: Trial) -> None:
    leader = trial.lease()["holderIdentity"]
    pods = [pod["metadata"]["name"] for pod in trial.cluster.pods(windlass.NAMESPACE)]
    (pod,) = filter(leader.startswith, pods)
    trial.cluster.delete(f"{NAMESPACES}/{windlass.NAMESPACE}/pods/{pod}")
    eventually(
        "another replica leads",
        lambda: trial.lease().get("holderIdentity") not in (leader, "", None),
        True,
    )


def _repair(trial: Trial) -> None:
    """Shows that the metric, which stays at 0 beside the real operators, would have moved."""
    before = trial.repairs()
    path = "/apis/apps/v1/namespaces/required/deployments/required"
    run("kubectl", "-n", "required", "scale", "deployment/required", "--replicas=2")
    eventually("it is scaled back", lambda: dig(trial.cluster.get(path), "spec", "replicas"), 1)
    eventually("Prometheus has the repair", trial.repairs, before + 1)


def play(trial: Trial) -> None:
    step("Waiting on purpose, and a change of leader, fire nothing; each trouble fires its alert")
    _wait_on_purpose(trial)
    alerts = [*_trouble_installations(trial), *_trouble_fleets(trial)]
    _fail_over(trial)
    trial.await_alerts(*alerts)

    step("Each alert ends with its cause")
    _mend(trial)
    trial.await_alerts()

    step("A Deployment is scaled by hand")
    _repair(trial)

    step("Windlass stops, and starts again")
    trial.cluster.patch(_OWN_SCALE, {"spec": {"replicas": 0}})
    trial.await_alerts(("WindlassNoLeader", ""))
    trial.cluster.patch(_OWN_SCALE, {"spec": {"replicas": 2}})
    trial.await_alerts()
    expect("every rule has fired", {rule for rule, _ in trial.provoked}, trial.prometheus.rules())
