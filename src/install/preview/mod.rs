//! What the controller would do if a spec were applied now. It takes the controller's own decisions, and writes nothing.

mod forecast;
mod outlook;
mod rehearsal;
mod repairs;

pub use outlook::{Preview, Restraint};

use super::{installation::Installation, plan::Review, resolve::request::Local, uninstall::UninstallPlan};
use crate::problem::Result;

pub async fn preview(installation: &Installation, local: &Local<'_>) -> Result<Preview> {
    let mut rehearsal = rehearsal::Rehearsal::new(installation, Some(local));
    let mut preview = rehearsal.run().await?;
    preview.current = rehearsal.inventory.history.first().cloned();
    let current = preview.current.as_ref();
    let idle = Review {
        revision: current.map(|past| past.revision).unwrap_or_default(),
        version: current.and_then(|past| past.version.clone()),
        ..Review::default()
    };
    if let Some(UninstallPlan { steps, waits, warnings, snapshot, .. }) = preview.uninstall.take() {
        preview.restraints.insert(0, Restraint::Deletion(waits.into_iter().map(|wait| wait.message).collect()));
        return Ok(Preview { review: Review { steps, warnings, snapshot, ..idle }, ..preview });
    }
    if preview.restraints.iter().any(|restraint| matches!(restraint, Restraint::Pin | Restraint::Abandoned(_))) {
        match rehearsal.unrestrained().run().await {
            Ok(free) => preview.held_back = Some(free.review).filter(|free| free.revision != preview.review.revision),
            Err(problem) => preview.review.warnings.push(format!("the rest of the spec gives no revision: {problem}")),
        }
    }
    if preview.restraints.contains(&Restraint::Suspension) {
        let idle = Review { problems: std::mem::take(&mut preview.review.problems), ..idle };
        let due = std::mem::replace(&mut preview.review, idle);
        preview.held_back = preview.held_back.or(Some(due).filter(|due| !due.steps.is_empty()));
        (preview.brings, preview.next) = Default::default();
    }
    if let Some(next) = preview.next.take() {
        installation.view.store().stash(&installation.name, &next);
    }
    Ok(preview)
}

/// The plan of an installation that is, or is taken to be, deleted.
pub async fn forecast(installation: &Installation) -> Result<UninstallPlan> {
    Ok(rehearsal::Rehearsal::new(installation, None).run().await?.uninstall.unwrap_or_default())
}
