//! Request paths, in which users' text stays text.

use crate::manifest::{ObjectId, Resource};
use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(String);

impl Path {
    pub fn fixed(path: &'static str) -> Self {
        Self(path.into())
    }

    /// The discovery document of a group at one version.
    pub fn api(group: &str, version: &str) -> Self {
        let root = if group.is_empty() { Self::fixed("/api") } else { Self::fixed("/apis").then(group) };
        root.then(version)
    }

    pub fn all(resource: &Resource) -> Self {
        Self::within(resource, "")
    }

    pub fn within(resource: &Resource, namespace: &str) -> Self {
        let api = Self::api(&resource.group, &resource.version);
        let scope = if namespace.is_empty() { api } else { api.then("namespaces").then(namespace) };
        scope.then(&resource.plural)
    }

    pub fn named(resource: &Resource, namespace: &str, name: &str) -> Self {
        Self::within(resource, namespace).then(name)
    }

    pub fn of(resource: &Resource, id: &ObjectId) -> Self {
        Self::named(resource, &id.namespace, &id.name)
    }

    /// One of Windlass's own resources.
    pub fn own<K: kube::Resource<DynamicType = ()>>(name: &str) -> Self {
        Self::named(&Resource::of::<K>(), "", name)
    }

    pub fn then(&self, segment: &str) -> Self {
        Self(format!("{}/{}", self.0, utf8_percent_encode(segment, RESERVED)))
    }

    /// Narrows a list to what a workload's `spec.selector` matches. `None` if it has no such selector.
    pub fn selected_by(&self, workload: &Value) -> Option<Self> {
        let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?;
        Some(self.with("labelSelector", &Selector::try_from(selector).ok()?.to_string()))
    }

    /// Narrows a list to the objects with this name.
    pub fn named_only(&self, name: &str) -> Self {
        self.with("fieldSelector", &field_is("metadata.name", name))
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(&self, key: &str, value: &str) -> Self {
        if value.is_empty() {
            return self.clone();
        }
        let joint = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{joint}{key}={}", self.0, utf8_percent_encode(value, RESERVED)))
    }
}

/// A term of a field selector.
pub fn field_is(field: &str, value: &str) -> String {
    format!("{field}={}", value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}
