//! A fleet's status and metrics.

use super::children::{Children, Family};
use crate::{
    api::{ClusterStatus, Counts, FleetStatus, PastRevision, Phase, PinStatus, Reason, WaveStatus},
    fleet::{
        rollout::{Rollout, Slot},
        standing::Standing,
    },
    manifest::Digest,
    problem::{Problem, clip},
    resources::{self, State},
    telemetry::{Series, metrics::METRICS},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub struct Report<'r> {
    pub family: &'r Family<'r>,
    pub rollout: &'r Rollout<'r>,
    pub children: &'r Children,
    /// Why there is no release for the spec, or why a write has failed.
    pub failure: Option<&'r Problem>,
    pub remarks: Vec<String>,
    /// Under a pin, a digest of what the spec declares.
    pub content: Option<Digest>,
    /// `None` leaves it as it is.
    pub available: Option<Option<String>>,
}

impl Report<'_> {
    pub fn status(mut self, old: &FleetStatus) -> FleetStatus {
        let Family { meta, spec, record, target, .. } = self.family;
        let pin = PinStatus::of(&spec.pin_release, self.content.map(|digest| digest.short()), old.pin.as_ref());
        self.remarks.extend(pin.as_ref().map(|pin| format!("pinned to release {pin}")));
        let Standing { phase, state, step } = self.standing();
        let remarks = String::from_iter(self.remarks.iter().take(5).map(|remark| format!("; {remark}")));
        let (state, advice) = State::new(state.reason, state.message + &remarks).advising(step);
        let Rollout { slots, waves, stages, .. } = self.rollout;
        let waves = waves.iter().zip(*stages).enumerate().filter(|_| waves.len() > 1).map(|(index, (wave, stage))| {
            WaveStatus {
                name: wave.name.clone(),
                state: stage.to_string(),
                counts: count(slots.iter().filter(|slot| slot.wave == index)),
            }
        });
        let history = record.history.iter().map(|past| PastRevision {
            revision: past.id.into(),
            version: past.version.clone(),
            started_at: Time(Timestamp::from_second(past.started.as_second()).unwrap_or_default()),
            outcome: past.outcome,
            applied_before: false,
        });
        FleetStatus {
            observed_generation: meta.generation,
            phase: Some(phase),
            release: target.map(|release| release.id.into()),
            version: target.and_then(|release| release.version()),
            pin,
            waves: waves.collect(),
            history: history.collect(),
            counts: Some(count(slots.iter())),
            clusters: slots.iter().map(|slot| self.cluster(slot)).collect(),
            conditions: resources::conditions(resources::Standing::of(phase), &state, meta.generation, &old.conditions),
            advice,
            available: self.available.unwrap_or(old.available.clone()),
        }
    }

    fn standing(&self) -> Standing {
        let Family { name, meta, spec, .. } = self.family;
        let usual = match () {
            () if meta.deleting => self.rollout.leaving(),
            () if spec.suspend => Standing {
                phase: Phase::Suspended,
                state: State::new(Reason::Suspended, "spec.suspend is set, so no cluster is changed"),
                step: Some(format!("run `windlass resume {name}`")),
            },
            () => self.rollout.standing(name),
        };
        let Some(failure) = self.failure else { return usual };
        let correction = format!("correct the fleet with `kubectl edit fleetinstallation {name}`");
        let (phase, step) = match failure.reason {
            _ if meta.deleting => (usual.phase, usual.step),
            Reason::InvalidManifest | Reason::Unresolvable => (Phase::Failed, Some(correction)),
            Reason::VerificationFailed => {
                (Phase::Failed, Some(format!("check the key and the content, then run `windlass retry {name}`")))
            }
            Reason::SourceUnavailable => {
                (Phase::Pending, Some(format!("remove the cause, then run `windlass retry {name}`")))
            }
            _ if self.children.is_empty() => (Phase::Installing, None),
            _ => (Phase::Upgrading, None),
        };
        Standing { phase, state: failure.clone().into(), step }
    }

    fn cluster(&self, slot: &Slot) -> ClusterStatus {
        let (summary, waves) = (self.children.get(&slot.cluster).map(|(_, summary)| summary), self.rollout.waves);
        let (phase, reason) = match (summary, &slot.flaw) {
            (_, Some(_)) => (Phase::Failed, Some(Reason::InvalidManifest.to_string())),
            (Some(summary), _) => (summary.status.phase.unwrap_or(Phase::Pending), summary.reason().map(String::from)),
            (None, _) => (Phase::Pending, None),
        };
        ClusterStatus {
            name: slot.cluster.clone(),
            phase,
            reason,
            revision: summary.and_then(|summary| summary.status.revision.clone()),
            version: summary.and_then(|summary| summary.status.version.clone()),
            wave: waves.get(slot.wave).filter(|_| slot.placed && waves.len() > 1).map(|wave| wave.name.clone()),
            message: self.rollout.trouble(slot).map(|trouble| clip(&trouble, 200)),
        }
    }
}

fn count<'s>(slots: impl Iterator<Item = &'s Slot> + Clone) -> Counts {
    Counts {
        total: slots.clone().filter(|slot| slot.placed).count() as i64,
        ready: slots.filter(|slot| slot.is_done()).count() as i64,
    }
}

#[derive(Default)]
pub struct Gauges {
    phase: Series,
    placed: Series,
    ready: Series,
    pinned: Series,
}

impl Gauges {
    pub fn show(&mut self, name: &str, status: &FleetStatus) {
        let (phase, counts) = (status.phase.unwrap_or(Phase::Unknown).to_string(), status.counts.unwrap_or_default());
        self.phase.show(&METRICS.fleet_phase, &[name, &phase], 1);
        self.placed.show(&METRICS.fleet_clusters, &[name, "placed"], counts.total);
        self.ready.show(&METRICS.fleet_clusters, &[name, "ready"], counts.ready);
        self.pinned.show_if(status.pin.is_some(), &METRICS.fleet_pinned, &[name]);
    }
}
