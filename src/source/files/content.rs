//! What a fetch returns.

use super::config_map;
use crate::{
    blocking::Threads,
    manifest::{
        Digest, Json,
        text::{
            files::File,
            limits::{Allowance, Meter},
        },
    },
    memory::{CONTENT, Share, Tier},
    problem::{Problem, Result},
    source::{Budget, Origin},
};
use derive_more::Deref;
use serde_json::Value;
use std::{collections::BTreeSet, fmt::Display};

/// The files of one source.
pub struct Content {
    pub origin: String,
    pub files: Vec<File>,
    /// Taken at once, so that finding a revision's id hashes no file on the runtime's threads.
    pub file_digests: Vec<Digest>,
    /// Its one file is a chart's archive, until that is replaced with what it renders to. The digests stay.
    pub is_chart: bool,
    /// The names of the rendered files that come from a chart's `crds` folders.
    pub crd_files: BTreeSet<String>,
    /// It was read from a stored copy.
    pub is_copy: bool,
}

impl Content {
    /// Refuses a source without files here, since it would not change the revision's id and so never be rendered.
    pub fn new(origin: String, files: Vec<File>) -> Result<Self> {
        if files.is_empty() {
            return Err(no_object(origin));
        }
        let file_digests = files.iter().map(|file| Digest::of_bytes(&file.bytes)).collect();
        Ok(Self { origin, files, file_digests, is_chart: false, crd_files: BTreeSet::new(), is_copy: false })
    }

    /// Unpacks ConfigMaps and Secrets on this thread, for the commands that work offline.
    pub fn of_holders<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Vec<Self>> {
        let mut budget = Budget::INSTALLATION;
        let content = |object: &Value| {
            let name = object["metadata"]["name"].text().into();
            let origin = if object["kind"] == "Secret" { Origin::Secret(name) } else { Origin::ConfigMap(name) };
            Self::new(origin.to_string(), config_map::files(object, &mut budget)?.0)
        };
        objects.into_iter().map(content).collect()
    }
}

pub fn no_object(source: impl Display) -> Problem {
    Problem::invalid(format!("{source} holds no object; to remove what it held, remove the source from the spec"))
}

/// The content of some sources, with the memory that it takes. Others may wait for that, so render it or drop it soon.
#[derive(Deref)]
pub struct Fetched {
    #[deref(forward)]
    pub(in crate::source) contents: Vec<Content>,
    /// For each source, `sha256:` and the hash of its content, or of its OCI manifest.
    pub digests: Vec<String>,
    pub(in crate::source) share: Share,
}

impl Fetched {
    /// Pays for a parsed spec or a rendered chart as well, which lives as long as the files do. One of the small tier is free.
    pub async fn make_room(&mut self, bytes: usize) {
        if CONTENT.tier(bytes) > Tier::Small && !self.share.try_grow(self.share.bytes() + bytes) {
            self.enter_large_tier().await;
        }
    }

    pub fn chart(&mut self) -> Result<&mut Content> {
        let chart = self.contents.iter_mut().find(|content| content.is_chart);
        chart.ok_or_else(|| Problem::invalid("the sources hold no chart"))
    }

    pub fn tier(&self) -> Tier {
        self.share.tier()
    }

    /// Waits for the memory that parsing up to the limits takes.
    pub async fn enter_large_tier(&mut self) {
        if self.tier() < Tier::Large {
            self.share = CONTENT.take(CONTENT.largest(Tier::Large)).await;
        }
    }

    /// Passes a catalog's files to `read`, off the runtime's threads. Dropping the future stops the meter.
    pub async fn read_catalog<T: Send + 'static>(mut self, read: fn(&[File], &Meter) -> Result<T>) -> Result<T> {
        static READING: Threads = Threads::new(1);
        self.enter_large_tier().await;
        let work = move |cancellation| {
            let files = self.first().map_or(&[][..], |content| &content.files);
            read(files, &Meter::cancellable(Allowance::CATALOG, cancellation))
        };
        READING.run(work).await?
    }
}

#[cfg(test)]
impl Fetched {
    pub fn nothing() -> Self {
        Self { contents: Vec::new(), digests: Vec::new(), share: CONTENT.empty() }
    }
}
