"""The nginx that gives each member an address of its own, in HTTP/2 as an API server would."""

from __future__ import annotations

import socket
import sys

from lab import tools, windlass
from lab.control_plane import ControlPlane
from lab.process import free_port

# Without a master process, nginx keeps its user. It only needs one to exist.
_NGINX = """
user root; daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{ worker_connections 40000; }}
http {{
  access_log off; client_max_body_size 0; client_body_buffer_size 4m; keepalive_requests 1000000;
  client_body_temp_path {folder}/bodies;
  upstream api {{ server 127.0.0.1:{upstream}; keepalive 1000; }}
  map $request_uri $is_watch {{ ~validatingadmissionpolic no; ~allowWatchBookmarks|limit=250 yes; }}
  map $is_watch $narrowed {{ yes "labelSelector=owner.windlass.dev%2Ffleet-$member&"; }}
  server {{
    listen 127.0.0.1:{port} ssl backlog=4096; http2 on; http2_max_concurrent_streams 100;
    ssl_certificate {folder}/certs/apiserver.crt; ssl_certificate_key {folder}/certs/apiserver.key;
    location ~ ^/(?<member>[^/]+)(?<rest>/.*)$ {{
      proxy_pass {target}; proxy_read_timeout 1h;
      proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    }}
  }}
}}
"""


class Front:
    """It ends with the control plane."""

    def __init__(self, plane: ControlPlane, upstream: int, target: str) -> None:
        self.port = free_port()
        self._plane = plane
        path = plane.folder / "nginx.conf"
        path.write_text(
            _NGINX.format(folder=plane.folder, upstream=upstream, port=self.port, target=target)
        )
        daemon = plane.spawn("nginx", tools.install("bench") / "nginx", "-e", "stderr", "-c", path)
        daemon.wait_until(self._listens)

    @classmethod
    def of_real(cls, plane: ControlPlane) -> Front:
        """The plane plays all members. They share the guard, and otherwise watch only their own."""
        return cls(plane, plane.port, "https://api$rest?$narrowed$args")

    @classmethod
    def of_simulated(cls, plane: ControlPlane) -> Front:
        """The plane only lends its certificate and its kinds."""
        port = free_port()
        command = [sys.executable, "-m", "lab.members.server", str(plane.kubeconfig()), str(port)]
        daemon = plane.spawn("members", *command)
        daemon.wait_until(lambda: "started" in daemon.output())
        return cls(plane, port, "http://api")

    def kubeconfig(self, member: str) -> str:
        own = self._plane.kubeconfig(windlass.USER).read_text()
        return own.replace(f":{self._plane.port}", f":{self.port}/{member}")

    def silence(self, member: str) -> None:
        self._plane.client().at(self.port).create(f"/{member}/silence", {})

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
