//! Each manifest of the manual, and each part of one, is one that an API server takes.

use super::blocks;
use crate::support::*;
use std::process::Command;

/// `None` for an example that is no Kubernetes object, or that another test runs.
fn whole(example: Value) -> Option<Value> {
    let installation = |spec: Value| {
        let chart = json!({"repository": "https://example.com", "chart": "a", "version": "1.0.0"});
        let base = json!({"namespace": "a", "sources": [{"helm": with(chart, spec.get("helm").cloned().unwrap_or(json!({})))}]});
        with(
            object("windlass.dev/v1", "ControllerInstallation", "a"),
            json!({"spec": with(base, spec["spec"].as_object().map_or(json!({}), |spec| json!(spec)))}),
        )
    };
    match example.as_object().unwrap().keys().next().unwrap().as_str() {
        "apiVersion" => Some(example).filter(|object| object["kind"] != "Application"),
        "spec" | "helm" => Some(installation(example)),
        "components" => {
            let component = text(&example["components"][0]).strip_prefix("../windlass/").unwrap();
            assert!(project(component).join("kustomization.yaml").exists());
            None
        }
        "jobs" => {
            let linters = run(Command::new(project("scripts/tools")).arg("lint"), "").ok();
            let [actionlint, shellcheck] =
                ["actionlint", "shellcheck"].map(|name| format!("{}/{name}", linters.trim()));
            run(Command::new(actionlint).args(["-shellcheck", &shellcheck, "-"]), example.to_string()).ok();
            None
        }
        other => panic!("no test reads an example that starts with {other}"),
    }
}

#[test]
fn an_api_server_takes_each_manifest() {
    let api = Api { plane: Plane::start(), id: String::new() };
    let flux = documents(&run(tool("flux").args(["install", "--export"]), "").ok());
    let is_needed =
        |object: &Value| object["kind"] == "Namespace" || object["spec"]["names"]["kind"] == "Kustomization";
    api.plane.kubectl(&["create", "-f", "-"], &stream(flux.into_iter().filter(is_needed))).ok();
    until("Flux's kind is served", || api.plane.kubectl(&["get", "kustomizations"], "").code == 0);
    for (page, block) in blocks("yaml") {
        for object in documents(&block).into_iter().filter_map(whole) {
            let tried =
                api.plane.kubectl(&["create", "--dry-run=server", "--validate=strict", "-f", "-"], &object.to_string());
            assert_eq!(tried.code, 0, "{page}: {}", tried.stderr);
        }
    }
    for (page, block) in blocks("json") {
        assert!(serde_json::from_str::<Value>(&block).is_ok(), "{page}");
    }
}
