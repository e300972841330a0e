//! Backing off from a controller that keeps undoing repairs.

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

/// How often a controller may undo Windlass within `WINDOW` before Windlass backs off.
const ROUNDS: u32 = 3;
const WINDOW: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Contests(Mutex<HashMap<ObjectId, Contest>>);

struct Contest {
    rounds: u32,
    last: Instant,
}

impl Contests {
    /// Counts a repair of what `rival` has changed, and refuses it for a while if there have been too many.
    pub(super) fn admit(&self, id: &ObjectId, rival: &str, now: Instant) -> Result<()> {
        let mut contests = self.0.lock();
        let contest = contests.entry(id.clone()).or_insert(Contest { rounds: 0, last: now });
        let pause = contest.rounds.checked_sub(ROUNDS).map_or(Duration::ZERO, |beyond| PAUSE * (1 << beyond.min(5)));
        let quiet = now - contest.last;
        if quiet < pause {
            let message =
                format!("{id}: {rival} keeps changing a declared field; stop it, or add the field to spec.ignore");
            return Err(Problem::new(Reason::Contested, message));
        }
        *contest = Contest { rounds: if quiet < pause + WINDOW { contest.rounds + 1 } else { 1 }, last: now };
        Ok(())
    }

    pub fn clear(&self) {
        *self.0.lock() = HashMap::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_while_a_rival_goes_on_and_ends_when_it_stops() {
        let (contests, id, start) = (Contests::default(), ObjectId::crd("a"), Instant::now());
        let admitted = [0, 1, 2, 3, 12, 22, 32, 500, 501, 502, 503]
            .map(|second| contests.admit(&id, "rival", start + Duration::from_secs(second)).is_ok());
        assert_eq!(admitted, [true, true, true, false, true, false, true, true, true, true, false]);
    }
}
