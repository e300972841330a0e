//! What a survey is made with.

use crate::{
    cluster::{Client, Detail, Error, Path, discovery},
    installer::{Inputs, repositories::Hint},
    manifest::Json,
    problem::Problem,
    runtime::jobs::Activity,
    source::Fetcher,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

/// More would take more memory, and no less time.
const AT_ONCE: usize = 4;

pub struct Surveyor<'s> {
    pub client: &'s Client,
    pub fetcher: &'s Fetcher,
    /// Where the charts of Helm's releases may be.
    pub hints: &'s [Hint],
    pub plain_http: bool,
    /// A version to ask about, in place of the cluster's.
    pub kubernetes: Option<String>,
    pub activity: &'s Activity,
    pub unread: Mutex<Vec<String>>,
}

impl Surveyor<'_> {
    pub(super) fn inputs(&self) -> Inputs<'_> {
        Inputs { objects: &[], checkouts: &[], client: Some(self.client), fetcher: self.fetcher }
    }

    /// Notes what could not be read.
    pub(super) fn read<T>(&self, what: &str, outcome: Result<T, impl ToString>) -> Option<T> {
        outcome.map_err(|why| self.unread.lock().push(format!("{what}: {}", why.to_string()))).ok()
    }

    /// What `keep` makes of each object of a kind, which the cluster need not have. `None` if they cannot be listed.
    pub(super) async fn list<T>(
        &self,
        (group, kind): (&str, &str),
        labels: &str,
        mut keep: impl FnMut(Value) -> Option<T>,
    ) -> Option<Vec<T>> {
        let listed = async {
            let mut kept = Vec::new();
            let Some(served) = discovery::any_version(self.client, group, kind).await? else { return Ok(kept) };
            let path = Path::all(&served.resource).with("labelSelector", labels);
            let mut pages = self.client.pages(path, Detail::Full).of_at_most(20);
            while let Some(page) = pages.next().await? {
                kept.extend(page.into_iter().filter_map(|mut object| {
                    object.remove_at("/metadata", "managedFields");
                    keep(object)
                }));
            }
            Ok::<_, Error>(kept)
        };
        self.read(&format!("the objects of kind {kind}"), listed.await)
    }

    /// Runs a few at a time, and tells how far they have come.
    pub(super) async fn each<F: Future>(&self, doing: &str, work: Vec<F>) -> Vec<F::Output> {
        let (total, mut done) = (work.len(), Vec::new());
        let mut outputs = stream::iter(work).buffer_unordered(AT_ONCE);
        loop {
            self.activity.set(Problem::progressing(format!("{doing}: {} of {total}", done.len())));
            match outputs.next().await {
                Some(output) => done.push(output),
                None => return done,
            }
        }
    }
}
