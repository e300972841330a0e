//! Moving charts over to Windlass with `import`, and back to Helm with `eject`.

use super::*;
use std::os::unix::fs::PermissionsExt;

const APP: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} } }
  template:
    metadata: {labels: {app: {{ .Release.Name }} }, annotations: {sum: {{ sha256sum .Values.dsn | quote }} } }
    spec: {containers: [{name: app, image: "a:{{ .Chart.Version }}", args: ["{{ .Values.size }}" {{ .Values.patched }}]}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }} }, stringData: {dsn: {{ .Values.dsn }} } }
"#;

fn publish(lab: &Lab, repository: &Repository, version: &str) -> Value {
    let migrate = stream([hook(job("migrate", "j:1"), "pre-upgrade,pre-rollback", None)]);
    repository.publish(
        lab,
        version,
        &[("templates/app.yaml", APP), ("templates/hook.yaml", &migrate), ("values.yaml", "{size: 1, dsn: none}")],
    )
}

fn pods(lab: &Lab, name: &str) -> Value {
    let app = lab.get(&format!("deploy $/{name}"));
    json!([app["metadata"]["uid"], app["spec"]["template"], lab.get(&format!("secret $/{name}"))["data"]])
}

#[test]
fn all_move_over_and_back_with_no_restart_and_with_secret_values_apart() {
    let (mut lab, repository) = (own_lab("moved"), Repository::start());
    ["1.0.0", "2.0.0"].iter().for_each(|version| drop(publish(&lab, &repository, version)));
    helm(&lab, "install plain 1.0.0.tgz --set size=3000000,dsn=hunter2hunter2 --server-side=false").ok();
    helm(&lab, "install flow 1.0.0.tgz --set size=from-a-secret").ok();
    lab.apply(secret("$/size", json!({"values.yaml": "size: from-a-secret"})));
    lab.apply(of_kind("HelmRepository", "$/charts", json!({"url": repository.address()})));
    lab.apply(helm_release("*", json!({"releaseName": "flow", "valuesFrom": [{"kind": "Secret", "name": "size"}]})));
    let synced = helm(&lab, "template synced 1.0.0.tgz --set size=7 --no-hooks").ok();
    lab.kubectl("-n $ apply --field-manager=argocd-controller -f -", &synced).ok();
    let of_argo =
        application(&repository, "1.x", json!({"source": {"helm": {"parameters": [{"name": "size", "value": "7"}]}}}));
    let metadata = json!({"name": "synced", "finalizers": ["resources-finalizer.argocd.argoproj.io"]});
    lab.apply(with(of_argo, json!({"metadata": metadata, "status": {"sync": {"status": "Synced"}, "history": [{"id": 0, "revision": "1.0.0"}]}})));
    let state = |lab: &Lab| ["plain", "flow", "synced"].map(|name| pods(lab, name));
    let (before, folder) = (state(&lab), lab.folder.path().join("it's here"));

    let import = |lab: &Lab| {
        run(
            lab.client_command().args(["import", "--all", "--repository", &repository.address(), "-d"]).arg(&folder),
            "",
        )
    };
    let imported = import(&lab);
    assert_has(&imported.stderr, &["windlass.dev is left where it is: it is no chart"]);
    let (script, read) = (imported.ok(), |name: &str| std::fs::read_to_string(folder.join(name)).unwrap());
    for (name, secret) in [("plain", "hunter2hunter2"), ("app", "from-a-secret")] {
        let file = format!("{name}.secret.yaml");
        assert!(
            read(&file).contains(secret) && !read(&format!("{name}.yaml")).contains(secret) && !script.contains(secret)
        );
        assert_eq!(folder.join(file).metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    assert_eq!((read("move.sh"), import(&lab).ok()), (script.clone(), script.clone()));
    std::fs::write(folder.join("plain.yaml"), read("plain.yaml") + "# mine\n").unwrap();
    import(&lab).fails("plain.yaml: it exists with other content");

    lab.process = Some(lab.spawn("kubeconfig", &["--selector", "!lab"]));
    lab.running().await_log("started");
    // The second run finds nothing left to do.
    (0..2).for_each(|_| drop(lab.shell(&script).ok()));
    assert_eq!(state(&lab), before);
    let left = ["secret $/", "helmreleases.helm.toolkit.fluxcd.io/v2", "applications.argoproj.io/v1alpha1"];
    assert_eq!(
        [lab.list(left[0], "owner=helm"), lab.list(left[1], ""), lab.list(left[2], "")].concat(),
        [Value::Null; 0]
    );

    for (name, release) in [("plain", "plain"), ("app", "flow"), ("synced", "synced")] {
        assert_has(&lab.cli(&format!("eject {name}"), "").stderr, &[&format!("is now Helm's release {release} ")]);
        assert_eq!(lab.owned_by(name), [""; 0]);
    }
    helm(&lab, "upgrade plain 1.0.0.tgz --reuse-values --set size=3000000").ok();
    ["flow", "synced"].iter().for_each(|name| drop(helm(&lab, &format!("upgrade {name} 1.0.0.tgz")).ok()));
    assert_eq!(state(&lab), before);
    helm(&lab, "upgrade flow 2.0.0.tgz").ok();
    assert_eq!(lab.image("$/flow"), "a:2.0.0");
    let history: Value = serde_json::from_str(&helm(&lab, "history flow -o json").ok()).unwrap();
    helm(&lab, &format!("rollback flow {}", history[0]["revision"])).ok();
    assert_eq!(state(&lab), before);
    helm(&lab, "uninstall flow").ok();
    lab.await_gone("deploy $/flow");
}

#[test]
fn a_post_renderer_becomes_a_patch_that_the_takeover_does_not_apply_twice() {
    let (lab, repository) = (own_lab("patched"), Repository::start());
    publish(&lab, &repository, "1.0.0");
    // The release has what Flux would have stored: its label, and the argument that its post-renderer appends.
    let rendered = APP.replace("{{ .Values.patched }}", ", --more").replacen(
        "metadata: {",
        "metadata: {labels: {helm.toolkit.fluxcd.io/name: app}, ",
        1,
    );
    lab.write(
        "flux.tgz",
        archive(&lab, "1.0.0", &[("templates/app.yaml", &rendered), ("values.yaml", "{size: 1, dsn: none}")]),
    );
    helm(&lab, "install app flux.tgz").ok();
    let (mut lab, patch) = (
        lab,
        "[{op: add, path: /spec/template/spec/containers/0/args/-, value: --more}, {op: add, path: /metadata/annotations/a, value: b}]",
    );
    let before = pods(&lab, "app");
    let renderers = json!([{"kustomize": {"patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}}]);
    let input = stream([
        helm_release("1.0.0", json!({"postRenderers": renderers, "upgrade": {"disableHooks": true}})),
        of_kind("HelmRepository", "charts", json!({"url": repository.address()})),
    ]);
    let offline =
        run(lab.client_command().env("KUBECONFIG", "/dev/null").args(["import", "-f", "-"]), lab.fill(&input)).ok();
    assert_eq!(documents(&offline)[0]["spec"]["sources"][0]["helm"]["skipHooks"], json!(["migrate"]));

    lab.cli("render -f -", &offline).ok();
    lab.start();
    lab.kubectl("apply -f -", &offline).ok();
    lab.kubectl("label cinst app lab=$", "").ok();
    lab.ready("app");
    assert_eq!(pods(&lab, "app"), before);
    lab.cli("eject app", "").fails("Helm knows nothing of spec.patches");
    lab.cli("eject app --yes", "").ok();
    assert_has(&helm(&lab, "history app").ok(), &["Ejected from Windlass"]);
}

#[test]
fn an_eject_takes_only_what_runs_and_can_be_repeated() {
    let (mut lab, repository) = (Lab::new("ejected"), Repository::start());
    lab.install("$-files", inline([blank("a")]));
    lab.cli("eject $-files", "").fails("has no chart");
    let spec = publish(&lab, &repository, "1.0.0");
    lab.install("$", spec.clone());
    lab.declare("$", with(valued(&spec, json!({"size": 2})), json!({"approval": "Manual"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    lab.cli("eject $", "").fails("runs another revision than its spec gives");
    lab.install("$", spec);

    drop(repository);
    lab.process = None;
    lab.cli("eject $ --timeout 1s", "").fails("the uninstall has not ended");
    lab.cli("eject $ --timeout 1s", "").fails("the uninstall has not ended");
    lab.start();
    lab.await_gone("cinst $");
    assert_eq!((lab.list("secret $/", "owner=helm").len(), lab.image("$/$")), (1, "a:1.0.0".into()));
    assert_has(&helm(&lab, "get hooks $").ok(), &["name: migrate"]);
}

#[test]
fn nothing_is_moved_that_the_move_would_change() {
    let (lab, repository) = (own_lab("unmoved"), Repository::start());
    ["1.0.0", "2.0.0"].iter().for_each(|version| drop(publish(&lab, &repository, version)));
    let labelled = APP.replacen("metadata: {", "metadata: {labels: {helm.toolkit.fluxcd.io/name: far}, ", 1);
    repository.publish(&lab, "1.1.0", &[("templates/app.yaml", &labelled), ("values.yaml", "{size: 1, dsn: none}")]);
    publish(&lab, &repository, "1.2.0+3");
    for release in ["plain 1.0.0", "of-hub 1.1.0", "app 1.2.0+3"] {
        helm(&lab, &format!("install {release}.tgz")).ok();
    }
    lab.apply(of_kind("HelmRepository", "$/charts", json!({"url": repository.address()})));
    lab.apply(helm_release("1.2.0", json!({})));
    let status = json!({"sync": {"status": "OutOfSync"}, "history": [{"id": 0, "revision": "1.0.0"}]});
    lab.apply(with(
        application(&repository, "1.0.0", json!({})),
        json!({"metadata": {"name": "drifted"}, "status": status}),
    ));
    let folder = lab.folder.path().join("moved");
    let imported = lab.cli(&format!("import --all -d {} --repository {}", folder.display(), repository.address()), "");
    assert_has(
        &imported.stderr,
        &["of-hub is left where it is: Flux has installed it", "its chart for valuesFiles", "is not Synced"],
    );

    helm(&lab, "upgrade plain 2.0.0.tgz").ok();
    lab.shell(&imported.ok()).fails("the release has changed since the import");
    assert!(!lab.exists("cinst plain") && lab.list("secret $/", "name=plain").len() == 2);
}

#[test]
fn helm_is_given_the_password_that_is_in_use() {
    let (lab, repository) = (Lab::new("ejectpass"), Repository::start());
    let login = "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {word: {{ randAlphaNum 20 | b64enc | quote }} } }";
    lab.install("$", repository.publish(&lab, "1.0.0", &[("templates/login.yaml", login)]));
    lab.kubectl(r#"-n $ patch secret login -p {"stringData":{"word":"mine"}}"#, "").ok();
    lab.cli("eject $", "").fails("replaces the made-up values in Secret ejectpass/login");
    lab.cli("eject $ --yes", "").ok();
    helm(&lab, "rollback $ 1").ok();
    assert_eq!(lab.get("secret $/login")["data"]["word"], "bWluZQ==");
}
