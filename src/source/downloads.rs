//! What a build has downloaded, kept in memory so that trying it again asks no server.

use super::{Budget, Origin, copies};
use crate::{
    manifest::{RevisionId, text::files::File},
    memory::{DOWNLOADED, Reserved, Tier},
    problem::Result,
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};

/// Clones share their content.
#[derive(Clone, Default)]
pub struct Downloads(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// By `copies::key_of`.
    downloads: BTreeMap<String, Reserved<Download>>,
    /// The copies that have been stored of them.
    stored: Vec<RevisionId>,
}

struct Download {
    files: Vec<File>,
    digest: String,
    is_chart: bool,
}

fn size_of_all(files: &[File]) -> usize {
    files.iter().map(|file| size_of::<File>() + file.name.len() + file.bytes.len()).sum()
}

impl Downloads {
    pub(super) fn get(&self, origin: &Origin, budget: &mut Budget) -> Result<Option<(Vec<File>, String)>> {
        let all = self.0.lock();
        let Some(download) = all.downloads.get(&copies::key_of(origin)) else { return Ok(None) };
        budget.spend(download.files.iter().map(|file| file.bytes.len()).sum())?;
        Ok(Some((download.files.clone(), download.digest.clone())))
    }

    /// It is kept only if the memory for it is free.
    pub(super) fn offer(&self, origin: &Origin, files: &[File], digest: &str) {
        let (mut share, bytes) = (DOWNLOADED.empty(), size_of_all(files));
        if origin.object().is_none() && bytes <= DOWNLOADED.largest(Tier::Large) && share.try_grow(bytes) {
            let download = Download { files: files.into(), digest: digest.into(), is_chart: origin.chart().is_some() };
            self.0.lock().downloads.insert(copies::key_of(origin), share.reserve_for(download));
        }
    }

    pub fn is_stored(&self, copy: RevisionId) -> bool {
        self.0.lock().stored.contains(&copy)
    }

    pub fn note_stored(&self, copy: RevisionId) {
        self.0.lock().stored.push(copy);
    }

    /// A file that is invalid may be mended where it lies. A chart is mended by a new version.
    pub fn keep_only_charts(&self) {
        self.0.lock().downloads.retain(|_, download| download.is_chart);
    }
}
