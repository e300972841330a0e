//! Recent renders, for other clusters that have the same inputs and give `helm` the same answers.

use super::answers::{self, Transcript};
use crate::{
    cluster::Client,
    manifest::{Chart, Digest, text::files::File},
    memory::{DOWNLOADED, Reserved, Tier},
    problem::Result,
    source::Fetched,
};
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::time::Instant;

/// A render that nobody has used for so long is dropped, so none takes memory at rest.
const KEPT_FOR: Duration = Duration::from_secs(30);
const MOST_KEPT: usize = 64;
/// Clusters must not share what a chart makes up. One that has such a function is only trusted not to use it once its
/// first renders, so many of them, have come out the same.
const PROOFS: usize = 3;

/// The one that was used last is at the end.
static KEPT: Mutex<Vec<KeptRender>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Rendered {
    pub files: Vec<File>,
    /// The names of those that come from `crds` folders.
    pub crd_files: BTreeSet<String>,
    pub chart: Chart,
}

impl Rendered {
    pub fn size(&self) -> usize {
        self.files.iter().map(|file| size_of::<File>() + file.name.len() + file.bytes.len()).sum()
    }

    /// Has the files take the place of the chart's archive.
    pub fn put_into(self, fetched: &mut Fetched) -> Result<Chart> {
        let content = fetched.chart()?;
        (content.files, content.crd_files) = (self.files, self.crd_files);
        Ok(self.chart)
    }

    fn digest(&self) -> Digest {
        Digest::of(&(Vec::from_iter(self.files.iter().map(|file| Digest::of_bytes(&file.bytes))), &self.chart))
    }
}

struct KeptRender {
    inputs: Digest,
    transcript: Arc<Transcript>,
    outcome: Digest,
    /// How many renders there were. `None` once two have differed.
    times: Option<usize>,
    /// `None` until it may be used.
    rendered: Option<Arc<Reserved<Rendered>>>,
    used: Instant,
}

/// One cluster's search for a render that it can use.
pub struct Search<'s> {
    client: &'s Client,
    inputs: Digest,
    tried: Vec<Arc<Transcript>>,
    heard: Transcript,
}

impl<'s> Search<'s> {
    pub fn new(client: &'s Client, inputs: Digest) -> Self {
        Self { client, inputs, tried: Vec::new(), heard: Transcript::new() }
    }

    fn untried(&self) -> Option<(Arc<Transcript>, Arc<Reserved<Rendered>>)> {
        let kept = KEPT.lock();
        let mut fitting =
            kept.iter().rev().filter(|kept| kept.inputs == self.inputs && !self.tried.contains(&kept.transcript));
        fitting.find_map(|kept| Some((kept.transcript.clone(), kept.rendered.clone()?)))
    }

    /// Whether a render has come since `find` last gave up. After a few that did not fit, it stops looking.
    pub fn has_news(&self) -> bool {
        self.tried.len() < PROOFS && self.untried().is_some()
    }

    pub async fn find(&mut self) -> Option<Arc<Reserved<Rendered>>> {
        // The cluster may have changed while this one waited for its turn.
        self.heard.clear();
        while let Some((transcript, rendered)) = self.untried() {
            if answers::agrees(self.client, &transcript, &mut self.heard).await {
                take(self.inputs, &transcript).into_iter().for_each(keep);
                return Some(rendered);
            }
            self.tried.push(transcript);
        }
        None
    }

    pub fn offer(&self, transcript: Transcript, rendered: &Rendered, may_make_up: bool) {
        let outcome = rendered.digest();
        let again = |kept: KeptRender| kept.times.filter(|_| kept.outcome == outcome).map(|times| times + 1);
        let times = take(self.inputs, &transcript).map_or(Some(1), again);
        let is_steady = times >= Some(if may_make_up { PROOFS } else { 1 });
        let rendered = is_steady.then(|| reserve(rendered)).flatten();
        let (inputs, transcript) = (self.inputs, transcript.into());
        keep(KeptRender { inputs, transcript, outcome, times, rendered, used: Instant::now() });
    }
}

fn take(inputs: Digest, transcript: &Transcript) -> Option<KeptRender> {
    KEPT.lock().extract_if(.., |kept| kept.inputs == inputs && *kept.transcript == *transcript).next()
}

fn keep(render: KeptRender) {
    let mut kept = KEPT.lock();
    kept.push(KeptRender { used: Instant::now(), ..render });
    if kept.len() > MOST_KEPT {
        kept.remove(0);
    }
    tokio::spawn(async {
        tokio::time::sleep(KEPT_FOR).await;
        KEPT.lock().retain(|kept| kept.used.elapsed() < KEPT_FOR);
    });
}

/// Older renders of about its size make way for it.
fn reserve(rendered: &Rendered) -> Option<Arc<Reserved<Rendered>>> {
    let (mut share, bytes) = (DOWNLOADED.empty(), rendered.size());
    let is_rival = |other: &Arc<Reserved<Rendered>>| DOWNLOADED.tier(other.size()) == DOWNLOADED.tier(bytes);
    if bytes > DOWNLOADED.largest(Tier::Large) {
        return None;
    }
    while !share.try_grow(bytes) {
        KEPT.lock().iter_mut().find_map(|kept| kept.rendered.take_if(|other| is_rival(other)))?;
    }
    Some(Arc::new(share.reserve_for(rendered.clone())))
}
