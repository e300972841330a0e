//! What a cluster has told one chart. Its discovery is read once for all runs of `helm`.

use crate::{
    cluster::{AGGREGATED_DISCOVERY, Client, Error, Path},
    manifest::Digest,
};
use axum::body::Bytes;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
};

/// A digest of the answer to each read. It is `None` for what was not found.
pub type Transcript = BTreeMap<Path, Option<Digest>>;

pub struct Answers {
    pub client: Client,
    known: Mutex<BTreeMap<Path, Option<Bytes>>>,
    /// Some answer was a list, an object or an error, which no other cluster would give too.
    is_particular: AtomicBool,
}

impl Answers {
    pub fn new(client: Client) -> Self {
        Self { client, known: Mutex::default(), is_particular: false.into() }
    }

    /// A document of discovery, or the server's version.
    pub async fn document(&self, path: Path) -> Result<Option<Bytes>, Error> {
        if let Some(known) = self.known.lock().get(&path) {
            return Ok(known.clone());
        }
        let answer = read(&self.client, &path).await.inspect_err(|_| self.note_particular())?.map(Bytes::from);
        Ok(self.known.lock().entry(path).or_insert(answer).clone())
    }

    pub fn note_missing(&self, object: Path) {
        self.known.lock().insert(object, None);
    }

    pub fn note_particular(&self) {
        self.is_particular.store(true, Ordering::Relaxed);
    }

    /// `None` if no other cluster can answer alike.
    pub fn transcript(&self) -> Option<Transcript> {
        let digested =
            |(path, answer): (&Path, &Option<Bytes>)| (path.clone(), answer.as_deref().map(Digest::of_bytes));
        (!self.is_particular.load(Ordering::Relaxed)).then(|| self.known.lock().iter().map(digested).collect())
    }
}

/// Whether a cluster answers as another has. `heard` has what it has answered so far. A read that fails counts as a difference.
pub async fn agrees(client: &Client, transcript: &Transcript, heard: &mut Transcript) -> bool {
    for (path, expected) in transcript {
        if !heard.contains_key(path) {
            let Ok(answer) = read(client, path).await else { return false };
            heard.insert(path.clone(), answer.as_deref().map(Digest::of_bytes));
        }
        if heard[path] != *expected {
            return false;
        }
    }
    true
}

async fn read(client: &Client, path: &Path) -> Result<Option<Vec<u8>>, Error> {
    let is_root = [Path::fixed("/api"), Path::fixed("/apis")].contains(path);
    client.get_text(path, if is_root { AGGREGATED_DISCOVERY } else { "application/json" }).await
}
