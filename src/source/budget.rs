//! What one fetch may download, unpack and keep, and the memory that it holds meanwhile.
//!
//! A fetch takes memory as content arrives, so a server that says nothing holds none. A fetch never waits for more
//! while it holds some: it drops what it has, waits for the largest share of the tier that it needs, and starts again.

use super::net::pace::Throughput;
use crate::{
    blocking::Threads,
    manifest::MAX_BYTES,
    memory::{CONTENT, PoolClaim, Share, Tier},
    problem::{Problem, Result},
};
use std::io::Read;
use tokio_util::sync::CancellationToken;

/// At most one fetch is in the large tier, so one thread is always there for the others.
static UNPACKING: Threads = Threads::new(2);

const CHUNK: usize = 64 << 10;

pub struct Budget {
    /// The limit on one file or layer as it is sent, and on the files that are kept.
    limit: usize,
    /// The limit on all that is unpacked, including the files of an archive that are skipped.
    unpack_limit: usize,
    /// The size of the download that is in memory.
    download: usize,
    kept: usize,
    unpacked: usize,
    /// `None` on the command line, which has no one to share memory with.
    memory: Option<HeldMemory>,
    cancellation: Option<CancellationToken>,
}

struct HeldMemory {
    share: Share,
    /// The size that the share could not grow to.
    refused: Option<usize>,
    pace: Throughput,
}

impl Budget {
    pub const INSTALLATION: Self = Self::new(MAX_BYTES, MAX_BYTES);
    /// Catalog images also carry a base system, a server and its cache.
    pub const CATALOG: Self = Self::new(96 << 20, 8 << 30);

    const fn new(limit: usize, unpack_limit: usize) -> Self {
        Self { limit, unpack_limit, download: 0, kept: 0, unpacked: 0, memory: None, cancellation: None }
    }

    /// Has `share` grow with the content.
    pub(super) fn paid_by(self, share: Share) -> Self {
        Self { memory: Some(HeldMemory { share, refused: None, pace: Throughput::default() }), ..self }
    }

    /// If the fetch failed for want of memory, waits for that memory and returns a budget to start again with.
    pub(super) async fn renewed(self) -> Option<Self> {
        let HeldMemory { share, refused, .. } = self.memory?;
        let pool = share.pool;
        drop(share);
        Some(Self::new(self.limit, self.unpack_limit).paid_by(pool.take(pool.largest(pool.tier(refused?))).await))
    }

    pub(super) fn into_share(self) -> Share {
        self.memory.map_or_else(|| CONTENT.empty(), |memory| memory.share)
    }

    /// Counts bytes that are kept.
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.kept = self.kept.saturating_add(bytes);
        within(self.kept, self.limit, "unpacked")?;
        self.skip(bytes)
    }

    /// Counts bytes that are unpacked and dropped. They take a share too, so that tiers bound time as well as memory.
    pub(super) fn skip(&mut self, bytes: usize) -> Result<()> {
        self.unpacked = self.unpacked.saturating_add(bytes);
        within(self.unpacked, self.unpack_limit, "unpacked")?;
        self.grow(self.download + self.unpacked)
    }

    /// Sets the size of the download that is in memory. It is 0 once that is unpacked.
    pub(super) fn hold_download(&mut self, bytes: usize) -> Result<()> {
        self.download = bytes;
        self.check_download(bytes)?;
        self.grow(self.download + self.unpacked)
    }

    pub(super) fn check_download(&self, bytes: usize) -> Result<()> {
        within(bytes, self.limit, "to download")
    }

    pub(super) fn cancellation(&self) -> CancellationToken {
        self.cancellation.clone().unwrap_or_default()
    }

    pub(super) fn claim(&self) -> Option<PoolClaim> {
        self.memory.as_ref().map(|memory| memory.share.claim())
    }

    /// Takes the memory that parsing up to the limits needs.
    pub(super) fn take_large_tier(&mut self) -> Result<()> {
        self.grow(self.memory.as_ref().map_or(0, |memory| memory.share.pool.largest(Tier::Large)))
    }

    fn grow(&mut self, needed: usize) -> Result<()> {
        if self.cancellation.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Err(Problem::progressing("the work was cancelled"));
        }
        if let Some(memory) = &mut self.memory
            && !memory.share.try_grow(needed)
        {
            memory.refused = Some(needed);
            return Err(Problem::progressing("other sources take all the memory"));
        }
        Ok(())
    }

    /// Reads to the end, and keeps what it reads.
    pub fn read(&mut self, mut reader: impl Read, failed: impl Fn(std::io::Error) -> Problem) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            make_room(&mut bytes, self.limit);
            match reader.by_ref().take(CHUNK as u64).read_to_end(&mut bytes).map_err(&failed)? {
                0 => break,
                read => self.spend(read)?,
            }
        }
        bytes.shrink_to_fit();
        Ok(bytes)
    }

    /// Adds to a file that is kept.
    pub(super) fn keep(&mut self, file: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
        self.spend(bytes.len())?;
        make_room(file, self.limit);
        file.extend_from_slice(bytes);
        Ok(())
    }

    /// Runs `work` off the runtime's threads. It stops at its next use of the budget if the future is dropped.
    pub(super) async fn unpack<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut lent = std::mem::replace(self, Self::new(self.limit, self.unpack_limit));
        let unpacking = UNPACKING.run(move |cancellation| {
            lent.cancellation = Some(cancellation);
            let outcome = work(&mut lent);
            (Self { cancellation: None, ..lent }, outcome)
        });
        let outcome;
        (*self, outcome) = unpacking.await?;
        outcome
    }

    /// Adds a chunk from a server to its download.
    pub(super) fn receive(&mut self, download: &mut Vec<u8>, chunk: &[u8]) -> Result<()> {
        self.hold_download(download.len() + chunk.len())?;
        if let Some(memory) = &mut self.memory {
            memory.pace.received += chunk.len();
        }
        make_room(download, self.limit);
        download.extend_from_slice(chunk);
        Ok(())
    }

    /// Waits for a server, but gives up on a slow one while another fetch waits for the memory that this one holds.
    pub(super) async fn wait_for<T>(&mut self, answer: impl Future<Output = T>) -> Result<T> {
        let Some(memory) = &mut self.memory else { return Ok(answer.await) };
        memory.pace.wait_for(Some(memory.share.claim()), answer).await
    }
}

/// Reserves all that a large buffer may come to hold, which takes no memory until it is written. Growing by doubling
/// would leave copies behind, and take three times the limit.
fn make_room(buffer: &mut Vec<u8>, limit: usize) {
    if buffer.len() > 1 << 20 {
        buffer.reserve_exact((limit + CHUNK).saturating_sub(buffer.len()));
    }
}

fn within(bytes: usize, limit: usize, how: &str) -> Result<()> {
    if bytes > limit {
        return Err(Problem::invalid(format!("the content is larger than {} MiB {how}, the limit", limit >> 20)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Reason, memory::Pool, source::net::pace::WINDOW};
    use futures::FutureExt;
    use std::future::pending;
    use tokio::time::timeout;

    fn budget(pool: &'static Pool) -> Budget {
        Budget::INSTALLATION.paid_by(pool.empty())
    }

    #[tokio::test]
    async fn a_fetch_that_finds_no_room_gives_back_its_memory_and_starts_again() {
        let pool = Pool::for_tests();
        let [mut first, mut second, mut third] = [(); 3].map(|()| budget(pool));
        first.spend(1000).unwrap();
        second.spend(100).unwrap();
        third.spend(100).unwrap();
        assert!(second.spend(1).is_err());
        let mut renewal = Box::pin(second.renewed());
        assert!(renewal.as_mut().now_or_never().is_none());
        budget(pool).spend(100).unwrap();
        drop(first);
        renewal.await.unwrap().spend(MAX_BYTES).unwrap();
    }

    #[tokio::test]
    async fn content_over_the_limit_does_not_start_again() {
        let mut budget = budget(Pool::for_tests());
        assert!(budget.spend(MAX_BYTES + 1).unwrap_err().message.contains("64 MiB"));
        assert!(budget.renewed().await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_loses_its_memory_only_when_another_fetch_wants_it() {
        let pool = Pool::for_tests();
        let mut slow = budget(pool);
        slow.hold_download(1000).unwrap();
        assert!(timeout(WINDOW * 10, slow.wait_for(pending::<()>())).await.is_err());

        let mut rival = Box::pin(pool.take(1000));
        assert!(rival.as_mut().now_or_never().is_none());
        slow.receive(&mut Vec::new(), &vec![0; 2 << 20]).unwrap();
        assert!(timeout(WINDOW * 3 / 2, slow.wait_for(pending::<()>())).await.is_err());
        assert_eq!(slow.wait_for(pending::<()>()).await.unwrap_err().reason, Reason::SourceUnavailable);
    }
}
