//! Counting the time that a rollout has had. Only the time in which Windlass could work on it counts towards `timeout`.

use crate::store::Inventory;
use jiff::Timestamp;
use std::time::Duration;

/// How often within one `timeout` the time is stored. After a crash, a rollout gets back what was not.
const CHECKPOINTS: u128 = 4;

/// Whether Windlass has looked after the installation since its last pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Attention {
    Unbroken,
    /// It was suspended, or its cluster was out of reach, or Windlass did not run.
    #[default]
    Interrupted,
}

/// The inventory at the start of a pass. `None` if no rollout is under way.
pub fn tick(inventory: &Inventory, attention: Attention, now: Timestamp) -> Option<Inventory> {
    inventory.unfinished()?;
    let mut next = inventory.clone();
    let current = next.current.as_mut()?;
    let last = std::mem::replace(&mut current.rollout.as_mut()?.attended, now);
    if attention == Attention::Interrupted {
        let gap = Duration::try_from(now.duration_since(last)).unwrap_or_default();
        let hooks = next.hook_runs.iter_mut().filter_map(|run| run.advanced.as_mut());
        for start in hooks.chain([&mut current.started]) {
            *start = start.checked_add(gap).map_or(now, |later| later.min(now.max(*start)));
        }
    }
    Some(next)
}

/// Whether a tick is worth storing. The last one that is comes when the rollout is overdue.
pub fn is_checkpoint(before: &Inventory, after: &Inventory, timeout: Duration) -> bool {
    let passed = |inventory: &Inventory| {
        let age = inventory
            .unfinished()
            .and_then(|current| Some(current.age(current.rollout.as_ref()?.attended)))
            .unwrap_or_default();
        (age.as_nanos() * CHECKPOINTS / timeout.as_nanos().max(1)).min(CHECKPOINTS)
    };
    passed(before) != passed(after)
}
