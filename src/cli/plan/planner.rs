//! Planning the installations of one input, which may require each other in any order.

use super::applied;
use crate::{
    api::{Account, ControllerInstallation, InstallationSpec, InstallationStatus, Phase, StepAction, names},
    apply::diff::FieldChange,
    cli::{
        files::input::{self, Declaration, Declarations},
        observer,
        shell::progress,
    },
    cluster::{Detail, Path},
    context::{Context, Summary},
    install::{self, Assumed, Local, Preview, Restraint},
    manifest::{Json, Resource},
    notes::Notes,
    problem::{Problem, Result},
    resources::LAST_APPLIED,
    secrets::Secrets,
    store::Inventory,
    unchecked::{Question, Unchecked},
};
use derive_more::Display;
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub struct Planned {
    pub name: String,
    pub behaviour: Vec<FieldChange>,
    /// The apply changes the installation itself, whatever that does to its objects.
    pub edits_spec: bool,
    /// The input lacks it, and `--prune` selects it.
    pub is_pruned: bool,
    pub preview: Preview,
    pub secrets: Secrets,
}

impl Planned {
    pub fn refusal(&self) -> Option<String> {
        self.preview
            .review
            .problems
            .first()
            .map(|problem| Unplanned::new(&self.name, problem, &self.secrets).to_string())
    }

    fn deletes(&self) -> bool {
        self.preview.review.steps.iter().any(|step| step.action == StepAction::Delete)
    }

    pub fn warnings(&self) -> Vec<String> {
        let review = &self.preview.review;
        let later = self.preview.held_back.iter().filter_map(|review| review.problems.first());
        let later = later.map(|problem| format!("what is held back would be refused ({}): {problem}", problem.reason));
        review
            .warnings
            .iter()
            .chain(&review.skipped_checks)
            .cloned()
            .chain(later)
            .map(|warning| self.secrets.hide(&warning))
            .collect()
    }

    pub fn changes_something(&self) -> bool {
        self.edits_spec
            || self.preview.review.may_change_something()
            || self.preview.restraints.contains(&Restraint::Retry)
    }
}

/// An installation, a fleet or another tool's release for which no plan can be made.
#[derive(Clone, Serialize, Display)]
#[display("{name} {verdict} ({reason}): {message}")]
pub struct Unplanned {
    pub name: String,
    #[serde(skip)]
    verdict: &'static str,
    pub reason: String,
    message: String,
}

impl Unplanned {
    pub fn new(name: &str, Problem { reason, message }: &Problem, secrets: &Secrets) -> Self {
        Self {
            name: name.into(),
            verdict: "would be refused",
            reason: reason.to_string(),
            message: secrets.hide(message),
        }
    }

    /// Its own tool may well manage.
    pub fn of_release(name: &str, problem: &Problem) -> Self {
        Self { verdict: "cannot be planned", ..Self::new(name, problem, &Secrets::default()) }
    }
}

pub type PlanOutcome = Result<Planned, Unplanned>;

/// An installation as it is once its declaration is applied.
struct AppliedSpec {
    name: String,
    spec: InstallationSpec,
    live: Option<InstallationSpec>,
    is_pruned: bool,
    summary: Summary,
    /// As it is stored. A plan puts the next one in its place, for the others to see.
    inventory: Arc<Inventory>,
    unchecked: Unchecked,
}

/// An outcome for each installation, in their order, and then for each of the `pruned` ones, which are taken to be deleted.
///
/// One is planned again after each piece of news if it is refused, or if it deletes an object, which another may take over.
pub async fn plan_all(context: &Arc<Context>, input: &Declarations, pruned: Vec<Value>) -> Vec<PlanOutcome> {
    let mut applied = Vec::new();
    for declaration in &input.installations {
        let outcome = apply(context, declaration).await;
        applied.push(outcome.map_err(|problem| Unplanned::new(&declaration.name, &problem, &Secrets::default())));
    }
    applied.extend(pruned.into_iter().map(|object| Ok(delete(context, object))));
    let mut planner = Planner { context, objects: &input.objects, assumed: BTreeMap::new() };
    applied.iter().flatten().for_each(|one| planner.assume(one, None));
    let (mut outcomes, mut news) = (BTreeMap::<usize, (usize, PlanOutcome)>::new(), 0);
    let passes = |outcome: &PlanOutcome| outcome.as_ref().is_ok_and(|planned| planned.refusal().is_none());
    let is_open = |outcome: &PlanOutcome| !passes(outcome) || outcome.as_ref().is_ok_and(Planned::deletes);
    let mut passed = BTreeSet::new();
    loop {
        let before = news;
        for (index, one) in applied.iter().enumerate() {
            let last = outcomes.get(&index);
            if last.is_none_or(|(heard, outcome)| *heard < news && is_open(outcome)) {
                let is_first = last.is_none();
                let outcome = match one {
                    Ok(one) => {
                        let doing = format!("planning {}, {} of {}", one.name, index + 1, applied.len());
                        progress::during(doing, planner.plan(one)).await
                    }
                    Err(unplanned) => Err(unplanned.clone()),
                };
                // A refusal is news once: it tells the others what this installation wants.
                let passes_at_last = passes(&outcome) && passed.insert(index);
                news += usize::from(is_first || passes_at_last);
                outcomes.insert(index, (news, outcome));
            }
        }
        if news == before {
            return outcomes.into_values().map(|(_, outcome)| outcome).collect();
        }
    }
}

async fn apply(
    context: &Context,
    Declaration { name, written, retry, labels, .. }: &Declaration,
) -> Result<AppliedSpec> {
    let (client, path) = (&context.client, Path::own::<ControllerInstallation>(name));
    let mut object = client.get(&path, Detail::Full).await?.unwrap_or_default();
    let live = object.get("spec").and_then(|spec| serde_json::from_value(spec.clone()).ok());
    let spec: InstallationSpec = input::decode_spec(applied::spec(written, &object))?;
    // The API server has its say on the spec itself, such as on an immutable field.
    let (body, unchecked) = (json!(ControllerInstallation::new(name, spec.clone())), Unchecked::of_plan());
    let refusal = client.dry_run().overwrite(&path, body, Detail::Metadata).await.err();
    let subject = format!("ControllerInstallation {name}");
    refusal.filter(|error| !unchecked.excuses(error, Question::Write, subject)).map_or(Ok(()), Err)?;
    object.put(&["spec"], json!(spec));
    // On a member, the hub's credentials do the impersonating.
    if let Some(Account { namespace, name }) = spec.service_account.as_ref().filter(|_| spec.cluster.is_none())
        && !client.may("impersonate", &Resource::core("serviceaccounts"), namespace, name).await?
    {
        unchecked.add(Question::Account, format_args!("ServiceAccount {namespace}/{name}"));
        object.remove_at("/spec", "serviceAccount");
    }
    // Its nulls are those of the spec before.
    object.remove_at("/metadata/annotations", LAST_APPLIED);
    if let Some(request) = retry {
        object.put(&["metadata", "annotations", names::RETRY], request.as_str());
    }
    labels.iter().for_each(|(key, value)| object.put(&["metadata", "labels", key], value.as_str()));
    let inventory = context.store.inventory(name).unwrap_or_default();
    Ok(AppliedSpec {
        name: name.clone(),
        spec,
        live,
        is_pruned: false,
        summary: Summary::of(object),
        inventory,
        unchecked,
    })
}

fn delete(context: &Context, object: Value) -> AppliedSpec {
    let (name, mut summary) = (object["metadata"]["name"].text().to_owned(), Summary::of(object));
    let inventory = context.store.inventory(&name).unwrap_or_default();
    (summary.meta.deleting, summary.spec.deletion_policy) =
        (true, inventory.deletion_policy(summary.spec.deletion_policy));
    let (spec, unchecked) = (summary.spec.clone(), Unchecked::of_plan());
    AppliedSpec { name, live: Some(spec.clone()), spec, is_pruned: true, summary, inventory, unchecked }
}

struct Planner<'p> {
    context: &'p Arc<Context>,
    objects: &'p [Value],
    /// By member.
    assumed: BTreeMap<Option<String>, Arc<Assumed>>,
}

impl Planner<'_> {
    async fn plan(&mut self, applied: &AppliedSpec) -> PlanOutcome {
        let AppliedSpec { name, spec, live, is_pruned, summary, inventory, unchecked } = applied;
        let notes = Notes::of_plan(unchecked.clone());
        self.context.store.stash(name, inventory);
        let secrets = notes.secrets.clone();
        let assumed = self.assumed.entry(spec.cluster.clone()).or_default();
        Arc::make_mut(assumed).forget(name);
        let preview = async {
            let mut installation = observer::installation(self.context, name, summary.clone(), notes).await?;
            installation.assumed = assumed.clone();
            install::preview(&installation, &Local { spec, objects: self.objects }).await
        };
        let mut preview = preview.await.map_err(|problem| Unplanned::new(name, &problem, &secrets))?;
        preview.review.unchecked = unchecked.lines();
        Arc::make_mut(assumed).add(std::mem::take(&mut preview.brings));
        let can_be_ready = |restraint: &Restraint| {
            matches!(restraint, Restraint::Pin | Restraint::Approval | Restraint::Window(_) | Restraint::Retry)
        };
        if preview.review.problems.is_empty() && preview.restraints.iter().all(can_be_ready) {
            self.assume(applied, Some(&preview));
        }
        let (behaviour, edits_spec) =
            (applied::behaviour(live.as_ref(), spec), *is_pruned || live.as_ref() != Some(spec));
        Ok(Planned { name: name.clone(), behaviour, edits_spec, is_pruned: *is_pruned, preview, secrets })
    }

    /// Shows the others this installation's new spec, and that it is Ready if it has a plan that passes.
    fn assume(&self, AppliedSpec { name, summary, .. }: &AppliedSpec, passed: Option<&Preview>) {
        let status = InstallationStatus {
            observed_generation: summary.meta.generation,
            phase: passed.map(|_| Phase::Ready),
            version: passed.and_then(|preview| preview.review.version.clone()),
            ..InstallationStatus::default()
        };
        self.context.installations.assume(name, Summary { status, ..summary.clone() });
    }
}
