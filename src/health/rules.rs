//! Judging an object by the rules in `spec.health`.

use super::{Health, condition};
use crate::{
    api::HealthRule,
    manifest::{Class, Json, ObjectId},
    problem::clip,
};
use serde_json::Value;

const MAX_MESSAGE: usize = 1000;

/// The rules that are for one object.
pub struct Rules<'r> {
    id: &'r ObjectId,
    matching: Vec<&'r HealthRule>,
}

impl<'r> Rules<'r> {
    pub fn of(id: &'r ObjectId, all: &'r [HealthRule]) -> Self {
        Self { id, matching: all.iter().filter(|rule| id.matches(&rule.target)).collect() }
    }

    /// Whether the object is ready once it exists.
    pub fn skips(&self) -> bool {
        self.matching.iter().any(|rule| rule.skip)
    }

    /// Whether the object has to be read to be judged.
    pub fn apply(&self) -> bool {
        !self.matching.is_empty() && !self.skips()
    }

    pub fn judge(&self, object: &Value) -> Health {
        let lack = |rule: &&HealthRule| self.lack(rule, object);
        let outdated = || is_outdated(object, &object["status"]).then(|| OUTDATED.to_owned());
        let why = if self.apply() { self.matching.iter().find_map(lack).or_else(outdated) } else { None };
        why.map_or(Health::Ready, |why| Health::Waiting(clip(&why, MAX_MESSAGE)))
    }

    /// The health of a user's resource: by the rules, or else by its `Ready` condition. `None` if that is open, or is skipped.
    pub fn judge_users(&self, object: &Value) -> Option<Health> {
        // An edit that its controller has yet to see is no regression.
        let lack = match self.apply() {
            true => self.matching.iter().filter_map(|rule| self.lack(rule, object)).find(|why| why != OUTDATED),
            false => lack_of_condition(object, "Ready", None).filter(|why| why != OUTDATED),
        };
        (!self.skips() && !is_at_work(object)).then(|| lack.map_or(Health::Ready, Health::Waiting))
    }

    /// Whether a user's resource tells of its health at all.
    pub fn can_judge(&self, object: &Value) -> bool {
        self.apply() || !condition(object, "Ready").is_null()
    }

    fn lack(&self, rule: &HealthRule, object: &Value) -> Option<String> {
        match (&rule.condition, &rule.field) {
            (Some(name), _) => lack_of_condition(object, name, rule.equals.as_ref()),
            (None, Some(pointer)) => self.lack_of_field(object, pointer, rule.equals.as_ref()),
            (None, None) => None,
        }
    }

    fn lack_of_field(&self, object: &Value, pointer: &str, expected: Option<&Value>) -> Option<String> {
        let found = object.pointer(pointer).unwrap_or(&Value::Null);
        let holds = match expected {
            Some(expected) => !found.is_null() && as_text(found) == as_text(expected),
            None => !["null", "", "[]", "{}", "false"].contains(&as_text(found).as_str()),
        };
        let state = match expected {
            _ if holds => return None,
            _ if found.is_null() => "is not set".into(),
            _ if self.id.class() == Class::Secret => "has another value".into(),
            Some(expected) => format!("is {}, not {}", clip(&as_text(found), 200), as_text(expected)),
            None => format!("is {found}"),
        };
        Some(match own_words(object) {
            Some(words) => format!("{pointer} {state}: {words}"),
            None => format!("{pointer} {state}"),
        })
    }
}

const OUTDATED: &str = "its controller has not seen its latest spec yet";

/// Whether a status or a condition says that it describes an earlier spec.
fn is_outdated(object: &Value, report: &Value) -> bool {
    let generations = report["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, latest)| observed < latest)
}

/// Such an object may be waiting for this very upgrade, as the Flux Kustomization does that has applied it.
fn is_at_work(object: &Value) -> bool {
    condition(object, "Reconciling")["status"] == "True" && condition(object, "Ready")["reason"] == "Progressing"
}

fn lack_of_condition(object: &Value, name: &str, expected: Option<&Value>) -> Option<String> {
    // YAML reads an unquoted False as a boolean.
    let (found, expected) = (condition(object, name), expected.map_or("True".into(), as_text));
    if found.is_null() {
        return Some(format!("it has no condition {name} yet"));
    }
    let status = as_text(&found["status"]);
    if status.eq_ignore_ascii_case(&expected) {
        return is_outdated(object, found).then(|| OUTDATED.into());
    }
    let reason = found["reason"].as_str().map(|reason| format!(" ({reason})")).unwrap_or_default();
    Some(match found["message"].text() {
        "" => format!("{name} is {status}{reason}"),
        message => format!("{name} is {status}{reason}: {message}"),
    })
}

/// What a resource's status says about its state, where it has the usual fields for that.
fn own_words(object: &Value) -> Option<&str> {
    let status = &object["status"];
    let unmet = status["conditions"].items().iter().filter(|condition| condition["status"] == "False");
    let places = [&status["message"], &status["reason"]].into_iter().chain(unmet.map(|unmet| &unmet["message"]));
    places.map(Json::text).find(|words| !words.is_empty())
}

/// So that `3` and `"3"` mean the same.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::yaml::value;
    use serde_json::json;

    fn judge(kind: &str, rules: &str, object: Value) -> Option<String> {
        let mut rules = value(&format!("[{rules}]"));
        rules.items_mut("").iter_mut().for_each(|rule| rule["target"] = json!({"kind": kind}));
        let (id, rules) = (ObjectId::new("", kind, "a", "b"), serde_json::from_value::<Vec<_>>(rules).unwrap());
        Rules::of(&id, &rules).judge(&object).why().map(String::from)
    }

    #[test]
    fn an_object_is_ready_once_every_rule_holds_for_its_latest_spec() {
        let (ready, healthy) = ("{condition: Ready}", "{field: /status/phase, equals: Healthy}");
        for (rules, status, expected) in [
            (ready, "conditions: [{type: Ready, status: 'True'}]", None),
            (ready, "null", Some("it has no condition Ready yet")),
            (
                ready,
                "conditions: [{type: Ready, status: 'False', reason: NoIssuer, message: none found}]",
                Some("Ready is False (NoIssuer): none found"),
            ),
            (ready, "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]", Some(OUTDATED)),
            ("{condition: Bad, equals: false}", "conditions: [{type: Bad, status: 'False'}]", None),
            (healthy, "{phase: Healthy, observedGeneration: 2}", None),
            (healthy, "{phase: Healthy, observedGeneration: 1}", Some(OUTDATED)),
            (healthy, "{phase: Sick, message: no disk}", Some("/status/phase is Sick, not Healthy: no disk")),
            (&format!("{healthy}, {ready}"), "phase: Healthy", Some("it has no condition Ready yet")),
            (&format!("{healthy}, {{skip: true}}"), "null", None),
            ("{field: /status/count, equals: '3'}", "count: 3", None),
            ("{field: /status/ingress}", "ingress: []", Some("/status/ingress is []")),
            ("{field: /status/ingress}", "ingress: [1]", None),
        ] {
            let object = json!({"metadata": {"generation": 2}, "status": value(status)});
            assert_eq!(judge("Widget", rules, object.clone()).as_deref(), expected, "{object}");
        }
    }

    #[test]
    fn a_secrets_value_is_not_quoted() {
        let why = judge("Secret", "{field: /data/key, equals: a}", json!({"data": {"key": "hunter2"}}));
        assert_eq!(why.as_deref(), Some("/data/key has another value"));
    }
}
