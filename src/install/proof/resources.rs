//! Users' resources: those that were Ready before an upgrade must be so after it. They are listed twice, and never watched.

use crate::{
    api::{Reason, Resources, names},
    apply::Entry,
    cluster::{
        Detail,
        discovery::{self, Served},
        key_of,
    },
    crd::Instances,
    health::{Health, Rules},
    install::{claims, installation::Installation},
    manifest::{Class, Json, ObjectId},
    problem::{Problem, Result, clip},
    store::{Inventory, ReadySet},
    unchecked::Question,
};
use serde_json::Value;
use std::collections::BTreeMap;

const NAMED: usize = 5;

/// Adds the objects of these CRDs that are Ready now to `earlier`, and says which CRDs' objects cannot be read. Those hold
/// nothing up, since the upgrade may be what makes them readable. If `earlier` is lost, any object may have been Ready.
pub async fn ready_now(
    installation: &Installation,
    crds: &[Entry],
    earlier: Option<&ReadySet>,
) -> Result<(ReadySet, Vec<String>)> {
    let (mut ready, mut unread) = (earlier.cloned().unwrap_or_default().extended(), Vec::new());
    let (served, unchecked) = (served(installation, crds.iter()).await?, &installation.engine.notes.unchecked);
    for crd in crds {
        let Some(kind) = served.iter().find(|kind| kind.resource.to_string() == crd.id.name) else { continue };
        let note = |Found { uid, health, tells_health, .. }: Found| {
            if health == Health::Ready || earlier.is_none() && tells_health {
                ready.add(&kind.resource, uid);
            }
        };
        match each(installation, crd, kind, note).await {
            Err(problem) if problem.reason == Reason::ClusterUnreachable => return Err(problem),
            Err(problem) if !unchecked.excuses_problem(&problem, Question::StoredObjects, &crd.id) => {
                unread.push(format!("it is not checked that {} stay Ready: {problem}", crd.id.name))
            }
            _ => {}
        }
    }
    Ok((ready.finish(), unread))
}

/// What has become of the objects that were Ready, and still exist.
#[derive(Default)]
pub struct Tally {
    remaining: usize,
    unready: usize,
    /// The first few of those, each with its cause.
    named: Vec<String>,
}

pub async fn tally(installation: &Installation, inventory: &Inventory, before: &ReadySet) -> Result<Tally> {
    let mut crds = Vec::from_iter(inventory.declared().filter(|entry| entry.id.class() == Class::Crd).cloned());
    crds.extend(claims::beside(installation, &crds).await?);
    crds.retain(|crd| before.kinds.iter().any(|kind| kind.to_string() == crd.id.name));
    let (served, mut tally) = (served(installation, crds.iter()).await?, Tally::default());
    for crd in &crds {
        // Another version may report its readiness in another way.
        let versions = served.iter().filter(|kind| kind.resource.to_string() == crd.id.name);
        let kind = versions.min_by_key(|kind| !before.kinds.contains(&kind.resource));
        let kind = kind.ok_or_else(|| Problem::progressing(format!("{} is not served", crd.id)))?;
        let count = |Found { id, uid, health, .. }: Found| {
            if before.has(uid) {
                tally.add(&id, health.why());
            }
        };
        each(installation, crd, kind, count).await?;
    }
    Ok(tally)
}

impl Tally {
    fn add(&mut self, id: &ObjectId, why_unready: Option<&str>) {
        self.remaining += 1;
        let Some(why) = why_unready else { return };
        self.unready += 1;
        self.named.extend((self.unready <= NAMED).then(|| format!("{} {}: {}", id.kind, key_of(id), clip(why, 200))));
    }

    /// `None` if few enough have turned unready.
    pub fn complaint(&self, rules: &Resources) -> Option<String> {
        let Self { remaining, unready, named } = self;
        let (tolerated, settle) = (rules.tolerated(*remaining), humantime::format_duration(rules.settle()));
        let more = if *unready > NAMED { format!("; and {} more", unready - NAMED) } else { String::new() };
        (*unready > tolerated).then(|| {
            let (all, named) = (counted(*remaining), named.join("; "));
            format!("{unready} of the {all} had turned unready {settle} after the rollout, and resources.tolerate allows {tolerated}: {named}{more}")
        })
    }
}

pub fn counted(count: usize) -> String {
    if count == 1 { "1 resource that was Ready".into() } else { format!("{count} resources that were Ready") }
}

/// All versions of the kinds in the groups of these CRDs.
async fn served(installation: &Installation, crds: impl Iterator<Item = &Entry>) -> Result<Vec<Served>> {
    let (client, mut by_group) = (installation.observer().await?, BTreeMap::new());
    for group in crds.filter_map(|crd| Some(crd.id.name.split_once('.')?.1)) {
        if !by_group.contains_key(group) {
            by_group.insert(group, discovery::of_group(&client, group).await?);
        }
    }
    Ok(by_group.into_values().flatten().collect())
}

struct Found<'f> {
    id: ObjectId,
    uid: &'f str,
    health: Health,
    tells_health: bool,
}

/// Shows `visit` each object, as the installation's account sees it. Those that are being deleted
/// are left out, and so are the installation's own, which its rollout waits for by `spec.health`.
async fn each(installation: &Installation, crd: &Entry, kind: &Served, mut visit: impl FnMut(Found)) -> Result<()> {
    let (engine, own) = (&installation.engine, names::owner_label(&installation.name));
    let mut pages = Instances::open(&engine.identity, crd.counting(), kind.resource.clone()).await?.pages(Detail::Full);
    let is_users = |object: &&Value| {
        object["metadata"]["deletionTimestamp"].is_null() && object["metadata"]["labels"][&own].is_null()
    };
    while let Some(page) =
        pages.next_by_size().await.map_err(|error| error.about(format_args!("cannot list {}", kind.resource)))?
    {
        for object in page.iter().filter(is_users) {
            let [namespace, name, uid] = ["namespace", "name", "uid"].map(|key| object["metadata"][key].text());
            let id = ObjectId::new(&kind.resource.group, &kind.kind, namespace, name);
            let rules = Rules::of(&id, &installation.spec().health);
            if let Some(health) = rules.judge_users(object) {
                visit(Found { tells_health: rules.can_judge(object), id, uid, health });
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn more_than_is_tolerated_must_have_turned_unready() {
        for (tolerate, unready, remaining, fails) in [
            (json!(null), 1, 9, true),
            (json!(null), 1, 10, false),
            (json!(null), 11, 100, true),
            (json!(null), 0, 0, false),
            (json!("0%"), 1, 50_000, true),
            (json!(2), 2, 3, false),
            (json!(2), 3, 1000, true),
            (json!("99%"), 3, 3, true),
        ] {
            let mut tally = Tally::default();
            let id = |number: usize| ObjectId::new("a.test", "Widget", "a", &number.to_string());
            (0..remaining).for_each(|number| tally.add(&id(number), (number < unready).then_some("broken")));
            let complaint = tally.complaint(&serde_json::from_value(json!({"tolerate": tolerate})).unwrap());
            assert_eq!(complaint.is_some(), fails, "{unready} of {remaining} under {tolerate}");
            assert!(complaint.is_none_or(|text| text.contains("Widget a/0: broken") && !text.contains("a/5")));
        }
    }
}
