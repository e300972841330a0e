//! Delays that double.

use backon::{BackoffBuilder, ExponentialBuilder};
use std::time::Duration;

/// An endless series of delays that double from `first` up to `most`.
pub fn doubling(first: Duration, most: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(most).without_max_times()
}

/// How often a resource has been retried. The bounds come with each retry, since they depend on its cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    attempts: usize,
}

impl Backoff {
    pub fn next(&mut self, first: Duration, most: Duration) -> Duration {
        let delay = doubling(first, most).build().nth(self.attempts).unwrap_or(most).min(most);
        self.attempts = (self.attempts + 1).min(20);
        delay
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}
