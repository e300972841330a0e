//! What the stored objects mean for the plan of a CRD's change, also when they cannot be read.

use crate::{
    api::{Reason, StepAction},
    apply::{Desired, Engine, Entry, Timing},
    crd::{
        data_check::{self, DataCheck, Onlooker},
        transition,
    },
    install::{
        check::{report::ObjectReport, setting::Preflight},
        object::stored,
    },
    manifest::{Class, ObjectId, kinds::crd::Crd},
    problem::{Problem, Result},
    unchecked::Question,
};
use serde_json::Value;

pub const CHECKED_LATER: &str = "it cannot be checked now, and is checked once the workloads are up";

/// On the way back, a CRD whose objects would be harmed stays as it is.
pub async fn check_data(
    preflight: &Preflight<'_>,
    desired: &Desired<'_>,
    live: Crd<'_>,
    checked: &mut ObjectReport,
) -> Result<()> {
    let Preflight { setting, revision, inventory, .. } = *preflight;
    let (installation, body, returns) = (setting.installation, desired.body(), setting.route.returns());
    let rewritten = |id: &ObjectId, object: &Value| match revision.get(id) {
        Some(new) => inventory.entry(id).and_then(|old| old.digest()).is_some_and(|old| old != new.digest),
        None => preflight.ties.deletes(id, object),
    };
    let check = DataCheck {
        skip: &rewritten,
        tripwires: setting.tripwires,
        onlooker: preflight.draft.map(|draft| draft as &dyn Onlooker),
        ..stored::check_of(installation, &desired.entry, live, Crd(&body), setting.activity)
    };
    let Engine { identity, notes, .. } = &installation.engine;
    let is_excused = |problem: &Problem| {
        identity.account().is_none() && notes.unchecked.excuses_problem(problem, Question::StoredObjects, live.name())
    };
    match check.before_the_revision().await {
        Ok(findings) if returns && data_check::has_errors(&findings) => checked.keep_live(),
        Err(problem) if returns && problem.reason == Reason::UnsafeCRDChange => checked.keep_live(),
        Err(problem) if problem.reason == Reason::ConversionFailed => {
            if !returns && !brings_webhook(preflight, Crd(&body)) {
                return Err(Problem::new(Reason::UnsafeCRDChange, problem.message));
            }
            let note = "its conversion webhook is down, so its objects are checked and moved once the workloads are up";
            let action = checked.entry.action().unwrap_or(StepAction::Update);
            checked.plan(action, Some(note.into()));
            checked.entry.plan(action, Timing::AfterWorkloads);
        }
        Err(problem) if is_excused(&problem) => {}
        Err(problem) => return Err(problem),
        Ok(findings) => {
            if data_check::has_errors(&findings) && preflight.is_forced() {
                check.authorise_harm().await?;
            }
            if let Some(step) = checked.step.as_mut().filter(|_| transition::needs_migration(live, Crd(&body))) {
                step.note = Some(format!("its objects move to {}", Crd(&body).storage()));
            }
            checked.findings = findings;
        }
    }
    Ok(())
}

fn brings_webhook(preflight: &Preflight, crd: Crd) -> bool {
    crd.conversion_service().is_some_and(|service| preflight.revision.get(&service).is_some())
}

/// Whether a custom resource that cannot be read or tried need not refuse the revision, whose controller may cure that.
pub fn may_wait_for_controller(preflight: &Preflight, entry: &Entry, problem: &Problem) -> bool {
    let crd = || preflight.revision.get(&ObjectId::crd(&entry.resource().to_string()));
    let returns = preflight.setting.route.returns();
    entry.id.class() == Class::Custom
        && match problem.reason {
            Reason::ApplyFailed => returns,
            Reason::ConversionFailed => returns || crd().is_some_and(|crd| brings_webhook(preflight, Crd(&crd.body()))),
            _ => false,
        }
}
