//! A bundle's `webhookdefinitions` as webhook configurations and CRDs' conversions.

use super::{BundleContents, serving::Servers};
use crate::{
    manifest::{
        Injection, Json,
        rendered::draft::{Draft, Drafts, PackedDraft},
        text::limits::Size,
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, rc::Rc};

const COPIED_FIELDS: [&str; 7] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// Returns the configurations, and points the `shipped` CRDs at their conversion webhooks.
pub(super) fn render<'a>(
    bundle: &BundleContents<'a>,
    servers: &mut Servers<'a>,
    shipped: &mut Drafts<'_>,
) -> Result<Vec<Draft>> {
    let mut hooks: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    let mut conversions = BTreeMap::new();
    for definition in bundle.csv["spec"]["webhookdefinitions"].items() {
        let mut client = json!({"service": servers.add(definition, bundle.namespace)});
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
        hook["namespaceSelector"] = bundle.watched.selector();
        hooks.entry(kind).or_default().push(hook);
    }
    convert(conversions, shipped)?;
    let configuration = |(kind, hooks): (&str, Vec<Value>)| Draft {
        body: json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": format!("{}.windlass.dev", bundle.installation)},
            "webhooks": hooks,
        }),
        injection: Some(Injection::CaBundle),
    };
    Ok(hooks.into_iter().map(configuration).collect())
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
        let is_it = |crd: &PackedDraft| crd.id.kind == "CustomResourceDefinition" && crd.id.name == name;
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
