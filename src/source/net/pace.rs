//! Giving up on a slow server while another fetch waits for the memory that its download holds.

use crate::{
    memory::PoolClaim,
    problem::{Problem, Result},
};
use std::{pin::pin, time::Duration};
use tokio::time::{Instant, timeout};

/// While others wait for its memory, a download must bring 1/`FRACTION` of its share in each `WINDOW`.
pub const WINDOW: Duration = Duration::from_secs(3);
const FRACTION: usize = 64;

#[derive(Default)]
pub struct Throughput {
    /// The time spent waiting for servers in this window.
    waited: Duration,
    /// The bytes that they sent.
    pub received: usize,
}

impl Throughput {
    pub async fn wait_for<T>(&mut self, held: Option<PoolClaim>, answer: impl Future<Output = T>) -> Result<T> {
        let Some(held) = held else { return Ok(answer.await) };
        let mut answer = pin!(answer);
        loop {
            if self.waited >= WINDOW {
                let needed = held.bytes / FRACTION;
                if self.received <= needed && held.is_wanted() {
                    return Err(Problem::unavailable(format!(
                        "the server sent no more than {needed} bytes in {} s while other sources waited for memory",
                        WINDOW.as_secs()
                    )));
                }
                *self = Self::default();
            }
            let started = Instant::now();
            let answered = timeout(WINDOW - self.waited, &mut answer).await;
            self.waited += started.elapsed();
            if let Ok(answer) = answered {
                return Ok(answer);
            }
        }
    }
}
