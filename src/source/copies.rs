//! The copies that fleets and installations keep of their sources. This is a stored format.
//!
//! A copy is gzip of one line of JSON, with the source's digest and its files' names and sizes, followed by the files. It is cut
//! into Secrets that are named after its content.

use super::{Budget, Fetcher, Origin, gunzip};
use crate::{
    api::{OciSource, Reason, UrlSource, names},
    manifest::{Digest, text::files::File},
    problem::{Problem, Result},
    store::parts::Parts,
};
use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::Write;

pub const COPY_TYPE: &str = "windlass.dev/copy";

#[derive(Serialize, Deserialize)]
struct Header {
    digest: String,
    files: Vec<(String, usize)>,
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

impl Fetcher {
    /// The files and the digest of a source, if the release has a copy of it.
    pub(super) async fn copied(&self, key: &str, budget: &mut Budget) -> Result<Option<(Vec<File>, String)>> {
        let Some(release) = &self.release else { return Ok(None) };
        let Some(copy) = release.copies.iter().find(|copy| copy.key == key) else { return Ok(None) };
        self.read_copy(&release.fleet, &copy.content, budget).await.map(Some)
    }

    pub(super) async fn own_copy(&self, key: &str, budget: &mut Budget) -> Result<Option<(Vec<File>, String)>> {
        let Some(copy) = self.own_copies.iter().find(|copy| copy.key == key) else {
            return Ok(None);
        };
        match self.read_copy(&copy.holder, &copy.content, budget).await {
            // It lacks only the memory.
            Err(problem) if problem.reason == Reason::Progressing => Err(problem),
            read => Ok(read.ok()),
        }
    }

    /// What `Copy::of_bytes` was given.
    pub async fn copied_bytes(&self, fleet: &str, content: &str) -> Result<Vec<u8>> {
        let (mut files, _) = self.read_copy(fleet, content, &mut { Budget::INSTALLATION }).await?;
        Ok(files.pop().map(|file| file.bytes).unwrap_or_default())
    }

    async fn read_copy(&self, fleet: &str, content: &str, budget: &mut Budget) -> Result<(Vec<File>, String)> {
        let parts = parts(fleet, content);
        let get = |name: String| async move { self.read("Secret", &name).await.map(Some) };
        let packed = parts.read(get, |whole, part| budget.receive(whole, part)).await;
        let about = |problem: Problem| problem.about(format_args!("the copy that fleet {fleet} has made"));
        let packed = packed.map_err(about)?.unwrap_or_default();
        let unpacked = budget.unpack(move |budget| Ok(split(gunzip(&packed, budget)?))).await?;
        budget.hold_download(0)?;
        unpacked.ok_or_else(|| Problem::unavailable(format!("Secret {} is corrupt", parts.name(0))))
    }
}

/// Takes the files from the end, so that the content is not in memory twice.
fn split(mut whole: Vec<u8>) -> Option<(Vec<File>, String)> {
    let header: Header = serde_json::from_slice(whole.split(|byte| *byte == b'\n').next()?).ok()?;
    let mut files = Vec::new();
    for (name, size) in header.files.into_iter().rev() {
        files.push(File { name, bytes: whole.split_off(whole.len().checked_sub(size)?) });
        whole.shrink_to_fit();
    }
    files.reverse();
    Some((files, header.digest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_copy_of_several_parts_comes_back_whole() {
        let noise =
            Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(crate::store::parts::PART_BYTES + 1));
        let files = [("a\n", b"\n".to_vec()), ("empty", Vec::new()), ("large", noise)];
        let copy = Copy::of(&files.clone().map(|(name, bytes)| File { name: name.into(), bytes }), "sha256:1");
        let secrets = Vec::from_iter(copy.secrets("f"));
        let fetcher = Fetcher::offline(&secrets, Default::default());
        let (read, digest) =
            fetcher.read_copy("f", &copy.content.to_string(), &mut { Budget::INSTALLATION }).await.unwrap();
        assert!(read.iter().map(|file| (&*file.name, file.bytes.clone())).eq(files));
        assert_eq!((secrets.len(), &*digest), (2, "sha256:1"));
        let last = &secrets[1];
        assert_eq!(last["metadata"]["name"], format!("windlass.copy.f.{}.0", copy.content));
        assert!(last["type"] == "windlass.dev/copy" && last["data"]["part"].is_string());
    }
}
