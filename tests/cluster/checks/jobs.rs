//! Checks that are Jobs, and charts' tests. `scripts/e2e` has the log of one that fails.

use super::*;

fn creations(lab: &Lab, mark: u64) -> Vec<String> {
    let changes = changes(lab, WINDLASS, mark).into_iter();
    changes.filter(|change| change.starts_with("create jobs") || change.starts_with("create pods")).collect()
}

#[test]
fn a_job_runs_after_the_post_hooks_and_before_the_prune_and_the_migration() {
    let lab = Lab::new("checkorder");
    lab.install("$", inline([crd("Widget"), deployment("app", "a:1"), blank("old")]));
    lab.apply(widget("one", json!({})));
    let post = hook(job("post", "p:1"), "post-upgrade", None);
    let upgrade = |image| {
        let fields = json!({"hooks": "Run", "checks": [job_check("smoke", image)]});
        with(inline([crd_serving("Widget", &["v2"]), deployment("app", "a:2"), post.clone()]), fields)
    };
    let plan = lab.cli("plan -f -", &lab.manifest("$", upgrade("broken")).to_string()).ok();
    let places = ["Deployment", "# post-upgrade", "# check smoke", "ConfigMap"].map(|part| plan.find(part).unwrap());
    assert!(places.is_sorted(), "{plan}");
    lab.declare("$", upgrade("broken"));
    lab.reaches(
        "$",
        "Failed CheckFailed",
        &["the check smoke (Job $/$-check-smoke) failed: BackoffLimitExceeded", "spec.checks"],
    );
    assert_eq!(creations(&lab, 0), ["create jobs post", "create jobs checkorder-check-smoke"]);
    assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!(["v1", "v2"]));
    assert!(lab.exists("cm $/old") && lab.exists("job $/$-check-smoke"));

    let mark = lab.plane.audit_end();
    lab.cli("retry $", "").ok();
    until("it has run again, alone", || creations(&lab, mark) == ["create jobs checkorder-check-smoke"]);
    lab.install("$", upgrade("s:1"));
    assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!(["v2"]));
    assert!(!lab.exists("cm $/old") && !lab.exists("job $/$-check-smoke"));
}

#[test]
fn a_failed_one_is_rolled_back_and_goes_with_the_installation() {
    let lab = Lab::new("checkback");
    lab.install("$", app("a:1", json!([job_check("smoke", "s:1")])));
    lab.declare("$", with(app("a:2", json!([job_check("smoke", "broken")])), json!({"onFailure": "Rollback"})));
    lab.reaches("$", "Failed RolledBack", &["the check smoke"]);
    assert_eq!((lab.image("$/app"), creations(&lab, 0).len()), ("a:1".into(), 2));
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn one_that_hangs_stops_no_repair_no_newer_revision_and_no_rollback_hook() {
    let mut lab = Lab::new("checkhangs");
    let release = |image, timeout| {
        let objects =
            [deployment("app", image), blank("kept"), hook(job("pre", "p:1"), "pre-upgrade,pre-rollback", None)];
        let hold = json!({"target": {"kind": "Job", "name": "$-check-smoke"}, "merge": held(json!({}))});
        let fields =
            json!({"hooks": "Run", "checks": [job_check("smoke", "s:1")], "patches": [hold], "onFailure": "Rollback"});
        with(with(inline(objects), fields), json!({"timeout": timeout}))
    };
    lab.install("$", with(release("a:1", "1h"), json!({"checks": null, "patches": null})));
    lab.declare("$", release("a:2", "1h"));
    lab.reaches("$", "Upgrading Progressing", &["the check smoke", "still running"]);
    let first = lab.uid("job $/$-check-smoke");
    lab.start();
    lab.await_passes("cm $/kept");
    assert_eq!(lab.uid("job $/$-check-smoke"), first);

    lab.declare("$", release("a:3", "1h"));
    lab.await_image("$/app", "a:3");
    until("it runs anew", || {
        lab.get("job $/$-check-smoke")["metadata"]["uid"].as_str().is_some_and(|uid| uid != first)
    });
    lab.edit("$", json!({"timeout": "3s"}));
    lab.await_image("$/app", "a:1");
    lab.reaches("$", "Failed RolledBack", &["the check smoke", "not finished after 3s"]);
}

#[test]
fn a_charts_tests_run_in_helms_order_and_only_for_a_check() {
    let (lab, repository) = (Lab::new("charttests"), Repository::start());
    let pod = |name| {
        with(with(object("v1", "Pod", name), pod_template(name, "t:1")), json!({"spec": {"restartPolicy": "Never"}}))
    };
    let last =
        with(hook(pod("a"), "test-success", None), json!({"metadata": {"annotations": {"helm.sh/hook-weight": "5"}}}));
    let objects = [
        deployment("app", "a:1"),
        last,
        hook(pod("b"), "test", Some("hook-succeeded")),
        hook(blank("b"), "test", None),
    ];
    let chart = repository.publish_objects(&lab, "1.0.0", objects);
    lab.install("$", chart.clone());
    assert!(creations(&lab, 0).is_empty());

    let checks = json!({"checks": [job_check("z", "s:1"), {"name": "tests", "helmTests": true}]});
    lab.declare("$", with(chart, checks.clone()));
    end_pod(&lab, "$/b", "Succeeded");
    end_pod(&lab, "$/a", "Failed");
    lab.reaches("$", "Failed CheckFailed", &["the check tests (Pod $/a)"]);
    assert_eq!(creations(&lab, 0), ["create jobs charttests-check-z", "create pods b", "create pods a"]);
    assert!(lab.exists("cm $/b") && !lab.exists("pod $/b"));

    lab.install("$", with(repository.publish_objects(&lab, "2.0.0", [deployment("app", "a:2")]), checks));
    lab.await_event("$", "CheckSkipped", "the chart renders no test");
}

#[test]
fn a_scoped_account_runs_no_job_that_it_could_not_create() {
    let lab = Lab::new("checkrights");
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(object("v1", "ServiceAccount", "$/installer"));
    lab.apply(role("$/installer", json!([rule("apps", &["*"], &["*"])])));
    lab.apply(binding("$/installer", "Role", "installer", "$/installer"));
    lab.declare("$", scoped(app("a:1", json!([job_check("smoke", "s:1")]))));
    lab.reaches("$", "Installing Forbidden", &["create jobs.batch \"$-check-smoke\""]);
    assert_eq!(lab.owned_by("$"), [""; 0]);
}
