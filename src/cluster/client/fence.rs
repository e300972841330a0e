//! Keeping a process that may have lost its Lease from writing.

use super::error::{Error, ErrorKind};
use parking_lot::Mutex;
use std::time::Instant;
use tokio::sync::{RwLock, RwLockReadGuard};

/// Each write checks the time itself, so that a process that was frozen cannot write before it notices.
#[derive(Default)]
pub struct Fence {
    /// `None` lets every write pass.
    deadline: Mutex<Option<Instant>>,
    writes: RwLock<()>,
}

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *self.deadline.lock() = Some(deadline);
    }

    /// Refuses further writes, and waits for those under way.
    pub async fn close(&self) {
        self.open_until(Instant::now());
        drop(self.writes.write().await);
    }

    pub(super) async fn pass(&self) -> Result<RwLockReadGuard<'_, ()>, Error> {
        let pass = self.writes.read().await;
        let closed = self.deadline.lock().is_some_and(|deadline| deadline <= Instant::now());
        if closed { Err(Error::new(ErrorKind::Fenced, "this process no longer leads".into())) } else { Ok(pass) }
    }
}
