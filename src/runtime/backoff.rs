//! Delays that double.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    attempts: u32,
}

impl Backoff {
    pub fn next(&mut self, first: Duration, most: Duration) -> Duration {
        let delay = first.saturating_mul(1 << self.attempts.min(20)).min(most);
        self.attempts = self.attempts.saturating_add(1);
        delay
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}
