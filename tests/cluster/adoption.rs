//! Taking over what kubectl, Helm and GitOps controllers installed.

use crate::support::*;

fn release(with_extras: bool) -> Vec<Value> {
    let mut app = deployment("$/app", "a:1");
    if with_extras {
        app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "OLD", "value": "1"}]);
    }
    vec![
        crd("Widget"),
        app,
        service("$/web", 80),
        config_map("$/settings", with(json!({"kept": "a"}), json!({"old": with_extras.then_some("b")}))),
    ]
}

fn adopts_what_was_installed_by(id: &str, install: impl Fn(&Lab, &str)) -> Lab {
    let lab = Lab::new(id);
    lab.apply(object("v1", "Namespace", "$"));
    install(&lab, &lab.fill(&stream(release(true))));
    lab.kubectl("-n $ rollout restart deploy/app", "").ok();
    let (before, uids) = (lab.get("deploy $/app")["spec"].clone(), || {
        [WIDGETS, "deploy $/app", "svc $/web"].map(|reference| lab.uid(reference))
    });
    let original = uids();
    lab.declare("$", inline(release(true)));
    lab.reaches("$", "Failed Conflict", &["adopt: true"]);
    lab.edit("$", json!({"adopt": true}));
    lab.ready("$");
    assert_eq!((lab.get("deploy $/app")["spec"].clone(), uids()), (before, original), "no rollout, and no new object");

    lab.install("$", inline(release(false)));
    assert_eq!(lab.get("deploy $/app")["spec"]["template"]["spec"]["containers"][0]["env"], Value::Null);
    assert_eq!(lab.get("cm $/settings")["data"], json!({"kept": "a"}));
    lab
}

#[test]
fn client_side_kubectl_is_adopted() {
    adopts_what_was_installed_by("clientside", |lab, files| drop(lab.kubectl("apply -f -", files).ok()));
}

#[test]
fn server_side_kubectl_is_adopted() {
    adopts_what_was_installed_by("serverside", |lab, files| drop(lab.kubectl("apply --server-side -f -", files).ok()));
}

#[test]
fn the_fields_of_a_gitops_controller_can_be_dropped_and_changed_after_adoption() {
    const MANAGERS: [&str; 3] = ["kustomize-controller", "helm-controller", "argocd-controller"];
    let lab = Lab::new("gitops");
    let app = |manager: &str, env: &Value| {
        let mut app = deployment(&format!("$/{manager}"), "a:1");
        app["spec"]["template"]["spec"]["containers"][0]["env"] = env.clone();
        app
    };
    let (plain, old) = (json!({"name": "TOKEN", "value": "plain"}), json!({"name": "OLD", "value": "1"}));
    let secret = json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
    lab.apply(object("v1", "Namespace", "$"));
    for manager in MANAGERS {
        let line = format!("apply --server-side --field-manager {manager} -f -");
        lab.kubectl(&line, &app(manager, &json!([plain, old])).to_string()).ok();
    }
    let uids = MANAGERS.map(|manager| lab.uid(&format!("deploy $/{manager}")));
    for env in [json!([plain, old]), json!([plain]), json!([secret])] {
        lab.install("$", with(inline(MANAGERS.map(|manager| app(manager, &env))), json!({"adopt": true})));
        for (manager, uid) in MANAGERS.iter().zip(&uids) {
            let live = lab.get(&format!("deploy $/{manager}"));
            let found = (&live["spec"]["template"]["spec"]["containers"][0]["env"], text(&live["metadata"]["uid"]));
            assert_eq!(found, (&env, uid.as_str()), "{manager}");
        }
    }
}

#[test]
fn flux_cannot_prune_what_is_adopted_or_what_it_claims_later() {
    const PRUNE: &str = "/metadata/annotations/kustomize.toolkit.fluxcd.io~1prune";
    let lab = Lab::new("unpruned");
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    let account = |name: &str| object("v1", "ServiceAccount", name);
    let apply_as_flux = |name: &str| {
        let object = with(account(name), json!({"metadata": {"labels": labels}}));
        lab.kubectl("apply --server-side --field-manager kustomize-controller -f -", &object.to_string()).ok();
    };
    lab.apply(object("v1", "Namespace", "$"));
    apply_as_flux("$/adopted");
    lab.install("$", with(inline(["adopted", "created"].map(account)), json!({"adopt": true})));
    let adopted = lab.await_field("sa $/adopted", PRUNE, json!("disabled"));
    assert!(!adopted["metadata"]["labels"].to_string().contains("fluxcd"), "{adopted}");
    assert_eq!(lab.get("sa $/created").pointer(PRUNE), None);

    for name in ["$/adopted", "$/created"] {
        apply_as_flux(name);
        let claimed = lab.await_field(&format!("sa {name}"), PRUNE, json!("disabled"));
        assert_eq!(claimed["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"], "apps", "Flux sees no drift");
    }
    lab.uninstall("$");
    assert!(!lab.exists("sa $/adopted") && !lab.exists("sa $/created"));
}

fn helm(lab: &Lab, line: &str) -> String {
    lab.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    run(lab.plane.command("helm").args(lab.fill(line).split(' ')).current_dir(&lab.folder), "").ok()
}

#[test]
fn helm_is_adopted_and_its_release_retired() {
    for (id, mode) in [("helmssa", "true"), ("helmcsa", "false")] {
        let lab = adopts_what_was_installed_by(id, |lab, files| {
            lab.write("chart/templates/all.yaml", files);
            helm(lab, &format!("install release ./chart --namespace $ --server-side={mode}"));
        });
        lab.kubectl("-n $ delete secret -l owner=helm,name=release", "").ok();
        assert_eq!(helm(&lab, "list --namespace $ --short"), "");
        assert!(lab.exists("deploy $/app"));
    }
}

#[test]
fn a_helm_chart_is_imported_without_its_test_and_delete_hooks() {
    let lab = Lab::new("chart");
    let hook =
        |name: &str, hook: &str| with(job(name, "j:1"), json!({"metadata": {"annotations": {"helm.sh/hook": hook}}}));
    lab.write("chart/crds/crd.yaml", lab.fill(&stream([crd("Widget")])));
    lab.write(
        "chart/templates/all.yaml",
        stream([
            deployment("app", "{{ .Values.image }}"),
            hook("setup", "post-install"),
            hook("wipe", "pre-delete"),
            hook("check", "test"),
        ]),
    );
    let imported = lab.cli(
        "import $ -f - --namespace $",
        &helm(&lab, "template release ./chart --include-crds --namespace $ --set image=a:1"),
    );
    assert_has(&imported.stderr, &["Job wipe is left out", "Job check is left out"]);
    lab.kubectl("apply -f -", &imported.ok()).ok();
    lab.kubectl("label cinst $ lab=$", "").ok();
    lab.ready("$");
    assert!(
        lab.exists(WIDGETS) && lab.exists("job $/setup") && !lab.exists("job $/wipe") && lab.image("$/app") == "a:1"
    );
    lab.await_event("$", "HookSkipped", "wipe");
}
