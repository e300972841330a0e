//! A release that fails its checks stops at the canary.

use super::*;

#[test]
fn resources_that_turn_unready_halt_the_fleet() {
    let estate = Estate::open("fleetregress", ["canary", "prod", ""]);
    let template = |image| {
        with(inline([crd_with_status("Widget"), deployment("app", image)]), json!({"resources": {"settle": "0s"}}))
    };
    estate.declare(template("a:1"), json!({}));
    estate.lab.ready(FLEET);
    let canary = &estate.members[0];
    report_widgets(canary, &["a"], true);
    canary.merge_as("test", "deploy $/app", held(json!({})));
    estate.declare(template("a:2"), json!({}));
    canary.await_image("$/app", "a:2");
    report_widgets(canary, &["a"], false);
    let_run(canary, "deploy $/app");
    estate.lab.reaches(FLEET, "Failed RolloutHalted", &["$-z", "Widget $/a"]);
    estate.assert_stays("Failed RolloutHalted", "a:2 a:1 -");
    report_widgets(canary, &["a"], true);
    estate.lab.cli("retry $", "").ok();
    estate.await_images("a:2 a:2 -");
}

#[test]
fn each_cluster_asks_its_own_prometheus_about_itself() {
    let (estate, prometheus) = (Estate::open("fleetquery", ["canary", "prod", ""]), Prometheus::start());
    estate.members[..2].iter().for_each(|member| prometheus.serve_in(member));
    let template = |image| {
        let check = query_check(json!({"query": "errors < 1 # on CLUSTER"}));
        with(app(image), json!({"checks": [check], "timeout": "10s"}))
    };
    // The lab would take the placeholder's dollar sign for its own.
    let declare = |image| {
        let manifest = estate.lab.fill(&estate.manifest(template(image), json!({})).to_string());
        estate.lab.plane.kubectl(&["apply", "-f", "-"], &manifest.replace("CLUSTER", "${cluster.name}")).ok()
    };
    declare("a:1");
    estate.lab.ready(FLEET);
    prometheus.set_errors(1);
    declare("a:2");
    estate.lab.reaches(FLEET, "Failed RolloutHalted", &["the check errors failed", "# on $-z"]);
    estate.assert_stays("Failed RolloutHalted", "a:2 a:1 -");
}
