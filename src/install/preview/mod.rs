//! What the controller would do if a spec were applied now. It takes the controller's own decisions, and writes nothing.

mod forecast;
mod repairs;

pub use forecast::forecast;

use super::{
    check::{self, Setting},
    installation::Installation,
    ledger::Ledger,
    plan::{Assumed, Review, Shortcut, permissions},
    resolve::{
        basis::Basis,
        ranges,
        request::{self, Built, Local, Request},
    },
    rollout::retry,
    state::{self, Candidate, Route, Verdict, hooks},
};
use crate::{
    api::{Action, Reason},
    apply::diff,
    cluster::Detail,
    manifest::{Class, Declared, Json, Package, Revision},
    memory::{Reserved, STORED},
    problem::{Problem, Result},
    runtime::jobs::Activity,
    store::{Inventory, Past},
};
use jiff::Timestamp;

#[derive(Default)]
pub struct Preview {
    /// What is done, once any approval is given.
    pub review: Review,
    /// The revision that runs, or is being rolled out.
    pub current: Option<Past>,
    pub restraints: Vec<Restraint>,
    /// What would be done but for a pin, a rollback or a suspension.
    pub held_back: Option<Review>,
    /// What the other installations of the same input can then count on.
    pub brings: Assumed,
    /// The inventory afterwards, as far as other installations go by it.
    next: Option<Inventory>,
}

/// What keeps the spec from simply taking effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Restraint {
    /// An uninstall is under way, and waits for these.
    Deletion(Vec<String>),
    Pin,
    /// The spec's revision has been given up, for this cause.
    Abandoned(String),
    Suspension,
    Approval,
    /// It says when the next one opens.
    Window(String),
    /// A retry has been asked for, and not yet acted on.
    Retry,
}

pub async fn preview(installation: &Installation, local: &Local<'_>) -> Result<Preview> {
    let mut inventory = Inventory::clone(&*Ledger::open(installation).await?);
    let is_retried = retry::is_due(installation, &inventory) && inventory.current.is_some();
    if is_retried {
        inventory = state::retry::retry(&inventory, installation.spec(), None, Timestamp::now());
    }
    let previewer = Previewer { installation, inventory: &inventory, activity: Activity::default() };
    let mut preview =
        if installation.summary.meta.deleting { previewer.uninstall().await? } else { previewer.keep(local).await? };
    preview.current = inventory.history.first().cloned();
    preview.restraints.extend(is_retried.then_some(Restraint::Retry));
    if installation.spec().suspend && !installation.summary.meta.deleting {
        let idle = Review { problems: std::mem::take(&mut preview.review.problems), ..previewer.idle() };
        let due = std::mem::replace(&mut preview.review, idle);
        preview.held_back = preview.held_back.or(Some(due).filter(|due| !due.steps.is_empty()));
        preview.restraints.insert(0, Restraint::Suspension);
        (preview.brings, preview.next) = Default::default();
    }
    if let Some(next) = preview.next.take() {
        installation.view.store().stash(&installation.name, &next);
    }
    Ok(preview)
}

struct Previewer<'p> {
    installation: &'p Installation,
    inventory: &'p Inventory,
    activity: Activity,
}

impl Previewer<'_> {
    fn idle(&self) -> Review {
        let current = self.inventory.history.first();
        let revision = current.map(|past| past.revision).unwrap_or_default();
        Review { revision, version: current.and_then(|past| past.version.clone()), ..Review::default() }
    }

    async fn uninstall(&self) -> Result<Preview> {
        let forecast = forecast(self.installation).await?;
        let review = Review { steps: forecast.steps, warnings: forecast.warnings, ..self.idle() };
        Ok(Preview {
            review,
            restraints: vec![Restraint::Deletion(forecast.waits.into_iter().map(|wait| wait.message).collect())],
            ..Preview::default()
        })
    }

    async fn keep(&self, local: &Local<'_>) -> Result<Preview> {
        let (spec, inventory) = (self.installation.spec(), self.inventory);
        let declared = self.declared(local).await;
        let (target, restraint) = match spec.pin_revision.parse() {
            Ok(id) => (Candidate { id, route: Route::Pinned, resolved: inventory.resolved.clone() }, Restraint::Pin),
            Err(_) => {
                let id = declared.as_ref().map_err(Clone::clone)?.review.revision;
                let target = state::target(inventory, spec, Candidate { id, route: Route::Forward, resolved: None });
                match state::abandonment(inventory, spec, id).filter(|_| target.route.returns()) {
                    Some(failed) => (target, Restraint::Abandoned(failed.cause.clone())),
                    None => return declared,
                }
            }
        };
        let mut revision = request::load(self.installation, target.id).await?;
        let mut preview = self.check(&target, &mut revision, Vec::new()).await;
        preview.restraints.insert(0, restraint);
        match declared {
            Ok(declared) => preview.held_back = Some(declared.review).filter(|review| review.revision != target.id),
            Err(problem) => preview.review.warnings.push(format!("the rest of the spec gives no revision: {problem}")),
        }
        Ok(preview)
    }

    /// The plan for what the spec renders to.
    async fn declared(&self, local: &Local<'_>) -> Result<Preview> {
        let Self { installation, inventory, activity } = self;
        ranges::await_versions(installation).await?;
        let request = Request::unpinned(installation, inventory).await?;
        // The controller does not fetch again what it has resolved, whatever the address holds by now.
        let known = request.known(inventory).filter(|_| local.objects.is_empty());
        if let Some(known) = known
            && let Some(mut stored) = self.stored(&known).await
        {
            return Ok(self.check(&known, &mut stored, request.solution()).await);
        }
        let Built { candidate, revision } =
            request.build(installation, &Basis::of(inventory), Some(local), activity).await?;
        let mut revision = revision.ok_or_else(|| Problem::invalid("the spec renders to nothing"))?;
        // Nor does it render the current revision again, which an earlier release may have rendered otherwise.
        if let Some(stored) = self.stored(&candidate).await {
            revision = stored;
        }
        Ok(self.check(&candidate, &mut revision, request.solution()).await)
    }

    /// A candidate's stored objects, if it is the current revision.
    async fn stored(&self, candidate: &Candidate) -> Option<Reserved<Revision>> {
        let (installation, id) = (self.installation, self.inventory.revision().filter(|id| *id == candidate.id)?);
        installation.view.store().revision(&installation.name, id, &STORED).await.ok()?
    }

    async fn check(&self, target: &Candidate, revision: &mut Revision, solution: Vec<Package>) -> Preview {
        let Self { installation, inventory, activity } = self;
        let (spec, tripwires) = (installation.spec(), &installation.memory.tripwires);
        let setting = Setting { installation, route: target.route, detail: Detail::Full, activity, tripwires };
        let is_current = inventory.revision() == Some(target.id);
        let mut review = match is_current && inventory.is_complete() {
            true => repairs::of_current(setting, revision, inventory).await,
            false => check::review(setting, revision, Inventory::clone(inventory), solution).await,
        };
        for step in review.steps.iter_mut().filter(|step| step.action != Action::Adopt) {
            step.shortcut = revision.get(&step.id).and_then(|declared| shortcut(revision, declared));
        }
        repairs::add_to(&mut review, installation, revision, inventory).await;
        for step in review.steps.iter_mut().filter(|step| step.action == Action::Create) {
            let Some(declared) = revision.get(&step.id) else { continue };
            step.changes = diff::created(&step.id, &declared.body(), &installation.engine.notes.secrets);
        }
        installation.assumed.confront(revision, &mut review);
        let mut preview = Preview::default();
        if is_current {
            let runs = hooks::retry(inventory, spec).hook_runs;
            review.add_hooks(&Vec::from_iter(runs.into_iter().filter(|run| run.failure.is_none())), spec);
        } else {
            state::bind_to_approval(spec, inventory, &mut review);
            let verdict = state::verdict(spec, inventory, target.route, &review, Timestamp::now());
            if let Verdict::Postpone(state, _) = &verdict {
                preview.restraints.push(Restraint::Window(state.message.clone()));
            }
            if matches!(&verdict, Verdict::Unapproved(state) if state.reason == Reason::ApprovalRequired) {
                preview.restraints.push(Restraint::Approval);
            }
            preview.next = Some(match review.problems.is_empty() {
                true => state::begin(inventory, target, revision, &review, Timestamp::now()),
                false => state::record_wants(inventory, target, revision, &review, &verdict),
            });
        }
        if review.problems.is_empty() {
            preview.brings = Assumed::of(&installation.name, revision, &review);
        }
        Preview { review, ..preview }
    }
}

fn shortcut(revision: &Revision, declared: &Declared) -> Option<Shortcut> {
    match declared.id.class() {
        Class::Role => permissions::is_granted(revision, declared).then_some(Shortcut::RulesAreRights),
        Class::Workload => (declared.body()["spec"]["template"]["spec"]["containers"].items().len() == 1)
            .then_some(Shortcut::SoleContainer),
        _ => None,
    }
}
