//! A hook that is due is not forgotten, and one that is asked for holds nothing up.

use super::*;

/// Windlass starts again without the inventory. Only a status of the new process has the new generation.
fn lose_inventory(lab: &mut Lab) {
    lab.process = None;
    lab.delete(INVENTORY);
    lab.edit("$", json!({"timeout": "9m"}));
    lab.start();
}

/// Waits for a status that names the hook's Job, and fails as soon as the installation is Ready instead.
#[track_caller]
fn assert_waits_for(lab: &Lab, job: &str) {
    let status = eventually(|| {
        let live = lab.get("cinst $");
        let (status, job) = (&live["status"], lab.fill(job));
        let has_decided = status["phase"] == "Ready" || text(&status["conditions"][0]["message"]).contains(&job);
        let is_current = status["observedGeneration"] == live["metadata"]["generation"];
        if is_current && has_decided { Ok(status.clone()) } else { Err(status.to_string()) }
    });
    assert_ne!(status["phase"], "Ready", "{}", status["history"]);
}

fn verified(image: &str, verify: Value) -> Value {
    hooked([deployment("app", image), hook(verify, "post-install,post-upgrade", None)])
}

fn a_failed_post_hook_outlives_the_inventory(mut lab: Lab) {
    lab.declare("$", verified("a:2", job("verify", "broken")));
    lab.reaches("$", "Failed HookFailed", &["Job $/verify"]);
    lose_inventory(&mut lab);
    assert_waits_for(&lab, "Job $/verify");
    lab.reaches("$", "Failed HookFailed", &["Job $/verify"]);
    lab.install("$", verified("a:2", job("verify", "j:2")));
    assert_eq!(lab.get("job $/verify")["status"]["succeeded"], 1);
}

#[test]
fn a_failed_post_upgrade_hook_is_not_forgotten_with_the_inventory() {
    let lab = Lab::new("lostupgrade");
    lab.install("$", verified("a:1", job("verify", "j:1")));
    a_failed_post_hook_outlives_the_inventory(lab);
}

#[test]
fn a_failed_post_install_hook_is_not_forgotten_with_the_inventory() {
    a_failed_post_hook_outlives_the_inventory(Lab::new("lostinstall"));
}

#[test]
fn a_running_post_hook_is_not_forgotten_with_the_inventory() {
    let mut lab = Lab::new("lostrunning");
    lab.install("$", app("a:1"));
    lab.declare("$", verified("a:2", held(job("verify", "j:1"))));
    lab.reaches("$", "Upgrading Progressing", &["Job $/verify"]);
    lose_inventory(&mut lab);
    assert_waits_for(&lab, "Job $/verify");
    // It may be waited for or run anew.
    let finish = json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": null}}});
    until("the installation is Ready", || {
        let _ = lab.send("PATCH", "job $/verify", "", "merge-patch+json", &finish);
        lab.get("cinst $")["status"]["phase"] == "Ready"
    });
    assert_eq!(lab.get("job $/verify")["status"]["succeeded"], 1);
}

/// An upgrade fails at its first hook and comes to `state`. Its member is then pointed at an empty cluster.
fn install_hooks_run_on_a_rebuilt_member(id: &str, on_failure: &str, state: &str) {
    let hub = Lab::on(Plane::noisy(), id);
    let rebuilt = Api { plane: Plane::main(), id: id.into() };
    let point_at = |plane: &Plane| {
        let kubeconfig = json!({"data": {"value": base64(plane.kubeconfig.to_string())}});
        hub.apply(with(object("v1", "Secret", "$-sys/$"), kubeconfig));
    };
    let release = |image: &str, check: &str| {
        let hooks = [("setup", "j:1", "pre-install"), ("seed", "j:1", "post-install"), ("check", check, "pre-upgrade")];
        let hooks = hooks.map(|(name, image, phase)| hook(job(name, image), phase, None));
        with(
            hooked([deployment("app", image)].into_iter().chain(hooks)),
            json!({"cluster": "$", "onFailure": on_failure}),
        )
    };
    point_at(&hub.plane);
    hub.apply(hub.resource("MemberCluster", "$", json!({"kubeconfigSecret": {"name": "$"}})));
    hub.install("$", release("a:1", "j:1"));
    hub.declare("$", release("a:2", "broken"));
    hub.reaches("$", state, &["Job $/check"]);

    point_at(&rebuilt.plane);
    until("something runs on the new cluster", || rebuilt.exists("deploy $/app"));
    assert!(rebuilt.exists("job $/setup"), "the pre-install hook comes before the Deployment");
    until("the post-install hook has run", || rebuilt.get("job $/seed")["status"]["succeeded"] == 1);
    hub.install("$", release("a:1", "j:1"));
    assert_eq!(rebuilt.image("$/app"), "a:1");
}

#[test]
fn install_hooks_run_on_a_member_that_is_rebuilt_after_a_hook_has_stopped_an_upgrade() {
    install_hooks_run_on_a_rebuilt_member("rebuiltstopped", "Stay", "Failed HookFailed");
}

#[test]
fn install_hooks_run_on_a_member_that_is_rebuilt_after_a_rollback() {
    install_hooks_run_on_a_rebuilt_member("rebuiltback", "Rollback", "Failed RolledBack");
}

/// Over half of the memory for large revisions, in YAML aliases and in hooks that never run, which are cheap.
const BALLAST: &str = r#"{{ range until 18 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ballast-{{ . }}, annotations: {helm.sh/hook: pre-rollback}}
data:
  text: &text {{ repeat 10000 "x" }}
  {{- range until 96 }}
  copy-{{ . }}: *text
  {{- end }}
{{ end }}"#;

#[test]
fn a_retry_of_the_post_hooks_does_not_stall_a_large_revision_that_is_being_checked() {
    let ((lab, proxy), repository) = (proxied("largeretry"), Repository::start());
    let objects = stream([
        config_map("{{ .Values.name }}", json!({})),
        hook(job("after", "j:1"), "post-install,post-upgrade", None),
    ]);
    let spec =
        repository.publish(&lab, "1.0.0", &[("templates/all.yaml", &objects), ("templates/ballast.yaml", BALLAST)]);
    let naming = |name: &str| helm_with(&spec, json!({"values": {"name": name}}));
    lab.install("$", naming("first"));

    let check = proxy.traps.hold_reads("/configmaps/second");
    lab.declare("$", naming("second"));
    check.await_catch();
    lab.cli("retry $ --hooks", "").ok();
    // Installations come through one watch, so the retry has been seen once this one is Ready.
    lab.install("$-later", inline([config_map("later", json!({}))]));
    drop(check);
    lab.ready("$");
    assert!(lab.exists("cm $/second") && !lab.exists("cm $/first"));
}

fn stopped_upgrade() -> Value {
    hooked([deployment("app", "a:2"), hook(job("check", "broken"), "pre-upgrade", None)])
}

#[track_caller]
fn assert_the_old_revision_is_repaired(lab: &Lab) {
    lab.reaches("$", "Failed HookFailed", &["is stopped"]);
    lab.delete("deploy $/app");
    lab.await_image("$/app", "a:1");
}

#[test]
fn a_revision_that_its_first_hook_has_stopped_stays_so_without_the_inventory() {
    let mut lab = Lab::new("loststopped");
    lab.install("$", app("a:1"));
    lab.declare("$", stopped_upgrade());
    lab.reaches("$", "Failed HookFailed", &["is stopped"]);
    let failed = lab.uid("job $/check");
    lab.cli("suspend $", "").ok();
    lab.reaches("$", "Suspended Suspended", &[]);
    lose_inventory(&mut lab);
    lab.cli("resume $", "").ok();
    assert_the_old_revision_is_repaired(&lab);
    assert_eq!(lab.uid("job $/check"), failed);
}

#[test]
fn a_first_hook_that_fails_after_the_inventory_was_lost_leaves_the_old_revision_under_repair() {
    let mut lab = Lab::new("stoppedlost");
    lab.install("$", app("a:1"));
    lab.process = None;
    lab.delete(INVENTORY);
    lab.declare("$", stopped_upgrade());
    lab.start();
    assert_the_old_revision_is_repaired(&lab);
}

#[test]
fn what_an_earlier_revisions_hook_has_made_outlasts_the_inventory_and_goes_with_the_installation() {
    let mut lab = Lab::new("lostleftover");
    lab.install(
        "$",
        hooked([deployment("app", "a:1"), hook(config_map("made", json!({"a": "b"})), "pre-install", None)]),
    );
    lab.install("$", app("a:2"));
    let made = lab.uid("cm $/made");
    lose_inventory(&mut lab);
    lab.ready("$");
    lab.install("$", app("a:3"));
    assert_eq!(lab.uid("cm $/made"), made);
    lab.uninstall("$");
    lab.assert_clean("$");
}
