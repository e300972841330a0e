//! Keeping an operator's own webhook from blocking its install, its fix or its removal.

use super::{Install, failure::Failure};
use crate::{
    cluster::Error,
    manifest::{Class, Json, ObjectId, Stage},
    problem::Problem,
    store::{Entry, Inventory},
};
use serde_json::Value;
use std::time::Duration;

/// How long the installation's own webhook may refuse its configuration before it is made to fail open.
const PATIENCE: Duration = Duration::from_secs(60);

impl Install<'_> {
    /// Makes the webhooks fail open that are new, or that block the installation's own fix. Returns whether any do.
    pub(super) fn fail_open(&self, body: &mut Value, live: Option<&Value>) -> bool {
        let mut any = false;
        for hook in body.items_mut("/webhooks").iter_mut().filter(|hook| hook["failurePolicy"] != "Ignore") {
            let running =
                live.and_then(|live| live["webhooks"].items().iter().find(|twin| twin["name"] == hook["name"]));
            if running.is_none_or(|running| running["failurePolicy"] == "Ignore")
                || self.remembered().opened.contains(hook["name"].text())
            {
                hook.put(&["failurePolicy"], "Ignore");
                any = true;
            }
        }
        any
    }

    /// Lets a refusal by the installation's own broken webhook wait for the workloads, or opens the webhook if they
    /// cannot come up without the refused object.
    pub(super) fn defer(
        &self,
        failure: Failure,
        entry: &Entry,
        inventory: &Inventory,
        may_wait: bool,
    ) -> Option<Problem> {
        let Failure::Refused(error) = &failure else { return Some(failure.about(&entry.id)) };
        if !is_own_webhook(error, inventory.entries.iter().map(|entry| &entry.id)) {
            return Some(failure.about(&entry.id));
        }
        let overdue =
            inventory.current.as_ref().is_some_and(|current| current.age() > PATIENCE.min(self.spec.timeout() / 2));
        let blocks_fix =
            Stage::of(entry.id.class()) == Stage::Workloads || entry.id.class() != Class::Custom && overdue;
        if blocks_fix && !self.open_webhook(error, &entry.id) {
            let problem = failure.about(&entry.id);
            let hint = "if the operator registered this webhook itself, delete that configuration";
            return Some(Problem::new(problem.reason, format!("{problem}; {hint}")));
        }
        (!may_wait).then(|| failure.about(&entry.id))
    }

    /// Returns whether the webhook that caused `error` was not yet due to fail open.
    pub(super) fn open_webhook(&self, error: &Error, blocked: &ObjectId) -> bool {
        let Some(name) = error.failed_webhook().filter(|name| self.remembered().opened.insert((*name).to_owned()))
        else {
            return false;
        };
        self.warn(
            "WebhookOpened",
            format!(
                "webhook {name} is down and blocks {blocked}, so, if declared, it fails open until the workloads are up"
            ),
        );
        self.memory.trigger.wake();
        true
    }
}

/// Whether a request failed because a webhook behind one of these Services is down.
pub(super) fn is_own_webhook<'i>(error: &Error, objects: impl Iterator<Item = &'i ObjectId>) -> bool {
    let mut services = objects.filter(|id| id.class() == Class::Service);
    services.any(|id| error.is_caused_by(id))
}
