//! Bytes that are cut into several Secrets. This is a stored format.
//!
//! Part 0 is written last, so what has a part 0 is complete. The annotation `windlass.dev/parts` counts the parts. What
//! may be stored again under the same name has the annotation `windlass.dev/edition` on part 0, in which the names of
//! its later parts end.

use crate::{manifest::Json, problem::Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

/// A Secret holds 1 MiB.
pub const PART_BYTES: usize = 1_000_000;
const PARTS: &str = "windlass.dev/parts";
const EDITION: &str = "windlass.dev/edition";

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

    fn name_in(&self, edition: Option<&str>, index: usize) -> String {
        self.name(index) + &edition.filter(|_| index > 0).map(|edition| format!("-{edition}")).unwrap_or_default()
    }

    /// In the order to write them. Part 0 is last, so the whole is complete if that exists. Bytes that may be stored again
    /// with other content need an `edition`, which keeps the later parts of the two apart.
    pub fn secrets(self, bytes: &[u8], labels: Value, edition: Option<String>) -> impl Iterator<Item = Value> {
        let parts = bytes.chunks(PART_BYTES);
        let mut annotations = json!({PARTS: parts.len().to_string()});
        edition.iter().for_each(|edition| annotations.put(&[EDITION], edition.as_str()));
        parts.enumerate().rev().map(move |(index, part)| {
            let metadata =
                json!({"name": self.name_in(edition.as_deref(), index), "labels": labels, "annotations": annotations});
            let data = json!({self.key: STANDARD.encode(part)});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": self.kind, "data": data})
        })
    }

    /// As `read`, with no limit on the whole.
    pub async fn read_whole<E, F: Future<Output = Result<Option<Value>, E>>>(
        &self,
        get: impl Fn(String) -> F,
    ) -> Result<Option<Vec<u8>>, E> {
        let append = |whole: &mut Vec<u8>, part: &[u8]| {
            whole.extend(part);
            Ok(())
        };
        self.read(get, append).await
    }

    /// `get` reads a Secret by name, and `append` adds its part to the whole. `None` if a part is missing.
    pub async fn read<E, F: Future<Output = Result<Option<Value>, E>>>(
        &self,
        get: impl Fn(String) -> F,
        mut append: impl FnMut(&mut Vec<u8>, &[u8]) -> Result<(), E>,
    ) -> Result<Option<Vec<u8>>, E> {
        let (mut whole, mut index, mut edition) = (Vec::new(), 0, None);
        while let Some(secret) = get(self.name_in(edition.as_deref(), index)).await? {
            edition = secret["metadata"]["annotations"][EDITION].as_str().map(String::from);
            append(&mut whole, &STANDARD.decode(secret["data"][self.key].text()).unwrap_or_default())?;
            index += 1;
            if index >= count(&secret) {
                return Ok(Some(whole));
            }
        }
        Ok(None)
    }
}

/// How many parts there are, as one of them tells.
pub fn count(secret: &Value) -> usize {
    secret["metadata"]["annotations"][PARTS].text().parse().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[tokio::test]
    async fn a_write_that_is_cut_short_leaves_the_edition_before() {
        let parts = || Parts { stem: "a".into(), kind: "b", key: "c" };
        let [old, new] = [1, 2].map(|byte| vec![byte; PART_BYTES + 1]);
        let writes =
            parts().secrets(&old, Value::Null, None).chain(parts().secrets(&new, Value::Null, Some("e".into())));
        let (mut stored, mut found) = (BTreeMap::new(), Vec::new());
        for secret in writes {
            stored.insert(secret["metadata"]["name"].text().to_owned(), secret);
            let get = |name: String| std::future::ready(Ok::<_, ()>(stored.get(&name).cloned()));
            found.push(
                parts()
                    .read(get, |whole, part| {
                        whole.extend(part);
                        Ok(())
                    })
                    .await
                    .unwrap(),
            );
        }
        assert!(found == [None, Some(old.clone()), Some(old), Some(new)]);
    }
}
