"""A Prometheus that finds Windlass's pods and evaluates the project's alert rules, sped up."""

from __future__ import annotations

import http.client
import json
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from lab import LabError, tools, windlass
from lab.api import CONNECTION_ERRORS, Object
from lab.process import Daemon, free_port
from lab.real.cluster import Cluster

Alert = tuple[str, str]
"""A rule's name, and the name of the object that it is about, if any."""

SPEED_UP = 6
LONGEST_WAIT = 300
"""Seconds. A sixth of a day would still be too long."""

_RULES = windlass.PROJECT / "deploy/monitoring/rules.yaml"


def _rules() -> str:
    """Look-backs shrink with `for`. Else a moment's trouble would outlast it, and fire an alert."""

    def shorten(match: re.Match[str]) -> str:
        seconds = int(match[2]) * {"m": 60, "h": 3600}[match[3]]
        return f"{match[1]}{min(seconds // SPEED_UP, LONGEST_WAIT)}s"

    return re.sub(r"(for: |\[)(\d+)([mh])\b", shorten, _RULES.read_text().partition("\nspec:\n")[2])


def _config(rules: Path, kubeconfig: Path) -> Object:
    discovery = {
        "role": "endpoints",
        "kubeconfig_file": str(kubeconfig),
        "namespaces": {"names": [windlass.NAMESPACE]},
    }
    port = {
        "action": "keep",
        "source_labels": ["__meta_kubernetes_endpoint_port_name"],
        "regex": "metrics",
    }
    job = {"job_name": "windlass", "kubernetes_sd_configs": [discovery], "relabel_configs": [port]}
    return {
        "global": {"scrape_interval": "3s", "evaluation_interval": "3s"},
        "rule_files": [str(rules)],
        "scrape_configs": [job],
    }


class Prometheus:
    def __init__(self, port: int) -> None:
        self._port = port
        self._start = time.monotonic()

    def is_ready(self) -> bool:
        try:
            return bool(self.rules())
        except (LabError, *CONNECTION_ERRORS):
            return False

    def rules(self) -> set[str]:
        return {rule["name"] for group in self._get("rules")["groups"] for rule in group["rules"]}

    def total(self, query: str) -> float:
        return sum(float(series["value"][1]) for series in self._query(query))

    def ever(self, selector: str) -> str:
        """A query for the highest value that each series has had."""
        return f"max_over_time({selector}[{time.monotonic() - self._start + 1:.0f}s])"

    def firing(self) -> set[Alert]:
        return self._alerts('ALERTS{alertstate="firing"}')

    def ever_fired(self) -> set[Alert]:
        return self._alerts(self.ever('ALERTS{alertstate="firing"}'))

    def _alerts(self, query: str) -> set[Alert]:
        labels = [series["metric"] for series in self._query(query)]
        return {(alert["alertname"], alert.get("name", "")) for alert in labels}

    def _query(self, query: str) -> list[Object]:
        return list(self._get(f"query?{urlencode({'query': query})}")["result"])

    def _get(self, path: str) -> Object:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            connection.request("GET", f"/api/v1/{path}")
            response = connection.getresponse()
            body = response.read().decode()
        if response.status != 200:
            raise LabError(f"Prometheus answered {path} with {response.status}: {body}")
        data: Object = json.loads(body)["data"]
        return data


@contextmanager
def running(cluster: Cluster) -> Iterator[Prometheus]:
    rules, config = cluster.work / "rules.yaml", cluster.work / "prometheus.json"
    rules.write_text(_rules())
    config.write_text(json.dumps(_config(rules, cluster.kubeconfig)))
    port = free_port()
    with TemporaryDirectory(dir=cluster.work) as data:
        command = [
            str(tools.install("monitoring") / "prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={data}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        prometheus = Prometheus(port)
        daemon = Daemon(command, cluster.work / "prometheus.log", {})
        try:
            daemon.wait_until(prometheus.is_ready)
            yield prometheus
        finally:
            daemon.kill()
