//! Kubernetes objects as data. They stay JSON values, because typed structs drop the fields they do not know.

pub mod ca_bundle;
pub mod crd;
pub mod data;
mod declared;
mod digest;
mod document;
pub mod draft;
pub mod files;
mod helm_marks;
pub mod hook;
pub mod id;
pub mod image;
mod json;
pub mod json_text;
pub mod leaves;
pub mod limits;
pub mod made_up;
pub mod managed_fields;
mod name;
pub mod need;
pub mod pod;
pub mod quantity;
pub mod rbac;
mod resource;
mod revision;
pub mod selector;
mod stage;
pub mod tracking;
pub mod yaml;
mod yaml_text;

pub use declared::{Declared, Injection};
pub use digest::{ContentDigest, Digest, Prefix, RevisionId, Seal};
pub use helm_marks::HelmMarks;
pub use hook::{Deletion, Hook, HookPhase, Moment};
pub use id::{Class, ObjectId};
pub use json::{Json, version_of, version_text};
pub use name::Name;
pub use need::Need;
pub use resource::Resource;
pub use revision::{Chart, ChartRelease, Package, Predecessor, Revision, SecretFields};
pub use stage::{Stage, Teardown};

/// The most that one installation's sources may unpack to.
pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_OBJECTS: usize = 5000;

/// The bytes in a Secret's `data` or a ConfigMap's `binaryData`. kustomize breaks long ones into lines.
pub fn encoded_bytes(text: &str) -> Option<Vec<u8>> {
    use base64::{Engine, engine::general_purpose::STANDARD};
    STANDARD.decode(text.replace(['\n', '\r'], "")).ok()
}
