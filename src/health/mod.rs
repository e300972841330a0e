//! From a live object to whether it is ready.

mod daemon_set;
mod pod;
mod rules;

pub use daemon_set::serving_revisions;
pub use pod::{cannot_start, crashed_container, is_being_created, pod_trouble, runs_unready};
pub use rules::Rules;

use crate::manifest::{Class, Json, ObjectId};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Ready,
    Waiting(String),
    /// A DaemonSet is ready if its last old pods are on nodes that are down, which only those pods can tell.
    Straggling(String),
}

impl Health {
    /// Why it is not ready.
    pub fn why(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Waiting(why) | Self::Straggling(why) => Some(why),
        }
    }
}

/// Whether readiness depends on more than existing.
pub fn has_status(id: &ObjectId) -> bool {
    matches!(id.class(), Class::Workload | Class::ApiService | Class::Crd)
}

pub fn of(id: &ObjectId, object: &Value) -> Health {
    let waiting = match (id.class(), id.kind.as_str()) {
        (Class::Crd, _) => crd(object),
        (Class::ApiService, _) => unless_true(object, "Available"),
        (Class::Workload, "Job") => job(object),
        (Class::Workload, "Pod") => unless_true(object, "Ready").filter(|_| object["status"]["phase"] != "Succeeded"),
        (Class::Workload, _) if is_unobserved(object) => Some("its rollout has not started yet".into()),
        (Class::Workload, "DaemonSet") => return daemon_set::rollout(object),
        (Class::Workload, kind) => rollout(kind, object),
        _ => None,
    };
    waiting.map_or(Health::Ready, Health::Waiting)
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    object["status"]["conditions"].items().iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn unless_true(object: &Value, name: &str) -> Option<String> {
    let condition = condition(object, name);
    match (condition["status"].text(), condition["message"].text()) {
        ("True", _) => None,
        (_, "") => Some(format!("not {name} yet")),
        (_, message) => Some(format!("not {name} ({}): {message}", condition["reason"].text())),
    }
}

fn crd(object: &Value) -> Option<String> {
    // After an update the conditions still describe the old names for a moment.
    let lagging = || {
        (object["status"]["acceptedNames"] != object["spec"]["names"]).then(|| "its names are not accepted yet".into())
    };
    unless_true(object, "NamesAccepted").or_else(|| unless_true(object, "Established")).or_else(lagging)
}

fn job(object: &Value) -> Option<String> {
    match job_completion(object) {
        Some(Completion::Failed(reason)) => Some(format!("failed ({reason})")),
        None if object["spec"]["suspend"] != true => Some("not complete yet".into()),
        _ => None,
    }
}

fn job_completion(object: &Value) -> Option<Completion> {
    let failed = condition(object, "Failed");
    if failed["status"] == "True" {
        return Some(Completion::Failed(failed["reason"].text().into()));
    }
    (condition(object, "Complete")["status"] == "True").then_some(Completion::Succeeded)
}

fn is_unobserved(object: &Value) -> bool {
    let [observed, latest] = [&object["status"]["observedGeneration"], &object["metadata"]["generation"]];
    observed.as_i64().unwrap_or(0) < latest.as_i64().unwrap_or(0)
}

fn rollout(kind: &str, object: &Value) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let (wanted, available) = (spec["replicas"].as_i64().unwrap_or(1), count("availableReplicas"));
    let updated = if kind == "ReplicaSet" { wanted } else { count("updatedReplicas") };
    let strategy = &spec["updateStrategy"];
    let held_back = if strategy["type"] == "OnDelete" {
        wanted
    } else {
        strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0)
    };
    let state = if updated < wanted - held_back {
        format!("{updated} of {wanted} pods are updated")
    } else if kind == "Deployment" && count("replicas") > updated {
        format!("{} old pods remain", count("replicas") - updated)
    } else if available < wanted {
        format!("{available} of {wanted} pods are available")
    } else {
        return None;
    };
    let failure = condition(object, "ReplicaFailure");
    Some(if failure["status"] == "True" { format!("{state}: {}", failure["message"].text()) } else { state })
}

/// How an object that runs to an end has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Completion {
    Succeeded,
    Failed(String),
}

/// `None` for a Job or Pod that still runs. Any other object has nothing to finish.
pub fn completion(id: &ObjectId, object: &Value) -> Option<Completion> {
    match (id.class(), id.kind.as_str()) {
        (Class::Workload, "Job") => job_completion(object),
        (Class::Workload, "Pod") => match object["status"]["phase"].text() {
            "Succeeded" => Some(Completion::Succeeded),
            "Failed" => Some(Completion::Failed("its phase is Failed".into())),
            _ => None,
        },
        _ => Some(Completion::Succeeded),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::yaml::value;
    use serde_json::json;

    #[test]
    fn a_workload_is_ready_once_its_rollout_is_over() {
        let done = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2});
        for (kind, spec, change, expected) in [
            ("Deployment", "{}", "{}", None),
            ("Deployment", "{}", "observedGeneration: 1", Some("its rollout has not started yet")),
            ("Deployment", "{}", "updatedReplicas: 1", Some("1 of 2 pods are updated")),
            ("Deployment", "{}", "replicas: 3", Some("1 old pods remain")),
            ("Deployment", "{}", "availableReplicas: 0", Some("0 of 2 pods are available")),
            ("StatefulSet", "updateStrategy: {type: OnDelete}", "updatedReplicas: 0", None),
            ("StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}", "updatedReplicas: 1", None),
            (
                "DaemonSet",
                "{}",
                "{desiredNumberScheduled: 3, updatedNumberScheduled: 3}",
                Some("0 of 3 pods are available"),
            ),
        ] {
            let mut object = json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": done});
            json_patch::merge(&mut object, &json!({"spec": value(spec), "status": value(change)}));
            assert_eq!(of(&ObjectId::new("apps", kind, "a", "b"), &object).why(), expected, "{object}");
        }
    }
}
