//! A layer that is unpacked as it arrives, since a catalog's can be larger than all of Windlass's memory.

use crate::{
    memory::PoolClaim,
    problem::{Problem, Result},
    source::{
        Budget,
        files::archive::{Packing, Tree},
        net::{
            http::{self, Hash},
            pace::Throughput,
        },
    },
};
use reqwest::Response;
use std::io::{self, Cursor, Read};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

const MAX_BYTES: usize = 4 << 30;

/// Adds the archive in `response` to `tree`, if it has this digest.
pub async fn extract(
    mut tree: Tree,
    response: Response,
    digest: String,
    packing: Packing,
    budget: &mut Budget,
) -> Result<Tree> {
    let runtime = Handle::current();
    let work = move |budget: &mut Budget| {
        let mut body = Body {
            response,
            runtime,
            cancellation: budget.cancellation(),
            held: budget.claim(),
            pace: Throughput::default(),
            chunk: Cursor::default(),
            hash: Hash::like(&digest),
            length: 0,
            failure: None,
        };
        let extracted = tree.extract(&mut body, packing, budget);
        // Content is only refused for good once it is known to be what the digest names.
        let _ = io::copy(&mut body, &mut io::sink());
        body.failure.map_or(Ok(()), Err)?;
        http::check_digest(&body.hash.finish(), &digest).and(extracted).map(|()| tree)
    };
    budget.unpack(work).await
}

/// A response, for a thread that may block.
struct Body {
    response: Response,
    runtime: Handle,
    cancellation: CancellationToken,
    held: Option<PoolClaim>,
    pace: Throughput,
    chunk: Cursor<Vec<u8>>,
    hash: Hash,
    length: usize,
    /// Why the download broke off, which the unpacker would take for a broken archive.
    failure: Option<Problem>,
}

impl Body {
    /// Empty at the end.
    fn next_chunk(&mut self) -> Result<Vec<u8>> {
        let answer = self.pace.wait_for(self.held, self.response.chunk());
        let answer = self.runtime.block_on(self.cancellation.run_until_cancelled(answer));
        let chunk = answer.ok_or_else(|| Problem::progressing("the work was cancelled"))??;
        let chunk = chunk.map_err(http::failed)?.unwrap_or_default();
        self.hash.update(&chunk);
        self.pace.received += chunk.len();
        self.length += chunk.len();
        check_size(self.length).map(|()| chunk.into())
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Problem::invalid(format!("a layer is larger than {} GiB, the limit", MAX_BYTES >> 30)));
    }
    Ok(())
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.failure.is_none() && self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self.next_chunk() {
                Ok(chunk) => self.chunk = Cursor::new(chunk),
                Err(problem) => self.failure = Some(problem),
            }
        }
        if self.failure.is_some() { Err(io::ErrorKind::ConnectionAborted.into()) } else { self.chunk.read(buffer) }
    }
}
