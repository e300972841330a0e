//! The step of one object: the tool's treatment of it, tried as a dry run and judged by the stored objects.

use super::{
    harm,
    render::{learn_held, names_in},
    setting::{Facts, Setting, version_of},
    tool::{Treatment, Wanted, Write},
};
use crate::{
    api::{Finding, Reason, Severity, StepAction},
    apply::diff,
    cluster::{Client, Detail, Error, ErrorKind, Path, Purpose},
    crd::{data_check, schema},
    install::{PlannedStep, Review, plan::permissions},
    manifest::{Class, Declared, Json, ObjectId, Resource, kinds::crd::Crd},
    problem::{Problem, Result},
    runtime::concurrently,
    unchecked::Question,
};
use serde_json::Value;
use std::collections::BTreeMap;

/// Validation is the same in every namespace, and this one always exists.
const STAND_IN_NAMESPACE: &str = "default";

/// One object's part of the plan, and the object as it is now if that grants rights.
#[derive(Default)]
pub struct Part {
    pub review: Review,
    pub granting: Option<(ObjectId, Value)>,
}

impl Setting<'_> {
    /// The outer `None` means that the object may not be read.
    async fn read(&self, object: &Wanted) -> Result<Option<Option<Value>>> {
        let Some(resource) = &object.resource else { return Ok(Some(None)) };
        match self.own.client(Purpose::Observe).await?.get(&Path::of(resource, &object.id), Detail::Full).await {
            Err(error) if self.notes.unchecked.excuses(&error, Question::Content, &object.id) => Ok(None),
            read => Ok(Some(read.map_err(|error| error.about(&object.id))?)),
        }
    }

    /// What a Secret holds now may also be in a field that the new release drops, and no values tell of that.
    pub async fn learn_live_secrets(&self, objects: Vec<&Wanted>) -> Result<()> {
        let names = names_in(objects.iter().map(|object| &object.body));
        let secrets = BTreeMap::from_iter(
            objects.into_iter().filter(|one| one.id.class() == Class::Secret).map(|one| (&one.id, one)),
        );
        for live in concurrently(secrets.values().map(|secret| self.read(secret)).collect()).await {
            learn_held(&self.notes.secrets, &live?.flatten(), &names);
        }
        Ok(())
    }

    pub async fn plan(&self, object: &Wanted, facts: &Facts<'_>) -> Result<Part> {
        let (id, mut review) = (&object.id, Review::default());
        let Some(live) = self.read(object).await? else {
            return Ok(Part { review: Review { is_partial: true, ..review }, granting: None });
        };
        let step = |action, note: &str| PlannedStep::new(id, action, Some(note.into()));
        match self.tool.treat(object, facts.old.get(id).map(|old| &old.body), live.as_ref()) {
            Treatment::Ignore => return Ok(Part::default()),
            Treatment::Refuse(problem) => review.problems.push(problem.about(id)),
            Treatment::Leave(why) => {
                if let Some(shortfall) = harm::shortfall(live.as_ref(), Crd(&object.body)) {
                    review.steps.push(step(StepAction::Keep, why));
                    review.findings.push(Finding::warning(id, &shortfall));
                }
            }
            Treatment::Recreate(why) => {
                review.steps.push(step(StepAction::Replace, why));
                self.judge_deletion(id, live.as_ref().unwrap_or(&Value::Null), facts, &mut review).await;
            }
            Treatment::Hook { runs, deletes_first } => {
                let run = |(moment, phase): (_, String)| PlannedStep {
                    moment: Some(moment),
                    ..step(StepAction::Hook, &phase)
                };
                review.steps.extend(runs.into_iter().map(run));
                if let Some(live) = live.filter(|_| deletes_first) {
                    self.judge_deletion(id, &live, facts, &mut review).await;
                }
                return Ok(Part { review, granting: None });
            }
            Treatment::Write(write) => self.plan_write(object, &write, live.as_ref(), facts, &mut review).await?,
        }
        Ok(Part { review, granting: live.filter(|_| permissions::is_rbac(id)).map(|live| (id.clone(), live)) })
    }

    async fn plan_write(
        &self,
        object: &Wanted,
        write: &Write,
        live: Option<&Value>,
        facts: &Facts<'_>,
        review: &mut Review,
    ) -> Result<()> {
        let (id, secrets) = (&object.id, &self.notes.secrets);
        let (after, mut refusal) = self.try_write(object, write, live, facts).await?;
        let mut step = PlannedStep::new(id, StepAction::Create, None);
        if let Some(live) = live {
            let after = after.unwrap_or_else(|| write.estimate(live));
            step.action = if write.adopts { StepAction::Adopt } else { StepAction::Update };
            step.changes = diff::between(id, live, &after, secrets);
            review.findings.extend(harm::shared_with_release(id, live).filter(|_| write.adopts));
            review.findings.extend(harm::replaced_values(id, live, &after, facts.made_up));
            if write.may_recreate && refusal.take_if(|problem| problem.reason == Reason::InvalidManifest).is_some() {
                (step.action, step.note) = (StepAction::Replace, Some("it has Force=true".into()));
                self.judge_deletion(id, live, facts, review).await;
            } else if id.class() == Class::Crd && !step.changes.is_empty() {
                refusal = harm::dropped_stored_version(Crd(live), Crd(&after)).or(refusal);
                if refusal.is_none() {
                    self.judge_crd_change(Crd(live), Crd(&after), facts, review).await;
                }
            }
        } else {
            step.changes = diff::created(id, &object.body, secrets);
        }
        if let Some(Problem { reason, message }) = &refusal {
            step.note = Some("the API server would refuse it".into());
            review.problems.push(Problem::new(*reason, format!("it would stop halfway, at {id}: {message}")));
        }
        review.steps.extend(
            (step.action != StepAction::Update || !step.changes.is_empty() || refusal.is_some()).then_some(step),
        );
        Ok(())
    }

    /// The API server's answer, if it can give one by now, or its refusal.
    async fn try_write(
        &self,
        object: &Wanted,
        write: &Write,
        live: Option<&Value>,
        facts: &Facts<'_>,
    ) -> Result<(Option<Value>, Option<Problem>)> {
        let id = &object.id;
        if let Some(crd) = own_crd(object, facts) {
            let (mut body, version) = (write.body.clone(), version_of(&write.body));
            if !write.method.is_server_side() {
                schema::remove_unknown(&mut body, crd.schema(version), "", &mut Vec::new());
            }
            let declared = Declared::new(&body, None);
            return Ok((
                None,
                data_check::validate_declared(self.own, self.maker, crd, version, &[&declared]).await?.pop(),
            ));
        }
        let Some(resource) = &object.resource else { return Ok((None, None)) };
        let client = self.writer.client(Purpose::Manage).await?.managing_as(self.tool.start().manager).dry_run();
        let error = match write.attempt(&client, resource, live).await {
            Ok(after) => return Ok((Some(after), None)),
            Err(error) if error.kind() == ErrorKind::NotFound && live.is_none() && self.brings_namespace(id, facts) => {
                return Ok((None, try_elsewhere(&client, resource, write).await.map(Problem::from)));
            }
            Err(error) => error,
        };
        let is_cured = match error.kind() {
            ErrorKind::AccountMissing => true,
            ErrorKind::NotFound => {
                id.class() == Class::Binding && facts.new.contains(&permissions::role_of(id, &write.body))
            }
            _ => self.writer.account().is_none() && self.notes.unchecked.excuses(&error, Question::Write, id),
        };
        if error.is_unreachable() {
            return Err(error.about(id).into());
        }
        Ok((None, (!is_cured).then(|| error.into())))
    }

    fn brings_namespace(&self, id: &ObjectId, facts: &Facts) -> bool {
        facts.new.contains(&ObjectId::new("", "Namespace", "", &id.namespace))
            || self.tool.start().creates_namespace && id.namespace == self.release.namespace
    }

    pub async fn plan_removal(&self, old: &Wanted, facts: &Facts<'_>) -> Result<Part> {
        let (id, mut review) = (&old.id, Review::default());
        let Some(live) = self.read(old).await? else {
            review.steps.push(PlannedStep::new(id, StepAction::Delete, Some("unless it is marked to stay".into())));
            return Ok(Part { review, granting: None });
        };
        let Some(live) = live else { return Ok(Part::default()) };
        if let Some(why) = self.tool.spares(id, &old.body, &live) {
            review.steps.push(PlannedStep::new(id, StepAction::Keep, Some(why.into())));
            return Ok(Part { review, granting: None });
        }
        self.judge_deletion(id, &live, facts, &mut review).await;
        if !self.tool.start().prunes {
            review.steps.push(PlannedStep::new(
                id,
                StepAction::Keep,
                Some("it stays until a sync with pruning".into()),
            ));
            review.findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
            return Ok(Part { review, granting: None });
        }
        review.steps.push(PlannedStep::new(id, StepAction::Delete, None));
        Ok(Part { review, granting: permissions::is_rbac(id).then(|| (id.clone(), live)) })
    }
}

/// An object's CRD, if the release creates or changes that, so that no dry run can judge the object.
pub fn own_crd<'f>(object: &Wanted, facts: &'f Facts) -> Option<Crd<'f>> {
    let defines = |crd: &Crd| (crd.group(), crd.kind()) == (&*object.id.group, &*object.id.kind);
    facts.changed_crds.values().map(Crd).find(defines).filter(|crd| crd.serves(version_of(&object.body)))
}

/// In a stand-in for a namespace that does not exist yet, only the object's shape can be judged.
async fn try_elsewhere(client: &Client, resource: &Resource, write: &Write) -> Option<Error> {
    let mut body = write.body.clone();
    body.put(&["metadata", "namespace"], STAND_IN_NAMESPACE);
    let validation = if write.method.is_server_side() { "Strict" } else { "" };
    let collection = Path::within(resource, STAND_IN_NAMESPACE).with("fieldValidation", validation);
    client.create(&collection, body).await.err().filter(Error::is_invalid)
}
