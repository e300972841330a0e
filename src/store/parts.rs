//! Bytes that are cut into several Secrets. This is a stored format.

use crate::{manifest::Json, problem::Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

/// A Secret holds 1 MiB.
pub const PART_BYTES: usize = 1_000_000;
const PARTS: &str = "windlass.dev/parts";

/// The Secrets `STEM.0`, `STEM.1` and so on, of type `kind`, each with its part under `key`.
pub struct Parts {
    pub stem: String,
    pub kind: &'static str,
    pub key: &'static str,
}

impl Parts {
    pub fn name(&self, index: usize) -> String {
        format!("{}.{index}", self.stem)
    }

    /// In the order to write them. Part 0 is last, so the whole is complete if that exists.
    pub fn secrets(self, bytes: &[u8], labels: Value) -> impl Iterator<Item = Value> {
        let parts = bytes.chunks(PART_BYTES);
        let annotations = json!({PARTS: parts.len().to_string()});
        parts.enumerate().rev().map(move |(index, part)| {
            let metadata = json!({"name": self.name(index), "labels": labels, "annotations": annotations});
            let data = json!({self.key: STANDARD.encode(part)});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": self.kind, "data": data})
        })
    }

    /// `get` reads a Secret by name, and `append` adds its part to the whole. `None` if a part is missing.
    pub async fn read<E, F: Future<Output = Result<Option<Value>, E>>>(
        &self,
        get: impl Fn(String) -> F,
        mut append: impl FnMut(&mut Vec<u8>, &[u8]) -> Result<(), E>,
    ) -> Result<Option<Vec<u8>>, E> {
        let (mut whole, mut index) = (Vec::new(), 0);
        while let Some(secret) = get(self.name(index)).await? {
            append(&mut whole, &STANDARD.decode(secret["data"][self.key].text()).unwrap_or_default())?;
            index += 1;
            if index >= secret["metadata"]["annotations"][PARTS].text().parse().unwrap_or(1) {
                return Ok(Some(whole));
            }
        }
        Ok(None)
    }
}
