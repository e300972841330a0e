//! Taking a revision through its build and its check, each in a job, and then beginning or holding it.

use super::hold::Hold;
use crate::{
    api::{EventReason, Reason, Severity},
    cluster::{Detail, Tripwires},
    install::{
        Installation, Ledger, author,
        check::{self, Setting},
        plan::Review,
        resolve::{
            basis::Basis,
            charts,
            request::{Built, Request},
        },
        sharing::{announcements, packages, requirements},
        snapshots,
        state::{self, Candidacy, Candidate, Track, Verdict},
    },
    manifest::{Digest, Revision},
    memory::{RENDERED, Reserved},
    problem::{Problem, Result, some_of},
    runtime::jobs::{Activity, Job},
    source::Downloads,
    store::{Inventory, Packed, Waiting},
};
use jiff::Timestamp;
use std::{sync::Arc, time::Instant};

/// What goes with a `Candidacy`, and is no plain data. Each method returns the next one.
#[derive(Default)]
pub(super) struct Attempt {
    work: Option<Box<Work>>,
    /// A held revision that came from a server, so that checking it again fetches nothing.
    kept: Option<Arc<KeptRevision>>,
    /// For a build that has left no such revision, with the inputs that it was for.
    downloads: Option<(Digest, Downloads)>,
    /// It stands while the same spec is checked again.
    pub hold: Option<Box<Hold>>,
}

struct Work {
    request: Request,
    job: Option<(Job<JobResult>, Instant)>,
    /// Something that the job may have read has changed since it began.
    is_outdated: bool,
    revision: Option<Reserved<Revision>>,
    tripwires: Option<Tripwires>,
}

type JobResult = (Candidacy, Option<Reserved<Revision>>, Option<Tripwires>);

struct KeptRevision {
    inputs: Digest,
    candidate: Box<Candidate>,
    revision: Packed,
    /// For a chart, whether it was rendered as an upgrade.
    follows_applied: Option<bool>,
    helm_record: Option<u32>,
}

impl Attempt {
    /// What the running job says that it is doing, and when it began.
    pub fn job(&self) -> Option<(Option<Problem>, Instant)> {
        self.work.as_ref()?.job.as_ref().map(|(job, since)| (job.activity.get(), *since))
    }

    pub fn inputs(&self) -> Option<Digest> {
        self.work.as_ref().map(|work| work.request.inputs)
    }

    pub fn is_due(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_due())
    }

    /// The facts are being looked at anew. A job goes on, or a busy cluster could keep a long check from ever ending.
    pub fn outdate(&mut self) {
        self.work.iter_mut().for_each(|work| work.is_outdated = true);
        self.hold.iter_mut().for_each(|hold| hold.stop_timers());
    }

    /// Another revision has begun, which also prunes the copies that were stored of the downloads.
    pub fn end_job(&mut self) {
        (self.work, self.downloads) = (None, None);
    }

    pub fn cancel(&mut self) {
        (self.work, self.hold) = (None, None);
    }

    /// `None` if a job for the same inputs runs.
    pub fn renew(&mut self, request: Request, inventory: &Inventory) -> Option<Candidacy> {
        let Some(work) = self.work.as_mut().filter(|work| work.job.is_some() && work.request.inputs == request.inputs)
        else {
            return Some(self.aim(request, inventory));
        };
        work.request = request;
        None
    }

    pub fn aim(&mut self, request: Request, inventory: &Inventory) -> Candidacy {
        let known = request.known(inventory.resolved.as_ref());
        self.kept.take_if(|kept| kept.inputs != request.inputs);
        self.downloads.take_if(|(inputs, _)| *inputs != request.inputs);
        self.work = Some(Box::new(Work { request, job: None, is_outdated: false, revision: None, tripwires: None }));
        Candidacy::Unbuilt(known)
    }

    pub fn build(&mut self, installation: &Installation, inventory: &Inventory) -> Candidacy {
        let downloads =
            self.inputs().map(|inputs| self.downloads.get_or_insert((inputs, Downloads::default())).1.clone());
        let basis = Basis { skip: inventory.revision(), downloads, ..Basis::of(inventory) };
        let kept = self.kept.clone().filter(|kept| kept.follows_applied.is_none_or(|was| was >= basis.has_run));
        self.spawn(installation, Candidacy::Building, |installation, request, activity| async move {
            let reused = match kept {
                Some(kept) => kept.reuse(&installation, &request).await?,
                None => None,
            };
            let Built { candidate, revision } = match reused {
                Some(built) => built,
                None => request.build(&installation, &basis, None, &activity).await?,
            };
            Ok((Candidacy::Built(candidate), revision, None))
        })
    }

    pub fn check(&mut self, installation: &Installation, inventory: &Inventory, candidacy: Candidacy) -> Candidacy {
        let revision = self.work.as_mut().and_then(|work| work.revision.take());
        // It was skipped as the current revision, which it no longer is.
        let (Candidacy::Built(candidate), Some(mut revision)) = (candidacy, revision) else {
            return Candidacy::Unknown;
        };
        let inventory = inventory.clone();
        self.spawn(installation, Candidacy::Checking, |installation, request, activity| async move {
            let tripwires = Tripwires::new(installation.view.trigger.clone());
            let setting = Setting {
                installation: &installation,
                route: candidate.route,
                detail: Detail::Metadata,
                activity: &activity,
                tripwires: &tripwires,
            };
            let review = check::review(setting, &mut revision, inventory, Some(&request)).await;
            Ok((Candidacy::checked(candidate, review), Some(revision), Some(tripwires)))
        })
    }

    fn spawn<F>(
        &mut self,
        installation: &Installation,
        meanwhile: Candidacy,
        job: impl FnOnce(Installation, Request, Activity) -> F,
    ) -> Candidacy
    where
        F: Future<Output = Result<JobResult>> + Send + 'static,
    {
        let Some(work) = &mut self.work else { return Candidacy::Unknown };
        let job = Job::spawn(&installation.view.trigger, |activity| {
            job(installation.for_job(), work.request.clone(), activity)
        });
        (work.job, work.is_outdated) = (Some((job, Instant::now())), false);
        meanwhile
    }

    /// The job's result, once it has ended. If that may be out of date, the spec is looked at again afterwards.
    pub async fn collect(&mut self, installation: &Installation, inventory: &Inventory) -> Option<Candidacy> {
        let work = self.work.as_mut()?;
        let result = work.job.as_mut()?.0.take()?;
        let mut candidacy;
        (candidacy, work.revision, work.tripwires) =
            result.unwrap_or_else(|problem| (Candidacy::Failed(problem), None, None));
        work.job = None;
        if work.is_outdated && !matches!(candidacy, Candidacy::Built(_)) {
            installation.view.trigger.invalidate();
        }
        // Ownership and data are looked at again by each write. Requirements are not.
        if let (Candidacy::Checked(candidate, review), Some(revision)) = (&mut candidacy, &work.revision)
            && work.is_outdated
            && review.problems.is_empty()
            && !candidate.route.returns()
        {
            let unmet = requirements::check(installation, inventory, revision, review.version.as_deref()).await.err();
            review.problems.extend(unmet);
        }
        Some(candidacy)
    }

    pub async fn settle(&mut self, ledger: &mut Ledger<'_>, candidacy: Candidacy) -> Result<Candidacy> {
        let (Candidacy::Unbuilt(Some(candidate)) | Candidacy::Built(candidate)) = candidacy else {
            return Ok(Candidacy::Unknown);
        };
        let mut next = state::settle(ledger, ledger.installation.spec(), &candidate);
        state::follow_path(&mut next, self.work.as_ref().and_then(|work| work.request.path()));
        ledger.commit_and_prune(next).await?;
        announcements::withdraw(ledger, None).await?;
        *self = Self::default();
        Ok(Candidacy::Settled(candidate.id))
    }

    pub async fn begin(&mut self, ledger: &mut Ledger<'_>, candidacy: Candidacy) -> Result<Reserved<Revision>> {
        let installation = ledger.installation;
        let revision = self.work.take().and_then(|work| work.revision);
        let (Candidacy::Checked(candidate, mut review), Some(revision)) = (candidacy, revision) else {
            return Err(Problem::progressing("checking the new revision"));
        };
        ledger.add_finalizer().await?;
        snapshots::store(installation, review.snapshot.as_ref()).await?;
        if !candidate.route.returns() || review.is_amended {
            installation
                .view
                .store()
                .save_revision(&installation.name, &revision, installation.summary.fleet())
                .await?;
        }
        review.author = Some(Box::new(author::of_revision(installation, ledger, candidate.route, &review).await));
        ledger.commit_and_prune(state::begin(ledger, &candidate, &revision, &review, Timestamp::now())).await?;
        let (notes, reason) = (
            &installation.engine.notes,
            if revision.package.is_some() { EventReason::BundleWarning } else { EventReason::HookSkipped },
        );
        review.warnings.iter().take(10).for_each(|warning| notes.warn(reason, warning.clone()));
        review.skipped_checks.iter().take(10).for_each(|why| notes.warn(EventReason::CheckSkipped, why.clone()));
        for (severity, reason) in
            [(Severity::Error, EventReason::FindingsAccepted), (Severity::Warning, EventReason::StatusFieldsPruned)]
        {
            let findings = some_of(review.findings.iter().filter(|finding| finding.severity == severity), 5, "; ");
            if !findings.is_empty() {
                notes.warn(reason, findings);
            }
        }
        *self = Self::default();
        Ok(revision)
    }

    /// Only the spec's revision tells other installations what it wants. A way back wants nothing of them.
    pub async fn hold(
        &mut self,
        ledger: &mut Ledger<'_>,
        track: Track,
        candidacy: Candidacy,
        verdict: Verdict,
    ) -> Result<Candidacy> {
        let installation = ledger.installation;
        let (mut work, Some(mut problem)) = (self.work.take(), verdict.problem().cloned()) else {
            return Ok(Candidacy::Unknown);
        };
        let mut version = work.as_ref().and_then(|work| work.request.version(installation.spec()));
        let (mut plan, mut resolved) = (None, None);
        if let Candidacy::Checked(candidate, review) = candidacy {
            if let Some(Work { request, revision: Some(revision), .. }) = work.as_deref()
                && track == Track::Wanted
            {
                publish_wants(ledger, &candidate, revision, &review, &verdict).await?;
                // Invalid content may be mended at its source, so that is fetched again.
                self.kept = match problem.reason {
                    Reason::InvalidManifest => None,
                    _ => self
                        .kept
                        .take()
                        .filter(|kept| kept.candidate == candidate && kept.helm_record == revision.helm_record())
                        .or_else(|| KeptRevision::of(installation, request, &candidate, revision)),
                };
            }
            (plan, version, resolved) = (Some(review.plan().abridged()), review.version, candidate.resolved);
        } else if track == Track::Wanted && !ledger.waiting.drops.is_empty() {
            // What a spec that cannot be built drops is unknown, so the installation keeps its vote on all that it runs.
            let waiting = Waiting { drops: Vec::new(), ..ledger.waiting.clone() };
            problem = ledger.commit(Inventory { waiting, ..ledger.clone() }).await.err().unwrap_or(problem);
        }
        self.downloads.take_if(|_| self.kept.as_ref().is_some_and(|kept| kept.candidate.unmet.is_none()));
        if let Some((_, downloads)) = self.downloads.as_ref().filter(|_| problem.reason == Reason::InvalidManifest) {
            downloads.keep_only_charts();
        }
        let tripwires = work.as_mut().and_then(|work| work.tripwires.take());
        let mut hold =
            Hold::new(problem, verdict.opening(), tripwires, self.hold.take(), installation.spec().timeout());
        (hold.plan, hold.version, hold.resolved) = (plan, version, resolved);
        self.hold = Some(hold);
        Ok(Candidacy::Held)
    }
}

async fn publish_wants(
    ledger: &mut Ledger<'_>,
    candidate: &Candidate,
    revision: &Revision,
    review: &Review,
    verdict: &Verdict,
) -> Result<()> {
    let installation = ledger.installation;
    let held = state::record_wants(installation.spec(), ledger, candidate, revision, review, verdict);
    if held.waiting.stored.is_some() && held.waiting.stored != ledger.waiting.stored {
        ledger.add_finalizer().await?;
        installation.view.store().save_revision(&installation.name, revision, installation.summary.fleet()).await?;
    }
    ledger.commit_and_prune(held).await?;
    if let Verdict::Refuse(_) = verdict {
        announcements::announce(ledger, revision, &review.contested).await?;
        packages::install_dependencies(installation, &review.solution).await?;
    }
    Ok(())
}

impl KeptRevision {
    /// `None` if it must be rendered anew.
    async fn reuse(&self, installation: &Installation, request: &Request) -> Result<Option<Built>> {
        if self.candidate.unmet.is_some() && charts::unmet_requirement(installation).await.is_none() {
            return Ok(None);
        }
        // The account may have lost its right to a source since.
        request.origins(installation, None).await?;
        let revision = self.revision.unpack(&RENDERED).await?;
        let holds = !charts::has_helm_moved_on(installation, &revision).await?;
        Ok(holds.then(|| Built { candidate: self.candidate.clone(), revision: Some(revision) }))
    }

    fn of(
        installation: &Installation,
        request: &Request,
        candidate: &Candidate,
        revision: &Revision,
    ) -> Option<Arc<Self>> {
        let is_remote = installation.spec().sources.iter().any(|source| source.object().is_none());
        let follows_applied = revision.chart.as_ref().map(|chart| chart.follows_applied);
        let helm_record = revision.helm_record();
        let revision = (is_remote && !candidate.route.returns()).then(|| Packed::of(revision))??;
        Some(Arc::new(Self {
            inputs: request.inputs,
            candidate: Box::new(candidate.clone()),
            revision,
            follows_applied,
            helm_record,
        }))
    }
}
