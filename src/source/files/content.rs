//! What a fetch returns.

use super::config_map;
use crate::{
    blocking::Threads,
    manifest::{
        Digest,
        files::File,
        limits::{Allowance, Meter},
    },
    memory::{CONTENT, Share, Tier},
    problem::{Problem, Result},
    source::{Budget, Origin},
};
use serde_json::Value;
use std::{fmt::Display, ops::Deref};

/// The files of one source.
pub struct Content {
    origin: String,
    files: Vec<File>,
    /// Taken at once, so that finding a revision's id hashes no file on the runtime's threads.
    file_digests: Vec<Digest>,
    /// Its one file is a chart's archive, until that is replaced with what it renders to. The digests stay.
    pub(in crate::source) is_chart: bool,
}

impl Content {
    /// Refuses a source without files here, since it would not change the revision's id and so never be rendered.
    pub fn new(origin: String, files: Vec<File>) -> Result<Self> {
        if files.is_empty() {
            return Err(no_object(origin));
        }
        Ok(Self {
            origin,
            file_digests: files.iter().map(|file| Digest::of_bytes(&file.bytes)).collect(),
            files,
            is_chart: false,
        })
    }

    /// Unpacks ConfigMaps on this thread, for the commands that work offline.
    pub fn of_config_maps<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Vec<Self>> {
        let mut budget = Budget::INSTALLATION;
        let content = |object: &Value| {
            let origin = Origin::ConfigMap(config_map::name(object).into());
            Self::new(origin.to_string(), config_map::files(object, &mut budget)?.0)
        };
        objects.into_iter().map(content).collect()
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn is_chart(&self) -> bool {
        self.is_chart
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn file_digests(&self) -> impl Iterator<Item = Digest> {
        self.file_digests.iter().copied()
    }
}

pub fn no_object(source: impl Display) -> Problem {
    Problem::invalid(format!("{source} holds no object; to remove what it held, remove the source from the spec"))
}

/// The content of some sources, with the memory that it takes. Others may wait for that, so render it or drop it soon.
pub struct Fetched {
    pub(in crate::source) contents: Vec<Content>,
    /// For each source, `sha256:` and the hash of its content, or of its OCI manifest.
    pub digests: Vec<String>,
    pub(in crate::source) share: Share,
}

impl Deref for Fetched {
    type Target = [Content];

    fn deref(&self) -> &[Content] {
        &self.contents
    }
}

impl Fetched {
    /// Pays for a parsed spec or a rendered chart as well, which lives as long as the files do. One of the small tier is free.
    pub async fn make_room(&mut self, bytes: usize) {
        if CONTENT.tier(bytes) > Tier::Small && !self.share.try_grow(self.share.bytes() + bytes) {
            self.enter_large_tier().await;
        }
    }

    /// Has the revision's id depend on something that the chart is rendered with.
    pub fn add_chart_input(&mut self, digest: Digest) {
        if let Some(chart) = self.chart() {
            chart.file_digests.push(digest);
        }
    }

    pub fn take_chart(&mut self) -> Vec<u8> {
        self.chart().and_then(|chart| chart.files.pop()).map(|archive| archive.bytes).unwrap_or_default()
    }

    pub fn put_rendered_chart(&mut self, files: Vec<File>) {
        if let Some(chart) = self.chart() {
            chart.files = files;
        }
    }

    fn chart(&mut self) -> Option<&mut Content> {
        self.contents.iter_mut().find(|content| content.is_chart)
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
            let files = self.first().map_or(&[][..], Content::files);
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
