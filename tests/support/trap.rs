//! Holding or refusing chosen writes at the proxy, so that a test can act at an exact point of a rollout.

use super::*;
use axum::{http::StatusCode, response::Response};
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Shorter than Windlass waits for an answer. A request that timed out would free whatever is stuck behind it, and a
/// test could then pass for the wrong reason.
const LONGEST_HOLD: Duration = Duration::from_secs(50);

#[derive(Default)]
pub struct Traps(Mutex<Vec<Arc<Rule>>>);

struct Rule {
    part: String,
    effect: Effect,
    caught: AtomicUsize,
    lifted: CancellationToken,
}

#[derive(PartialEq)]
enum Effect {
    Hold,
    HoldReads,
    Refuse,
}

/// Catches requests until it is dropped. Those that it holds then go through.
pub struct Trap {
    rule: Arc<Rule>,
    _lift: DropGuard,
}

impl Traps {
    /// Holds the writes whose path has `part`.
    pub fn hold(&self, part: &str) -> Trap {
        self.set(part, Effect::Hold)
    }

    /// Holds the reads and dry runs whose path has `part`.
    pub fn hold_reads(&self, part: &str) -> Trap {
        self.set(part, Effect::HoldReads)
    }

    /// Answers the writes whose path has `part` with status 500.
    pub fn refuse(&self, part: &str) -> Trap {
        self.set(part, Effect::Refuse)
    }

    fn set(&self, part: &str, effect: Effect) -> Trap {
        let rule = Arc::new(Rule { part: part.into(), effect, caught: 0.into(), lifted: CancellationToken::new() });
        self.0.lock().push(rule.clone());
        Trap { _lift: rule.lifted.clone().drop_guard(), rule }
    }

    /// Returns the answer to a write that is refused, or `None` once it may go through.
    pub(super) async fn spring(&self, path: &str, is_write: bool) -> Option<Response> {
        let rule = self
            .0
            .lock()
            .iter()
            .find(|rule| {
                path.contains(&rule.part)
                    && (rule.effect == Effect::HoldReads) != is_write
                    && !rule.lifted.is_cancelled()
            })?
            .clone();
        rule.caught.fetch_add(1, Ordering::SeqCst);
        match rule.effect {
            Effect::Refuse => Some(failure(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", "injected")),
            Effect::Hold | Effect::HoldReads => {
                let _ = tokio::time::timeout(LONGEST_HOLD, rule.lifted.cancelled()).await;
                None
            }
        }
    }
}

impl Trap {
    pub fn caught(&self) -> usize {
        self.rule.caught.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn await_catch(&self) {
        until(&format!("a request to {}", self.rule.part), || self.caught() > 0);
    }
}
