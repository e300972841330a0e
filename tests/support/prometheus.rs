//! A real Prometheus, which scrapes one gauge that the test sets.

use super::*;
use axum::Router;
use std::{
    net::{SocketAddr, UdpSocket},
    process::Child,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    Path::new(run(Command::new(project("scripts/tools")).arg("monitoring"), "").ok().trim()).join("prometheus")
});

pub struct Prometheus {
    pub address: SocketAddr,
    errors: Arc<AtomicI64>,
    process: Child,
    _target: Server,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    /// Its gauge `errors` is 0. It listens on this machine's own address, since no Service may lead to loopback.
    pub fn start() -> Self {
        let (errors, folder) = (Arc::<AtomicI64>::default(), tempfile::tempdir().unwrap());
        let gauge = errors.clone();
        let page =
            move || std::future::ready(format!("errors{{path=\"/a?b&c=%20#+\"}} {}\n", gauge.load(Ordering::SeqCst)));
        let target = Server::start(Router::new().fallback(page), None);
        let job =
            json!({"job_name": "app", "scrape_interval": "200ms", "static_configs": [{"targets": [target.address]}]});
        std::fs::write(folder.path().join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string()).unwrap();
        let log = folder.path().join("log");
        // This sends nothing, and only has the kernel choose an address.
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        socket.connect("198.51.100.1:9").expect("this machine has no address but loopback");
        let address =
            std::net::TcpListener::bind((socket.local_addr().unwrap().ip(), 0)).unwrap().local_addr().unwrap();
        let mut command = Command::new(&*PROGRAM);
        command.arg(format!("--web.listen-address={address}")).current_dir(&folder);
        let process = command.stderr(std::fs::File::create(log).unwrap()).spawn().unwrap();
        let started = Self { address, errors, process, _target: target, _folder: folder };
        started.set_errors(0);
        started
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Returns once Prometheus has the new value.
    pub fn set_errors(&self, value: i64) {
        self.errors.store(value, Ordering::SeqCst);
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("{}/api/v1/query?query=errors%3D%3D{value}", self.url());
        until("Prometheus has scraped the gauge", || {
            RUNTIME
                .block_on(async { client.get(&url).send().await?.text().await })
                .is_ok_and(|answer| answer.contains("errors"))
        });
    }

    /// Makes it the one endpoint of Service `$-monitoring/prometheus`, whose port `web` is 9090. The API server's proxy
    /// only goes to the address of a pod.
    pub fn serve_in(&self, api: &Api) {
        api.apply(object("v1", "Namespace", "$-monitoring"));
        let ports = |port: u16| json!([{"name": "web", "port": port}]);
        api.apply(with(object("v1", "Service", "$-monitoring/prometheus"), json!({"spec": {"ports": ports(9090)}})));
        let pod = with(object("v1", "Pod", "$-monitoring/prometheus"), pod_template("prometheus", "prometheus"));
        eventually(|| api.try_apply(&pod));
        let (ip, reference) = (self.address.ip(), "pod $-monitoring/prometheus");
        api.send(
            "PATCH",
            reference,
            "/status",
            "merge-patch+json",
            &json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}}),
        )
        .unwrap();
        let target = json!({"kind": "Pod", "namespace": "$-monitoring", "name": "prometheus"});
        let subset = json!({"addresses": [{"ip": ip, "targetRef": target}], "ports": ports(self.address.port())});
        let endpoints = with(object("v1", "Endpoints", "prometheus"), json!({"subsets": [subset]}));
        api.send("POST", "endpoints/v1 $-monitoring/", "", "json", &endpoints).unwrap();
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A check named `errors` that asks the Service of `serve_in`. `fields` are merged into its query.
pub fn query_check(fields: Value) -> Value {
    let service = json!({"namespace": "$-monitoring", "name": "prometheus", "port": 9090});
    json!({"name": "errors", "prometheus": with(json!({"service": service, "query": "errors < 1"}), fields)})
}
