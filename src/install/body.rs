//! From a declared object to the body of an apply.

use super::Install;
use crate::{
    api::{Reason, names},
    apply::drift,
    cluster::{Detail, Path, Seen},
    manifest::{Class, Declared, Digest, Injection, Json, ObjectId, Resource, managed_fields},
    problem::{Problem, Result},
    runtime::subscriptions::Topic,
    store::{Entry, Inventory},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Some objects have another form until the workloads are available.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub(super) enum Variant {
    Interim,
    Final,
}

impl Install<'_> {
    /// A digest of all that is filled in injection, known without reading anything.
    pub(super) fn late_digest(&self, entry: &Entry, seen: Option<&Seen>, inventory: &Inventory) -> Option<Digest> {
        let certificates = inventory.certificates.as_ref();
        Some(match entry.injection.as_ref()? {
            Injection::PullSecrets(own) => Digest::of(&self.pull_secrets(&entry.id, own, seen)),
            Injection::CopiedSecret => {
                self.follow(Topic::Secret(entry.id.name.clone()));
                Digest::of(&self.context.secrets.get(&entry.id.name))
            }
            Injection::Certificate(_) | Injection::Serves | Injection::CaBundle => {
                Digest::of(&certificates.map(|issued| &issued.next.certificate))
            }
        })
    }

    /// The pull secrets of all owners of a set's account. The list is atomic, so each of them applies the union.
    fn pull_secrets(&self, id: &ObjectId, own: &[String], seen: Option<&Seen>) -> BTreeSet<String> {
        let mut all: BTreeSet<String> = own.iter().cloned().collect();
        for owner in seen.into_iter().flat_map(|seen| seen.other_owners(self.name)) {
            let inventory = self.context.store.inventory(owner).unwrap_or_default();
            if let Some(Injection::PullSecrets(theirs)) =
                inventory.entry(id).filter(|entry| entry.digest.is_some()).and_then(|entry| entry.injection.as_ref())
            {
                all.extend(theirs.iter().cloned());
            }
        }
        all
    }

    /// The declared object with its late content.
    pub(super) async fn filled(
        &self,
        declared: &Declared,
        seen: Option<&Seen>,
        inventory: &Inventory,
    ) -> Result<Value> {
        let mut body = declared.body();
        match (&declared.injection, &inventory.certificates) {
            (Some(Injection::PullSecrets(own)), _) => {
                let secrets = self.pull_secrets(&declared.id, own, seen);
                if !secrets.is_empty() {
                    body["imagePullSecrets"] = secrets.iter().map(|name| json!({"name": name})).collect();
                }
            }
            (Some(Injection::CopiedSecret), _) => self.copy_pull_secret(&declared.id, &mut body).await?,
            (Some(Injection::Certificate(_)), issued) => {
                // A dry run comes before the first certificate.
                let pair =
                    issued.as_ref().map_or(["", ""], |issued| [&*issued.serving.certificate, &*issued.serving.key]);
                let [certificate, key] = pair.map(|pem| STANDARD.encode(pem));
                body["data"] = json!({"tls.crt": certificate, "tls.key": key});
            }
            (Some(Injection::Serves), Some(issued)) => {
                body.put(
                    &["spec", "template", "metadata", "annotations", names::CERTIFICATE],
                    Digest::of(&issued.serving.certificate).short(),
                );
            }
            (Some(Injection::CaBundle), Some(issued)) => {
                let bundle = STANDARD
                    .encode([&*issued.previous, &issued.serving.certificate, &issued.next.certificate].concat());
                for holder in drift::ca_bundle_holders(&body) {
                    body.pointer_mut(&holder).into_iter().for_each(|holder| holder.put(&["caBundle"], bundle.clone()));
                }
            }
            (Some(Injection::Serves | Injection::CaBundle) | None, _) => {}
        }
        Ok(body)
    }

    async fn copy_pull_secret(&self, id: &ObjectId, body: &mut Value) -> Result<()> {
        let home = &self.context.settings.namespace;
        let missing = |why: &str| {
            Problem::new(
                Reason::RequirementMissing,
                format!("the pull secret {} is not in namespace {}, and {why}", id.name, id.namespace),
            )
        };
        self.follow(Topic::Secret(id.name.clone()));
        self.check_may_read("secrets", &id.name).await?;
        let original = self
            .context
            .home
            .client
            .get(&Path::named(&Resource::core("secrets"), home, &id.name), Detail::Full)
            .await?;
        let original = original.ok_or_else(|| missing(&format!("not in {home} either; create it in one of them")))?;
        let key = match original["type"].text() {
            "kubernetes.io/dockerconfigjson" => ".dockerconfigjson",
            "kubernetes.io/dockercfg" => ".dockercfg",
            _ => return Err(missing(&format!("the one in {home} is not registry credentials, so it is not copied"))),
        };
        body["type"] = original["type"].clone();
        body["data"] = json!({key: original["data"][key]});
        Ok(())
    }

    /// Gives a webhook configuration or Job its interim form where that differs, and says which form it has.
    pub(super) fn shape(&self, entry: &Entry, body: &mut Value, live: Option<&Value>, form: Variant) -> Variant {
        let differs = match entry.id.class() {
            Class::Webhook if form == Variant::Interim => {
                self.fail_open(body, live) || !self.remembered().opened.is_empty()
            }
            // A Job that is cleaned up before its result is recorded would run again.
            Class::Workload if entry.id.is_job() && !entry.done => {
                body.remove_at("/spec", "ttlSecondsAfterFinished").is_some()
            }
            _ => false,
        };
        if differs { Variant::Interim } else { Variant::Final }
    }

    /// Labels the body, records what it was made from, and gives the fields that are left to others their live values.
    pub(super) async fn finish(&self, declared: &Declared, mut body: Value, live: Option<&Value>) -> Result<Value> {
        let id = &declared.id;
        let variant = Digest::of(&body);
        let annotation = if variant == declared.digest {
            variant.to_string()
        } else {
            format!("{}.{}", declared.digest, variant.short())
        };
        // `kubectl scale` to 0 leaves no trace in managedFields unless it takes the field from someone.
        let scales = id.group == "apps" && ["Deployment", "StatefulSet"].contains(&id.kind.as_str());
        if scales
            && body["spec"]["replicas"].is_null()
            && !live.is_some_and(|live| managed_fields::is_scaled_by_controller(&live["metadata"]))
        {
            body.put(&["spec", "replicas"], 1);
        }
        if let Some(live) = live {
            for ignore in self.spec.ignore.iter().filter(|ignore| id.matches(&ignore.target)) {
                ignore.paths.iter().for_each(|pointer| drift::leave_alone(&mut body, live, pointer));
            }
            if declared.injection != Some(Injection::CaBundle) {
                drift::keep_injected_ca(&mut body, live);
            }
            let scaled = live["spec"]["replicas"]
                .as_i64()
                .is_some_and(|now| now != body["spec"]["replicas"].as_i64().unwrap_or(1));
            if scaled && matches!(id.class(), Class::Workload | Class::Custom) && self.is_autoscaled(id).await? {
                drift::leave_alone(&mut body, live, "/spec/replicas");
            }
            // All owners share one field manager, so leaving out another's label would remove it.
            for (label, value) in
                live["metadata"]["labels"].fields().filter(|(label, _)| label.starts_with(names::OWNER_PREFIX))
            {
                body.put(&["metadata", "labels", label], value.clone());
            }
        }
        body.put(&["metadata", "annotations", names::DIGEST], annotation);
        body.put(&["metadata", "labels", names::MANAGED], "true");
        body.put(&["metadata", "labels", &names::owner_label(self.name)], "true");
        Ok(body)
    }

    async fn is_autoscaled(&self, id: &ObjectId) -> Result<bool> {
        let path = Path::within(&Resource::new("autoscaling", "v2", "horizontalpodautoscalers"), &id.namespace);
        let targets = |autoscaler: &Value| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            target["kind"] == id.kind && target["name"] == id.name
        };
        Ok(self.admin.list(path, Detail::Full).await?.iter().any(targets))
    }
}
