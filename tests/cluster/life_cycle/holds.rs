//! A revision waits for as long as it must and no longer, and costs little meanwhile.

use super::*;

/// One commit moves a chart's CRD into an installation of its own, and has the chart wait for `requirement`.
fn a_chart_hands_over_its_crd(id: &str, requirement: Value) {
    let (lab, repository) = (Lab::new(id), Repository::start());
    let old = crd_of("Widget", [version("v1alpha1", true, sized())]);
    lab.install("$", repository.publish_objects(&lab, "1.0.0", [old, deployment("app", "a:1")]));
    let one = lab.apply(with(widget("one", json!({"size": 7})), json!({"apiVersion": "$.test/v1alpha1"})));

    let new = crd_of("Widget", [version("v1", true, sized()), version("v1alpha1", false, sized())]);
    let without = repository.publish_objects(&lab, "2.0.0", [deployment("app", "a:2")]);
    lab.declare("$-crds", inline([new]));
    lab.declare("$", with(without, json!({"requires": [requirement]})));
    lab.ready("$");
    lab.ready("$-crds");
    assert_eq!((lab.image("$/app").as_str(), json!(lab.uid(WIDGET))), ("a:2", one["metadata"]["uid"].clone()));
}

#[test]
fn a_chart_may_require_the_installation_that_takes_over_its_crd() {
    a_chart_hands_over_its_crd("crdheir", json!({"installation": "$-crds"}));
}

#[test]
fn a_chart_may_require_a_newer_version_of_the_crd_that_it_hands_over() {
    a_chart_hands_over_its_crd("handoverapi", json!({"crd": "widgets.$.test", "version": "v1"}));
}

/// The catalog entries of a package whose versions each replace the one before.
fn package(lab: &Lab, registry: &Registry, name: &str, versions: &[&str], needs: Option<&str>) -> Vec<Value> {
    let bundles = Vec::from_iter(versions.iter().map(|version| {
        let objects = lab.fill(&stream([csv(name, version)]));
        let image = registry.push_bundle(&lab.fill(&format!("{name}:{version}")), &lab.fill(name), &objects);
        let own = json!({"type": "olm.package", "value": {"packageName": name, "version": version}});
        let needed =
            needs.map(|other| json!({"type": "olm.package.required", "value": {"packageName": other, "versionRange": ">=1.0.0"}}));
        let properties = Vec::from_iter([own].into_iter().chain(needed));
        json!({"schema": "olm.bundle", "package": name, "name": format!("{name}.v{version}"), "image": image, "properties": properties})
    }));
    let entries = Vec::from_iter(bundles.iter().enumerate().map(|(index, bundle)| {
        with(
            json!({"name": bundle["name"]}),
            json!({"replaces": index.checked_sub(1).map(|before| &bundles[before]["name"])}),
        )
    }));
    let described = [
        json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}),
    ];
    described.into_iter().chain(bundles).collect()
}

#[test]
fn the_dependency_of_a_package_under_manual_approval_is_not_upgraded_unasked() {
    let (lab, registry) = (Lab::on(Plane::noisy(), "manualbase"), Registry::start());
    let stock = |bases: &[&str]| {
        let app = package(&lab, &registry, "$-app", &["1.0.0"], Some("$-base"));
        let entries = [app, package(&lab, &registry, "$-base", bases, None)].concat();
        lab.apply(config_map("$-sys/$", json!({"catalog.yaml": stream(entries)})));
    };
    stock(&["1.0.0"]);
    let catalog = json!({"source": {"configMap": {"name": "$"}}, "bundles": {"plainHTTP": true}});
    lab.apply(lab.resource("Catalog", "$", catalog));
    lab.declare("$", json!({"sources": [{"package": {"name": "$-app"}}], "approval": "Manual"}));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    // Its plan names the dependency, so one approval covers both.
    lab.cli("approve $", "").ok();
    lab.ready("$");

    stock(&["1.0.0", "2.0.0"]);
    until("the new version is noticed", || {
        let status = lab.get("cinst $-base")["status"].take();
        status["phase"] == "AwaitingApproval" || status["version"] == "2.0.0"
    });
    assert_eq!(lab.image("$/$-base"), lab.fill("$-base:1.0.0"));
    lab.reaches("$-base", "AwaitingApproval ApprovalRequired", &[]);
    lab.cli("approve $-base", "").ok();
    lab.await_image("$/$-base", "$-base:2.0.0");
}

#[test]
fn a_refused_crd_change_is_checked_again_when_an_object_that_it_named_changes_and_not_for_others() {
    let mut lab = Lab::stopped(Plane::main(), "recheck");
    lab.process = Some(lab.spawn("kubeconfig", &[]));
    lab.install("$", widgets("w:1"));
    lab.apply(widget("large", json!({"size": 100})));
    lab.apply(widget("valid", json!({"size": 1})));
    let tighter = with(sized(), json!({"properties": {"size": {"maximum": 50}}}));
    let declared = std::time::Instant::now();
    lab.declare("$", operator(crd_of("Widget", [version("v1", true, tighter)]), "app", "w:2"));
    lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $/large"]);
    lab.await_passes("deploy $/app");

    // Time is counted in renewals of the Lease.
    let renewed = || lab.list("lease $-sys/", "")[0]["spec"]["renewTime"].clone();
    let (mark, mut touches) = (lab.plane.audit_end(), 0);
    for round in 0..4 {
        let before = renewed();
        lab.apply(widget(&format!("new-{round}"), json!({"size": 1})));
        until("the Lease is renewed", || {
            touches += 1;
            lab.apply(widget("valid", json!({"size": 1, "colour": touches.to_string()})));
            renewed() != before
        });
    }
    let requests = lab.requests(mark);
    let checks = requests.iter().filter(|request| *request == "list widgets").count() as u64;
    // A refusal is also checked again by a timer, no sooner than 15 seconds after the last check.
    let by_the_timer = declared.elapsed().as_secs() / 15;
    assert!(checks <= by_the_timer, "{checks} checks: {}", tally(requests.iter().map(String::as_str)));

    lab.apply(widget("large", json!({"size": 50})));
    lab.ready("$");
}
