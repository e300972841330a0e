//! Checking one object of a revision against the cluster, changing nothing.

use super::{
    Install,
    claim::is_privileged,
    crds::change_key,
    path_of,
    preflight::{Checking, PlannedStep},
    webhooks::is_own_webhook,
};
use crate::{
    api::{Action, Finding, Reason, Severity},
    apply::{
        diff,
        ownership::Claim,
        patches::{conversion_patch, namespace_patch, strategy_patch},
        removal,
    },
    cluster::{Detail, Error, ErrorKind, Seen},
    crd::transition,
    manifest::{Class, Declared, Injection, Json, ObjectId, crd::Crd},
    problem::{Problem, Result},
    store::Entry,
};
use serde_json::Value;

/// What the check of one object found.
pub(super) struct Outcome {
    pub entry: Entry,
    pub step: Option<PlannedStep>,
    pub findings: Vec<Finding>,
    pub unlisted: bool,
}

impl Install<'_> {
    /// `crd_step` is what the revision does to the CRD of a custom resource.
    pub(super) async fn check_object(
        &self,
        declared: &Declared,
        entry: Entry,
        checking: &Checking<'_>,
        crd_step: Option<Action>,
    ) -> Result<Outcome> {
        let id = &declared.id;
        let mut outcome = Outcome { entry, step: None, findings: Vec::new(), unlisted: false };
        let namespace_missing = checking.namespaces.get(&id.namespace).is_some_and(Option::is_none);
        let mut checked_creation = crd_step.is_some();
        let live = match id.class() {
            Class::Namespace => checking.namespaces.get(&id.name).cloned().flatten(),
            _ if namespace_missing || crd_step == Some(Action::Create) => None,
            Class::Custom => self.read_custom(&outcome.entry).await?,
            _ => match self.seen(&outcome.entry).await? {
                Some(seen)
                    if seen.digest == Some(declared.digest)
                        && seen.managed
                        && !seen.deleting
                        && (id.class() != Class::Crd || !seen.owners.is_empty()) =>
                {
                    let claim = self.claim(&outcome.entry, declared.digest, Some(&seen), false)?;
                    return Ok(self.conclude(outcome, claim, Some(&seen), checking));
                }
                // The dry run of a creation also tells whether the object exists.
                None if declared.injection != Some(Injection::CopiedSecret)
                    && self.dry_run_creation(declared, &outcome.entry, checking, false).await? =>
                {
                    checked_creation = true;
                    None
                }
                _ => {
                    self.read(
                        self.actor_for(outcome.entry.privileged || id.class() == Class::Crd).await?,
                        &outcome.entry,
                    )
                    .await?
                }
            },
        };
        let seen = live.as_ref().map(|live| Seen::of(id, live));
        outcome.entry.borrowed = seen.as_ref().is_some_and(|seen| self.borrows(&outcome.entry, declared, seen));
        if outcome.entry.borrowed {
            return Ok(outcome);
        }
        let claim = self.claim(&outcome.entry, declared.digest, seen.as_ref(), false)?;
        let mut outcome = self.conclude(outcome, claim, seen.as_ref(), checking);
        match live {
            None if !checked_creation => {
                self.dry_run_creation(declared, &outcome.entry, checking, namespace_missing).await?;
            }
            Some(live)
                if id.class() == Class::Namespace
                    && namespace_patch(self.name, &declared.body(), &live).0.fields().next().is_some() =>
            {
                outcome.plan(Action::Update, None)
            }
            Some(live) if matches!(claim, Claim::Adopt | Claim::Change) && crd_step.is_none() => {
                self.check_update(declared, &mut outcome, &live, checking).await?
            }
            _ => {}
        }
        Ok(outcome)
    }

    fn conclude(&self, mut outcome: Outcome, claim: Claim, seen: Option<&Seen>, checking: &Checking) -> Outcome {
        let entry = &mut outcome.entry;
        outcome.unlisted =
            seen.is_some_and(|seen| seen.owned_by(self.name)) && checking.inventory.entry(&entry.id).is_none();
        entry.privileged &= is_privileged(entry, claim, seen, self.name)
            && (entry.id.class() != Class::Crd || claim == Claim::Create || entry.applied);
        if let Some(action) = claim.action() {
            outcome.plan(action, (claim == Claim::Join).then(|| "only gains this owner's label".into()));
        }
        outcome
    }

    /// Reads a custom resource at a version that is served now, which may not be the declared one.
    async fn read_custom(&self, entry: &Entry) -> Result<Option<Value>> {
        match self.served_entry(entry).await? {
            Some(served) => self.read(self.actor().await?, &served).await,
            None => Ok(None),
        }
    }

    /// Returns `false` if the object exists.
    async fn dry_run_creation(
        &self,
        declared: &Declared,
        entry: &Entry,
        checking: &Checking<'_>,
        namespace_missing: bool,
    ) -> Result<bool> {
        // In a stand-in namespace, only the object's shape and an account's rights can be judged.
        if namespace_missing && declared.routine && self.spec.service_account.is_none() {
            return Ok(true);
        }
        let mut body = self.finish(declared, self.filled(declared, None, checking.inventory).await?, None).await?;
        let mut stand_in = entry.clone();
        if namespace_missing {
            // Validation is the same in every namespace, and this one always exists.
            stand_in.id.namespace = "default".into();
            body.put(&["metadata", "namespace"], "default");
        }
        let client = self.actor_for(entry.privileged).await?.dry_run();
        match client.apply(&path_of(&stand_in), body, None, Detail::Metadata).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(namespace_missing),
            Err(error)
                if namespace_missing && {
                    use ErrorKind::*;
                    matches!(error.kind(), Forbidden | Denied | OverQuota | AccountMissing | NotFound | Refused)
                } =>
            {
                Ok(true)
            }
            Err(error) => self.excuse(error, declared, checking).map(|()| true),
        }
    }

    async fn check_update(
        &self,
        declared: &Declared,
        outcome: &mut Outcome,
        live: &Value,
        checking: &Checking<'_>,
    ) -> Result<()> {
        let id = &declared.id;
        let mut body = self.filled(declared, Some(&Seen::of(id, live)), checking.inventory).await?;
        let shown = (checking.with_diffs && id.class() == Class::Crd).then(|| body.clone());
        if id.class() == Class::Crd {
            if !self.check_crd(declared, outcome, Crd(&body), Crd(live), checking).await? {
                return Ok(());
            }
            transition::interim(Crd(live), Crd(&body)).into_iter().for_each(|interim| body = interim);
        }
        let mut body = self.finish(declared, body, Some(live)).await?;
        // These two changes take a patch of their own, which a dry run cannot precede the apply with.
        let (strategy, conversion) = (strategy_patch(&body, live), conversion_patch(&body, live));
        for (patch, field) in [(&strategy, "strategy"), (&conversion, "conversion")] {
            patch.iter().for_each(|_| body.put(&["spec", field], live["spec"][field].clone()));
        }
        let client = self.actor_for(outcome.entry.privileged).await?.dry_run();
        let detail = if checking.with_diffs { Detail::Full } else { Detail::Metadata };
        let declared_only = checking.with_diffs.then(|| body.clone());
        let after = match client.overwrite(&path_of(&outcome.entry), body, detail).await {
            Ok(after) => Some(after),
            Err(error) if error.kind() == ErrorKind::Immutable && checking.returning && id.class() == Class::Crd => {
                outcome.keep_live();
                return Ok(());
            }
            Err(error) if error.kind() == ErrorKind::Immutable => {
                let fields = error.causes().map(|cause| cause.field.as_str()).collect::<Vec<_>>().join(", ");
                if !removal::replaceable(id, live) {
                    return Err(Problem::invalid(format!(
                        "{id}: {fields} is immutable, and this object is never replaced; patch the field back, or delete the object yourself"
                    )));
                }
                outcome.plan(Action::Replace, Some(format!("{fields} is immutable")));
                outcome.entry.done = false;
                None
            }
            Err(error) => self.excuse(error, declared, checking).map(|()| None)?,
        };
        if let (Some(step), Some(declared_only)) = (&mut outcome.step, declared_only) {
            let mut after = after.unwrap_or_else(|| diff::overlaid(live, &declared_only));
            strategy.iter().chain(&conversion).for_each(|patch| json_patch::merge(&mut after, patch));
            shown.into_iter().for_each(|final_form| after["spec"]["versions"] = final_form["spec"]["versions"].clone());
            step.changes = diff::between(id, live, &after);
        }
        Ok(())
    }

    /// Returns whether the CRD is to be written.
    async fn check_crd(
        &self,
        declared: &Declared,
        outcome: &mut Outcome,
        desired: Crd<'_>,
        live: Crd<'_>,
        checking: &Checking<'_>,
    ) -> Result<bool> {
        let rewritten = |id: &ObjectId, object: &Value| match checking.revision.get(id) {
            Some(new) => {
                checking.inventory.entry(id).is_some_and(|old| old.digest.is_some_and(|old| old != new.digest))
            }
            None => self.goes_with_me(id, object, checking.inventory),
        };
        let judge = async {
            match self.defers_to_live(declared, desired, live, false).await? {
                true => Ok(None),
                false => self.check_data(&outcome.entry, live, desired, &rewritten).await.map(Some),
            }
        };
        let judged: Result<Option<Vec<Finding>>> = judge.await;
        let harmful = |findings: &Vec<Finding>| {
            findings.iter().any(|finding| finding.severity == Severity::Error)
                && !self.is_forced(checking.revision.id, checking.returning)
        };
        let cannot_go_back = match &judged {
            Ok(findings) => findings.as_ref().is_some_and(harmful),
            Err(problem) => matches!(problem.reason, Reason::UnsafeCRDChange | Reason::Conflict),
        };
        if cannot_go_back && checking.returning {
            outcome.keep_live();
            return Ok(false);
        }
        let Some(findings) = judged? else {
            outcome.plan(Action::Keep, Some("another owner's copy covers this one, and is used as it is".into()));
            return Ok(false);
        };
        if !harmful(&findings) {
            self.remembered().checked.insert(change_key(declared, live));
        }
        if let Some(step) = outcome.step.as_mut().filter(|_| transition::needs_migration(live, desired)) {
            step.note = Some(format!("its objects move to {}", desired.storage()));
        }
        outcome.findings = findings;
        Ok(true)
    }

    /// Lets a dry run's failure pass if the revision itself brings the cure.
    fn excuse(&self, error: Error, declared: &Declared, checking: &Checking) -> Result<()> {
        let id = &declared.id;
        let own_role = || {
            let body = declared.body();
            let (kind, name) = (body["roleRef"]["kind"].text(), body["roleRef"]["name"].text());
            checking
                .revision
                .get(&ObjectId::new(&id.group, kind, if kind == "Role" { &id.namespace } else { "" }, name))
                .is_some()
        };
        let services = checking
            .revision
            .objects
            .iter()
            .map(|object| &object.id)
            .chain(checking.inventory.entries.iter().map(|entry| &entry.id));
        let excused = is_own_webhook(&error, services)
            || id.class() == Class::Binding && error.is_missing() && own_role()
            || id.kind == "Pod" && error.kind() == ErrorKind::AccountMissing;
        if excused { Ok(()) } else { Err(Problem::from(error).about(id)) }
    }
}

impl Outcome {
    fn plan(&mut self, action: Action, note: Option<String>) {
        self.entry.action = Some(action);
        self.step = Some(PlannedStep { id: self.entry.id.clone(), action, note, changes: Vec::new() });
    }

    fn keep_live(&mut self) {
        self.entry.kept = true;
        self.plan(Action::Keep, Some("it cannot go back without harm, and stays as it is".into()));
    }
}
