//! `plan --from-helm` for each upgrade of each real chart, held against the real `helm upgrade`.

use super::*;

/// Returns a cell of the table for each upgrade. A chain ends where Helm fails, as the plan must have said.
fn follow(chart: &Chart, needed: Option<&Chart>, method: &str) -> Vec<String> {
    let (lab, repository) = (Lab::stopped(Plane::start_with(&["--no-webhooks"]), "real"), Repository::start());
    if let Some(needed) = needed.filter(|_| chart.needs_from.is_none()) {
        needed.upgrade(&lab.plane, &needed.versions().pop().unwrap(), &[]).ok();
    }
    let (versions, mut cells) = (chart.versions(), Vec::new());
    chart.upgrade(&lab.plane, &versions[0], &[method]).ok();
    for version in versions[1..].iter().filter(|version| chart.broken_schema.as_ref() != Some(version)) {
        chart.publish(&repository, version);
        let (release, mut command) = (format!("{}/{}", chart.namespace, chart.name), lab.client_command());
        command.args(["plan", "--from-helm", &release, "--repository", &repository.address(), "--version", version]);
        let planned = run(command.args(["--values", "-", "-o", "json"]), chart.values(version));
        let (plan, upgrade) = (first_plan(&planned.stdout), || chart.upgrade(&lab.plane, version, &[]));
        assert!(plan.is_null() || plan["unchecked"] == json!([]), "{}", plan["unchecked"]);
        if plan.is_null() || items(&plan["refusals"]).iter().any(|refusal| refusal["reason"] != "DataAtRisk") {
            let failed = upgrade();
            assert!(failed.code != 0, "Helm has managed in spite of: {}", planned.stderr);
            cells.push(format!(
                "{version} fails as foreseen: {:.200}",
                planned.stderr.lines().last().unwrap_or_default()
            ));
            break;
        }
        assert_helm_does(&lab.plane, &plan, &chart.namespace, upgrade);
        cells.push(format!("{version} ({} steps)", items(&plan["steps"]).len()));
    }
    cells
}

fn follow_all(method: &str) {
    let ((charts, chosen), mut failed) = (Chart::all(), Vec::new());
    for chart in chosen.iter().filter(|chart| chart.versions().len() > 1) {
        let needed = chart.needs.as_ref().map(|name| charts.iter().find(|other| other.name == *name).unwrap());
        let attempt = || catch_unwind(AssertUnwindSafe(|| follow(chart, needed, method)));
        // Helm can miss the end of a hook Job that is deleted at once, as those of ingress-nginx are.
        let has_missed = |why: &String| why.contains("hooks failed") && why.contains("not ready. status: Unknown");
        let mut outcome = attempt();
        for _ in 0..2 {
            if outcome.as_ref().is_err_and(|why| why.downcast_ref().is_some_and(has_missed)) {
                outcome = attempt();
            }
        }
        match outcome {
            Ok(cells) => println!("| {} | {method} | {} |", chart.name, cells.join(", ")),
            Err(_) => failed.push(&*chart.name),
        }
    }
    assert!(failed.is_empty(), "repeat the failures with WINDLASS_CHART_NAMES={}", failed.join(","));
}

#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn a_plan_is_what_helm_does_to_a_release_that_it_applies_server_side() {
    follow_all("--server-side=true");
}

/// As are all releases that Helm 3 has installed.
#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn a_plan_is_what_helm_does_to_a_release_that_it_patches() {
    follow_all("--server-side=false");
}
