//! Turning a fleet that release 0.1.0 left into one of today. No other fleet code knows of that release.
//!
//! It kept no record, and its installations name no release: each fetched its own sources. They are to keep their revisions.

use super::{Registers, write};
use crate::{
    api::{CopyRef, FleetSpec, Phase},
    context::Summary,
    fleet::{self, FleetStore, children::Parent, rollout::Move},
    manifest::Digest,
    problem::{Result, clip},
    resources::Meta,
    source::{Origin, copies},
    store::{Copied, FleetRecord, Resolution},
};

/// First gives the fleet a record of what its installations have resolved, from which its first release is then made. Once
/// that exists, those that have its template get it at once. The others were behind already, and take their turn.
pub async fn run(store: &mut FleetStore, registers: &Registers, meta: &Meta, spec: &FleetSpec) -> Result<()> {
    let (context, name, mut record) = (&store.context.clone(), &store.fleet.clone(), store.record.clone());
    let old =
        context.installations.select(|one| one.fleet() == Some(name) && one.release().is_none() && !one.meta.deleting);
    if old.is_empty() {
        return Ok(());
    }
    let Some(newest) = record.history.first() else {
        let mut copies = Vec::from_iter(old.iter().flat_map(|(_, child)| resolved_by(child)));
        copies.sort_by(|a, b| a.copy.key.cmp(&b.copy.key));
        copies.dedup_by(|a, b| a.copy.key == b.copy.key);
        let resolved = record.resolved.take().or(Some(Resolution { copies, ..Resolution::default() }));
        return store.commit(FleetRecord { resolved, ..record }).await;
    };
    let release = store.release(newest).await?;
    let up_to_date = Vec::from_iter(old.into_iter().filter_map(|child| {
        let member = registers.member(child.1.spec.cluster.as_ref()?);
        let unbound = fleet::template_for(&release.template, &release.overrides, &member).ok()?;
        (child.1.meta.template == Some(fleet::child(name, &meta.labels, &unbound).1)).then_some((member, child))
    }));
    // The write hides an installation's phase for a moment, in which a halt must hold.
    let failed =
        up_to_date.iter().filter(|(_, (_, child))| matches!(child.phase(), Some(Phase::Failed | Phase::Degraded)));
    record.progress.failed.extend(failed.map(|(member, _)| member.name.clone()));
    store.commit(record).await?;
    let parent = Parent { context, name, meta, spec, record: &store.record, target: Some(&release), good: None };
    for (member, child) in &up_to_date {
        write(context, parent.write_for(Move::Upgrade, member, Some(child))?).await?;
    }
    Ok(())
}

/// Copies that are yet to be made, pinned to these digests. They have no version, so no installation fetches them anew.
fn resolved_by(child: &Summary) -> impl Iterator<Item = Copied> {
    let origins = child.spec.sources.iter().filter_map(|source| Origin::of(source, None));
    origins.filter(|origin| !matches!(origin, Origin::ConfigMap(_))).filter_map(|origin| {
        let resolved =
            child.status.sources.iter().find(|resolved| resolved.source == clip(&origin.to_string(), 300))?;
        let copy = CopyRef { key: copies::key_of(&origin), content: String::new(), version: None };
        Some(Copied { copy, digest: resolved.digest.clone(), stamp: Digest::default() })
    })
}
