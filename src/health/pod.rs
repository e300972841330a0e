//! Why a pod does not run, in its own words.

use super::condition;
use crate::{manifest::Json, problem::clip};
use serde_json::Value;

/// `None` if the pod names no trouble. A container that has crashed comes with its exit code, and the way to its log.
pub fn pod_trouble(pod: &Value) -> Option<String> {
    let metadata = &pod["metadata"];
    let name = metadata["name"].text();
    let is_waiting =
        |container: &&Value| !["", "PodInitializing"].contains(&container["state"]["waiting"]["reason"].text());
    let crashed = |state: &Value| state["terminated"]["exitCode"].as_i64().filter(|code| *code != 0);
    let is_down = |container: &&Value| container["ready"] != true && crashed(&container["lastState"]).is_some();
    let unscheduled = condition(pod, "PodScheduled");
    let troubled = containers(pod)
        .find(is_waiting)
        .or_else(|| containers(pod).find(|container| crashed(&container["state"]).is_some()));
    let Some(container) = troubled.or_else(|| containers(pod).find(is_down)) else {
        return (unscheduled["status"] == "False").then(|| format!("pod {name}: {}", in_words(unscheduled)));
    };
    let waiting = &container["state"]["waiting"];
    let (end, flag) = match container["state"].get("terminated") {
        Some(end) => (end, ""),
        None if waiting.is_null() || waiting["reason"] == "CrashLoopBackOff" => {
            (&container["lastState"]["terminated"], " --previous")
        }
        None => (&Value::Null, ""),
    };
    let Some(code) = end["exitCode"].as_i64() else { return Some(format!("pod {name}: {}", in_words(waiting))) };
    let looping = if waiting.is_null() { "" } else { "CrashLoopBackOff after " };
    let message = Some(end["message"].text().trim_end())
        .filter(|text| !text.is_empty())
        .map(|text| format!(": {}", clip(text, 600)));
    let logs = format!("kubectl -n {} logs {name} -c {}{flag}", metadata["namespace"].text(), container["name"].text());
    Some(format!(
        "pod {name}: {looping}{} with exit code {code}{} (`{logs}`)",
        end["reason"].text(),
        message.unwrap_or_default()
    ))
}

/// The name of the first container that has ended with a failure.
pub fn crashed_container(pod: &Value) -> Option<&str> {
    let has_crashed =
        |container: &&Value| container["state"]["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
    containers(pod).find(has_crashed)?["name"].as_str()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| pod["status"][list].items())
}

fn states(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).map(|container| &container["state"])
}

/// Whether a pod lacks a node or an image, which no hook can give it.
pub fn cannot_start(pod: &Value) -> bool {
    condition(pod, "PodScheduled")["status"] == "False"
        || states(pod).any(|state| state["waiting"]["reason"].text().contains("Image"))
}

pub fn is_being_created(pod: &Value) -> bool {
    let reasons = Vec::from_iter(states(pod).map(|state| state["waiting"]["reason"].text()));
    // With an init container, the kubelet gives the second reason for all.
    reasons.contains(&"ContainerCreating")
        || !reasons.is_empty() && reasons.iter().all(|reason| *reason == "PodInitializing")
}

pub fn runs_unready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] != "True" && states(pod).any(|state| state.get("running").is_some())
}

fn in_words(cause: &Value) -> String {
    match cause["message"].text().trim_end() {
        "" => cause["reason"].text().into(),
        message => format!("{}: {message}", cause["reason"].text()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_crash_gives_its_exit_code_at_every_moment_of_the_loop() {
        let end = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
        let crash = "OOMKilled with exit code 137 (`kubectl -n a logs p -c app";
        for (container, expected) in [
            (
                json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": end}),
                format!("CrashLoopBackOff after {crash} --previous`)"),
            ),
            (json!({"state": {"running": {}}, "lastState": end, "ready": false}), format!("{crash} --previous`)")),
            (json!({"state": end}), format!("{crash}`)")),
            (
                json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "gone"}}, "lastState": end}),
                "ErrImagePull: gone".into(),
            ),
            (json!({"state": {"running": {}}, "lastState": end, "ready": true}), String::new()),
        ] {
            let mut pod =
                json!({"metadata": {"namespace": "a", "name": "p"}, "status": {"containerStatuses": [container]}});
            pod["status"]["containerStatuses"][0]["name"] = "app".into();
            assert_eq!(pod_trouble(&pod).unwrap_or_default().trim_start_matches("pod p: "), expected);
        }
    }
}
