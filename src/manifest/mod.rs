//! Kubernetes objects as data. They stay JSON values, because typed structs drop the fields they do not know.

mod digest;
pub mod id;
mod json;
pub mod kinds;
pub mod leaves;
pub mod marks;
mod name;
pub mod rendered;
mod resource;
pub mod text;

pub use digest::{ContentDigest, Digest, Prefix, RevisionId, Seal};
pub use id::{Class, ObjectId};
pub use json::{Json, version_of, version_text};
pub use marks::helm_marks::HelmMarks;
pub use name::Name;
pub use rendered::declared::{Declared, Injection};
pub use rendered::hook::{Deletion, Hook, HookPhase, Moment};
pub use rendered::need::Need;
pub use rendered::revision::{Chart, ChartRelease, Package, Predecessor, Revision, SecretFields};
pub use rendered::stage::{Stage, Teardown};
pub use resource::Resource;

/// The most that one installation's sources may unpack to.
pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_OBJECTS: usize = 5000;

/// The bytes in a Secret's `data` or a ConfigMap's `binaryData`. kustomize breaks long ones into lines.
pub fn encoded_bytes(text: &str) -> Option<Vec<u8>> {
    use base64::{Engine, engine::general_purpose::STANDARD};
    STANDARD.decode(text.replace(['\n', '\r'], "")).ok()
}
