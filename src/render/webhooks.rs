//! A bundle's `webhookdefinitions` as configurations, Services and certificate Secrets.

use super::{Draft, Drafts, Packed};
use crate::{
    manifest::{Injection, Json, limits::Size},
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, rc::Rc};

/// Where OLM mounts the certificate, and under which file names.
const MOUNTS: [(&str, &str, [&str; 2]); 2] = [
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", ["tls.crt", "tls.key"]),
    ("apiservice-cert", "/apiserver.local.config/certificates", ["apiserver.crt", "apiserver.key"]),
];

const COPIED_FIELDS: [&str; 7] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// Adds to `made`, which holds the bundle's Deployments, and points the `shipped` CRDs at their conversion webhooks.
pub(super) fn render(
    definitions: &[Value],
    installation: &str,
    namespace: &str,
    watches_all: bool,
    made: &mut Vec<Draft>,
    shipped: &mut Drafts<'_>,
) -> Result<()> {
    let mut ports: BTreeMap<&str, BTreeMap<i64, Value>> = BTreeMap::new();
    let mut hooks: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    let mut conversions = BTreeMap::new();
    for definition in definitions {
        let deployment = definition["deploymentName"].text();
        let port = definition["containerPort"].as_i64().filter(|port| *port > 0).unwrap_or(443);
        let target = definition.get("targetPort").cloned().unwrap_or(port.into());
        ports
            .entry(deployment)
            .or_default()
            .insert(port, json!({"name": port.to_string(), "port": port, "targetPort": target}));
        let mut client = json!({"service": {"namespace": namespace, "name": service_name(deployment), "port": port}});
        if let Some(path) = definition["webhookPath"].as_str() {
            client["service"]["path"] = path.into();
        }
        let kind = match definition["type"].text() {
            "ValidatingAdmissionWebhook" => "ValidatingWebhookConfiguration",
            "MutatingAdmissionWebhook" => "MutatingWebhookConfiguration",
            "ConversionWebhook" => {
                let conversion = Rc::new(conversion(definition, client));
                conversions.extend(definition["conversionCRDs"].strings().map(|name| (name, conversion.clone())));
                continue;
            }
            other => return Err(Problem::invalid(format!("the webhook type {other:?} is not supported"))),
        };
        let mut hook = json!({"name": definition["generateName"], "clientConfig": client});
        for field in COPIED_FIELDS.into_iter().chain(kind.starts_with("Mutating").then_some("reinvocationPolicy")) {
            hook[field] = definition[field].clone();
        }
        if !watches_all {
            hook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        }
        hooks.entry(kind).or_default().push(hook);
    }
    convert(conversions, shipped)?;
    for (deployment, ports) in ports {
        serve(deployment, namespace, ports.into_values().collect(), made)?;
    }
    made.extend(hooks.into_iter().map(|(kind, hooks)| Draft {
        body: json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": format!("{installation}.windlass.dev")},
            "webhooks": hooks,
        }),
        injection: Some(Injection::CaBundle),
    }));
    Ok(())
}

/// OLM's name for the Service, which some operators rely on.
fn service_name(deployment: &str) -> String {
    let base = deployment.replace('.', "-");
    format!("{}-service", &base[..base.floor_char_boundary(55)])
}

/// A CRD's `spec.conversion`.
fn conversion(definition: &Value, client: Value) -> Value {
    // Bundles often list their CRD's versions here, and the API server only knows these two.
    let known = definition["admissionReviewVersions"].strings().filter(|version| ["v1", "v1beta1"].contains(version));
    let versions = Some(known.collect::<Vec<_>>()).filter(|versions| !versions.is_empty()).unwrap_or(vec!["v1"]);
    json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": versions}})
}

/// `conversions` are by the name of their CRD.
fn convert(conversions: BTreeMap<&str, Rc<Value>>, shipped: &mut Drafts<'_>) -> Result<()> {
    let meter = shipped.meter;
    for (name, conversion) in conversions {
        let is_it = |crd: &Packed| crd.id.kind == "CustomResourceDefinition" && crd.id.name == name;
        if !shipped.iter().any(is_it) {
            return Err(Problem::invalid(format!("it converts the CRD {name} but does not ship it")));
        }
        shipped.edit(is_it, |crd| {
            crd.body.put(&["spec", "conversion"], Value::clone(&conversion));
            crd.injection = Some(Injection::CaBundle);
            meter.count_values(Size::of(&conversion).values)
        })?;
    }
    Ok(())
}

/// Gives a Deployment its Service and certificate.
fn serve(name: &str, namespace: &str, ports: Vec<Value>, made: &mut Vec<Draft>) -> Result<()> {
    let is_it = |draft: &&mut Draft| draft.body["kind"] == "Deployment" && draft.body["metadata"]["name"] == name;
    let missing = || Problem::invalid(format!("a webhook names the Deployment {name:?}, which the bundle lacks"));
    let deployment = made.iter_mut().find(is_it).ok_or_else(missing)?;
    let service = service_name(name);
    let secret = format!("{service}-cert");
    deployment.injection = Some(Injection::Serves);
    if let Some(pod) = deployment.body.pointer_mut("/spec/template/spec") {
        mount(pod, &secret);
    }
    let selector = deployment.body["spec"]["selector"]["matchLabels"].clone();
    made.push(Draft::from(json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": service},
        "spec": {"selector": selector, "ports": ports},
    })));
    made.push(Draft {
        body: json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "type": "kubernetes.io/tls"}),
        injection: Some(Injection::Certificate(vec![format!("{service}.{namespace}.svc")])),
    });
    Ok(())
}

/// Mounts the certificate in every container, in place of whatever the bundle mounts there.
fn mount(pod: &mut Value, secret: &str) {
    let mut replaced: Vec<Value> = MOUNTS.iter().map(|(name, ..)| json!(name)).collect();
    for container in pod.items_mut("/containers") {
        let in_the_way = |mount: &Value| {
            MOUNTS.iter().any(|(name, path, _)| {
                mount["name"] == *name || mount["mountPath"].text().trim_end_matches('/') == *path
            })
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
