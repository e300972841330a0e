//! CRDs that the operator installs itself. The test plays that operator.

use super::*;

const POLICY: &str = "policy windlass-guard.$";

fn claiming(image: &str) -> Value {
    with(inline([deployment("app", image)]), json!({"claims": ["$.test"], "resources": {"settle": "0s"}}))
}

fn is_guarded(lab: &Lab, crd: &str) -> bool {
    let refusal = lab.send("DELETE", crd, "?dryRun=All", "json", &Value::Null).err();
    refusal.is_some_and(|refusal| refusal.contains(&lab.fill("installation $,")))
}

/// Returns the CRD's resourceVersion.
fn start_operator(lab: &Lab) -> String {
    lab.apply(crd_with_status("Widget"));
    report_widgets(lab, &["one"], true);
    lab.version(WIDGETS)
}

#[test]
fn they_are_guarded_and_hold_up_an_uninstall_but_are_never_written() {
    let mut lab = Lab::new("claimed");
    lab.declare("$", with(claiming("a:1"), json!({"claims": ["$.test", "typo.$.test"]})));
    lab.reaches("$", "Ready Installed", &["the claim $.test matches no CRD"]);
    let untouched = start_operator(&lab);
    until("only the typo is idle", || {
        let message = lab.ready("$")["conditions"][0]["message"].to_string();
        !message.contains("claim claimed.test") && message.contains("claim typo.claimed.test")
    });
    until("it is guarded", || is_guarded(&lab, WIDGETS));
    lab.delete(POLICY);
    until("it is guarded again", || lab.exists(POLICY) && is_guarded(&lab, WIDGETS));

    lab.process = None;
    lab.declare("$", with(claiming("a:1"), json!({"claims": null})));
    lab.start();
    lab.await_gone(POLICY);
    lab.install("$", claiming("a:1"));

    assert_has(&lab.cli("uninstall $ --dry-run", "").stdout, &["Keep", "the operator installed it"]);
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &["1 widgets.$.test ($/one)"]);
    assert!(lab.exists("deploy $/app"));
    lab.delete(WIDGET);
    lab.await_gone("cinst $");
    assert!(!lab.exists(POLICY) && !lab.exists("deploy $/app"));
    assert_eq!(lab.version(WIDGETS), untouched);
}

#[test]
fn their_objects_must_survive_an_upgrade_and_are_in_its_snapshot() {
    let lab = Lab::new("claimdata");
    lab.install("$", claiming("a:1"));
    start_operator(&lab);
    lab.merge_as("test", "deploy $/app", held(json!({})));
    lab.declare("$", claiming("a:2"));
    lab.await_image("$/app", "a:2");
    report_widgets(&lab, &["one"], false);
    let_run(&lab, "deploy $/app");
    assert!(lab.reaches("$", "Failed ResourcesRegressed", &["Widget $/one"])["snapshot"].is_string());

    lab.delete(WIDGET);
    lab.cli("restore $ --yes", "").ok();
    lab.cli("uninstall $ --policy Cascade --yes", "").ok();
    assert!(lab.exists(WIDGET) && !lab.exists("deploy $/app"));
}

#[test]
fn a_crd_that_a_release_leaves_to_its_operator_is_not_pruned() {
    let lab = Lab::new("claimleft");
    lab.install("$", inline([crd("Widget"), deployment("app", "a:1")]));
    lab.install("$", claiming("a:2"));
    assert_eq!(lab.get(WIDGETS)["metadata"]["labels"]["windlass.dev/managed"], Value::Null);
    until("it is guarded", || is_guarded(&lab, WIDGETS));
}

#[test]
fn a_delete_hook_of_either_phase_may_take_them_away() {
    for phase in ["pre", "post"] {
        let lab = Lab::new(&format!("claim{phase}"));
        let cleanup = held(hook(job("cleanup", "c:1"), &format!("{phase}-delete"), None));
        lab.install(
            "$",
            with(inline([deployment("app", "a:1"), cleanup]), json!({"claims": ["$.test"], "hooks": "Run"})),
        );
        lab.apply(crd_with_status("Widget"));
        until("it is guarded", || is_guarded(&lab, WIDGETS));
        lab.delete("cinst $");
        until("the hook runs and may delete it", || lab.exists("job $/cleanup") && !is_guarded(&lab, WIDGETS));
        let_run(&lab, "job $/cleanup");
        lab.await_gone("cinst $");
    }
}

#[test]
fn another_installations_crd_in_the_group_is_left_to_that_one() {
    let lab = Lab::new("claimother");
    lab.install("$-other", inline([crd_with_status("Widget")]));
    report_widgets(&lab, &["one"], true);
    lab.install("$", claiming("a:1"));
    lab.uninstall("$");
    assert!(lab.exists("widgets.$.test/v1 $/one"));
}
