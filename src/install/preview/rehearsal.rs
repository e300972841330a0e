//! Following `next_action` on a copy of the inventory, up to the first action that would write to the cluster.

use super::{
    forecast,
    outlook::{Preview, Restraint},
    repairs,
};
use crate::{
    api::{InstallationSpec, Reason, StepAction},
    apply::{Direction, diff},
    chart::values::value_changes,
    cluster::Detail,
    install::{
        check::{self, Setting},
        installation::Installation,
        ledger::Ledger,
        plan::{Assumed, Review, Shortcut},
        rebuild,
        resolve::{
            basis::Basis,
            request::{Built, Local, Request},
            versions::{path, ranges},
        },
        rollout::retry,
        state::{self, Action, Candidacy, Candidate, Departure, Facts, RecordState, Route, Track, Try, Verdict, hooks},
    },
    manifest::{Revision, RevisionId},
    memory::Reserved,
    problem::{Problem, Result},
    runtime::jobs::Activity,
    store::Inventory,
};
use jiff::Timestamp;
use std::mem::{replace, take};

pub(super) struct Rehearsal<'r> {
    installation: &'r Installation,
    local: Option<&'r Local<'r>>,
    spec: InstallationSpec,
    pub inventory: Inventory,
    facts: Facts,
    /// Those of the candidate that is being looked at.
    request: Option<Request>,
    revision: Option<Reserved<Revision>>,
}

impl<'r> Rehearsal<'r> {
    pub fn new(installation: &'r Installation, local: Option<&'r Local<'r>>) -> Self {
        let (spec, meta) = (installation.spec().clone(), &installation.summary.meta);
        let departure = meta.deleting.then_some(Departure::Uninstall(spec.deletion_policy));
        let facts = Facts { departure, retry: meta.retry.clone(), ..Facts::default() };
        Self { installation, local, spec, inventory: Inventory::default(), facts, request: None, revision: None }
    }

    /// The same without the pin, and with nothing given up.
    pub fn unrestrained(mut self) -> Self {
        self.spec.pin_revision.clear();
        self.inventory.abandoned = None;
        Self { facts: Facts { record: RecordState::Sound, ..Facts::default() }, ..self }
    }

    pub async fn run(&mut self) -> Result<Preview> {
        let (installation, mut restraints, mut held) = (self.installation, Vec::new(), None);
        let mut preview = loop {
            match state::next_action(&self.spec, &self.inventory, &self.facts, Timestamp::now()) {
                Action::Suspend => {
                    restraints.push(Restraint::Suspension);
                    self.spec.suspend = false;
                }
                Action::Open => {
                    let mut ledger = Ledger::new(installation);
                    ledger.open().await?;
                    self.facts.record =
                        rebuild::judge(installation, &ledger, None, self.facts.departure.is_some()).await;
                    self.inventory = ledger.clone();
                }
                Action::Recover => {
                    (self.inventory, self.facts.record) =
                        (rebuild::recover(installation, &self.inventory).await?, RecordState::Sound)
                }
                Action::Retry => {
                    restraints.extend(self.inventory.current.as_ref().map(|_| Restraint::Retry));
                    self.inventory = retry::retried(installation, &self.inventory).await;
                }
                Action::Uninstall(departure) => {
                    let uninstall = Some(forecast::of(installation, &self.inventory, departure).await?);
                    break Preview { uninstall, ..Preview::default() };
                }
                Action::FinishHooks => self.facts.hooks = Try::Done,
                Action::Resolve | Action::Retire => {
                    restraints.extend((!self.spec.pin_revision.is_empty()).then_some(Restraint::Pin));
                    match self.request().await {
                        Ok(request) => self.aim(Track::Wanted, request),
                        Err(problem) => self.facts.wanted = Candidacy::Failed(problem),
                    }
                }
                Action::RollBack(id) => self.aim(Track::Fallback, Request::stored(id, Route::Fallback)),
                Action::Build(track) => {
                    self.facts[track] =
                        self.build(self.inventory.revision()).await.map_or_else(Candidacy::Failed, Candidacy::Built)
                }
                Action::Check(track) => self.check(track).await,
                Action::Settle => self.settle(),
                // A way back may be due meanwhile.
                Action::Hold(Track::Wanted, verdict) => held = Some(self.conclude(Track::Wanted, &verdict).await),
                Action::Hold(track, verdict) => break self.conclude(track, &verdict).await?,
                Action::Begin(track) => break self.conclude(track, &Verdict::Begin).await?,
                Action::Continue => {
                    (self.facts.steps, self.facts.repair) =
                        (self.known_failure().map_or(Try::Done, Try::Stopped), Try::Done)
                }
                Action::Abandon(abandoned) => self.inventory = state::abandon(&self.inventory, abandoned),
                Action::Repair(_) | Action::Rest => match held.take() {
                    Some(held) => break held?,
                    None => break self.of_current().await?,
                },
            }
        };
        restraints.extend(self.failures());
        match held {
            Some(Ok(held)) => {
                preview.review.problems.extend(held.review.problems);
                preview.restraints.extend(held.restraints);
            }
            held => preview.review.problems.extend(held.and_then(Result::err)),
        }
        restraints.append(&mut preview.restraints);
        Ok(Preview { restraints, ..preview })
    }

    async fn request(&self) -> Result<Request> {
        if let Some(id) = self.inventory.pinned(&self.spec.pin_revision) {
            return Ok(Request::stored(id?, Route::Pinned));
        }
        ranges::await_versions(self.installation, &self.inventory).await?;
        Request::unpinned(self.installation, &self.inventory).await
    }

    fn aim(&mut self, track: Track, request: Request) {
        // The controller does not fetch again what it has resolved, whatever the address holds by now. But the input may
        // have other content for a ConfigMap or Secret than the cluster has.
        let is_as_resolved = request.is_pinned() || self.local.is_none_or(|local| local.objects.is_empty());
        self.facts[track] =
            Candidacy::Unbuilt(request.known(self.inventory.resolved.as_ref()).filter(|_| is_as_resolved));
        self.request = Some(request);
    }

    async fn build(&mut self, skip: Option<RevisionId>) -> Result<Box<Candidate>> {
        let (request, basis) =
            (self.request.as_ref().ok_or_else(nothing)?, Basis { skip, ..Basis::of(&self.inventory) });
        let Built { candidate, revision } =
            request.build(&self.installation.for_job(), &basis, self.local, &Activity::default()).await?;
        self.revision = revision;
        Ok(candidate)
    }

    async fn review(&self, route: Route, revision: &mut Revision) -> Review {
        let (installation, activity) = (self.installation, &Activity::default());
        let setting =
            Setting { installation, route, detail: Detail::Full, activity, tripwires: &installation.memory.tripwires };
        // The live objects may hold the secrets of any revision that has begun.
        let secrets = &installation.engine.notes.secrets;
        for past in &self.inventory.history {
            let learn = |stored: &Revision| stored.chart.iter().for_each(|chart| secrets.learn_from(chart));
            drop(installation.view.store().inspect(&installation.name, past.revision, learn).await);
        }
        if self.inventory.is_complete() && self.inventory.revision() == Some(revision.id) {
            return repairs::of_current(setting, revision, &self.inventory).await;
        }
        check::review(setting, revision, self.inventory.clone(), self.request.as_ref()).await
    }

    async fn check(&mut self, track: Track) {
        if let (Candidacy::Built(candidate), Some(mut revision)) = (take(&mut self.facts[track]), self.revision.take())
        {
            let review = self.review(candidate.route, &mut revision).await;
            (self.facts[track], self.revision) = (Candidacy::checked(candidate, review), Some(revision));
        }
    }

    fn settle(&mut self) {
        if let Candidacy::Unbuilt(Some(candidate)) | Candidacy::Built(candidate) = take(&mut self.facts.wanted) {
            (self.facts.wanted, self.revision) = (Candidacy::Settled(candidate.id), None);
            self.inventory = hooks::retry(&self.inventory, &self.spec);
        }
    }

    /// Why the rollout gets no further, as far as the inventory tells.
    fn known_failure(&self) -> Option<Problem> {
        let failed = self.inventory.rollout_failure();
        let is_overdue = self.inventory.is_overdue(self.spec.timeout(), self.inventory.rollout()?.attended);
        let timed_out = is_overdue.then(|| Problem::progressing("it has timed out"));
        failed.map(|(reason, failure)| Problem::new(reason, &failure.message)).or(timed_out)
    }

    /// The failure that keeps the spec's revision from running, or that is being gone back from.
    fn failures(&self) -> impl Iterator<Item = Restraint> {
        let wanted = self.facts.wanted.settled();
        let goes_back = matches!(self.facts.fallback, Candidacy::Held);
        let abandoned = self.inventory.abandoned.as_ref().filter(|failed| {
            goes_back || wanted.is_some_and(|id| state::abandonment(&self.inventory, &self.spec, id) == Some(failed))
        });
        let stands = wanted.is_some() && (abandoned.is_none() || state::retry::way_back_has_failed(&self.inventory));
        let failure = self.facts.steps.problem().filter(|problem| problem.reason.is_final() && stands);
        let abandoned = abandoned.map(|failed| Restraint::Abandoned(failed.cause.clone()));
        abandoned.into_iter().chain(failure.cloned().map(Restraint::Failure))
    }

    /// What is done once a revision begins, whether or not it has to wait for that.
    async fn conclude(&mut self, track: Track, verdict: &Verdict) -> Result<Preview> {
        let (Candidacy::Checked(candidate, review), Some(revision)) =
            (replace(&mut self.facts[track], Candidacy::Held), self.revision.take())
        else {
            return Err(verdict.problem().cloned().unwrap_or_else(nothing));
        };
        let mut preview = self.show(*review, &revision).await;
        let (from, to) = match revision.chart_release() {
            Some(chart) => (self.inventory.applied_chart_version(), Some(&*chart.version)),
            None => {
                (self.inventory.applied().and_then(|past| past.version.as_deref()), preview.review.version.as_deref())
            }
        };
        let leap = from.zip(to).filter(|_| !candidate.route.returns()).and_then(|(from, to)| path::leap(from, to));
        preview.review.warnings.extend(leap);
        preview.restraints.extend(match verdict {
            Verdict::Postpone(wait, _) => Some(Restraint::Window(wait.message.clone())),
            Verdict::Unapproved(wait) if wait.reason == Reason::ApprovalRequired => Some(Restraint::Approval),
            _ => None,
        });
        preview.next = Some(match preview.review.problems.is_empty() {
            true => state::begin(&self.inventory, &candidate, &revision, &preview.review, Timestamp::now()),
            false => state::record_wants(&self.spec, &self.inventory, &candidate, &revision, &preview.review, verdict),
        });
        Ok(preview)
    }

    /// What the rollout under way has yet to do, or what repair would undo.
    async fn of_current(&mut self) -> Result<Preview> {
        let id = self.inventory.revision().unwrap_or_default();
        // It is only rendered if its stored copy is lost, since an earlier release may have rendered it otherwise.
        self.revision = self.installation.stored_revision(id).await.unwrap_or_default();
        if self.revision.is_none() {
            self.build(None).await?;
        }
        let mut revision = self.revision.take().ok_or_else(nothing)?;
        let goes_back = self.inventory.abandoned.is_some() || self.request.as_ref().is_some_and(Request::is_pinned);
        let has_returned = self.inventory.current.as_ref().is_some_and(|current| current.direction == Direction::Back);
        let route = if goes_back && has_returned { Route::Pinned } else { Route::Forward };
        let mut review = self.review(route, &mut revision).await;
        review.checks = self.inventory.check_run().cloned();
        review.add_hooks(&self.inventory.hook_runs, &self.spec);
        Ok(self.show(review, &revision).await)
    }

    /// Adds what only a command shows: repairs, the fields of new objects, changed values, and the other installations of its input.
    async fn show(&self, mut review: Review, revision: &Revision) -> Preview {
        let Installation { name, engine, assumed, .. } = self.installation;
        for step in review.steps.iter_mut().filter(|step| !matches!(step.action, StepAction::Adopt | StepAction::Hook))
        {
            step.shortcut = revision.get(&step.id).and_then(|declared| Shortcut::of(revision, declared));
        }
        repairs::add_to(&mut review, self.installation, revision, &self.inventory).await;
        for step in review.steps.iter_mut().filter(|step| step.action == StepAction::Create) {
            let Some(declared) = revision.get(&step.id) else { continue };
            step.changes = diff::created(&step.id, &declared.body(), &engine.notes.secrets);
        }
        if let Some(current) = self.inventory.revision().filter(|current| *current != revision.id) {
            let compare = |running: &Revision| value_changes::of_revisions(running, revision, &engine.notes.secrets);
            let compared = self.installation.view.store().inspect(name, current, compare).await;
            review.values = compared.unwrap_or_default().unwrap_or_default();
        }
        assumed.confront(revision, &mut review);
        let brings = if review.problems.is_empty() { Assumed::of(name, revision, &review) } else { Assumed::default() };
        Preview { review, brings, ..Preview::default() }
    }
}

fn nothing() -> Problem {
    Problem::invalid("the spec renders to nothing")
}
