//! A fleet's status and metrics.

use super::decision::FleetDecision;
use crate::{
    api::{
        ClusterStatus, Counts, DEGRADED, FleetStatus, PastRevision, Phase, PinStatus, Reason, WaveStatus,
        degraded_condition, ready_condition,
    },
    fleet::{children::Parent, clusters::ClusterState, readiness::Readiness, rollout::RolloutState},
    manifest::Digest,
    problem::{Problem, clip, some_of},
    resources,
    telemetry::{Series, metrics::METRICS},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

impl FleetDecision<'_> {
    /// `content` is a digest of what the spec declares, under a pin.
    pub fn status(&self, old: &FleetStatus, content: Option<Digest>, available: Option<String>) -> FleetStatus {
        let Parent { meta, spec, record, releases, .. } = self.parent;
        let pin = PinStatus::of(&spec.pin_release, content.map(|digest| digest.short()), old.pin.as_ref());
        let remarks = self.remarks.iter().cloned().chain(pin.as_ref().map(|pin| format!("pinned to release {pin}")));
        let remarks = String::from_iter(remarks.take(5).map(|remark| format!("; {remark}")));
        let Readiness { phase, state, step } = self.readiness();
        let (state, advice) = Problem::new(state.reason, state.message + &remarks).advising(step);
        let RolloutState { clusters, waves, states, .. } = &self.rollout;
        let wave = |index: usize| WaveStatus {
            name: waves[index].name.clone(),
            state: states[index].to_string(),
            counts: count(clusters.iter().filter(|one| one.wave == index)),
        };
        let history = record.history.iter().map(|past| PastRevision {
            revision: past.id.into(),
            version: past.version.clone(),
            started_at: Time(Timestamp::from_second(past.started.as_second()).unwrap_or_default()),
            outcome: past.outcome,
            applied_before: false,
            follows: past.follows.map(String::from),
            changed_by: past.author.as_ref().and_then(|author| author.manager.clone()),
            forced_by: None,
            via: past.author.as_ref().and_then(|author| author.via.clone()),
        });
        let mut conditions =
            resources::conditions(resources::KStatus::of(phase), &state, meta.generation, &old.conditions);
        conditions.extend(self.degradation(&old.conditions));
        FleetStatus {
            observed_generation: meta.generation,
            phase: Some(phase),
            release: releases.target.as_ref().map(|release| release.id.into()),
            version: releases.target.as_ref().and_then(|release| release.version()),
            refused: self.failure.as_ref().is_some_and(is_refusal).then_some(true),
            pin,
            waves: (0..waves.len()).filter(|_| waves.len() > 1).map(wave).collect(),
            history: history.collect(),
            counts: Some(count(clusters.iter())),
            clusters: clusters.iter().map(|one| self.cluster(one)).collect(),
            conditions,
            advice,
            available,
        }
    }

    /// The trouble of the operators that run, which the phase does not show while their upgrade waits.
    fn degradation(&self, old: &[Condition]) -> Option<Condition> {
        let placed = self.rollout.clusters.iter().filter(|one| one.placed);
        let troubles = Vec::from_iter(placed.filter_map(|one| {
            let (_, child) = self.parent.children.get(&one.cluster)?;
            Some((&one.cluster, degraded_condition(&child.status.conditions)?))
        }));
        let reason = troubles.first()?.1.reason.clone();
        let lines = troubles.iter().map(|(cluster, trouble)| format!("{cluster}: {}", clip(&trouble.message, 500)));
        let state = Problem::progressing(some_of(lines, 5, "; "));
        Some(Condition { reason, ..resources::condition(DEGRADED, true, &state, self.parent.meta.generation, old) })
    }

    fn readiness(&self) -> Readiness {
        let Parent { name, meta, spec, .. } = self.parent;
        let usual = match () {
            () if meta.deleting => self.rollout.leaving(),
            () if spec.suspend => Readiness {
                phase: Phase::Suspended,
                state: Problem::new(Reason::Suspended, "spec.suspend is set, so no cluster is changed"),
                step: Some(format!("run `windlass resume {name}`")),
            },
            () => self.rollout.readiness(name),
        };
        let Some(failure) = &self.failure else { return usual };
        let retry = |first: &str| Some(format!("{first}, then run `windlass retry {name}`"));
        let correction = format!("correct the fleet with `kubectl edit fleetinstallation {name}`");
        let (phase, step) = match failure.reason {
            _ if meta.deleting => (usual.phase, usual.step),
            Reason::InvalidManifest | Reason::Unresolvable => (Phase::Failed, Some(correction)),
            Reason::VerificationFailed => (Phase::Failed, retry("check the key and the content")),
            Reason::SourceUnavailable => (Phase::Pending, retry("remove the cause")),
            _ if self.parent.children.is_empty() => (Phase::Installing, None),
            _ => (Phase::Upgrading, None),
        };
        Readiness { phase, state: failure.clone(), step }
    }

    fn cluster(&self, one: &ClusterState) -> ClusterStatus {
        let (summary, waves) =
            (self.parent.children.get(&one.cluster).map(|(_, summary)| summary), &self.rollout.waves);
        let (phase, reason) = match (summary, &one.spec_error) {
            (_, Some(_)) => (Phase::Failed, Some(Reason::InvalidManifest.to_string())),
            (Some(summary), _) if one.is_unplaced() => {
                (summary.status.phase.unwrap_or(Phase::Pending), Some("Unplaced".into()))
            }
            (Some(summary), _) => (summary.status.phase.unwrap_or(Phase::Pending), summary.reason().map(String::from)),
            (None, _) => (Phase::Pending, None),
        };
        ClusterStatus {
            name: one.cluster.clone(),
            phase,
            reason,
            revision: summary.and_then(|summary| summary.status.revision.clone()),
            version: summary.and_then(|summary| summary.status.version.clone()),
            wave: waves.get(one.wave).filter(|_| one.placed && waves.len() > 1).map(|wave| wave.name.clone()),
            message: self.rollout.trouble(one).map(|trouble| clip(&trouble, 200)),
        }
    }
}

fn is_refusal(failure: &Problem) -> bool {
    use Reason::*;
    matches!(failure.reason, SourceUnavailable | InvalidManifest | VerificationFailed | Unresolvable)
}

fn count<'s>(clusters: impl Iterator<Item = &'s ClusterState> + Clone) -> Counts {
    Counts {
        total: clusters.clone().filter(|one| one.placed).count() as i64,
        ready: clusters.filter(|one| one.is_done()).count() as i64,
    }
}

#[derive(Default)]
pub struct FleetGauges {
    phase: Series,
    reason: Series,
    placed: Series,
    ready: Series,
    pinned: Series,
}

impl FleetGauges {
    pub fn show(&mut self, name: &str, status: &FleetStatus) {
        let (phase, counts) = (status.phase.unwrap_or(Phase::Unknown).to_string(), status.counts.unwrap_or_default());
        self.phase.show(&METRICS.fleet_phase, &[name, &phase], 1);
        let reason = ready_condition(&status.conditions).map_or("", |ready| &ready.reason);
        self.reason.show(&METRICS.fleet_reason, &[name, reason], 1);
        self.placed.show(&METRICS.fleet_clusters, &[name, "placed"], counts.total);
        self.ready.show(&METRICS.fleet_clusters, &[name, "ready"], counts.ready);
        self.pinned.show_if(status.pin.is_some(), &METRICS.fleet_pinned, &[name]);
    }
}
