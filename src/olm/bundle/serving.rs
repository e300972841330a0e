//! The Service and the certificate of each Deployment that serves a webhook or an APIService.

use crate::{
    manifest::{Injection, Json, rendered::draft::Draft},
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Where OLM mounts the certificate, and under which file names.
const MOUNTS: [(&str, &str, [&str; 2]); 2] = [
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", ["tls.crt", "tls.key"]),
    ("apiservice-cert", "/apiserver.local.config/certificates", ["apiserver.crt", "apiserver.key"]),
];

/// The ports of each Deployment's Service.
#[derive(Default)]
pub(super) struct Servers<'c>(BTreeMap<&'c str, BTreeMap<i64, Value>>);

impl<'c> Servers<'c> {
    /// Notes the port of a webhook or an APIService, and returns a reference to it.
    pub fn add(&mut self, definition: &'c Value, namespace: &str) -> Value {
        let deployment = definition["deploymentName"].text();
        let port = definition["containerPort"].as_i64().filter(|port| *port > 0).unwrap_or(443);
        let target = Some(&definition["targetPort"]).filter(|target| !target.is_null()).cloned();
        let entry = json!({"name": port.to_string(), "port": port, "targetPort": target.unwrap_or(port.into())});
        self.0.entry(deployment).or_default().insert(port, entry);
        json!({"namespace": namespace, "name": service_name(deployment), "port": port})
    }

    /// Mounts the certificates in `deployments`, and returns the Services and Secrets.
    pub fn render(self, namespace: &str, deployments: &mut [Draft]) -> Result<Vec<Draft>> {
        let mut made = Vec::new();
        for (name, ports) in self.0 {
            let Some(deployment) = deployments.iter_mut().find(|draft| draft.body["metadata"]["name"] == name) else {
                let message = format!("a webhook or APIService names the Deployment {name:?}, which the bundle lacks");
                return Err(Problem::invalid(message));
            };
            made.extend(serve(deployment, namespace, ports.into_values().collect()));
        }
        Ok(made)
    }
}

/// OLM's name for the Service, which some operators rely on.
fn service_name(deployment: &str) -> String {
    let base = deployment.replace('.', "-");
    format!("{}-service", &base[..base.floor_char_boundary(55)])
}

fn serve(deployment: &mut Draft, namespace: &str, ports: Vec<Value>) -> [Draft; 2] {
    let service = service_name(deployment.body["metadata"]["name"].text());
    let secret = format!("{service}-cert");
    deployment.injection = Some(Injection::Serves);
    if let Some(pod) = deployment.body.pointer_mut("/spec/template/spec") {
        mount(pod, &secret);
    }
    let spec = json!({"selector": deployment.body["spec"]["selector"]["matchLabels"], "ports": ports});
    let certificate = Draft {
        body: json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "type": "kubernetes.io/tls"}),
        injection: Some(Injection::Certificate(vec![format!("{service}.{namespace}.svc")])),
    };
    [json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": service}, "spec": spec}).into(), certificate]
}

/// Mounts the certificate in every container, in place of whatever the bundle mounts there.
fn mount(pod: &mut Value, secret: &str) {
    let mut replaced: Vec<Value> = MOUNTS.iter().map(|(name, ..)| json!(name)).collect();
    for container in pod.items_mut("/containers") {
        let in_the_way = |mount: &Value| {
            let taken = mount["mountPath"].text().trim_end_matches('/');
            MOUNTS.iter().any(|(name, path, _)| mount["name"] == *name || taken == *path)
        };
        let (old, mut mounts): (Vec<_>, Vec<_>) =
            container["volumeMounts"].items().iter().cloned().partition(in_the_way);
        replaced.extend(old.into_iter().map(|mount| mount["name"].clone()));
        mounts.extend(MOUNTS.map(|(name, path, _)| json!({"name": name, "mountPath": path, "readOnly": true})));
        container.put(&["volumeMounts"], mounts);
    }
    let mut volumes: Vec<Value> =
        pod["volumes"].items().iter().filter(|volume| !replaced.contains(&volume["name"])).cloned().collect();
    volumes.extend(MOUNTS.map(|(name, _, [certificate, key])| {
        let items = json!([{"key": "tls.crt", "path": certificate}, {"key": "tls.key", "path": key}]);
        json!({"name": name, "secret": {"secretName": secret, "items": items}})
    }));
    pod.put(&["volumes"], volumes);
}
