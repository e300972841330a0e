//! What a tool's changes mean for users' data. It has none of Windlass's care, so a deletion takes all with it.

use super::{
    setting::{Facts, Setting},
    tool::Wanted,
};
use crate::{
    api::{Finding, Reason},
    apply,
    cluster::{Purpose, Tripwires},
    crd::{data_check::DataCheck, population::Population, transition},
    install::Review,
    manifest::{
        Class, HelmMarks, Json, ObjectId,
        kinds::crd::Crd,
        marks::data,
        rendered::{hook, made_up::Place},
    },
    problem::{Problem, Result, some_of},
    unchecked::Question,
};
use serde_json::Value;
use std::collections::BTreeSet;

impl Setting<'_> {
    /// Whether the release drops one of its own objects and deletes it, whatever becomes of the object's CRD.
    fn deletes(&self, id: &ObjectId, live: &Value, facts: &Facts) -> bool {
        let goes = |old: &Wanted| self.tool.spares(id, &old.body, live).is_none();
        !facts.new.contains(id) && facts.old.get(id).is_some_and(goes)
    }

    pub async fn judge_crd_change(&self, live: Crd<'_>, desired: Crd<'_>, facts: &Facts<'_>, review: &mut Review) {
        let check = DataCheck {
            identity: self.own,
            counting: Purpose::Instances,
            maker: self.maker,
            live,
            desired,
            skip: &|id, live| facts.rewritten.contains(id) || self.tool.start().prunes && self.deletes(id, live, facts),
            passed: &Default::default(),
            turns: &self.cluster.data_checks,
            activity: &Default::default(),
            tripwires: &Tripwires::new(Default::default()),
            onlooker: None,
        };
        let findings = check.before_the_revision().await;
        self.add(findings, live.name(), review);
    }

    pub async fn judge_deletion(&self, id: &ObjectId, live: &Value, facts: &Facts<'_>, review: &mut Review) {
        let loss = |loss: &str| vec![Finding::error(id, "", loss)];
        let findings = match id.class() {
            Class::Crd => {
                let counts = |id: &ObjectId, live: &Value| !self.deletes(id, live, facts);
                let counted = Population::of(self.own, Purpose::Instances, Crd(live), counts).await;
                counted.map(|all| if all.count > 0 { loss(&format!("deleting it erases {all}")) } else { vec![] })
            }
            Class::Namespace => Ok(loss("deleting it erases all that is in it")),
            Class::Volume if live["status"]["phase"] == "Bound" => Ok(loss("it is bound, and would be deleted")),
            Class::Secret if hook::annotation(live).is_none() && data::why(id, live).is_some() => {
                Ok(vec![Finding::warning(id, "its values would be gone")])
            }
            Class::Custom => {
                let owns = self.owns_data(id, live).await;
                owns.map(|owns| if owns { loss("it owns data, which would be deleted with it") } else { vec![] })
            }
            _ => Ok(vec![]),
        };
        self.add(findings, &id.name, review);
    }

    async fn owns_data(&self, id: &ObjectId, live: &Value) -> Result<bool> {
        let mut taken = self.censuses.lock().await;
        if !taken.contains_key(id.namespace.as_str()) {
            let census = self.cluster.census(&self.own.client(Purpose::Observe).await?, &id.namespace).await?;
            taken.insert(id.namespace.to_string(), census);
        }
        Ok(apply::owns_data(&taken[id.namespace.as_str()], live["metadata"]["uid"].text()))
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

/// Taking an object over does not take it out of the record of the release that has it, as after renaming a HelmRelease.
pub fn shared_with_release(id: &ObjectId, live: &Value) -> Option<Finding> {
    let holds_data = matches!(id.class(), Class::Crd | Class::Namespace | Class::Volume);
    let HelmMarks { name, namespace } =
        HelmMarks::on(live).filter(|_| holds_data && !data::helm_uninstall_keeps(live))?;
    let message = format!("an uninstall of the release {namespace}/{name}, which has it now, would still delete it");
    Some(Finding::warning(id, &message))
}

/// A chart that makes up a password at each render replaces the one that is in use.
pub fn replaced_values(id: &ObjectId, live: &Value, after: &Value, made_up: &[Place]) -> Option<Finding> {
    let is_replaced = |key: &&str| live["data"].get(key).is_some_and(|old| old.text() != after["data"][key].text());
    let places = made_up.iter().filter(|place| id.class() == Class::Secret && place.object.name == id.name);
    let keys = BTreeSet::from_iter(places.filter_map(Place::key).filter(is_replaced));
    let message = format!("the chart makes up new values for {}", some_of(&keys, 5, ", "));
    (!keys.is_empty()).then(|| Finding::warning(id, &message))
}
