//! The jobs that lead from a spec to a checked revision.

use crate::{
    cluster::{Detail, Tripwires},
    install::{
        check::{self, Setting},
        installation::Installation,
        plan::Review,
        resolve::{
            basis::Basis,
            request::{self, Built, Request},
        },
        state::Candidate,
    },
    manifest::{Digest, Revision},
    memory::{RENDERED, Reserved},
    problem::{Problem, Result},
    runtime::jobs::{Activity, Job},
    store::{Inventory, Packed},
};
use std::{sync::Arc, time::Instant};

/// The job that an admission is waiting for.
pub struct Work {
    job: Job<Output>,
    generation: i64,
    request: Request,
    /// Something that it may have read has changed since it began.
    pub(super) outdated: bool,
    /// It compares a revision with the cluster, which a rollout must not change meanwhile.
    pub checks: bool,
    pub since: Instant,
}

pub(super) enum Output {
    Built(Box<Built>),
    Checked(Box<Checked>),
}

impl Output {
    fn built(built: Built) -> Self {
        Self::Built(Box::new(built))
    }
}

pub(super) struct Checked {
    pub candidate: Candidate,
    pub revision: Reserved<Revision>,
    pub review: Review,
    pub tripwires: Tripwires,
}

/// A held revision that came from a server, so that checking it again fetches nothing.
#[derive(Clone)]
pub(super) struct Rendered {
    pub inputs: Digest,
    candidate: Candidate,
    revision: Arc<Packed>,
    /// For a chart, whether it was rendered as an upgrade.
    follows_applied: Option<bool>,
}

impl Rendered {
    pub fn of(
        installation: &Installation,
        request: &Request,
        candidate: &Candidate,
        revision: &Revision,
    ) -> Option<Self> {
        let remote = installation.spec().sources.iter().any(|source| source.config_map.is_none());
        let follows_applied = revision.chart.as_ref().map(|chart| chart.follows_applied);
        let revision = (remote && !candidate.route.returns()).then(|| Packed::of(revision))??;
        Some(Self {
            inputs: request.inputs,
            candidate: candidate.clone(),
            revision: Arc::new(revision),
            follows_applied,
        })
    }
}

impl Work {
    fn spawn<F>(
        installation: &Installation,
        request: Request,
        work: impl FnOnce(Installation, Request, Activity) -> F,
    ) -> Self
    where
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        let job =
            Job::spawn(&installation.view.trigger, |activity| work(installation.for_job(), request.clone(), activity));
        let generation = installation.summary.meta.generation;
        Self { job, generation, request, outdated: false, checks: false, since: Instant::now() }
    }

    pub(super) fn build(
        installation: &Installation,
        inventory: &Inventory,
        request: Request,
        rendered: Option<Rendered>,
    ) -> Self {
        let basis = Basis { skip: inventory.revision(), ..Basis::of(inventory) };
        let rendered = rendered.filter(|rendered| rendered.follows_applied.is_none_or(|was| was == basis.has_run));
        Self::spawn(installation, request, |installation, request, activity| async move {
            let Some(Rendered { candidate, revision, .. }) = rendered else {
                return request.build(&installation, &basis, None, &activity).await.map(Output::built);
            };
            // The account may have lost its right to a source since.
            request.origins(&installation, None).await?;
            Ok(Output::built(Built { candidate, revision: Some(revision.unpack(&RENDERED).await?) }))
        })
    }

    pub(super) fn load(installation: &Installation, request: Request, candidate: Candidate) -> Self {
        Self::spawn(installation, request, |installation, _, _| async move {
            let revision = Some(request::load(&installation, candidate.id).await?);
            Ok(Output::built(Built { candidate, revision }))
        })
    }

    pub(super) fn check(
        installation: &Installation,
        inventory: &Inventory,
        request: Request,
        candidate: Candidate,
        mut revision: Reserved<Revision>,
    ) -> Self {
        let inventory = inventory.clone();
        let work = Self::spawn(installation, request, |installation, request, activity| async move {
            let tripwires = Tripwires::new(installation.view.trigger.clone());
            let setting = Setting {
                installation: &installation,
                route: candidate.route,
                detail: Detail::Metadata,
                activity: &activity,
                tripwires: &tripwires,
            };
            let review = check::review(setting, &mut revision, inventory, request.solution()).await;
            Ok(Output::Checked(Box::new(Checked { candidate, revision, review, tripwires })))
        });
        Self { checks: true, ..work }
    }

    /// What the job says that it is doing.
    pub fn activity(&self) -> Option<Problem> {
        self.job.activity.get()
    }

    pub(super) fn is_for(&self, installation: &Installation, request: &Request) -> bool {
        (self.generation, self.request.inputs) == (installation.summary.meta.generation, request.inputs)
    }

    /// The job goes on, or a busy cluster could keep a long check from ever ending.
    pub(super) fn refresh(&mut self, request: Request) {
        (self.request, self.outdated) = (request, true);
    }

    /// The job's result, once it has ended. If that may be out of date, the spec is looked at again afterwards.
    pub(super) fn take(&mut self, installation: &Installation) -> Option<(Request, Result<Output>)> {
        let output = self.job.take()?;
        if self.outdated && (self.checks || output.is_err()) {
            installation.view.trigger.invalidate();
        }
        Some((self.request.clone(), output))
    }
}
