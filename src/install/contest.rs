//! Backing off from a controller that keeps undoing repairs.

use super::Install;
use crate::{
    api::Reason,
    manifest::{ObjectId, managed_fields},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::time::{Duration, Instant};

/// How often a controller may undo Windlass within `CONTEST_WINDOW` before Windlass backs off.
const CONTEST_ROUNDS: u32 = 3;

const CONTEST_WINDOW: Duration = Duration::from_secs(60);

const CONTEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Contest {
    rounds: u32,
    last: Instant,
}

impl Install<'_> {
    /// Refuses a repair for a while if a controller keeps undoing them. A person with kubectl is always undone.
    pub(super) fn check_contest(&self, id: &ObjectId, live: &Value) -> Result<()> {
        let Some(rival) = managed_fields::rival(&live["metadata"]) else { return Ok(()) };
        let mut remembered = self.remembered();
        let contest = remembered.contests.entry(id.clone()).or_insert(Contest { rounds: 0, last: Instant::now() });
        let pause = contest
            .rounds
            .checked_sub(CONTEST_ROUNDS)
            .map_or(Duration::ZERO, |beyond| CONTEST_PAUSE * (1 << beyond.min(5)));
        if contest.last.elapsed() < pause {
            return Err(Problem::new(
                Reason::Contested,
                format!("{id}: {rival} keeps changing a declared field; stop it, or add the field to spec.ignore"),
            ));
        }
        let continues = contest.last.elapsed() < pause + CONTEST_WINDOW;
        *contest = Contest { rounds: if continues { contest.rounds + 1 } else { 1 }, last: Instant::now() };
        Ok(())
    }
}
