//! The certificates that Windlass issues for a bundle's webhooks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Webhook certificates. All three are trusted, so each is trusted for a whole period before and after it serves.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificates {
    pub names: Vec<String>,
    pub renew_at: Timestamp,
    pub previous: String,
    pub serving: KeyPair,
    pub next: KeyPair,
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificates").field("names", &self.names).finish_non_exhaustive()
    }
}

/// In PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}
