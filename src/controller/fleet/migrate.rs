//! Turning a fleet that release 0.1.0 left into one of today. No other fleet code knows of that release.
//!
//! It kept no record, and its installations name no release: each fetched its own sources. They are to keep their revisions.

use crate::{
    api::{CopyRef, Phase},
    context::Summary,
    fleet::{
        self, FleetMember, FleetStore,
        children::{self, Parent},
        rollout::Move,
    },
    manifest::Digest,
    problem::clip,
    source::{Origin, copies},
    store::{Copied, FleetRecord, Resolution},
};

/// For a fleet that has no record, one of what its old installations have resolved. Its first release is made from that.
pub fn first_record(store: &FleetStore) -> Option<FleetRecord> {
    if store.record.resolved.is_some() {
        return None;
    }
    let mut old = Vec::from_iter(children::of(&store.context, &store.fleet).into_values());
    old.retain(|(_, child)| is_old(child));
    let mut copies = Vec::from_iter(old.iter().flat_map(|(_, child)| resolved_by(child)));
    copies.sort_by(|a, b| a.copy.key.cmp(&b.copy.key));
    copies.dedup_by(|a, b| a.copy.key == b.copy.key);
    let resolved = Some(Resolution { copies, ..Resolution::default() });
    (!old.is_empty()).then(|| FleetRecord { resolved, ..store.record.clone() })
}

/// The old installations that have the release's template get the release at once. The others were behind already, and take
/// their turn. The write hides an installation's phase for a moment, in which a halt must hold, so `record` notes the failed.
pub fn moves(parent: &Parent, placed: &[FleetMember], record: &mut FleetRecord) -> Vec<(String, Move)> {
    let (mut moves, is_pinned) = (Vec::new(), !parent.spec.pin_release.is_empty());
    let Some(release) = parent.releases.target.as_ref().filter(|_| !is_pinned) else { return moves };
    for (cluster, (_, child)) in parent.children.iter().filter(|(_, (_, child))| is_old(child)) {
        let Some(member) = placed.iter().find(|member| member.name == *cluster) else { continue };
        let Ok(spec) = fleet::template_for(&release.template, &release.overrides, member) else { continue };
        if child.meta.template == Some(fleet::child(parent.name, &parent.meta.labels, &spec).1) {
            moves.push((cluster.clone(), Move::Upgrade));
            if matches!(child.phase(), Some(Phase::Failed | Phase::Degraded)) {
                record.progress.failed.insert(cluster.clone());
            }
        }
    }
    moves
}

fn is_old(child: &Summary) -> bool {
    child.release().is_none() && !child.meta.deleting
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
