//! `spec.health`: what makes an object ready, where existing is not enough.

use super::{Target, schema};
use kube::KubeSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::ops::Not;

/// Exactly one of `condition`, `field` and `skip` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("(has(self.condition) ? 1 : 0) + (has(self.field) ? 1 : 0) + (has(self.skip) && self.skip ? 1 : 0) == 1")
    .message("set exactly one of condition, field and skip"))]
pub struct HealthRule {
    /// The objects that it is for.
    pub target: Target,
    /// The type of a condition in `status.conditions` that must be True.
    #[schemars(length(min = 1, max = 316))]
    pub condition: Option<String>,
    /// A JSON pointer to a field, such as `/status/phase`. Without `equals` it must not be missing, empty or false.
    #[schemars(length(max = 512), regex(pattern = "^/."))]
    pub field: Option<String>,
    /// The value that the field must have, or the status that the condition must have.
    #[serde(default)]
    #[schemars(schema_with = "schema::any")]
    pub equals: Option<Value>,
    /// Take the objects as ready once they exist, whatever their kind and the other rules. A CRD must always be established.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub skip: bool,
}
