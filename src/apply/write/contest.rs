//! Backing off from whatever keeps undoing repairs.

use crate::{
    api::Reason,
    manifest::ObjectId,
    problem::{Problem, Result},
};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

/// A contest is over once its object has been left alone for this long beyond the pause.
const WINDOW: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(10);
/// During a pause, the object is read no more often than this, however often the rival writes it.
const LOOK: Duration = Duration::from_secs(5);

/// Who has undone what Windlass wrote.
#[derive(Clone, Debug, PartialEq)]
pub enum Rival {
    Manager(String),
    /// Removing a field leaves no trace in `managedFields`.
    Remover,
    Deleter,
}

impl Rival {
    /// How many repairs come before the first pause. A rival without a name may be a person.
    fn rounds(&self) -> u32 {
        if matches!(self, Self::Manager(_)) { 3 } else { 10 }
    }

    fn complaint(&self) -> String {
        let stop_it = "the API server's audit log shows who; stop it";
        match self {
            Self::Manager(name) => {
                format!("{name} keeps changing a declared field; stop it, or add the field to spec.ignore")
            }
            Self::Remover => {
                format!("a declared field keeps being removed; {stop_it}, or add the field to spec.ignore")
            }
            Self::Deleter => format!("it keeps being deleted; {stop_it}, or drop the object from the release"),
        }
    }
}

#[derive(Default)]
pub struct Contests(Mutex<HashMap<ObjectId, Contest>>);

struct Contest {
    rounds: u32,
    last: Instant,
    /// The last repair that was refused.
    refusal: Option<(Instant, Problem)>,
}

impl Contest {
    fn pause(&self, rival: &Rival) -> Duration {
        self.rounds.checked_sub(rival.rounds()).map_or(Duration::ZERO, |beyond| PAUSE * (1 << beyond.min(5)))
    }
}

impl Contests {
    /// Refuses a repair for a while if there have been too many.
    pub(in crate::apply) fn admit(&self, id: &ObjectId, rival: &Rival, now: Instant) -> Result<()> {
        match self.0.lock().get_mut(id) {
            Some(contest) if now - contest.last < contest.pause(rival) => {
                let problem = Problem::new(Reason::Contested, format!("{id}: {}", rival.complaint()));
                Err(contest.refusal.insert((now, problem)).1.clone())
            }
            _ => Ok(()),
        }
    }

    /// A refusal that is too recent for the object to be worth another look.
    pub fn standing_refusal(&self, id: &ObjectId, now: Instant) -> Option<Problem> {
        self.0.lock().get(id)?.refusal.clone().filter(|(at, _)| now - *at < LOOK).map(|(_, problem)| problem)
    }

    /// Counts a repair that has been made.
    pub(in crate::apply) fn count(&self, id: &ObjectId, rival: &Rival, now: Instant) {
        let mut contests = self.0.lock();
        let going_on = contests.get(id).filter(|contest| now - contest.last < contest.pause(rival) + WINDOW);
        let rounds = going_on.map_or(1, |contest| contest.rounds + 1);
        contests.insert(id.clone(), Contest { rounds, last: now, refusal: None });
    }

    pub fn clear(&self) {
        *self.0.lock() = HashMap::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repairs(rival: Rival, seconds: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let (contests, id, start) = (Contests::default(), ObjectId::crd("a"), Instant::now());
        let repaired = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            contests.admit(&id, &rival, now).inspect(|()| contests.count(&id, &rival, now)).is_ok()
        };
        seconds.into_iter().filter(repaired).collect()
    }

    #[test]
    fn the_pause_doubles_while_a_rival_goes_on_and_ends_when_it_stops() {
        let seconds = [0, 1, 2, 3, 12, 22, 32, 500, 501, 502, 503];
        assert_eq!(repairs(Rival::Manager("rival".into()), seconds), [0, 1, 2, 12, 32, 500, 501, 502]);
    }

    #[test]
    fn an_object_that_is_deleted_every_second_is_soon_restored_every_five_minutes() {
        assert_eq!(repairs(Rival::Deleter, 0..1000)[9..], [9, 19, 39, 79, 159, 319, 639, 959]);
    }
}
