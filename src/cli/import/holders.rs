//! The ConfigMaps and Secrets that an import puts beside an installation.

use crate::{
    api::{HelmSource, ValuesKey, ValuesSource, names},
    chart::values::secret_values,
    manifest::{Digest, Json, text::yaml},
    problem::Result,
};
use serde_json::{Value, json};

pub struct Holders {
    pub installation: String,
    /// Windlass's own.
    namespace: String,
    pub objects: Vec<Value>,
}

impl Holders {
    pub fn new(installation: &str, namespace: &str) -> Self {
        Self { installation: installation.into(), namespace: namespace.into(), objects: Vec::new() }
    }

    /// Returns its name, which is after its content.
    pub fn add(&mut self, kind: &str, mut content: Value) -> String {
        let name = format!("{}-{}", self.installation, Digest::of(&content).short());
        let metadata =
            json!({"name": name, "namespace": self.namespace, "labels": {names::INSTALLATION: self.installation}});
        json_patch::merge(
            &mut content,
            &json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "immutable": true}),
        );
        self.objects.push(content);
        name
    }

    /// Gives a chart its values. Those that are in one of the `held` texts, or are named like a password, go into a Secret.
    pub fn place_values(&mut self, helm: &mut HelmSource, mut given: Value, held: &[String]) -> Result<()> {
        let secret = secret_values::take(&mut given, held);
        if !secret.is_empty() {
            let name = self.add("Secret", json!({"stringData": {"values.yaml": yaml::write(&secret)?}}));
            let key = Some(ValuesKey { name, key: None });
            helm.values_from.retain(|from| from.secret != key);
            helm.values_from.push(ValuesSource { secret: key, ..ValuesSource::default() });
        }
        if has_null(&given) && helm.values.as_ref() != Some(&given) {
            // `kubectl apply` takes a null for a field to remove, so Helm would never see it.
            let name = self.add("ConfigMap", json!({"data": {"values.yaml": yaml::write(&given)?}}));
            helm.values_from
                .push(ValuesSource { config_map: Some(ValuesKey { name, key: None }), ..ValuesSource::default() });
            helm.values = None;
        } else {
            helm.values = Some(given).filter(|given| given.fields().next().is_some());
        }
        Ok(())
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| object["kind"] == "Secret")
    }
}

/// Whether a ConfigMap or a Secret has a name that an import for this installation gives.
pub fn is_imported(holder: &str, installation: &str) -> bool {
    let digest = holder.strip_prefix(installation).and_then(|rest| rest.strip_prefix('-')).unwrap_or_default();
    digest.len() == Digest::default().short().len() && digest.bytes().all(|letter| letter.is_ascii_hexdigit())
}

fn has_null(values: &Value) -> bool {
    values.is_null() || values.items().iter().any(has_null) || values.fields().any(|(_, child)| has_null(child))
}
