//! What a tool's changes mean for users' data. It has none of Windlass's care, so a deletion takes all with it.

use super::setting::Setting;
use crate::{
    api::{Finding, Reason, Severity},
    cluster::{Purpose, Tripwires},
    crd::{data_check::DataCheck, population::Population, transition},
    install::Review,
    manifest::{Class, Json, ObjectId, crd::Crd, made_up::Place},
    problem::{Problem, Result, some_of},
    unchecked::Question,
};
use serde_json::Value;
use std::collections::BTreeSet;

/// The release's own objects that it rewrites or deletes, whatever becomes of their CRD.
pub type Rewritten = BTreeSet<ObjectId>;

impl Setting<'_> {
    pub async fn judge_crd_change(&self, live: Crd<'_>, desired: Crd<'_>, rewritten: &Rewritten, review: &mut Review) {
        let check = DataCheck {
            identity: self.own,
            counting: Purpose::Instances,
            maker: self.maker,
            live,
            desired,
            skip: &|id, _| rewritten.contains(id),
            passed: &Default::default(),
            turns: &self.cluster.data_checks,
            activity: &Default::default(),
            tripwires: &Tripwires::new(Default::default()),
            onlooker: None,
        };
        let findings = check.before_the_revision().await;
        self.add(findings, live.name(), review);
    }

    pub async fn judge_deletion(&self, id: &ObjectId, live: &Value, rewritten: &Rewritten, review: &mut Review) {
        let loss = match id.class() {
            Class::Crd => {
                let counted = Population::of(self.own, Purpose::Instances, Crd(live), |id, _| !rewritten.contains(id));
                counted.await.map(|objects| (objects.count > 0).then(|| format!("deleting it erases {objects}")))
            }
            Class::Namespace => Ok(Some("deleting it erases all that is in it".into())),
            Class::Volume if live["status"]["phase"] == "Bound" => Ok(Some("it is bound, and would be deleted".into())),
            _ => Ok(None),
        };
        self.add(loss.map(|loss| Vec::from_iter(loss.map(|loss| Finding::error(id, "", &loss)))), &id.name, review);
    }

    fn add(&self, findings: Result<Vec<Finding>>, crd: &str, review: &mut Review) {
        match findings {
            Ok(findings) => review.findings.extend(findings),
            Err(problem) if self.notes.unchecked.excuses_problem(&problem, Question::StoredObjects, crd) => {}
            // The tool would go ahead.
            Err(problem) => review.unchecked.push(format!("whether stored objects are harmed: {problem}")),
        }
    }
}

/// The API server's own rule, for a plan that may not ask it.
pub fn dropped_stored_version(live: Crd, desired: Crd) -> Option<Problem> {
    let version = live.stored().find(|version| desired.version(version).is_none())?;
    let why = format!("it drops {version}, which is among its storedVersions, so the API server would refuse it");
    Some(Problem::new(Reason::UnsafeCRDChange, why))
}

/// How a CRD that the tool leaves alone falls short of the chart's copy.
pub fn shortfall(live: Option<&Value>, copy: Crd) -> Option<String> {
    let Some(live) = live else { return Some("the cluster lacks it".into()) };
    transition::first_uncovered(Crd(live), copy).map(|lacked| format!("the cluster's copy lacks {lacked}"))
}

/// A chart that makes up a password at each render replaces the one that is in use.
pub fn replaced_values(id: &ObjectId, live: &Value, after: &Value, made_up: &[Place]) -> Option<Finding> {
    let is_replaced = |key: &&str| live["data"].get(key).is_some_and(|old| old.text() != after["data"][key].text());
    let places = made_up.iter().filter(|place| id.class() == Class::Secret && place.object.name == id.name);
    let keys = BTreeSet::from_iter(places.filter_map(Place::key).filter(is_replaced));
    let message = format!("the chart makes up new values for {}", some_of(&keys, 5, ", "));
    (!keys.is_empty()).then(|| Finding { severity: Severity::Warning, ..Finding::error(id, "", &message) })
}
