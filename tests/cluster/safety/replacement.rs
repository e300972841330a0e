//! The plan binds: an object goes only if the plan said so and its successor can be created, and pods stay if they can.

use super::*;

const DENIAL: &str = "two replicas at most";

/// Deployment `app`, whose selector and pods have these labels.
fn selecting(labels: &Value) -> Value {
    with(
        deployment("app", "a:1"),
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    )
}

/// It takes a replacement of `deployment("app", ..)`, and `limit_replicas` denies it.
fn reselected_and_scaled() -> Value {
    with(selecting(&json!({"tier": "web"})), json!({"spec": {"replicas": 3}}))
}

/// Has an admission policy deny Deployments with more than two replicas in the lab's namespace.
fn limit_replicas(lab: &Lab) {
    let api = "admissionregistration.k8s.io/v1";
    let constraints = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$"}},
        "resourceRules": [{"apiGroups": ["apps"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}],
    });
    let validations = json!([{"expression": "object.spec.replicas <= 2", "message": DENIAL}]);
    lab.apply(with(
        object(api, "ValidatingAdmissionPolicy", "$"),
        json!({"spec": {"matchConstraints": constraints, "validations": validations}}),
    ));
    lab.apply(with(
        object(api, "ValidatingAdmissionPolicyBinding", "$"),
        json!({"spec": {"policyName": "$", "validationActions": ["Deny"]}}),
    ));
    let probe = with(deployment("$/probe", "p:1"), json!({"spec": {"replicas": 3}}));
    until("the policy is in force", || {
        lab.send("POST", "deploy $/", "?dryRun=All", "json", &probe).is_err_and(|error| error.contains(DENIAL))
    });
}

/// Declares `objects`, and runs `meddle` after their plan is made and before any of them is written.
fn upgrade_with_meddling(lab: &Lab, proxy: &Proxy, objects: &[Value], meddle: impl FnOnce()) {
    // Accounts are written in an earlier stage than the objects of these tests.
    let trap = proxy.traps.hold("/serviceaccounts/first");
    lab.declare("$", inline(objects.iter().cloned().chain([object("v1", "ServiceAccount", "first")])));
    trap.await_catch();
    meddle();
}

#[test]
fn a_replacement_that_admission_would_deny_is_refused_before_it_starts() {
    let lab = Lab::new("denied");
    lab.install("$", inline([deployment("app", "a:1")]));
    let before = lab.uid("deploy $/app");
    limit_replicas(&lab);
    let next = inline([reselected_and_scaled(), blank("new")]);
    lab.cli("plan -f -", &lab.manifest("$", next.clone()).to_string()).fails(DENIAL);
    lab.declare("$", next);
    refused(&lab, "$", "Upgrading ApplyFailed", &["Deployment $/app", DENIAL]);
    assert_alive(&lab, &["deploy $/app"]);
    assert_eq!((lab.uid("deploy $/app"), lab.exists("cm $/new")), (before, false));
}

#[test]
fn a_replacement_is_tried_once_more_just_before_the_old_object_goes() {
    let (lab, proxy) = proxied("deniedlate");
    lab.install("$", inline([deployment("app", "a:1")]));
    let before = lab.uid("deploy $/app");
    upgrade_with_meddling(&lab, &proxy, &[reselected_and_scaled()], || limit_replicas(&lab));
    refused(&lab, "$", "", &["Deployment $/app", DENIAL]);
    assert_alive(&lab, &["deploy $/app"]);
    assert_eq!(lab.uid("deploy $/app"), before);
}

#[test]
fn a_quota_that_the_old_object_fills_does_not_refuse_its_replacement() {
    let lab = Lab::new("quota");
    lab.install("$", inline([deployment("app", "a:1")]));
    // No quota controller runs here, so the test keeps the count.
    let (quota, count) = ("resourcequotas/v1 $/one", |amount: &str| json!({"count/deployments.apps": amount}));
    let body = with(object("v1", "ResourceQuota", "$/one"), json!({"spec": {"hard": count("1")}}));
    lab.send("POST", "resourcequotas/v1 $/", "", "json", &body).unwrap();
    let set_used = |amount| {
        let status = json!({"status": {"hard": count("1"), "used": count(amount)}});
        lab.send("PATCH", quota, "/status", "merge-patch+json", &status).unwrap();
    };
    set_used("1");
    let probe = deployment("$/probe", "p:1");
    until("the quota is in force", || {
        lab.send("POST", "deploy $/", "?dryRun=All", "json", &probe).is_err_and(|error| error.contains("exceeded"))
    });
    lab.declare("$", inline([selecting(&json!({"tier": "web"}))]));
    lab.await_gone("deploy $/app");
    set_used("0");
    lab.ready("$");
    assert_eq!(lab.get("deploy $/app")["spec"]["selector"]["matchLabels"]["tier"], "web");
}

#[test]
fn an_invalid_value_that_reads_like_an_immutable_field_deletes_nothing() {
    let lab = Lab::new("wording");
    lab.install("$", inline([deployment("app", "a:1")]));
    let before = lab.uid("deploy $/app");
    let container =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "immutable_cache", "image": "a:1"}]}}}});
    let labelled = |value: &str| with(deployment("app", "a:1"), json!({"metadata": {"labels": {"note": value}}}));
    for (invalid, value) in [
        (with(deployment("app", "a:1"), container.clone()), "immutable_cache"),
        (labelled("field is immutable"), "field is immutable"),
        (labelled("may not change once set"), "may not change once set"),
        (with(selecting(&json!({"tier": "web"})), container), "immutable_cache"),
    ] {
        lab.declare("$", inline([invalid]));
        refused(&lab, "$", "Failed InvalidManifest", &["Deployment $/app", value]);
        assert_alive(&lab, &["deploy $/app"]);
        assert_eq!(lab.uid("deploy $/app"), before);
    }
}

#[test]
fn an_object_that_was_planned_as_an_update_is_not_replaced() {
    let (lab, proxy) = proxied("frozenlate");
    lab.install("$", inline([setting("settings", "one")]));
    let before = lab.uid("cm $/settings");
    upgrade_with_meddling(&lab, &proxy, &[setting("settings", "two")], || {
        lab.merge_as("freezer", "cm $/settings", json!({"immutable": true}));
    });
    await_refusal(&lab, "$", |state, message| {
        !state.ends_with("Progressing") && message.contains(&lab.fill("ConfigMap $/settings"))
    });
    assert_eq!(lab.uid("cm $/settings"), before);
}

#[test]
fn an_object_that_was_planned_to_be_kept_is_not_pruned() {
    let (lab, proxy) = proxied("plannedkeep");
    lab.install("$", inline([blank("spared"), blank("dropped")]));
    lab.merge("cm $/spared", kept(json!({})));
    upgrade_with_meddling(&lab, &proxy, &[], || {
        lab.merge("cm $/spared", json!({"metadata": {"annotations": {"windlass.dev/keep": null}}}));
    });
    lab.ready("$");
    assert!(!lab.exists("cm $/dropped"));
    assert_alive(&lab, &["cm $/spared"]);
}

/// StatefulSet `app`, with `chart` as a label of its claim template.
fn stateful_set(labels: &Value, chart: &str) -> Value {
    let template = json!({"metadata": {"name": "data", "labels": {"chart": chart}}, "spec": claim("data")["spec"]});
    with(selecting(labels), json!({"kind": "StatefulSet", "spec": {"replicas": 2, "volumeClaimTemplates": [template]}}))
}

/// Asserts that each object is alive, and no longer depends on the owner with this UID.
#[track_caller]
fn assert_outlive(lab: &Lab, former: &str, references: &[&str]) {
    assert_alive(lab, references);
    for reference in references {
        let owners = &lab.get(reference)["metadata"]["ownerReferences"];
        assert!(items(owners).iter().all(|owner| owner["uid"] != former), "{reference} goes with its former owner");
    }
}

#[test]
fn replacing_a_stateful_set_leaves_its_pods_running() {
    let lab = Lab::new("quorum");
    let labels = json!({"app": "app"});
    lab.install("$", inline([stateful_set(&labels, "one")]));
    let before = lab.uid("sts $/app");
    create_below(&lab, "sts $/app", pod("$/app-0", &labels));
    create_below(&lab, "sts $/app", pod("$/app-1", &labels));
    lab.install("$", inline([stateful_set(&labels, "two")]));
    assert_ne!(lab.uid("sts $/app"), before);
    assert_outlive(&lab, &before, &["pod $/app-0", "pod $/app-1"]);
}

#[test]
fn a_stateful_set_with_a_new_selector_keeps_only_the_pods_that_it_can_adopt() {
    let lab = Lab::new("reselected");
    let (old, new) = (json!({"app": "app"}), json!({"app": "app", "tier": "db"}));
    lab.install("$", inline([stateful_set(&old, "one")]));
    let before = lab.uid("sts $/app");
    create_below(&lab, "sts $/app", pod("$/app-0", &old));
    create_below(&lab, "sts $/app", pod("$/app-1", &new));
    lab.install("$", inline([stateful_set(&new, "one")]));
    lab.await_gone("pod $/app-0");
    assert_outlive(&lab, &before, &["pod $/app-1"]);
}

#[test]
fn a_deployment_with_a_new_selector_keeps_only_the_replica_sets_that_it_can_adopt() {
    let lab = Lab::new("replicasets");
    let (old, new) = (json!({"app": "app"}), json!({"app": "app", "tier": "web"}));
    lab.install("$", inline([selecting(&old)]));
    let before = lab.uid("deploy $/app");
    for (name, labels) in [("$/unfit", &old), ("$/fit", &new)] {
        create_below(&lab, "deploy $/app", replica_set(name, labels));
        create_below(&lab, &format!("rs {name}"), pod(name, labels));
    }
    lab.install("$", inline([selecting(&new)]));
    lab.await_gone("rs $/unfit");
    lab.await_gone("pod $/unfit");
    assert_outlive(&lab, &before, &["rs $/fit", "pod $/fit"]);
}

#[test]
fn a_replaced_job_leaves_no_pod_behind() {
    let lab = Lab::new("jobpods");
    lab.install("$", inline([job("setup", "j:1")]));
    let labels = &lab.get("job $/setup")["spec"]["template"]["metadata"]["labels"];
    create_below(&lab, "job $/setup", pod("$/setup-a", labels));
    lab.install("$", inline([job("setup", "j:2")]));
    lab.await_gone("pod $/setup-a");
}

#[test]
fn an_approval_deletes_nothing_that_its_plan_kept() {
    let lab = Lab::new("approvedkeep");
    lab.install("$", inline([blank("spared"), blank("dropped")]));
    lab.merge("cm $/spared", kept(json!({})));
    lab.declare("$", with(inline([blank("new")]), json!({"approval": "Manual"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    lab.merge("cm $/spared", json!({"metadata": {"annotations": {"windlass.dev/keep": null}}}));
    lab.cli("approve $", "").ok();
    lab.ready("$");
    assert!(!lab.exists("cm $/dropped"));
    assert_alive(&lab, &["cm $/spared"]);
}

#[test]
fn a_change_that_a_superseded_rollout_never_wrote_is_in_the_next_plan() {
    let (lab, proxy) = proxied("superseded");
    lab.install("$", inline([deployment("app", "a:1")]));
    let (before, reselected) = (lab.uid("deploy $/app"), selecting(&json!({"tier": "web"})));
    let trap = proxy.traps.refuse("/serviceaccounts/first");
    lab.declare("$", inline([reselected.clone(), object("v1", "ServiceAccount", "first")]));
    trap.await_catch();
    lab.declare("$", with(inline([reselected]), json!({"approval": "Manual"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    let steps = lab.get("cinst $")["status"]["plan"]["steps"].clone();
    assert!(items(&steps).iter().any(|step| step["action"] == "Replace" && step["name"] == "app"), "{steps}");
    assert_eq!(lab.uid("deploy $/app"), before);
}
