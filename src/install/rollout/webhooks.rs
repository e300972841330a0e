//! Keeping an operator's own webhook from blocking its install, its fix or its removal.

use crate::{
    api::EventReason,
    apply::{Entry, Failure},
    cluster::{Error, Purpose},
    install::{installation::Installation, ledger::Ledger},
    manifest::{Class, Declared, Json, ObjectId, Revision, Stage, kinds::crd::service_of},
    problem::{Problem, Result},
    store::Inventory,
};
use jiff::Timestamp;
use serde_json::Value;
use std::{collections::BTreeSet, time::Duration};

/// How long the installation's own webhook may refuse its configuration before it is made to fail open.
const PATIENCE: Duration = Duration::from_secs(60);

/// The names of the installation's own webhooks that fail open because they block its fix.
#[derive(Default)]
pub struct Opened(pub BTreeSet<String>);

impl Opened {
    /// Opens the installation's own broken webhook if the workloads cannot come up without the refused object. Also returns
    /// whether those workloads may cure the refusal.
    pub fn after_write(&mut self, ledger: &Ledger, entry: &Entry, failure: Failure) -> (Problem, bool) {
        let Some(error) = own_webhook_error(&failure, ledger) else { return (failure.about(&entry.id), false) };
        let patience = PATIENCE.min(ledger.installation.spec().timeout() / 2);
        let overdue = ledger.current.as_ref().is_some_and(|current| current.age(Timestamp::now()) > patience);
        let blocks_fix =
            Stage::of(entry.id.class()) == Stage::Workloads || entry.id.class() != Class::Custom && overdue;
        if blocks_fix && !self.open(ledger.installation, error, &entry.id) {
            let problem = failure.about(&entry.id);
            let hint = "if the operator registered this webhook itself, delete that configuration";
            return (Problem::new(problem.reason, format!("{problem}; {hint}")), false);
        }
        (failure.about(&entry.id), true)
    }

    /// Opens the installation's own broken webhook if it has refused a deletion.
    pub fn after_removal(&mut self, ledger: &Ledger, entry: &Entry, failure: Failure) -> Problem {
        if let Some(error) = own_webhook_error(&failure, ledger) {
            self.open(ledger.installation, error, &entry.id);
        }
        failure.about(&entry.id)
    }

    /// Returns whether the webhook that caused `error` was not yet due to fail open.
    fn open(&mut self, installation: &Installation, error: &Error, blocked: &ObjectId) -> bool {
        let Some(name) = error.failed_webhook().filter(|name| self.0.insert((*name).to_owned())) else { return false };
        let message = format!(
            "webhook {name} is down and blocks {blocked}, so, if declared, it fails open until the workloads are up"
        );
        installation.engine.notes.warn(EventReason::WebhookOpened, message);
        installation.view.trigger.wake();
        true
    }
}

/// False for a webhook configuration that calls one of the revision's Services, behind which no pod is available. If that
/// were restored to fail closed, it would lock everyone out again.
pub async fn is_served(
    installation: &Installation,
    inventory: &Inventory,
    revision: &Revision,
    declared: &Declared,
) -> Result<bool> {
    let body = if declared.id.class() == Class::Webhook { declared.body() } else { Value::Null };
    let services =
        BTreeSet::from_iter(body["webhooks"].items().iter().filter_map(|hook| service_of(&hook["clientConfig"])));
    for service in services.iter().filter_map(|id| revision.get(id)) {
        let selector = service.body()["spec"]["selector"].take();
        let is_behind = |workload: &&Declared| {
            let labels = || workload.body()["spec"]["template"]["metadata"]["labels"].take();
            (&*workload.id.group, &workload.id.namespace) == ("apps", &service.id.namespace)
                && selector.is_object()
                && selector.fields().all(|(key, value)| labels()[key] == *value)
        };
        let mut available = Vec::new();
        for entry in revision.objects.iter().filter(is_behind).filter_map(|workload| inventory.entry(&workload.id)) {
            let live = installation.engine.read(Purpose::Observe, entry).await?.unwrap_or_default();
            available.push(
                ["availableReplicas", "numberAvailable"].iter().any(|count| live["status"][count].as_i64() > Some(0)),
            );
        }
        if !available.is_empty() && !available.contains(&true) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn own_webhook_error<'f>(failure: &'f Failure, inventory: &Inventory) -> Option<&'f Error> {
    let Failure::Refused(error) = failure else { return None };
    is_own_webhook(error, inventory.entries.iter().map(|entry| &entry.id)).then_some(error)
}

/// Whether a request failed because a webhook behind one of these Services is down.
pub fn is_own_webhook<'i>(error: &Error, objects: impl Iterator<Item = &'i ObjectId>) -> bool {
    objects.filter(|id| id.class() == Class::Service).any(|service| error.is_caused_by(service))
}
