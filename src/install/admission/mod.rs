//! Making the spec's revision the current one, unless something holds it back.
//!
//! A revision is built and then checked, each in a job that a newer spec cancels. Repair goes on meanwhile.

mod pipeline;

use super::{
    installation::Installation,
    ledger::Ledger,
    plan::Review,
    resolve::request::{Built, Request},
    sharing::{announcements, packages, requirements},
    state::{self, Candidate, Verdict},
};
use crate::{
    api::{Plan, Reason, Severity},
    cluster::Tripwires,
    manifest::{Digest, Revision},
    memory::Reserved,
    problem::{Result, some_of},
    resources::State,
    store::{Inventory, Resolved, Waiting},
};
use jiff::Timestamp;
pub use pipeline::Work;
use pipeline::{Checked, Output, Rendered};

#[derive(Default)]
pub struct Admission {
    work: Option<Box<Work>>,
    rendered: Option<Box<Rendered>>,
    /// The inputs of the last check that was started.
    checked: Option<Digest>,
}

/// What has come of the spec's revision.
pub enum Outcome {
    /// It was the current revision already.
    Current,
    Begun(Box<Reserved<Revision>>),
    Held(Box<Hold>),
}

/// Why the spec's revision is not the one that runs.
pub struct Hold {
    pub state: State,
    pub version: Option<String>,
    pub plan: Option<Plan>,
    pub resolved: Option<Resolved>,
    /// They watch what holds it, for as long as this is kept.
    pub tripwires: Option<Tripwires>,
    /// When the window opens that it waits for.
    pub opening: Option<Timestamp>,
}

impl From<State> for Outcome {
    fn from(state: State) -> Self {
        Self::Held(Box::new(Hold { state, version: None, plan: None, resolved: None, tripwires: None, opening: None }))
    }
}

impl Admission {
    /// The job that is under way.
    pub fn work(&self) -> Option<&Work> {
        self.work.as_deref()
    }

    /// Changes when a check of other content starts.
    pub fn checked_inputs(&self) -> Option<Digest> {
        self.checked
    }

    /// Looks at the spec anew. A job goes on only if it is for the same spec and inputs. `None` means that one runs.
    pub async fn restart(&mut self, installation: &Installation, ledger: &mut Ledger<'_>) -> Option<Outcome> {
        let outcome = async {
            let request = Request::of(installation, ledger).await?;
            if let Some(work) = self.work.as_mut().filter(|work| work.is_for(installation, &request)) {
                work.refresh(request);
                return self.take_next_step(installation, ledger).await;
            }
            self.work = None;
            self.rendered = self.rendered.take().filter(|rendered| rendered.inputs == request.inputs);
            match request.known(ledger) {
                Some(candidate) => self.offer(installation, ledger, request, Built { candidate, revision: None }).await,
                None => Ok(self.build(installation, ledger, request)),
            }
        };
        let outcome = outcome.await;
        self.conclude(ledger, outcome).await
    }

    /// Goes on from a job that has ended. `None` means that there is none, or that one still runs.
    pub async fn advance(&mut self, installation: &Installation, ledger: &mut Ledger<'_>) -> Option<Outcome> {
        let outcome = self.take_next_step(installation, ledger).await;
        self.conclude(ledger, outcome).await
    }

    async fn conclude(&mut self, ledger: &mut Ledger<'_>, mut outcome: Result<Option<Outcome>>) -> Option<Outcome> {
        // What a spec that cannot be built drops is unknown, so the installation keeps its vote on all that it runs.
        if outcome.is_err() && !ledger.waiting.drops.is_empty() {
            let waiting = Waiting { drops: Vec::new(), ..ledger.waiting.clone() };
            outcome = ledger.commit(Inventory { waiting, ..ledger.clone() }).await.and(outcome);
        }
        let outcome = outcome.unwrap_or_else(|problem| Some(State::from(problem).into()))?;
        self.work = None;
        if !matches!(outcome, Outcome::Held(_)) {
            self.rendered = None;
        }
        Some(outcome)
    }

    async fn take_next_step(
        &mut self,
        installation: &Installation,
        ledger: &mut Ledger<'_>,
    ) -> Result<Option<Outcome>> {
        let outdated = self.work.as_ref().is_some_and(|work| work.outdated);
        let Some((request, output)) = self.work.as_mut().and_then(|work| work.take(installation)) else {
            return Ok(None);
        };
        match output? {
            Output::Built(built) => self.offer(installation, ledger, request, *built).await,
            Output::Checked(mut checked) => {
                // Ownership and data are looked at again by each write. Requirements are not.
                if outdated && checked.review.problems.is_empty() && !checked.candidate.route.returns() {
                    let version = checked.review.version.as_deref();
                    let unmet = requirements::check(installation, ledger, &checked.revision, version).await.err();
                    checked.review.problems.extend(unmet);
                }
                self.admit(installation, ledger, &request, *checked).await.map(Some)
            }
        }
    }

    fn build(&mut self, installation: &Installation, ledger: &Ledger, request: Request) -> Option<Outcome> {
        self.work = Some(Box::new(Work::build(installation, ledger, request, self.rendered.as_deref().cloned())));
        None
    }

    /// Starts whichever job a candidate needs next, if it is not the current revision.
    async fn offer(
        &mut self,
        installation: &Installation,
        ledger: &mut Ledger<'_>,
        request: Request,
        built: Built,
    ) -> Result<Option<Outcome>> {
        let target = state::target(ledger, installation.spec(), built.candidate);
        if ledger.revision() == Some(target.id) {
            return stay(installation, ledger, &target).await.map(Some);
        }
        let work = match built.revision.filter(|revision| revision.id == target.id) {
            Some(revision) => {
                self.checked = Some(request.inputs);
                Work::check(installation, ledger, request, target, revision)
            }
            None if target.route.returns() => Work::load(installation, request, target),
            None => return Ok(self.build(installation, ledger, request)),
        };
        self.work = Some(Box::new(work));
        Ok(None)
    }

    async fn admit(
        &mut self,
        installation: &Installation,
        ledger: &mut Ledger<'_>,
        request: &Request,
        checked: Checked,
    ) -> Result<Outcome> {
        let Checked { candidate, revision, mut review, tripwires } = checked;
        state::bind_to_approval(installation.spec(), ledger, &mut review);
        let verdict = state::verdict(installation.spec(), ledger, candidate.route, &review, Timestamp::now());
        let Some(state) = verdict.state() else {
            begin(installation, ledger, &candidate, &revision, &review).await?;
            return Ok(Outcome::Begun(Box::new(revision)));
        };
        let held = state::record_wants(ledger, &candidate, &revision, &review, &verdict);
        if held.waiting.stored.is_some() && held.waiting.stored != ledger.waiting.stored {
            ledger.add_finalizer().await?;
            installation.view.store().save_revision(&installation.name, &revision).await?;
        }
        commit_wants(installation, ledger, held).await?;
        if let Verdict::Refuse(_) = verdict {
            announcements::announce(installation, ledger, &revision, &review.contested).await?;
            packages::install_dependencies(installation, &review.solution).await?;
        }
        // Invalid content may be mended at its source, so that is fetched again.
        self.rendered = match state.reason {
            Reason::InvalidManifest => None,
            _ => self
                .rendered
                .take()
                .or_else(|| Rendered::of(installation, request, &candidate, &revision).map(Box::new)),
        };
        let plan = Some(review.plan().abridged());
        Ok(Outcome::Held(Box::new(Hold {
            state: state.clone(),
            version: review.version,
            plan,
            resolved: candidate.resolved,
            tripwires: Some(tripwires),
            opening: verdict.opening(),
        })))
    }
}

async fn stay(installation: &Installation, ledger: &mut Ledger<'_>, target: &Candidate) -> Result<Outcome> {
    commit_wants(installation, ledger, state::stay(ledger, installation.spec(), target)).await?;
    announcements::withdraw(installation, ledger, None).await?;
    Ok(state::rollback_report(ledger, target).map_or(Outcome::Current, Outcome::from))
}

async fn commit_wants(installation: &Installation, ledger: &mut Ledger<'_>, next: Inventory) -> Result<()> {
    if next.waiting != ledger.waiting {
        // Another owner's content may have been accepted for the sake of the old wishes.
        installation.memory.forget_verified();
    }
    commit_and_prune(installation, ledger, next).await
}

async fn commit_and_prune(installation: &Installation, ledger: &mut Ledger<'_>, next: Inventory) -> Result<()> {
    let kept = next.stored_revisions();
    if ledger.stored_revisions().iter().any(|old| !kept.contains(old)) {
        installation.view.store().prune_revisions(&installation.name, &kept).await?;
    }
    ledger.commit(next).await
}

async fn begin(
    installation: &Installation,
    ledger: &mut Ledger<'_>,
    candidate: &Candidate,
    revision: &Revision,
    review: &Review,
) -> Result<()> {
    let (name, store, notes) = (&installation.name, installation.view.store(), &installation.engine.notes);
    ledger.add_finalizer().await?;
    if !candidate.route.returns() {
        store.save_revision(name, revision).await?;
    }
    let begun = state::begin(ledger, candidate, revision, review, Timestamp::now());
    commit_and_prune(installation, ledger, begun).await?;
    let reason = if revision.package.is_some() { "BundleWarning" } else { "HookSkipped" };
    review.warnings.iter().take(10).for_each(|warning| notes.warn(reason, warning.clone()));
    for (severity, reason) in [(Severity::Error, "FindingsAccepted"), (Severity::Warning, "StatusFieldsPruned")] {
        let findings = some_of(review.findings.iter().filter(|finding| finding.severity == severity), 5, "; ");
        if !findings.is_empty() {
            notes.warn(reason, findings);
        }
    }
    Ok(())
}
