//! How much Windlass asks of the API server.

use crate::support::*;

#[test]
fn at_rest_only_the_lease_is_touched_and_a_restart_writes_nothing() {
    let lab = Lab::stopped(Plane::main(), "quiet");
    let leader = lab.spawn("kubeconfig", &[]);
    lab.apply(config_map("$-sys/files", json!({"a.yaml": stream([service("web", 80), job("once", "j:1")])})));
    lab.apply(registry_secret("$-sys/pull", "registry.test", "a"));
    lab.install("$-a", with(widgets("w:1"), json!({"sources": [{"configMap": {"name": "files"}}, {"inline": [widget("one", json!({}))]}], "imagePullSecrets": [{"name": "pull"}]})));
    lab.install("$-b", operator(crd("Gadget"), "gadgets", "g:1"));
    lab.await_event("$-b", "Ready", "");
    await_renewals(&lab, 1);
    let mark = lab.plane.audit_end();
    await_renewals(&lab, 3);
    assert_eq!(lab.requests(mark), [""; 0]);

    leader.signal("TERM");
    leader.await_log("shutting down");
    let next = lab.spawn("kubeconfig", &[]);
    until("both are looked at", || next.metric(r#"windlass_reconciles_total{result="success"}"#) >= 2.0);
    await_renewals(&lab, 1);
    let requests = lab.requests(mark);
    assert_eq!(writes(&requests), [""; 0]);
    assert!(requests.len() <= 50, "{requests:?}");
}

#[test]
fn the_requests_of_an_install_a_no_op_and_an_upgrade_are_pinned() {
    let lab = Lab::new("counts");
    // Status, Events and the reads that wait for readiness depend on timing. The rest does not.
    let fixed = |mark: u64| {
        let requests = lab.requests(mark);
        let timed = [
            "controllerinstallations",
            "events",
            "discovery",
            "pods",
            "get customresourcedefinitions",
            "get clusterroles",
            "get deployments",
        ];
        let counted = requests
            .iter()
            .map(String::as_str)
            .filter(|request| !request.starts_with("list") && !request.starts_with("watch"));
        tally(counted.filter(|request| !timed.iter().any(|timed| request.ends_with(timed))))
    };
    let mark = lab.plane.audit_end();
    lab.install("$", widgets("w:1"));
    let once_each = [
        "namespaces",
        "customresourcedefinitions",
        "serviceaccounts",
        "clusterroles",
        "clusterroles",
        "clusterrolebindings",
        "roles",
        "rolebindings",
        "deployments",
    ];
    let expected: Vec<String> =
        once_each.iter().flat_map(|resource| [format!("try {resource}"), format!("patch {resource}")]).collect();
    // In a namespace that does not exist yet, a dry run could tell nothing about these three.
    let untried = json!({"try serviceaccounts": null, "try roles": null, "try rolebindings": null});
    let expected = with(tally(expected.iter().map(String::as_str)), untried);
    // The guard comes with a cluster's first CRD, which may be this one.
    let guard = json!({"patch validatingadmissionpolicies": null, "patch validatingadmissionpolicybindings": null});
    assert_eq!(with(fixed(mark), guard), with(expected, json!({"get namespaces": 1, "patch secrets": 3})));

    lab.await_event("$", "Ready", "");
    let mark = lab.plane.audit_end();
    lab.edit("$", json!({"timeout": "9m"}));
    lab.ready("$");
    until("the status write is logged", || lab.requests(mark).contains(&"patch controllerinstallations".into()));
    assert_eq!(fixed(mark), json!({}));

    lab.install("$", widgets("w:2"));
    assert_eq!(
        fixed(mark),
        json!({"get namespaces": 1, "try deployments": 2, "patch deployments": 1, "patch secrets": 3})
    );
}

#[test]
fn a_crowd_of_installations_shares_one_look_at_admission_and_no_refusal_is_missed() {
    let mut lab = Lab::stopped(Plane::start(), "crowd");
    // All are there at its start, so they come at once however slow this machine is.
    let crowd = |lab: &mut Lab, batch: &str| {
        lab.process = None;
        let names = Vec::from_iter((0..16).map(|index| format!("{batch}{index}")));
        for name in &names {
            lab.declare(name, json!({"namespace": name, "controllers": [{"name": "app", "image": "a:1"}]}));
        }
        lab.start();
        names
    };
    let taken = [9, 10, 11, 12, 13, 14, 15].map(|index| format!("first{index}"));
    taken.iter().for_each(|name| drop(lab.apply(role(&format!("windlass:{name}"), json!([])))));
    for name in crowd(&mut lab, "first") {
        match taken.contains(&name) {
            true => {
                assert!(refused(&lab, &name, "Failed Conflict", &[]).is_object() && !lab.exists(&format!("ns {name}")))
            }
            false => drop(lab.ready(&name)),
        }
    }
    assert!(lab.requests(0).contains(&"list validatingwebhookconfigurations".into()));

    let rules = json!([{"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["clusterrolebindings"]}]);
    let policy = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false", "message": "not today"}]});
    let admission =
        |kind: &str, spec: Value| with(object("admissionregistration.k8s.io/v1", kind, "none"), json!({"spec": spec}));
    let bound =
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": "none", "validationActions": ["Deny"]}));
    lab.kubectl("apply -f -", &stream([admission("ValidatingAdmissionPolicy", policy), bound])).ok();
    let probe = binding("probe", "ClusterRole", "view", "default/default").to_string();
    until("the policy holds", || lab.kubectl("create --dry-run=server -f -", &probe).stderr.contains("not today"));
    for name in crowd(&mut lab, "second") {
        refused(&lab, &name, "", &["not today"]);
        assert!(!lab.exists(&format!("ns {name}")));
    }
}
