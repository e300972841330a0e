//! When to look for the packs that a fleet's revisions no longer name.

use super::Registers;
use crate::{context::Context, fleet::children::Children, manifest::Digest, problem::Result};
use std::time::{Duration, Instant};

/// A look lists every shared revision of the hub, so a large fleet takes it seldom.
const PAUSE_FOR_EACH_CLUSTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PackSweeper {
    /// A digest of the installations' histories at the last look.
    swept: Option<Digest>,
    /// Since when they have been others.
    changed: Option<Instant>,
}

impl PackSweeper {
    /// Sweeps a while after a revision may have been dropped. Returns how long that is off.
    pub async fn follow(
        &mut self,
        context: &Context,
        registers: &Registers,
        fleet: &str,
        children: &Children,
    ) -> Result<Option<Duration>> {
        let oldest = children.values().filter_map(|(name, child)| Some((name, &child.status.history.last()?.revision)));
        let now = Digest::of(&Vec::from_iter(oldest));
        if *self.swept.get_or_insert(now) == now {
            return Ok(None);
        }
        let pause = PAUSE_FOR_EACH_CLUSTER * children.len() as u32;
        let left = pause.checked_sub(self.changed.get_or_insert_with(Instant::now).elapsed());
        if left.is_none() {
            sweep(context, registers, fleet).await?;
            *self = Self { swept: Some(now), changed: None };
        }
        Ok(left)
    }
}

/// An installation that was handed over may have kept packs of a fleet that is gone.
pub async fn sweep(context: &Context, registers: &Registers, fleet: &str) -> Result<()> {
    context.store.sweep_packs(|other| other == fleet || registers.fleets.get(other).is_none()).await
}
