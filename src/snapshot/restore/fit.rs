//! Whether the cluster's present schema holds an object of a snapshot.

use super::spool::Kind;
use crate::{
    crd::schema,
    manifest::{Json, Resource, kinds::crd::Crd},
    problem::some_of,
};
use serde_json::Value;

/// Where the objects of one kind go.
pub(super) struct Target {
    pub resource: Resource,
    /// Status is written by a request of its own.
    pub has_status: bool,
    is_namespaced: bool,
    /// That of the version which is written, and the storage version's if no webhook converts between them.
    schemas: Vec<Value>,
    /// The one that the snapshot was taken under.
    pub old_schema: Value,
}

pub(super) struct Fitted<'t> {
    pub target: &'t Target,
    /// At the target's version.
    pub object: Value,
    /// The fields of status that are left out. As in the data check, an operator is taken to write status anew.
    pub dropped: Vec<String>,
}

impl Target {
    /// For Secrets and ConfigMaps.
    pub fn with_keys(kind: &Kind) -> Option<Self> {
        let plural =
            [("Secret", "secrets"), ("ConfigMap", "configmaps")].into_iter().find(|(known, _)| *known == kind.kind)?.1;
        let resource = Resource::core(plural);
        kind.group.is_empty().then_some(Self {
            resource,
            has_status: false,
            is_namespaced: true,
            schemas: Vec::new(),
            old_schema: Value::Null,
        })
    }

    /// The snapshot's version is used while it is served, so that a conversion webhook has its say.
    pub fn of(crd: Crd, kind: &Kind, old_schema: &Value) -> Result<Self, String> {
        if !crd.0["metadata"]["deletionTimestamp"].is_null() {
            return Err(format!("CRD {} is being deleted", crd.name()));
        }
        let version = Some(&*kind.version).filter(|version| crd.serves(version)).or(crd.readable());
        let version = version.ok_or_else(|| format!("CRD {} serves no version", crd.name()))?;
        let stored = Some(crd.storage()).filter(|storage| *storage != version && !crd.converts_by_webhook());
        Ok(Self {
            resource: crd.resource(version),
            is_namespaced: crd.is_namespaced(),
            has_status: crd.version(version).is_some_and(|version| version["subresources"].get("status").is_some()),
            schemas: [version].into_iter().chain(stored).map(|version| schema::essence(crd.schema(version))).collect(),
            old_schema: old_schema.clone(),
        })
    }

    pub fn schema(&self) -> &Value {
        self.schemas.first().unwrap_or(&Value::Null)
    }

    /// An object that would lose a field is not written at all, since its operator would act on the rest.
    pub fn fit(&self, saved: Value) -> Result<Fitted<'_>, String> {
        match (self.is_namespaced, saved["metadata"]["namespace"].text()) {
            (true, "") => return Err("it names no namespace".into()),
            (false, namespace) if !namespace.is_empty() => return Err("its kind has no namespaces".into()),
            _ => {}
        }
        let (mut object, mut removed) = (saved.clone(), Vec::new());
        self.schemas.iter().for_each(|schema| schema::remove_unknown(&mut object, schema, "", &mut removed));
        let lost = if removed.is_empty() { removed } else { schema::lost_fields(&saved, &object, &self.old_schema) };
        let (dropped, lost): (Vec<_>, Vec<_>) = lost.into_iter().partition(|path| schema::is_of_status(path));
        if !lost.is_empty() {
            return Err(format!("the schema of {} has no {}", self.resource.version, some_of(lost, 5, ", ")));
        }
        object.put(&["apiVersion"], self.resource.api_version());
        Ok(Fitted { target: self, object, dropped })
    }
}
