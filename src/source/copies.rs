//! The copies that fleets and installations keep of their sources. This is a stored format.
//!
//! A copy is gzip of one line of JSON, with the source's digest and its files' names and sizes, followed by the files. It is cut
//! into Secrets that are named after its content.

use super::Origin;
use crate::{
    api::{OciSource, UrlSource, names},
    manifest::{Digest, text::files::File},
    store::parts::Parts,
};
use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::Write;

pub const COPY_TYPE: &str = "windlass.dev/copy";

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub digest: String,
    pub files: Vec<(String, usize)>,
}

pub struct Copy {
    pub content: Digest,
    pub packed: Vec<u8>,
}

impl Copy {
    /// `digest` is the source's own, for `status.sources`.
    pub fn of(files: &[File], digest: &str) -> Self {
        let sizes = files.iter().map(|file| (file.name.clone(), file.bytes.len())).collect();
        let header = format!("{}\n", json!(Header { digest: digest.into(), files: sizes }));
        let pieces = || [header.as_bytes()].into_iter().chain(files.iter().map(|file| &*file.bytes));
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
        // Compressing into memory cannot fail.
        let packed = pieces().try_for_each(|piece| encoder.write_all(piece)).and_then(|()| encoder.finish());
        let content = Digest::of(&Vec::from_iter(pieces().map(Digest::of_bytes)));
        Self { content, packed: packed.unwrap_or_default() }
    }

    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        Self::of(&[File { name: String::new(), bytes }], "")
    }

    /// In the order to write them.
    pub fn secrets(&self, fleet: &str) -> impl Iterator<Item = Value> {
        parts(fleet, &self.content.to_string()).secrets(&self.packed, json!({names::FLEET: fleet}), None)
    }
}

/// A copy that an installation has stored for itself. Unlike a fleet's, it is passed over if it cannot be read.
#[derive(Clone)]
pub struct OwnCopy {
    /// The `key_of` its source.
    pub key: String,
    pub holder: String,
    pub content: String,
}

pub fn parts(fleet: &str, content: &str) -> Parts {
    Parts { stem: format!("windlass.copy.{fleet}.{content}"), kind: COPY_TYPE, key: "part" }
}

/// Where a copy was read from. Credentials and keys do not count, so new ones do not resolve a tag anew.
pub fn key_of(origin: &Origin) -> String {
    String::from(match origin {
        Origin::ConfigMap(name) => Digest::of(name),
        Origin::Secret(name) => Digest::of(&["Secret", name]),
        Origin::Url(source) => Digest::of(&UrlSource { secret: None, ..source.clone() }),
        Origin::Oci { source, .. } => Digest::of(&OciSource { secret: None, verify: None, ..source.clone() }),
        Origin::Chart { source, .. } => Digest::of(&(&source.repository, &source.chart, &source.version)),
    })
}

pub fn key_of_value(kind: &str, name: &str, key: &str) -> String {
    Digest::of(&[kind, name, key, ""]).into()
}
