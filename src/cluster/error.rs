//! What a request can fail with, and what the API server's answers mean.

use crate::{api::Reason, problem::Problem};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Api { code: u16, message: String, causes: Vec<Cause> },
    #[error("cannot reach the API server: {why}")]
    Unreachable { why: String, member: bool },
    #[error("this process no longer leads")]
    Fenced,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
pub struct Cause {
    #[serde(default)]
    pub field: String,
    #[serde(default)]
    pub message: String,
}

/// Permanent faults of the input that the API server reports with status 500.
const INVALID_AS_500: [&str; 4] =
    ["failed to create typed patch object", "duplicate entries for key", "request is too large", "larger than max"];

const IMMUTABLE: [&str; 5] = [
    "immutable",
    "cannot change roleRef",
    "updates to statefulset spec",
    "may not change once set",
    "may not be changed in an update",
];

impl Error {
    pub fn code(&self) -> u16 {
        match self {
            Self::Api { code, .. } => *code,
            Self::Unreachable { .. } | Self::Fenced => 0,
        }
    }

    pub fn says(&self, text: &str) -> bool {
        matches!(self, Self::Api { message, .. } if message.contains(text))
    }

    pub fn causes(&self) -> &[Cause] {
        match self {
            Self::Api { causes, .. } => causes,
            Self::Unreachable { .. } | Self::Fenced => &[],
        }
    }

    /// A webhook or policy of the cluster refused, which says nothing about the object's validity.
    pub fn is_denial(&self) -> bool {
        self.says("denied the request") || self.says("denied request")
    }

    pub fn is_invalid(&self) -> bool {
        !self.is_denial()
            && (matches!(self.code(), 400 | 413 | 422)
                || self.code() == 500 && INVALID_AS_500.iter().any(|text| self.says(text)))
    }

    /// A failure that the same request may well not meet again.
    pub fn is_hiccup(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || self.code() >= 500 && !self.is_invalid() && !self.says("webhook")
    }

    /// Nothing is wrong but that an immutable field would change.
    pub fn is_immutable(&self) -> bool {
        let about_immutability = |cause: &Cause| IMMUTABLE.iter().any(|text| cause.message.contains(text));
        self.code() == 422
            && !self.is_denial()
            && !self.causes().is_empty()
            && self.causes().iter().all(about_immutability)
    }

    /// The name of the admission webhook that could not be reached.
    pub fn failed_webhook(&self) -> Option<&str> {
        let Self::Api { message, .. } = self else { return None };
        message.split_once("failed calling webhook \"")?.1.split('"').next()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let reason = match &error {
            // Windlass's own API server is not a member that can be waited for, so there it is a failure like any other.
            Error::Unreachable { member: true, .. } => Reason::ClusterUnreachable,
            _ if error.is_invalid() => Reason::InvalidManifest,
            _ if error.code() == 403 && !error.is_denial() && !error.says("being terminated") => Reason::Forbidden,
            _ => Reason::ApplyFailed,
        };
        Self::new(reason, error.to_string())
    }
}
