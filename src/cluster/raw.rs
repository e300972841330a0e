//! Objects as kube's watcher carries them: left as text, so that a page of them is small and one that cannot be decoded
//! breaks no list.

use super::{Client, Path};
use crate::manifest::Resource;
use kube::{
    Api,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;

pub(super) fn api<const METADATA: bool>(client: &Client, resource: &Resource, namespace: &str) -> Api<Raw<METADATA>> {
    let described = ApiResource {
        group: resource.group.clone(),
        version: resource.version.clone(),
        api_version: resource.api_version(),
        kind: String::new(),
        plural: resource.plural.clone(),
    };
    match namespace {
        "" => Api::all_with(client.kube(), &described),
        namespace => Api::namespaced_with(client.kube(), namespace, &described),
    }
}

#[derive(Clone, Debug)]
pub(super) struct Raw<const METADATA: bool> {
    pub meta: ObjectMeta,
    pub json: Box<RawValue>,
}

impl<const METADATA: bool> Raw<METADATA> {
    pub fn version(&self) -> u64 {
        self.meta.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
    }
}

impl<'de, const METADATA: bool> Deserialize<'de> for Raw<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata: Identity { name, namespace, resource_version } } =
            serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl<const METADATA: bool> kube::Resource for Raw<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn metadata_api() -> bool {
        METADATA
    }

    fn kind(described: &ApiResource) -> Cow<'_, str> {
        Cow::from(&described.kind)
    }

    fn group(described: &ApiResource) -> Cow<'_, str> {
        Cow::from(&described.group)
    }

    fn version(described: &ApiResource) -> Cow<'_, str> {
        Cow::from(&described.version)
    }

    fn plural(described: &ApiResource) -> Cow<'_, str> {
        Cow::from(&described.plural)
    }

    fn url_path(described: &ApiResource, namespace: Option<&str>) -> String {
        let resource = Resource::new(&described.group, &described.version, &described.plural);
        Path::within(&resource, namespace.unwrap_or_default()).to_string()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
