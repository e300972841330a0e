//! Packages from catalogs.

use crate::support::*;

#[test]
fn a_required_crd_brings_its_provider_from_another_catalog_and_takes_it_away_again() {
    let shop = Shop::open("provider");
    let lab = &shop.lab;
    shop.stock("$-one", 0, &[&shop.bundle("$-app", "1.0.0", None, vec![api_property("olm.gvk.required", "Widget")])]);
    lab.declare("$", package(json!({"name": "$-app"})));
    lab.reaches("$", "Failed Unresolvable", &["$-app 1.0.0", "Widget $.test/v1", "neither the cluster nor a Catalog"]);
    shop.stock("$-two", 0, &[&shop.bundle("$-base", "2.0.0", Some("Widget"), vec![])]);
    lab.ready("$");
    assert_eq!(lab.get("cinst $-base")["metadata"]["labels"]["windlass.dev/auto-installed"], "true");
    let created = |reference: &str| {
        lab.list("secret $-sys/", reference)[0]["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
    };
    assert!(
        created("windlass.dev/installation=$-base,!windlass.dev/revision")
            < created("windlass.dev/installation=$,windlass.dev/revision"),
        "the provider was complete first"
    );
    assert_has(&lab.cli("search $-", "").ok(), &[&lab.fill("$-app"), &lab.fill("$-two"), "stable (default)", "2.0.0"]);

    lab.apply(widget("one", json!({})));
    lab.uninstall("$");
    lab.reaches("$-base", "Terminating CustomResourcesRemain", &[]);
    lab.delete(WIDGET);
    lab.await_gone("cinst $-base");

    lab.apply(crd("Widget"));
    lab.install("$-waiter", json!({"requires": [{"crd": "widgets.$.test"}]}));
    lab.install("$", package(json!({"name": "$-app"})));
    assert!(!lab.exists("cinst $-base"), "what the cluster provides is not installed again");
}

#[test]
fn the_higher_priority_wins_and_equal_catalogs_give_one_result() {
    let shop = Shop::open("priority");
    let lab = &shop.lab;
    let (one, two) = (shop.bundle("$-app", "1.0.0", None, vec![]), shop.bundle("$-app", "2.0.0", None, vec![]));
    shop.stock("$-low", 0, &[&one, &two]);
    shop.stock("$-high", 5, &[&one]);
    shop.stock("$-twin", 5, &[&one]);
    let status = lab.install("$", package(json!({"name": "$-app"})));
    assert_eq!((&status["version"], items(&status["history"]).len()), (&json!("1.0.0"), 1));
    lab.declare("$", package(json!({"name": "$-app", "catalog": "$-low"})));
    shop.await_version("$", "2.0.0");
}

#[test]
fn a_new_head_is_followed_along_the_graph_inside_the_range_and_with_approval() {
    let mut shop = Shop::open("channel");
    let [auto, manual] = ["$-auto", "$-manual"]
        .map(|name| ["1.0.0", "1.1.0", "1.2.0", "2.0.0"].map(|version| shop.bundle(name, version, None, vec![])));
    let publish = |bundles: &[&Value]| {
        shop.registry.push("catalog:latest", &tar(&[("configs/all/catalog.yaml", shop.content(bundles).as_bytes())]))
    };
    let reference = publish(&[&auto[0], &manual[0]]);
    let lab = &shop.lab;
    lab.apply(lab.resource(
        "Catalog",
        "$",
        json!({"source": {"oci": {"reference": reference, "plainHTTP": true}}, "interval": "1s"}),
    ));
    lab.install("$-auto", package(json!({"name": "$-auto", "channel": "stable", "version": "<2"})));
    lab.install("$-manual", package(json!({"name": "$-manual"})));
    lab.edit("$-manual", json!({"approval": "Manual"}));
    lab.ready("$-manual");

    publish(&auto.iter().chain(&manual[..2]).collect::<Vec<_>>());
    lab.reaches("$-manual", "AwaitingApproval ApprovalRequired", &[]);
    let status = shop.await_version("$-auto", "1.2.0");
    assert_eq!(
        Vec::from_iter(items(&status["history"]).iter().map(|past| text(&past["version"]))),
        ["1.2.0", "1.1.0", "1.0.0"]
    );
    assert_eq!(lab.image("$/$-manual"), lab.fill("$-manual:1.0.0"));
    lab.cli("approve $-manual", "").ok();
    shop.await_version("$-manual", "1.1.0");

    shop.lab.delete("catalog $");
    shop.lab.start();
    shop.lab.await_passes("deploy $/$-auto");
    shop.await_version("$-auto", "1.2.0");
}

#[test]
fn a_dependency_moves_only_as_far_as_its_dependents_allow() {
    let shop = Shop::open("ranges");
    let lab = &shop.lab;
    let base = ["1.0.0", "1.5.0", "2.0.0"].map(|version| shop.bundle("$-base", version, None, vec![]));
    let app = [("1.0.0", "<2"), ("2.0.0", ">=2")]
        .map(|(version, range)| shop.bundle("$-app", version, None, needs("$-base", range)));
    shop.stock("$", 0, &[&base[0], &app[0]]);
    lab.install("$", package(json!({"name": "$-app"})));
    shop.stock("$", 0, &[&base[0], &base[1], &base[2], &app[0]]);
    shop.await_version("$-base", "1.5.0");
    lab.await_passes("deploy $/$-base");
    assert_eq!(lab.image("$/$-base"), lab.fill("$-base:1.5.0"));

    shop.stock("$", 0, &[&base[0], &base[1], &base[2], &app[0], &app[1]]);
    shop.await_version("$", "2.0.0");
    shop.await_version("$-base", "2.0.0");
    lab.uninstall("$");
    lab.await_gone("cinst $-base");

    lab.install("$", with(package(json!({"name": "$-app"})), json!({"deletionPolicy": "Orphan"})));
    lab.uninstall("$");
    let metadata = &lab.get("cinst $-base")["metadata"];
    assert!(
        metadata["deletionTimestamp"].is_null() && metadata["labels"] == lab.filled(&json!({"lab": "$"})),
        "an orphan keeps what it needs"
    );
}

#[test]
fn a_broken_catalog_says_why_and_keeps_its_last_content() {
    let shop = Shop::open("badcatalog");
    shop.stock("$", 0, &[&shop.bundle("$-app", "1.0.0", None, vec![])]);
    shop.lab.apply(config_map("$-sys/$", json!({"catalog.yaml": "a: [\n"})));
    shop.lab.reaches("catalog $", "InvalidManifest", &["catalog.yaml"]);
    shop.lab.install("$", package(json!({"name": "$-app"})));
}

#[test]
fn a_catalog_that_is_down_at_a_restart_does_not_let_a_lower_one_win() {
    // Every Windlass on the plane would wait for this catalog.
    let mut shop = Shop { lab: Lab::on(Plane::start(), "outage"), registry: Registry::start() };
    let [app, tool] =
        ["$-app", "$-tool"].map(|name| ["1.0.0", "2.0.0"].map(|version| shop.bundle(name, version, None, vec![])));
    let content = shop.content(&[&app[0], &tool[0]]);
    let serve = |address: &str| {
        let content = content.clone();
        Server::at(address, axum::Router::new().fallback(async move || content), None)
    };
    // An address of this test's own, so that the port is still free when the server returns.
    let server = serve("127.0.77.2:0");
    let address = server.address.to_string();
    let url = json!({"address": format!("http://{address}/catalog.yaml"), "sha256": sha256(content.as_bytes())});
    shop.lab.apply(shop.lab.resource(
        "Catalog",
        "$-high",
        json!({"source": {"url": url}, "priority": 5, "interval": "1s", "bundles": {"plainHTTP": true}}),
    ));
    shop.lab.reaches("catalog $-high", "Loaded", &[]);
    shop.stock("$-low", 0, &[&app[0], &app[1], &tool[0], &tool[1]]);
    shop.lab.install("$-app", package(json!({"name": "$-app"})));

    drop(server);
    shop.lab.start();
    let lab = &shop.lab;
    lab.reaches("catalog $-high", "SourceUnavailable", &[]);
    lab.declare("$-tool", package(json!({"name": "$-tool"})));
    lab.reaches("$-tool", "Pending SourceUnavailable", &["Catalog $-high"]);
    lab.await_passes("deploy $/$-app");
    let _server = serve(&address);
    assert_eq!(["$-app", "$-tool"].map(|name| lab.ready(name)["version"].clone()), ["1.0.0"; 2]);
}

#[test]
fn polling_a_private_registry_asks_nothing_of_the_api_server_until_its_secret_changes() {
    // No other Windlass has this catalog's Secret, and they would all wait for it.
    let shop = Shop { lab: Lab::on(Plane::start(), "private"), registry: Registry::start() };
    let (lab, front) = (&shop.lab, shop.registry.front(None, Some("right")));
    let content = shop.content(&[&shop.bundle("$-app", "1.0.0", None, vec![])]);
    shop.registry.push("catalog:latest", &tar(&[("catalog.yaml", content.as_bytes())]));
    lab.apply(registry_secret("$-sys/login", &front.host, "right"));
    let oci = json!({"reference": format!("{}/catalog:latest", front.host), "secret": "login", "plainHTTP": true});
    lab.apply(lab.resource("Catalog", "$", json!({"source": {"oci": oci}, "interval": "1s"})));
    lab.reaches("catalog $", "Loaded", &[]);
    let await_requests = |count: usize| {
        front.credentials.lock().clear();
        until("the registry is polled", || front.credentials.lock().len() >= count);
    };
    await_requests(1);
    let mark = lab.plane.audit_end();
    await_requests(3);
    assert_eq!(lab.requests(mark), [""; 0]);
    lab.apply(registry_secret("$-sys/login", &front.host, "wrong"));
    lab.reaches("catalog $", "SourceUnavailable", &["refused the credentials"]);
}

#[test]
fn a_dependency_is_found_and_kept_by_a_property_that_only_its_catalog_has() {
    let shop = Shop::open("labelled");
    let lab = &shop.lab;
    let label = |kind: &str| vec![json!({"type": kind, "value": {"label": "$-lts"}})];
    let base = shop.bundle("$-base", "1.0.0", None, label("olm.label"));
    shop.stock("$", 0, &[&base, &shop.bundle("$-app", "1.0.0", None, label("olm.label.required"))]);
    lab.install("$", package(json!({"name": "$-app"})));
    lab.await_passes("deploy $/$-base");
    assert!(lab.get("cinst $-base")["metadata"]["deletionTimestamp"].is_null());
    lab.uninstall("$");
    lab.await_gone("cinst $-base");
}

#[test]
fn a_dependency_keeps_to_the_windows_and_the_waves_of_what_needs_it() {
    let shop = Shop::open("obeys");
    let lab = &shop.lab;
    let base = ["1.0.0", "1.1.0", "1.2.0"].map(|version| shop.bundle("$-base", version, None, vec![]));
    let (app, spec) = (shop.bundle("$-app", "1.0.0", None, needs("$-base", ">=1")), package(json!({"name": "$-app"})));
    shop.stock("$", 0, &[&base[0], &app]);
    lab.install("$", spec.clone());
    lab.install("$", with(spec.clone(), json!({"windows": [closed_window()]})));
    shop.stock("$", 0, &[&base[0], &base[1], &app]);
    lab.reaches("$-base", "Pending OutsideWindow", &["window of $, which needs it"]);
    lab.install("$", spec.clone());
    shop.await_version("$-base", "1.1.0");
    lab.uninstall("$");
    lab.await_gone("cinst $-base");

    lab.cli(&format!("join $-m --member-kubeconfig {}/kubeconfig --label lab=$", lab.plane.folder.display()), "").ok();
    let rollout = json!({"waves": [{"name": "prod", "selector": {}, "approval": "Manual"}]});
    let fleet =
        json!({"template": lab.manifest("", spec)["spec"], "placement": {"clusters": ["$-m"]}, "rollout": rollout});
    lab.apply(lab.resource("FleetInstallation", "$", fleet));
    for (running, next) in [(None, "1.1.0"), (Some("1.1.0"), "1.2.0")] {
        lab.reaches("fleet $", "AwaitingApproval ApprovalRequired", &["wave prod"]);
        running.inspect(|_| lab.await_passes("deploy $/$-base"));
        assert_eq!(lab.get("cinst $-base-$-m")["status"]["version"].as_str(), running);
        lab.cli("approve $", "").ok();
        shop.await_version("$-base-$-m", next);
        lab.ready("fleet $");
        shop.stock("$", 0, &[&base[0], &base[1], &base[2], &app]);
    }
}
