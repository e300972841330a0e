//! Taking over a release that Helm has installed.

use super::*;

fn publish(lab: &Lab, repository: &Repository, version: &str) -> Value {
    let hooks = stream([
        hook(job("setup", "j:1"), "pre-install", None),
        hook(job("migrate", "j:1"), "post-install,pre-upgrade", None),
    ]);
    let seen = probe(&[("upgrade", ".Release.IsUpgrade"), ("values", ".Values | toJson")]);
    repository.publish(
        lab,
        version,
        &[
            ("crds/widgets.yaml", &stream([crd("Widget")])),
            ("templates/all.yaml", RANDOM),
            ("templates/hooks.yaml", &hooks),
            ("templates/seen.yaml", &seen),
            ("values.yaml", "gone: chart"),
        ],
    )
}

fn take_over(lab: &Lab, repository: &Repository, more: &str) {
    let printed =
        lab.cli(&format!("import $ --from-helm old --repository {} -n ${more}", repository.address()), "").ok();
    lab.kubectl("apply -f -", &printed).ok();
    lab.kubectl("label cinst $ lab=$", "").ok();
    lab.ready("$");
}

#[test]
fn a_takeover_restarts_no_pod_changes_no_generated_secret_and_runs_no_hook() {
    for (id, flags) in [("takessa", "--set size=1000000,gone=null"), ("takecsa", "--server-side=false")] {
        let (lab, repository) = (Lab::new(id), Repository::start());
        publish(&lab, &repository, "1.0.0");
        helm(&lab, &format!("install old 1.0.0.tgz --create-namespace {flags}")).ok();
        let state = || {
            let app = lab.get("deploy $/app");
            (app["metadata"]["uid"].clone(), app["spec"].clone(), password(&lab), lab.get("cm $/seen")["data"].clone())
        };
        let before = state();
        take_over(&lab, &repository, "");
        assert_eq!((state(), runs(&lab, "setup"), runs(&lab, "migrate")), (before.clone(), 0, 0));
        assert_eq!(lab.get(WIDGETS)["metadata"]["labels"]["windlass.dev/managed"], "true");

        lab.kubectl("-n $ delete secret -l owner=helm,name=old", "").ok();
        lab.edit("$", json!({"adopt": false}));
        lab.ready("$");
        lab.delete("secret $/login");
        assert_eq!(state(), before);

        // The hook replaces the Job that Helm has left.
        lab.edit("$", helm_with(&publish(&lab, &repository, "2.0.0"), json!({"releaseName": "old"})));
        lab.ready("$");
        assert_eq!((lab.image("$/app").as_str(), runs(&lab, "setup"), runs(&lab, "migrate")), ("a:2.0.0", 0, 1));
    }
}

#[test]
fn a_takeover_with_another_version_is_an_upgrade() {
    let (lab, repository) = (Lab::new("takenewer"), Repository::start());
    lab.cli(&format!("import $ --from-helm old --repository {} -n $", repository.address()), "")
        .fails("no release old");
    publish(&lab, &repository, "1.0.0");
    publish(&lab, &repository, "2.0.0");
    helm(&lab, "install old 1.0.0.tgz --create-namespace").ok();
    take_over(&lab, &repository, " --version 2.0.0");
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "setup"), runs(&lab, "migrate")), ("a:2.0.0", 0, 1));
    assert_eq!(lab.get("cm $/seen")["data"]["upgrade"], "true");
    // Helm's record is still there, but the release is not.
    lab.uninstall("$");
    take_over(&lab, &repository, "");
    assert_eq!(runs(&lab, "setup"), 1);
}

#[test]
fn the_template_pipe_ignores_what_helm_reports_of_a_pull() {
    let objects = stream([deployment("app", "a:1")]);
    let import = |input: &str| run(windlass().args(["import", "a", "-f", "-", "-n", "a"]), input).ok();
    assert_eq!(
        import(&format!("Pulled: a.test/widgets:1.0.0\nDigest: sha256:{}\n{objects}", sha256(b""))),
        import(&objects)
    );
}

#[test]
fn another_build_of_the_same_version_is_an_upgrade() {
    let (lab, repository) = (Lab::new("takebuild"), Repository::start());
    publish(&lab, &repository, "1.0.0+a");
    publish(&lab, &repository, "1.0.0+b");
    helm(&lab, "install old 1.0.0+a.tgz --create-namespace").ok();
    take_over(&lab, &repository, " --version 1.0.0+b");
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "migrate")), ("a:1.0.0+b", 1));
}

#[test]
fn the_digest_that_flux_adds_to_a_version_is_no_part_of_it() {
    let (lab, repository) = (Lab::new("takeflux"), Repository::start());
    publish(&lab, &repository, "1.0.0+b2b9394f8f19");
    helm(&lab, "install old 1.0.0+b2b9394f8f19.tgz --create-namespace").ok();
    let import = format!("import $ --from-helm old --repository {} -n $", repository.address());
    assert_has(&lab.cli(&import, "").ok(), &["1.0.0+b2b9394f8f19"]);

    repository.releases.lock().clear();
    publish(&lab, &repository, "1.0.0");
    take_over(&lab, &repository, "");
    assert_eq!((&lab.ready("$")["version"], runs(&lab, "migrate")), (&json!("1.0.0"), 0));
}

#[test]
fn a_large_number_that_was_set_keeps_its_digits_after_the_takeover() {
    let (lab, repository) = (Lab::new("takeints"), Repository::start());
    let seen = probe(&[("set", ".Values.set"), ("file", ".Values.file"), ("version", ".Chart.Version")]);
    ["1.0.0", "2.0.0"]
        .iter()
        .for_each(|version| drop(repository.publish(&lab, version, &[("templates/seen.yaml", &seen)])));
    lab.write("values.yaml", "file: 30000000");
    helm(&lab, "install old 1.0.0.tgz --create-namespace --set set=20240131 --values values.yaml").ok();
    let helms = lab.get("cm $/seen")["data"].clone();
    take_over(&lab, &repository, " --version 2.0.0");
    assert_eq!(lab.get("cm $/seen")["data"], with(helms, json!({"version": "2.0.0"})));
}

#[test]
fn a_takeover_that_waits_notices_that_helm_has_upgraded_the_release() {
    let (lab, repository) = (Lab::new("takestale"), Repository::start());
    let spec = with(
        helm_with(&publish(&lab, &repository, "1.0.0"), json!({"releaseName": "old"})),
        json!({"adopt": true, "approval": "Manual"}),
    );
    publish(&lab, &repository, "2.0.0");
    helm(&lab, "install old 1.0.0.tgz --create-namespace").ok();
    lab.declare("$", spec);
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    helm(&lab, "upgrade old 2.0.0.tgz").ok();
    lab.cli("approve $", "").ok();
    lab.ready("$");
    assert_eq!((&lab.get("cm $/seen")["data"]["upgrade"], runs(&lab, "migrate")), (&json!("true"), 1));
}
