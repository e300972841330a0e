//! What one pass over a fleet is to do. Nothing here writes.
//!
//! The record is stored before any write, so that no crash can forget a halt.

use super::{handover::Handover, migrate};
use crate::{
    api,
    fleet::{
        self,
        children::{ChildWrite, Digests, Parent},
        rollout::{Move, RolloutMode, RolloutState},
        unmatched::Unmatched,
        waves::{self, Clock},
    },
    problem::{Problem, Result},
    store::FleetRecord,
};
use jiff::Timestamp;

pub struct FleetDecision<'d> {
    pub parent: &'d Parent<'d>,
    pub rollout: RolloutState,
    /// The record to store.
    pub record: FleetRecord,
    /// Each with its cluster.
    pub moves: Vec<(String, Move)>,
    /// The steps towards giving installations to other fleets.
    pub transfers: Vec<ChildWrite>,
    /// Why the spec cannot be followed.
    pub failure: Option<Problem>,
    pub remarks: Vec<String>,
    /// When a cluster that has stopped matching may be due to go.
    pub next_look: Option<Timestamp>,
}

impl<'d> FleetDecision<'d> {
    pub async fn make(
        parent: &'d Parent<'d>,
        handover: &Handover<'_>,
        (known, unmatched): (&mut Digests, &mut Unmatched),
        clock: Clock,
    ) -> Result<Self> {
        let Parent { meta, spec, releases, .. } = parent;
        let placed = if meta.deleting { Ok(Vec::new()) } else { fleet::placed(spec, handover.registers.all_members()) };
        let waves = waves::of(spec, releases.target.as_ref().map(|release| release.id));
        let invalid = placed.as_ref().err().or(waves.as_ref().err().filter(|_| !meta.deleting)).cloned();
        let (may_act, placed, waves) = (placed.is_ok(), placed.unwrap_or_default(), waves.unwrap_or_default());
        let (mut clusters, is_suspended) = (parent.clusters(&placed, known).await, spec.suspend && !meta.deleting);
        let transfers = if may_act && !is_suspended { handover.plan(&mut clusters).await? } else { Vec::new() };
        let wave_of = |cluster: &str| {
            let member = handover.registers.member(cluster);
            let may_go =
                spec.placement.unmatched == Some(api::Unmatched::Uninstall) && invalid.is_none() && !is_suspended;
            (may_go && member.labels.is_some()).then(|| waves::index_of(spec, &member))
        };
        let next_look = unmatched.dismiss(&mut clusters, &waves, wave_of, clock.now);

        let (mut record, is_due) = (parent.record.clone(), releases.target.is_some() && releases.failure.is_none());
        if is_due {
            record.follow_pin(spec.pin_release.parse().ok());
        }
        if may_act && record.version.is_some() {
            record.named.retain(|named| clusters.iter().any(|one| one.cluster == *named && !one.placed));
            record.named.extend(spec.placement.clusters.iter().cloned());
        }
        let migrations = migrate::moves(parent, &placed, &mut record);
        // A pin goes through no wave, so a mistake in those bars no rollback.
        let is_sound = invalid.is_none() || may_act && !spec.pin_release.is_empty();
        let mode = RolloutMode::of(spec, &record, is_due && is_sound && migrations.is_empty());
        let can_revert = releases.good.is_some();
        let mut rollout = RolloutState { clusters, waves, mode, can_revert, ..RolloutState::default() };
        rollout.advance(&mut record, clock);
        let moves = match () {
            () if !may_act => Vec::new(),
            () if is_suspended => rollout.suspensions(),
            () => {
                let mut moves = rollout.moves();
                moves.retain(|(cluster, _)| migrations.iter().all(|(migrating, _)| migrating != cluster));
                migrations.into_iter().chain(moves).collect()
            }
        };
        let remarks = if may_act && !meta.deleting { fleet::idle_rules(spec, &placed) } else { Vec::new() };
        let failure = invalid.or(releases.failure.clone());
        Ok(Self { parent, rollout, record, moves, transfers, failure, remarks, next_look })
    }

    /// Whether what it was made from is out of date once it is carried out.
    pub fn outdates_itself(&self) -> bool {
        self.moves.iter().any(|(_, step)| *step != Move::Delete) || self.record.history != self.parent.record.history
    }
}
