//! Ready, Reconciling and Stalled, as kstatus reads them.

use crate::{
    api::{Advice, Phase},
    problem::{Problem, clip},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

const MAX_MESSAGE: usize = 8000;

impl Problem {
    /// Ends the message with what the admin should do, if anything, and also gives the two parts apart.
    pub fn advising(self, step: Option<String>) -> (Self, Option<Advice>) {
        let Some(next_step) = step else { return (self, None) };
        let message = clip(self.message.trim_end(), MAX_MESSAGE - 1000);
        let cause = message.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(&message).to_owned();
        (Self::new(self.reason, format!("{cause}. Next: {next_step}")), Some(Advice { cause, next_step }))
    }
}

/// How kstatus should read a resource.
#[derive(Clone, Copy, PartialEq)]
pub enum KStatus {
    Ready,
    Reconciling,
    Stalled,
    /// Not ready, and nothing is being done about it.
    Paused,
}

impl KStatus {
    pub fn of(phase: Phase) -> Self {
        match phase {
            Phase::Ready => Self::Ready,
            Phase::Failed => Self::Stalled,
            Phase::Suspended => Self::Paused,
            _ => Self::Reconciling,
        }
    }
}

/// The three conditions, keeping the transition times of those in `old` that have not changed.
pub fn conditions(standing: KStatus, state: &Problem, generation: i64, old: &[Condition]) -> Vec<Condition> {
    [("Ready", KStatus::Ready), ("Reconciling", KStatus::Reconciling), ("Stalled", KStatus::Stalled)]
        .map(|(name, when)| condition(name, standing == when, state, generation, old))
        .into()
}

pub fn condition(name: &str, holds: bool, state: &Problem, generation: i64, old: &[Condition]) -> Condition {
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default();
    let status = if holds { "True" } else { "False" };
    let unchanged = old.iter().find(|old| old.type_ == name && old.status == status);
    Condition {
        type_: name.into(),
        status: status.into(),
        reason: state.reason.to_string(),
        message: if holds || name == "Ready" { clip(&state.message, MAX_MESSAGE) } else { String::new() },
        observed_generation: Some(generation),
        last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
    }
}
