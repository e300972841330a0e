"""What the steps share: the cluster, its observers, and what they have been told to expect."""

from __future__ import annotations

from datetime import datetime, timedelta

from lab import windlass
from lab.api import INSTALLATIONS, Object
from lab.audit import AuditLog
from lab.real.checks import eventually, expect, note
from lab.real.cluster import Cluster, dig
from lab.real.prometheus import LONGEST_WAIT, Alert, Prometheus

_ACCOUNT = f"system:serviceaccount:{windlass.NAMESPACE}:windlass"
_LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{windlass.NAMESPACE}/leases"
_EVENTS = "/api/v1/namespaces/default/events"

# Two renewals of every watch, and several of each operator's own periods.
REST = timedelta(seconds=65)


class Trial:
    def __init__(self, cluster: Cluster, prometheus: Prometheus, repository: str) -> None:
        self.cluster = cluster
        self.prometheus = prometheus
        self.repository = repository
        self.audit = AuditLog(cluster.work / "cluster/audit.log", _ACCOUNT)
        self.provoked: set[Alert] = set()

    def await_state(self, name: str, *wanted: str, collection: str = INSTALLATIONS) -> None:
        """Waits for a phase, and for the reason and the version that follow it in `wanted`."""
        message = ""

        def state() -> tuple[str, ...]:
            nonlocal message
            item = self.cluster.get(f"{collection}/{name}")
            if dig(item, "status", "observedGeneration") != item["metadata"]["generation"]:
                return ("Unknown",)
            status = item["status"]
            ready = next(entry for entry in status["conditions"] if entry["type"] == "Ready")
            if ready["message"] != message:
                message = ready["message"]
                note(f"{name}: {ready['reason']}: {message[:300]}")
            return (status["phase"], ready["reason"], status.get("version"))[: len(wanted)]

        eventually(f"{name} is {' '.join(wanted)}", state, wanted)

    def change(self, name: str, **spec: object) -> None:
        self.cluster.patch(f"{INSTALLATIONS}/{name}", {"spec": spec})

    def lease(self) -> Object:
        (lease,) = self.cluster.items(_LEASES)
        return dict(lease["spec"])

    def begin_rest(self) -> None:
        """The writes that came before show that the log would tell of any that follow."""
        writes = [request for request in self.audit.read() if request.is_write]
        expect(f"the audit log has Windlass's {len(writes)} writes up to here", bool(writes), True)

    def end_rest(self) -> None:
        """Measured by the Lease, so that the silence is not that of a dead leader."""

        def renewed() -> datetime:
            return datetime.strptime(self.lease()["renewTime"], "%Y-%m-%dT%H:%M:%S.%fZ")

        end = renewed() + REST
        eventually(f"Windlass leads for {REST.seconds}s more", lambda: renewed() >= end, True)
        requests = self.audit.read()
        writes = [request for request in requests if request.is_write]
        expect(f"it has written nothing but its Lease, in {len(requests)} requests", writes, [])

    def repairs(self) -> float:
        return self.prometheus.total(self.prometheus.ever("windlass_drift_repairs_total"))

    def expect_no_contest(self) -> None:
        """A contest begins with a repair, so none of these means that no field was fought over."""
        told = [
            event["message"]
            for event in self.cluster.items(_EVENTS)
            if event["reason"] in ("DriftRepaired", "Contested")
        ]
        expect("no field has been contested, or even repaired", (told, self.repairs()), ([], 0))

    def await_alerts(self, *alerts: Alert) -> None:
        """Waits until just these fire. No other may have fired unprovoked in the meantime."""
        self.provoked.update(alerts)
        names = ", ".join(" ".join(alert).strip() for alert in sorted(alerts)) or "none"
        what = f"the alerts that fire are: {names}"
        # The slowest rule must hold for all of its wait, which may only just have begun.
        eventually(what, self.prometheus.firing, set(alerts), timeout=2 * LONGEST_WAIT)
        expect("no alert has fired without cause", self.prometheus.ever_fired(), self.provoked)
