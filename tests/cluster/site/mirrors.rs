//! An air-gapped site: everything comes from one private registry.

use crate::support::*;

#[test]
fn a_chart_a_bundle_and_a_catalog_come_through_a_private_mirror() {
    let (mut lab, registry, private) =
        (Lab::stopped(Plane::start(), "airgap"), Registry::start(), identity("127.0.0.1"));
    let front = registry.front(Some(&private), Some("right"));
    lab.write(
        "chart.tgz",
        archive(&lab, "1.0.0", &[("templates/all.yaml", &stream([deployment("app", "quay.io/acme/app:1")]))]),
    );
    helm(&lab, &format!("push chart.tgz oci://{}/charts --plain-http", registry.host)).ok();
    for package in ["direct", "listed"] {
        registry.push_bundle(&format!("up/acme/{package}:1.0.0"), package, &stream([csv(package, "1.0.0")]));
    }
    // Nothing listens at the upstream addresses.
    let catalog = catalog_of("listed", "127.0.0.1:1/acme/listed:1.0.0");
    registry.push("up/acme/catalog:latest", &tar(&[("configs/catalog.yaml", catalog.as_bytes())]));
    let mirrors =
        [format!("127.0.0.1:1={}/up", front.host), format!("https://127.0.0.1:2/stable=oci://{}/charts", front.host)];
    lab.flags = Vec::from_iter(
        mirrors.iter().map(|mirror| format!("--mirror={mirror}")).chain(["--mirror-secret=mirror".into()]),
    );
    lab.start();

    let images = json!([{"from": "quay.io", "to": "mirror.test/quay"}]);
    let chart = json!({"sources": [{"helm": {"repository": "https://127.0.0.1:2/stable", "chart": "widgets", "version": "^1"}}], "images": images});
    lab.declare("chart", chart.clone());
    lab.reaches("chart", "Pending SourceUnavailable", &["Secret $-sys/mirror"]);
    let login = secret("$-sys/mirror", json!({"username": "user", "password": "right", "ca.crt": private.0}));
    lab.apply(login.clone());
    let status = lab.ready("chart");
    assert_eq!(lab.image("$/app"), "mirror.test/quay/acme/app:1");
    assert_has(text(&status["sources"][0]["source"]), &["127.0.0.1:2/stable"]);
    lab.install("direct", json!({"sources": [{"oci": {"reference": "127.0.0.1:1/acme/direct:1.0.0"}}]}));
    lab.apply(lab.resource(
        "Catalog",
        "site",
        json!({"source": {"oci": {"reference": "127.0.0.1:1/acme/catalog:latest"}}}),
    ));
    lab.reaches("catalog site", "Loaded", &[]);
    lab.install("listed", json!({"sources": [{"package": {"name": "listed"}}]}));
    assert_eq!((lab.image("$/direct"), lab.image("$/listed")), ("direct:1.0.0".into(), "listed:1.0.0".into()));

    let (flags, manifest) = (lab.flags.join(" "), lab.manifest("chart", chart));
    let plan = lab.cli(&format!("plan -f - -o json {flags}"), &manifest.to_string()).ok();
    assert_has(&plan, &[text(&status["revision"])]);
    let listed = lab.cli(&format!("images -f - --pairs {flags}"), &stream([manifest, login])).ok();
    assert_eq!(listed, "quay.io/acme/app:1 mirror.test/quay/acme/app:1\n");
    lab.declare("absent", json!({"sources": [{"oci": {"reference": "127.0.0.1:1/acme/absent:1"}}]}));
    lab.reaches(
        "absent",
        "Pending SourceUnavailable",
        &["127.0.0.1:1/acme/absent:1, mirrored as", "/up/acme/absent:1"],
    );
}
