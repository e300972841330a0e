//! The objects of `spec.checks`. A Job is made one more of the release's tests, and both run as hooks do.

use crate::{
    api::{Check, InstallationSpec, names},
    manifest::{Hook, HookPhase, Json, rendered::hook},
};
use serde_json::{Value, json};

fn job_name(installation: &str, check: &Check) -> String {
    names::fit(&format!("{installation}-check-{}", check.name))
}

/// A Job that has failed stays until the next run, for its log.
pub fn jobs(installation: &str, spec: &InstallationSpec) -> impl Iterator<Item = Value> {
    spec.checks.iter().filter_map(move |check| {
        let annotations = json!({hook::HOOK: "test", hook::DELETE_POLICY: "before-hook-creation,hook-succeeded"});
        let mut job = json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}});
        json_patch::merge(&mut job, check.job.as_ref()?);
        // Under OnFailure, a Job that fails takes its pod and the log with it, and no limit would fail it at the first try.
        if job["template"]["spec"]["restartPolicy"] == "OnFailure" && check.job.as_ref()?["backoffLimit"].is_null() {
            job.remove_at("", "backoffLimit");
        }
        let metadata = json!({"name": job_name(installation, check), "annotations": annotations});
        Some(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job}))
    })
}

/// Gives a test to its check, and returns that one's place in the spec.
pub fn assign(hook: &mut Hook, installation: &str, spec: &InstallationSpec) -> Option<usize> {
    let id = hook::is_test(&hook.object.body()).then_some(&hook.object.id)?;
    let has_made_it = |check: &Check| check.job.is_some() && id.is_job() && id.name == job_name(installation, check);
    let place = spec.checks.iter().position(has_made_it).or(spec.checks.iter().position(|check| check.helm_tests))?;
    hook.check = Some(spec.checks[place].name.clone());
    hook.phases.push(HookPhase::Test);
    // One that has another phase too keeps its place among the hooks of that.
    (hook.phases.len() == 1).then_some(place)
}
