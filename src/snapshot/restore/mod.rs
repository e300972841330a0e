//! Bringing a snapshot's objects back.
//!
//! `spool` reads the whole archive before anything else happens. `survey` compares it with the cluster, and `write` acts.
//! Both decide each object by `fit` and `merge`, from what the cluster has then, so a restore can be repeated.

mod fit;
mod merge;
mod owners;
mod spool;
mod survey;
mod write;

pub use merge::Changed;
pub use spool::Spool;
pub use survey::{Group, Outlook, Verdict};
pub use write::Outcome;

use crate::{
    cluster::{Client, Detail, Path},
    manifest::{Json, ObjectId, Resource, kinds::crd::Crd},
    problem::{Problem, Result},
    runtime::jobs::Activity,
};
use fit::Target;
use serde_json::Value;

/// One snapshot on its way into one cluster.
pub struct Restore<'r> {
    client: Client,
    spool: &'r Spool,
    /// By the spool's kinds. The error says why the cluster cannot hold that kind.
    targets: Vec<Result<Target, String>>,
    owners: owners::Owners<'r>,
    changed: Changed,
    activity: &'r Activity,
}

impl<'r> Restore<'r> {
    pub async fn new(client: &Client, spool: &'r Spool, changed: Changed, activity: &'r Activity) -> Result<Self> {
        let mut targets = Vec::new();
        let crds = client.list(Path::all(&Resource::crds()), Detail::Metadata).await?;
        for kind in &spool.kinds {
            let mut target = Target::with_keys(kind).ok_or_else(|| format!("the cluster has no CRD for {kind}"));
            let names = crds.iter().map(|crd| crd["metadata"]["name"].text());
            // A CRD's name has its group, and not its kind. The likeliest are read first.
            let mut of_group =
                Vec::from_iter(names.filter(|name| name.split_once('.').is_some_and(|(_, group)| group == kind.group)));
            of_group.sort_by_key(|name| !name.starts_with(&kind.kind.to_lowercase()));
            for name in of_group {
                let live = client.get(&Path::of(&Resource::crds(), &ObjectId::crd(name)), Detail::Full).await?;
                if let Some(live) = live.filter(|live| Crd(live).kind() == kind.kind) {
                    target = Target::of(Crd(&live), kind, spool.schema(name));
                    break;
                }
            }
            targets.push(target);
        }
        Ok(Self {
            client: client.clone(),
            spool,
            targets,
            owners: owners::Owners::new(client, spool),
            changed,
            activity,
        })
    }

    fn report(&self, message: String) {
        self.activity.set(Problem::progressing(message));
    }

    /// An object of the spool as the cluster can hold it.
    fn load(&self, index: usize) -> Result<(ObjectId, Result<fit::Fitted<'_>, String>)> {
        let saved: Value = self.spool.load(index)?;
        let (id, target) = (ObjectId::of(&saved), &self.targets[self.spool.items[index].kind]);
        Ok((id, target.as_ref().map_err(Clone::clone).and_then(|target| target.fit(saved))))
    }
}
