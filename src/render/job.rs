//! Rendering in the controller: one render at a time for each tier of memory.
//!
//! The size of the input says little about the work, since aliases and patches multiply it. So a render starts in the
//! tier of its input with a small allowance, and starts again in the next tier if that runs out. Hostile content
//! thereby takes no more of a tier's time than an ordinary release of that tier does.

use super::{checks, render_strictly};
use crate::{
    api::InstallationSpec,
    blocking::Threads,
    manifest::{
        Revision,
        text::limits::{Allowance, Meter},
    },
    memory::{RENDERED, Reserved, Tier},
    problem::{Problem, Result, clip},
    source::Fetched,
};

static SMALL: Threads = Threads::new(1);
static MEDIUM: Threads = Threads::new(1);
static LARGE: Threads = Threads::new(1);

const SHORT_RENDERS: [(Tier, &Threads, Allowance); 2] = [
    (Tier::Small, &SMALL, Allowance { values: 10_000, bytes: 256 << 10, patch_steps: 10_000 }),
    (Tier::Medium, &MEDIUM, Allowance { values: 200_000, bytes: 4 << 20, patch_steps: 200_000 }),
];

/// Messages can quote content, and are kept for as long as the installation fails.
const MAX_MESSAGE_BYTES: usize = 30_000;

struct RenderJob {
    name: String,
    spec: InstallationSpec,
    fetched: Fetched,
}

/// Renders installation `name` off the runtime's threads. Dropping the future stops the render.
pub async fn render_fetched(name: &str, spec: InstallationSpec, fetched: Fetched) -> Result<Reserved<Revision>> {
    // A parsed spec can be a hundred times its text, so one that is too large must not wait its turn.
    checks::spec_size(&spec)?;
    let mut job = RenderJob { name: name.into(), spec, fetched };
    let mut share = RENDERED.empty();
    for (tier, threads, allowance) in SHORT_RENDERS {
        while job.fetched.tier() <= tier {
            let (outcome, meter);
            (job, outcome, meter) = job.run(threads, allowance).await?;
            if meter.is_exhausted() {
                break;
            }
            let revision = outcome?;
            let bytes = revision.size();
            if share.try_grow(bytes) {
                return Ok(share.reserve_for(revision));
            }
            // Nothing pays for the revision while it waits, so it is rendered again afterwards.
            drop((revision, share));
            share = RENDERED.take(bytes).await;
        }
    }
    drop(share);
    job.fetched.enter_large_tier().await;
    // The job's share pays for the revision until that has its own.
    let (_job, outcome, _) = job.run(&LARGE, Allowance::INSTALLATION).await?;
    let revision = outcome?;
    Ok(RENDERED.take(revision.size()).await.reserve_for(revision))
}

impl RenderJob {
    /// The thread owns the job meanwhile, so that its memory stays paid for until a cancelled render has stopped.
    async fn run(self, threads: &'static Threads, allowance: Allowance) -> Result<(Self, Result<Revision>, Meter)> {
        let work = move |cancellation| {
            let meter = Meter::cancellable(allowance, cancellation);
            let outcome = render_strictly(&self.name, &self.spec, &self.fetched, &meter)
                .map_err(|problem| Problem::new(problem.reason, clip(&problem.message, MAX_MESSAGE_BYTES)));
            (self, outcome, meter)
        };
        threads.run(work).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{CONTENT, Share};
    use futures::FutureExt;
    use serde_json::json;
    use tokio::task::unconstrained;

    /// Renders `objects` objects of about `values` values each, as a task of its own.
    fn start(objects: usize, values: usize) -> tokio::task::JoinHandle<Result<Reserved<Revision>>> {
        let thing =
            |index| json!({"apiVersion": "a.test/v1", "kind": "Thing", "metadata": {"name": format!("t{index}")}});
        let patch =
            json!({"target": {"kind": "Thing"}, "patch": [{"op": "add", "path": "/spec", "value": vec![0; values]}]});
        let inline = Vec::from_iter((0..objects).map(thing));
        let spec =
            serde_json::from_value(json!({"namespace": "a", "sources": [{"inline": inline}], "patches": [patch]}));
        tokio::spawn(render_fetched("demo", spec.unwrap(), Fetched::nothing()))
    }

    async fn until_wanted(share: &Share) {
        while !share.is_wanted() {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn a_render_waits_only_for_the_memory_that_it_needs() {
        let large_tier = CONTENT.take(usize::MAX).await;
        let large = start(5, 50_000);
        until_wanted(&large_tier).await;
        for values in [1, 50_000] {
            assert_eq!(start(1, values).await.unwrap().unwrap().objects.len(), 2);
        }
        drop(large_tier);
        assert_eq!(large.await.unwrap().unwrap().objects.len(), 6);

        let take = || unconstrained(RENDERED.take(1024)).now_or_never();
        let small_tier = Vec::from_iter(std::iter::from_fn(take));
        let small = start(1, 1);
        until_wanted(&small_tier[0]).await;
        drop(small_tier);
        assert_eq!(small.await.unwrap().unwrap().objects.len(), 2);
    }
}
