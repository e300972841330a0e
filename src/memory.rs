//! The memory that content may take in this process, however many installations work at once.
//!
//! Each pool has tiers by size, so a small release never queues behind a large one. A task takes shares in the order
//! `CONTENT`, `RENDERED`, `STORED`, `BODIES`, and never waits for a pool while it holds a share of that pool or a later one, so
//! nothing deadlocks. The one exception is `Tier::Large` of `CONTENT`, which a holder of a smaller share may wait for.
//!
//! With every tier at its worst, the pools hold 620 MiB. Snapshots take 32 MiB, reading one installation at the limits from
//! its watch 100 MiB, and each of two `helm` or `kustomize` processes 384 MiB with its files. The rest of the 1,536 MiB in
//! deploy/deployment.yaml is for the program, its caches and loaded catalogs. No pool covers one page of installations
//! while they are listed, or a cluster's ownerReferences during a delete.

use derive_more::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio::sync::{Semaphore, SemaphorePermit};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Downloads and files. The large tier has room for one task, and includes what that task needs to parse and render.
pub static CONTENT: Pool =
    Pool([Room::new(128 * KIB, 8 * MIB), Room::new(8 * MIB, 32 * MIB), Room::exclusive(192 * MIB)]);
/// Revisions that jobs have rendered or loaded. No pass waits for this pool, since a job's result waits for a pass.
pub static RENDERED: Pool = Pool::for_revisions();
/// Revisions that passes have loaded. No job holds one.
pub static STORED: Pool = Pool::for_revisions();

/// Revisions that a rollout keeps between its passes. Nothing waits for this pool: a revision that does not fit is read again.
pub static KEPT: Pool = Pool([Room::new(128 * KIB, 4 * MIB), Room::new(MIB, 4 * MIB), Room::new(8 * MIB, 8 * MIB)]);
/// What builds that must wait have downloaded, and renders that other clusters may use. Nothing waits for this pool either.
pub static DOWNLOADED: Pool =
    Pool([Room::new(128 * KIB, 4 * MIB), Room::new(MIB, 8 * MIB), Room::new(8 * MIB, 8 * MIB)]);
/// The parsed bodies of objects that are being checked or written.
pub static BODIES: Pool =
    Pool([Room::new(256 * KIB, 8 * MIB), Room::new(2 * MIB, 8 * MIB), Room::new(16 * MIB, 32 * MIB)]);

/// A permit is a turn to run `helm` or `kustomize`, which pays for the program's memory and its files.
static PROGRAMS: Room = Room::new(1, 2);

pub async fn program_turn() -> Option<SemaphorePermit<'static>> {
    PROGRAMS.take(1).await
}

/// Whether any task waits for memory that another holds.
pub fn is_wanted() -> bool {
    let rooms = [&CONTENT, &RENDERED, &STORED, &BODIES].into_iter().flat_map(|pool| &pool.0);
    rooms.chain([&PROGRAMS]).any(|room| room.waiting.load(Ordering::Relaxed) > 0)
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Tier {
    Small,
    Medium,
    Large,
}

pub struct Pool([Room; 3]);

/// One tier of a pool. A permit is a byte.
struct Room {
    smallest: usize,
    largest: usize,
    free: Semaphore,
    waiting: AtomicUsize,
}

impl Room {
    const fn new(largest: usize, total: usize) -> Self {
        Self { smallest: 0, largest, free: Semaphore::const_new(total), waiting: AtomicUsize::new(0) }
    }

    const fn exclusive(total: usize) -> Self {
        let mut room = Self::new(total, total);
        room.smallest = total;
        room
    }

    fn permits(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.clamp(self.smallest, self.largest)).unwrap_or(u32::MAX)
    }

    async fn take(&'static self, bytes: usize) -> Option<SemaphorePermit<'static>> {
        let _waiting = Waiter::on(self);
        // No semaphore here is ever closed.
        self.free.acquire_many(self.permits(bytes)).await.ok()
    }
}

impl Pool {
    const fn for_revisions() -> Self {
        Self([Room::new(128 * KIB, 4 * MIB), Room::new(4 * MIB, 12 * MIB), Room::new(32 * MIB, 32 * MIB)])
    }

    pub fn tier(&self, bytes: usize) -> Tier {
        [Tier::Small, Tier::Medium].into_iter().find(|tier| bytes <= self.largest(*tier)).unwrap_or(Tier::Large)
    }

    /// The largest share in a tier.
    pub fn largest(&self, tier: Tier) -> usize {
        self.0[tier as usize].largest
    }

    /// A share of nothing, to be grown.
    pub fn empty(&'static self) -> Share {
        Share { pool: self, tier: Tier::Small, permit: None }
    }

    /// Waits until `bytes` are free. Those in one tier are served in order.
    pub async fn take(&'static self, bytes: usize) -> Share {
        let tier = self.tier(bytes);
        Share { pool: self, tier, permit: self.0[tier as usize].take(bytes).await }
    }
}

struct Waiter(&'static Room);

impl Waiter {
    fn on(room: &'static Room) -> Self {
        room.waiting.fetch_add(1, Ordering::Relaxed);
        Self(room)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Memory that goes back to its pool when this is dropped.
pub struct Share {
    pub pool: &'static Pool,
    tier: Tier,
    permit: Option<SemaphorePermit<'static>>,
}

impl Share {
    pub fn tier(&self) -> Tier {
        self.tier
    }

    pub fn bytes(&self) -> usize {
        self.permit.as_ref().map_or(0, SemaphorePermit::num_permits)
    }

    /// Grows to at least `bytes` if that takes no waiting, and says whether it did.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes() {
            return true;
        }
        let tier = self.pool.tier(bytes);
        let room = &self.pool.0[tier as usize];
        let kept = self.permit.as_ref().filter(|_| tier == self.tier).map_or(0, SemaphorePermit::num_permits);
        let Ok(mut more) = room.free.try_acquire_many(room.permits(bytes) - kept as u32) else { return false };
        if let Some(old) = self.permit.take().filter(|_| tier == self.tier) {
            more.merge(old);
        }
        (self.tier, self.permit) = (tier, Some(more));
        true
    }

    #[cfg(test)]
    pub fn is_wanted(&self) -> bool {
        self.claim().is_wanted()
    }

    pub fn claim(&self) -> PoolClaim {
        PoolClaim { room: &self.pool.0[self.tier as usize], bytes: self.bytes() }
    }

    pub fn reserve_for<T>(self, value: T) -> Reserved<T> {
        Reserved { value, share: self }
    }
}

/// How much a share holds, and where.
#[derive(Clone, Copy)]
pub struct PoolClaim {
    room: &'static Room,
    pub bytes: usize,
}

impl PoolClaim {
    /// Whether another task waits for memory in the same tier.
    pub fn is_wanted(self) -> bool {
        self.bytes > 0 && self.room.waiting.load(Ordering::Relaxed) > 0
    }
}

/// A value with the share that pays for it.
#[derive(Deref, DerefMut)]
pub struct Reserved<T> {
    #[deref]
    #[deref_mut]
    value: T,
    share: Share,
}

impl<T> Reserved<T> {
    /// Has `pool` pay for the value instead, if it has room now.
    pub fn move_to(self, pool: &'static Pool) -> Option<Self> {
        if std::ptr::eq(self.share.pool, pool) {
            return Some(self);
        }
        let (bytes, mut share) = (self.share.bytes(), pool.empty());
        (bytes <= pool.largest(Tier::Large) && share.try_grow(bytes)).then(|| share.reserve_for(self.value))
    }
}

#[cfg(test)]
impl Pool {
    /// Room for two small shares of 10 bytes, two medium ones of 100, and one large one.
    pub fn for_tests() -> &'static Self {
        Box::leak(Box::new(Self([Room::new(10, 20), Room::new(100, 200), Room::exclusive(64 * MIB)])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    #[test]
    fn a_small_share_does_not_queue_behind_large_ones() {
        let pool = Pool::for_tests();
        let large = pool.take(101).now_or_never().unwrap();
        let mut next = Box::pin(pool.take(101));
        assert!(next.as_mut().now_or_never().is_none());
        assert!(large.is_wanted());
        for bytes in [10, 100] {
            assert!(!pool.take(bytes).now_or_never().unwrap().is_wanted());
        }
        drop(large);
        assert!(!next.now_or_never().unwrap().is_wanted());
    }

    #[test]
    fn a_share_that_outgrows_its_tier_leaves_it() {
        let pool = Pool::for_tests();
        let [mut first, mut second, mut third] = [(); 3].map(|()| pool.empty());
        assert!(first.try_grow(4) && first.try_grow(10) && second.try_grow(10));
        assert!(!third.try_grow(1));
        assert!(first.try_grow(11) && third.try_grow(10));
        assert_eq!((first.tier(), first.bytes()), (Tier::Medium, 11));
    }

    #[test]
    fn a_task_that_stops_waiting_wants_nothing() {
        let pool = Pool::for_tests();
        let large = pool.take(101).now_or_never().unwrap();
        assert!(pool.take(101).now_or_never().is_none());
        assert!(!large.is_wanted());
    }
}
