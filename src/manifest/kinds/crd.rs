//! Reading a CustomResourceDefinition.

use crate::manifest::{Json, ObjectId, Resource};
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

impl<'a> Crd<'a> {
    pub fn name(self) -> &'a str {
        self.0["metadata"]["name"].text()
    }

    pub fn group(self) -> &'a str {
        self.0["spec"]["group"].text()
    }

    pub fn kind(self) -> &'a str {
        self.0["spec"]["names"]["kind"].text()
    }

    pub fn plural(self) -> &'a str {
        self.0["spec"]["names"]["plural"].text()
    }

    pub fn is_namespaced(self) -> bool {
        self.0["spec"]["scope"] != "Cluster"
    }

    pub fn versions(self) -> &'a [Value] {
        self.0["spec"]["versions"].items()
    }

    pub fn version(self, name: &str) -> Option<&'a Value> {
        self.versions().iter().find(|version| version["name"] == name)
    }

    pub fn schema(self, version: &str) -> &'a Value {
        self.version(version).map_or(&Value::Null, |version| &version["schema"]["openAPIV3Schema"])
    }

    pub fn serves(self, version: &str) -> bool {
        self.version(version).is_some_and(|version| version["served"] == true)
    }

    pub fn served(self) -> impl Iterator<Item = &'a str> {
        self.versions().iter().filter(|version| version["served"] == true).map(|version| version["name"].text())
    }

    pub fn storage(self) -> &'a str {
        self.versions().iter().find(|version| version["storage"] == true).map_or("", |version| version["name"].text())
    }

    /// The versions that etcd may hold objects at.
    pub fn stored(self) -> impl Iterator<Item = &'a str> {
        self.0["status"]["storedVersions"].strings()
    }

    /// The version to list objects at: the storage version if it is served, since that needs no conversion.
    pub fn readable(self) -> Option<&'a str> {
        Some(self.storage()).filter(|storage| self.serves(storage)).or_else(|| self.served().next())
    }

    /// False for a live CRD that was never established, which has no objects and nowhere to list them.
    pub fn has_storage(self) -> bool {
        let established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        let status = &self.0["status"];
        status["conditions"].items().iter().any(established) || !status["acceptedNames"]["plural"].text().is_empty()
    }

    /// Whether a live CRD may have objects that nobody can list, since it serves no version.
    pub fn hides_objects(self) -> bool {
        self.has_storage() && self.readable().is_none()
    }

    pub fn resource(self, version: &str) -> Resource {
        Resource::new(self.group(), version, self.plural())
    }

    pub fn converts_by_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }

    pub fn conversion_service(self) -> Option<ObjectId> {
        service_of(&self.0["spec"]["conversion"]["webhook"]["clientConfig"])
    }

    /// The id of one of its objects, from the object's metadata.
    pub fn id_of(self, object: &Value) -> ObjectId {
        let metadata = &object["metadata"];
        ObjectId::new(self.group(), self.kind(), metadata["namespace"].text(), metadata["name"].text())
    }
}

/// The Service that a webhook's `clientConfig` points at.
pub fn service_of(client_config: &Value) -> Option<ObjectId> {
    let service = client_config.get("service")?;
    Some(ObjectId::new("", "Service", service["namespace"].text(), service["name"].text()))
}
