//! A revision in its compressed form, and the memory that unpacking it takes.

use super::{
    record,
    shared::{self, Pack},
};
use crate::{
    manifest::Revision,
    memory::{Pool, Reserved},
    problem::Result,
};
use tokio::{sync::Mutex, task::block_in_place};

/// A held revision is only kept in memory if it packs into this much.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Real releases pack to about a tenth, so a larger one is not worth trying.
const MAX_PACKED_BYTES: usize = 16 * MAX_KEPT_BYTES;

/// Work on less than this is quicker than handing the runtime's thread over.
const SMALL_BYTES: usize = 256 << 10;

pub struct Packed {
    bytes: Vec<u8>,
    /// What it has in common with other clusters' revisions.
    packs: Vec<Vec<u8>>,
    /// The stored form leaves these out.
    warnings: Vec<String>,
}

impl Packed {
    /// `None` if it is too large to keep.
    pub fn of(revision: &Revision) -> Option<Self> {
        let bytes = (revision.size() <= MAX_PACKED_BYTES).then(|| encode(revision))?;
        (bytes.len() <= MAX_KEPT_BYTES).then(|| Self { bytes, packs: Vec::new(), warnings: revision.warnings.clone() })
    }

    pub(super) fn stored(bytes: Vec<u8>, packs: Vec<Vec<u8>>) -> Self {
        Self { bytes, packs, warnings: Vec::new() }
    }

    pub async fn unpack(&self, pool: &'static Pool) -> Result<Reserved<Revision>> {
        let share = pool.take(self.size()).await;
        Ok(share.reserve_for(self.decode()?))
    }

    /// Takes no share of memory, which could deadlock a caller that has one. Instead callers take turns.
    pub(super) async fn inspect<T>(&self, look: impl FnOnce(&Revision) -> T) -> Result<T> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = TURN.lock().await;
        Ok(look(&self.decode()?))
    }

    /// The unpacked size, which gzip puts in its last four bytes.
    fn size(&self) -> usize {
        let sizes = self.packs.iter().chain([&self.bytes]).filter_map(|bytes| bytes.last_chunk());
        sizes.map(|size| u32::from_le_bytes(*size) as usize).sum()
    }

    pub(super) fn decode(&self) -> Result<Revision> {
        off_the_runtime(self.size(), || {
            // A record that has packs must not pass for the whole revision if it has lost their names.
            let parse = |format, text: &str| {
                serde_json::from_str(if format == shared::FORMAT && self.packs.is_empty() { "" } else { text })
            };
            let mut revision: Revision = record::decode_up_to(shared::FORMAT, &self.bytes, parse)?;
            for pack in &self.packs {
                record::decode::<Pack>(pack)?.add_to(&mut revision);
            }
            Ok(Revision { warnings: self.warnings.clone(), ..revision })
        })
    }
}

pub(super) fn encode(revision: &Revision) -> Vec<u8> {
    off_the_runtime(revision.size(), || record::encode(revision))
}

pub(super) fn off_the_runtime<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < SMALL_BYTES { work() } else { block_in_place(work) }
}
