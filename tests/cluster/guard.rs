//! No one deletes an operator's CRD or namespace without confirming it.

use crate::support::*;

const POLICY: &str = "policy windlass-guard";
const BINDING: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io/v1 windlass-guard";
const CONFIRMATION: &str = "/metadata/annotations/windlass.dev~1confirm-delete";

/// The refusal, if there is one.
fn try_delete(api: &Api, reference: &str) -> Option<String> {
    api.send("DELETE", reference, "?dryRun=All", "json", &Value::Null).err()
}

#[track_caller]
fn await_guarded(api: &Api, reference: &str) -> String {
    eventually(|| {
        let refusal = try_delete(api, reference).filter(|refusal| refusal.contains("windlass-guard"));
        refusal.ok_or(format!("{reference} is not guarded"))
    })
}

fn assert_standing(api: &Api, reference: &str) {
    let live = api.get(reference);
    assert!(!live.is_null() && live["metadata"]["deletionTimestamp"].is_null(), "{reference} was deleted");
}

fn confirming(object: Value) -> Value {
    with(object, json!({"metadata": {"annotations": {"windlass.dev/confirm-delete": "true"}}}))
}

#[test]
fn kubectl_is_refused_while_windlass_is_down_until_it_runs_the_command_in_the_refusal() {
    let mut lab = Lab::new("guarded");
    lab.install("$", widgets("w:1"));
    lab.apply(widget("one", json!({})));
    lab.process = None;
    let refusal = await_guarded(&lab, WIDGETS);
    assert_has(&refusal, &["installation guarded"]);
    for line in ["delete crd widgets.$.test", "delete crd widgets.$.test --force --cascade=orphan", "delete ns $"] {
        lab.kubectl(line, "").fails("windlass.dev/confirm-delete=true");
    }
    let of_collection = lab.send("DELETE", "crd", "?labelSelector=owner.windlass.dev/$", "json", &Value::Null);
    assert_has(&of_collection.unwrap_err(), &["crd widgets.guarded.test windlass.dev/confirm-delete=true"]);
    [WIDGETS, WIDGET, "ns $"].iter().for_each(|reference| assert_standing(&lab, reference));

    lab.start();
    let command = refusal.split_once("run: kubectl ").unwrap().1.split('"').next().unwrap();
    lab.kubectl(command, "").ok();
    lab.await_passes("deploy $/app");
    lab.kubectl("delete crd widgets.$.test --wait=false", "").ok();
    lab.await_event("$", "DriftRepaired", "widgets.$.test was deleted");
    await_guarded(&lab, WIDGETS);
}

#[test]
fn helm_cannot_uninstall_a_crd_that_was_adopted() {
    let (lab, repository) = (Lab::new("guardhelm"), Repository::start());
    let spec = repository.publish_objects(&lab, "1.0.0", [crd("Widget"), deployment("app", "a:1")]);
    let chart = lab.write("chart.tgz", archive(&lab, "1.0.0", &[("templates/all.yaml", &stream([crd("Widget")]))]));
    helm(&lab, &format!("install $ {chart} --namespace $ --create-namespace")).ok();
    eventually(|| lab.try_apply(&widget("one", json!({}))));
    lab.install("$", with(spec, json!({"adopt": true})));
    await_guarded(&lab, WIDGETS);
    helm(&lab, "uninstall $ --namespace $").fails("");
    [WIDGETS, WIDGET].iter().for_each(|reference| assert_standing(&lab, reference));
}

#[test]
fn the_garbage_collector_is_refused_and_does_not_get_a_crd_that_is_released_later() {
    let lab = Lab::new("guardgc");
    lab.install("$", with(widgets("w:1"), json!({"deletionPolicy": "KeepCRDs"})));
    lab.apply(widget("one", json!({})));
    await_guarded(&lab, WIDGETS);
    lab.apply(role("$-owner", json!([])));
    lab.merge(WIDGETS, json!({"metadata": {"ownerReferences": [owner_reference(&lab, "cr $-owner")]}}));
    create_below(&lab, "cr $-owner", role("$-sibling", json!([])));
    lab.delete("cr $-owner");
    lab.await_gone("cr $-sibling");
    lab.uninstall("$");
    assert_eq!(items(&lab.get(WIDGETS)["metadata"]["ownerReferences"]), [Value::Null; 0]);
    [WIDGETS, WIDGET].iter().for_each(|reference| assert_standing(&lab, reference));
}

#[test]
fn a_tenants_namespace_is_guarded_and_its_release_cannot_lift_the_guard() {
    let lab = Lab::new("guardtenant");
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(object("v1", "ServiceAccount", "$/installer"));
    lab.apply(role("$/all", json!([rule("*", &["*"], &["*"])])));
    lab.apply(binding("$/all", "Role", "all", "$/installer"));
    let account = json!({"serviceAccount": {"namespace": "$", "name": "installer"}});
    lab.install("$", with(inline([confirming(crd("Widget")), blank("one")]), account));
    assert_has(&await_guarded(&lab, "ns $"), &["installation guardtenant", "namespace guardtenant"]);
    await_guarded(&lab, WIDGETS);
    lab.merge("ns $", json!({"metadata": {"labels": {"guarded.windlass.dev/$": null}}}));
    lab.await_passes("cm $/one");
    await_guarded(&lab, "ns $");
    lab.install("$-admin", with(inline([crd("Widget")]), json!({"namespace": "$-admin"})));
    lab.uninstall("$");
    assert_eq!(try_delete(&lab, "ns $"), None);
    assert_has(&await_guarded(&lab, WIDGETS), &["installation guardtenant-admin"]);
}

#[test]
fn a_delete_hook_may_delete_the_crds_and_the_guard_is_back_if_it_fails() {
    let (lab, repository) = (Lab::new("guardhook"), Repository::start());
    let objects = [crd("Widget"), deployment("app", "a:1"), hook(held(job("wipe", "j:1")), "pre-delete", None)];
    lab.install("$", repository.publish_objects(&lab, "1.0.0", objects));
    await_guarded(&lab, WIDGETS);
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Progressing", &["Job $/wipe"]);
    assert_eq!(try_delete(&lab, WIDGETS), None);
    lab.delete("job $/wipe");
    lab.edit("$", json!({"timeout": "1s"}));
    lab.reaches("$", "Terminating HookFailed", &[]);
    lab.await_field(WIDGETS, CONFIRMATION, Value::Null);
    await_guarded(&lab, WIDGETS);
}

#[test]
fn the_policy_is_restored_goes_with_the_last_installation_of_any_shard_and_can_be_turned_off() {
    let plane = Plane::start();
    let (mut lab, other) = (Lab::on(plane.clone(), "lastguard"), Lab::on(plane, "othershard"));
    assert!(!lab.exists(POLICY));
    lab.install("$", widgets("w:1"));
    let spec = lab.get(POLICY)["spec"].take();
    lab.merge(POLICY, json!({"spec": {"matchConditions": [{"name": "never", "expression": "false"}]}}));
    lab.await_field(POLICY, "/spec", spec);
    lab.merge(BINDING, json!({"spec": {"validationActions": ["Warn"]}}));
    lab.await_field(BINDING, "/spec/validationActions", json!(["Deny"]));
    lab.delete(BINDING);
    until("the binding is back", || lab.exists(BINDING));

    other.install("$", widgets("w:1"));
    lab.uninstall("$");
    await_guarded(&other, WIDGETS);
    other.uninstall("$");
    assert!(!lab.exists(POLICY) && !lab.exists(BINDING));

    lab.install("$", widgets("w:1"));
    await_guarded(&lab, WIDGETS);
    lab.flags.push("--no-guard".into());
    lab.start();
    [POLICY, BINDING].iter().for_each(|reference| lab.await_gone(reference));
}

#[test]
fn a_member_is_guarded_and_removing_windlass_leaves_no_policy_in_any_cluster() {
    let (lab, member) = (Lab::on(Plane::start(), "guardfar"), Api { plane: Plane::bare(), id: "guardfar".into() });
    lab.cli(&format!("join $ --member-kubeconfig {}/kubeconfig --label lab=$", member.plane.folder.display()), "").ok();
    lab.install("$-far", with(widgets("w:1"), json!({"cluster": "$"})));
    assert_has(&await_guarded(&member, WIDGETS), &["installation guardfar-far"]);
    assert!(!lab.exists(POLICY));
    lab.install("$", widgets("w:1"));
    lab.kubectl("delete crd controllerinstallations.windlass.dev", "").ok();
    for cluster in [&*lab, &member] {
        assert!(!cluster.exists(POLICY) && !cluster.exists(BINDING));
        until("nothing is refused", || [WIDGETS, "ns $"].iter().all(|object| try_delete(cluster, object).is_none()));
    }
}
