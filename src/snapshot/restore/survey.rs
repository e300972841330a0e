//! Comparing a snapshot with the cluster.

use super::{
    Restore,
    merge::{self, Merged},
    spool,
};
use crate::{
    cluster::{Detail, Path},
    manifest::{Json, ObjectId, Resource},
    problem::{Problem, Result, some_of},
};
use serde_json::Value;
use std::collections::BTreeMap;

/// So many objects of one kind and verdict are named.
const NAMED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Create,
    /// It exists, and gets fields back.
    Update,
    /// It has changed since, and lacks nothing.
    Leave,
    /// The cluster cannot hold it.
    Unfit,
    Same,
}

#[derive(Default)]
pub struct Group {
    pub count: usize,
    /// The first few, each with a note.
    pub named: Vec<(ObjectId, String)>,
}

/// What a restore would do.
#[derive(Default)]
pub struct Outlook {
    /// By verdict and kind.
    pub groups: BTreeMap<(Verdict, String), Group>,
    /// Those that are created.
    pub namespaces: Vec<String>,
    /// By the spool's items.
    pub(super) verdicts: Vec<Option<Verdict>>,
}

impl Outlook {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.verdicts.iter().filter(|own| **own == Some(verdict)).count()
    }

    fn add(&mut self, index: usize, id: ObjectId, verdict: Verdict, notes: Vec<String>) {
        self.verdicts[index] = Some(verdict);
        let Group { count, named } = self.groups.entry((verdict, id.kind.to_string())).or_default();
        *count += 1;
        named.extend((*count <= NAMED).then(|| (id, notes.join("; "))));
    }
}

impl Restore<'_> {
    pub async fn survey(&self) -> Result<Outlook> {
        let (items, mut outlook) = (&self.spool.items, Outlook::default());
        outlook.verdicts = vec![None; items.len()];
        for kind in (0..self.targets.len()).filter(|kind| items.iter().any(|item| item.kind == *kind && item.is_owner))
        {
            let learn = async |index, live: Value| {
                self.owners.learn(index, &live);
                Ok(())
            };
            self.each_live(kind, Detail::Metadata, learn).await?;
        }
        for kind in 0..self.targets.len() {
            let judge = async |index, live: Value| self.judge(index, Some(&live), &mut outlook).await;
            self.each_live(kind, Detail::Full, judge).await?;
        }
        for index in 0..items.len() {
            if outlook.verdicts[index].is_none() {
                self.judge(index, None, &mut outlook).await?;
            }
        }
        for name in &self.spool.namespaces {
            let path = Path::named(&Resource::core("namespaces"), "", name);
            let is_missing = self.client.get(&path, Detail::Metadata).await?.is_none();
            outlook.namespaces.extend(is_missing.then(|| name.clone()));
        }
        Ok(outlook)
    }

    /// Visits the objects of one kind that both have. Secrets and ConfigMaps are read one by one, since most are others'.
    async fn each_live(
        &self,
        kind: usize,
        detail: Detail,
        mut visit: impl AsyncFnMut(usize, Value) -> Result<()>,
    ) -> Result<()> {
        let (Ok(target), named) = (&self.targets[kind], &self.spool.kinds[kind]) else { return Ok(()) };
        let unread = |error| Problem::from(error).about(format_args!("cannot read {}", target.resource));
        let (is_listed, items) = (!named.group.is_empty(), &self.spool.items);
        for index in (0..items.len()).filter(|index| !is_listed && items[*index].kind == kind) {
            let id = ObjectId::of(&self.spool.load(index)?);
            if let Some(live) = self.client.get(&Path::of(&target.resource, &id), detail).await.map_err(unread)? {
                visit(index, live).await?;
            }
        }
        let (mut pages, mut seen) = (self.client.pages(Path::all(&target.resource), detail), 0);
        while is_listed && let Some(page) = pages.next_by_size().await.map_err(unread)? {
            seen += page.len();
            self.report(format!("compared {seen} {}", target.resource));
            for live in page {
                let metadata = &live["metadata"];
                let id =
                    ObjectId::new(&named.group, &named.kind, metadata["namespace"].text(), metadata["name"].text());
                if let Some(index) = self.spool.find(&spool::key(&id)).filter(|index| items[*index].kind == kind) {
                    visit(index, live).await?;
                }
            }
        }
        Ok(())
    }

    async fn judge(&self, index: usize, live: Option<&Value>, outlook: &mut Outlook) -> Result<()> {
        let (id, fitted) = self.load(index)?;
        let mut fitted = match fitted {
            Ok(_) if live.is_some_and(is_leaving) => Err(LEAVING.into()),
            fitted => fitted,
        };
        let (verdict, notes) = match &mut fitted {
            Err(why) => (Verdict::Unfit, vec![std::mem::take(why)]),
            Ok(fitted) => {
                let (links, target) = (self.owners.relink(&mut fitted.object).await?, fitted.target);
                let merged = live
                    .map(|live| merge::merge(&fitted.object, live, target.schema(), target.has_status, self.changed));
                let Merged { mut restored, left, .. } = merged.unwrap_or_default();
                if live.is_some() && !links.awaited.is_empty() {
                    restored.push(merge::OWNERS.into());
                }
                let verdict = match (live, &restored[..], &left[..]) {
                    (None, ..) => Verdict::Create,
                    (_, [], []) => Verdict::Same,
                    (_, [], _) => Verdict::Leave,
                    _ => Verdict::Update,
                };
                let gone = if live.is_none() { &links.gone[..] } else { &[] };
                let lists = [
                    ("gets back", &restored[..]),
                    ("changed since:", &left),
                    ("the schema has no", &fitted.dropped),
                    ("without its owner, which is gone:", gone),
                ];
                let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
                (verdict, lists.map(|(title, list)| format!("{title} {}", some_of(list, 5, ", "))).collect())
            }
        };
        outlook.add(index, id, verdict, notes);
        Ok(())
    }
}

pub(super) const LEAVING: &str = "it is being deleted; restore it once it is gone";

pub(super) fn is_leaving(live: &Value) -> bool {
    !live["metadata"]["deletionTimestamp"].is_null()
}
