//! The step of a rollout in which a revision proves itself. `state::checks` has its states.

mod query;
pub mod resources;
pub mod vetting;

use super::{hooks::HookRunner, ledger::Ledger, state::checks};
use crate::{
    manifest::Moment,
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::jobs::Jobs,
    store::{CheckRun, CheckStage},
};
use jiff::Timestamp;
use resources::Tally;
use std::time::Duration;

/// Why a stage has failed, if it has.
type Outcome = Result<Progress<Option<String>>>;

#[derive(Default)]
pub struct CheckRunner {
    tally: Jobs<(), Tally>,
    /// After a restart they begin anew, since nobody knows what they would have answered meanwhile.
    queries: Jobs<(), Option<String>>,
}

impl CheckRunner {
    /// Fails with `ResourcesRegressed` or `CheckFailed` once a check has.
    pub async fn advance(&self, ledger: &mut Ledger<'_>, hooks: HookRunner<'_>) -> Result<Progress> {
        while let Some(run) = ledger.check_run().cloned() {
            if let Some(failure) = &run.failure {
                return Err(Problem::new(run.reason(), &failure.message));
            }
            let failure = match run.stage {
                CheckStage::Due => None,
                CheckStage::Resources(since) => done!(self.look_at_resources(ledger, run, since).await?),
                CheckStage::Jobs => {
                    done!(hooks.advance(ledger, Moment::Check).await?);
                    None
                }
                CheckStage::Queries => done!(self.ask_queries(ledger, run).await?),
                CheckStage::Passed => break,
            };
            let (spec, secrets) = (ledger.installation.spec(), &ledger.installation.engine.notes.secrets);
            let next = match failure {
                Some(why) => checks::fail(ledger, spec, &secrets.hide(&why)),
                None => checks::advance(ledger, spec, Timestamp::now()),
            };
            ledger.commit(next).await?;
        }
        Ok(Progress::DONE)
    }

    async fn look_at_resources(&self, ledger: &mut Ledger<'_>, run: CheckRun, since: Timestamp) -> Outcome {
        let installation = ledger.installation;
        let (rules, trigger) = (installation.spec().resources(), &installation.view.trigger);
        if rules.is_off() {
            return Ok(Progress::Done(None));
        }
        let due = since.saturating_add(rules.settle()).unwrap_or(Timestamp::MAX);
        let waiting = format!("at {due:.0}, the {} must still be so", resources::counted(run.ready.len()));
        if let Ok(left) = Duration::try_from(due.duration_since(Timestamp::now())) {
            ledger.commit(checks::allow_until(ledger, due)).await?;
            installation.memory.wake_after(trigger, left);
            return Ok(Progress::waiting(waiting));
        }
        let Some(tally) = self.tally.poll(&()) else {
            let (job, inventory) = (installation.for_job(), ledger.clone());
            let work = |_| async move { resources::tally(&job, &inventory, &run.ready).await };
            return self.tally.start((), trigger, Problem::progressing(waiting), work).map(Progress::Waiting);
        };
        Ok(Progress::Done(done!(tally?).complaint(&rules)))
    }

    async fn ask_queries(&self, ledger: &mut Ledger<'_>, run: CheckRun) -> Outcome {
        let installation = ledger.installation;
        if let Some(outcome) = self.queries.poll(&()) {
            return outcome;
        }
        let longest = query::longest_wait(&run.queries, installation.spec().timeout());
        ledger
            .commit(checks::allow_until(ledger, Timestamp::now().saturating_add(longest).unwrap_or(Timestamp::MAX)))
            .await?;
        let job = installation.for_job();
        let work = |activity| async move { Ok(query::run_all(&job, &run.queries, &activity).await.err()) };
        self.queries
            .start((), &installation.view.trigger, Problem::progressing("asking Prometheus"), work)
            .map(Progress::Waiting)
    }
}
