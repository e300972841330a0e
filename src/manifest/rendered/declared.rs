//! One object of a revision. This is a stored format.

use crate::manifest::{ContentDigest, HelmMarks, ObjectId, text::json_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// Its body stays text until it is needed: parsed, it takes ten times the memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declared {
    pub id: ObjectId,
    pub version: String,
    pub digest: ContentDigest,
    #[serde(default, rename = "late", skip_serializing_if = "Option::is_none")]
    pub injection: Option<Injection>,
    /// Only what a chart's templates render has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marks: Option<Box<HelmMarks>>,
    /// Windlass made it, in a shape that no input can make invalid.
    #[serde(skip)]
    pub routine: bool,
    body: Box<RawValue>,
}

impl Declared {
    pub fn new(body: &Value, injection: Option<Injection>) -> Self {
        let raw = serde_json::value::to_raw_value(body).unwrap_or_default();
        let api_version = body["apiVersion"].as_str().unwrap_or_default();
        Self {
            id: ObjectId::of(body),
            version: api_version.rsplit('/').next().unwrap_or_default().to_owned(),
            digest: ContentDigest::of_bytes(raw.get().as_bytes()),
            injection,
            marks: None,
            routine: false,
            body: raw,
        }
    }

    pub fn set_body(&mut self, body: &Value) {
        *self = Self { marks: self.marks.take(), ..Self::new(body, self.injection.take()) };
    }

    pub fn body(&self) -> Value {
        serde_json::from_str(self.body.get()).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.body.get().len()
    }

    /// About how many bytes its body takes once it is parsed.
    pub fn parsed_size(&self) -> usize {
        json_text::parsed_size(self.body.get())
    }
}

/// Content that is filled in when an object is applied, and so is outside the revision's digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Injection {
    /// A set's account gets the pull secrets of all its owners. These are this owner's.
    PullSecrets(Vec<String>),
    /// The namespace's own Secret is used if it has one; otherwise Windlass's is copied.
    CopiedSecret,
    /// A Secret that holds the issued certificate for these DNS names.
    Certificate(Vec<String>),
    /// A webhook configuration, CRD or APIService that trusts the issued certificate.
    CaBundle,
    /// A Deployment that serves the issued certificate.
    Serves,
    /// A webhook configuration, CRD or APIService whose `caBundle` is left to a hook.
    FilledCaBundles,
    /// The sources no longer declare it, but a workload uses it. It is restored if it goes, and otherwise left as it is.
    Retained,
    /// The same for the object of a hook.
    MadeByHook,
}
