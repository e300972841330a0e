//! A broken release stops at the first cluster of the first wave, however it comes.

use super::*;

/// `break_it` turns the image `good` into `broken`.
fn stops_at_the_canary(estate: &mut Estate, template: Value, good: &str, broken: &str, break_it: impl FnOnce(&Estate)) {
    estate.declare(template, json!({}));
    estate.lab.ready(FLEET);
    estate.lab.await_field(FLEET, "/status/history/0/outcome", "Applied".into());
    break_it(estate);
    estate.await_images(&format!("{broken} {good} -"));
    estate.assert_stays("Upgrading Progressing", &format!("{broken} {good} -"));
    estate.lab.edit("$-$-z", json!({"timeout": "1s"}));
    estate.lab.reaches(FLEET, "Failed RolloutHalted", &["$-z", "`windlass rollback $`"]);

    estate.lab.start();
    estate.label("$-a", json!({"tier": "canary"}));
    estate.await_images(&format!("{broken} {good} {good}"));
    estate.members[1].delete("deploy $/app");
    estate.await_images(&format!("{broken} {good} {good}"));
    estate.lab.cli("rollback $-$-z", "").ok();
    estate.lab.ready("$-$-z");
    estate.assert_stays("Degraded RolloutHalted", &format!("{good} {good} {good}"));
}

fn with_two_placed(id: &str) -> Estate {
    Estate::open(id, ["canary", "prod", ""])
}

#[test]
fn by_the_template() {
    let mut estate = with_two_placed("bytemplate");
    stops_at_the_canary(&mut estate, app("a:1"), "a:1", "broken:2", |estate| {
        estate.declare(app("broken:2"), json!({}))
    });
    estate.lab.merge("secret $-sys/$-z-kubeconfig", json!({"data": {"value": base64("{}")}}));
    estate.lab.reaches("$-$-z", "Pending ClusterUnreachable", &[]);
    estate.lab.cli("unpin $-$-z", "").ok();
    estate.lab.reaches(FLEET, "Degraded RolloutHalted", &["has failed on this release", "kubeconfig"]);
    assert_eq!(estate.images(), "a:1 a:1 a:1");
}

#[test]
fn by_a_config_map() {
    let mut estate = with_two_placed("byconfigmap");
    let store = |estate: &Estate, image: &str| {
        estate.lab.apply(config_map("$-sys/release", json!({"all.yaml": stream([deployment("app", image)])})));
    };
    store(&estate, "a:1");
    let template = json!({"sources": [{"configMap": {"name": "release"}}]});
    stops_at_the_canary(&mut estate, template, "a:1", "broken:2", |estate| store(estate, "broken:2"));
    store(&estate, "a:3");
    estate.lab.cli("unpin $", "").ok();
    estate.await_images("a:3 a:3 a:3");
    estate.lab.ready(FLEET);
    estate.lab.delete(FLEET);
    estate.lab.await_gone(FLEET);
    assert_eq!(estate.lab.list("secret $-sys/", "windlass.dev/fleet"), [Value::Null; 0]);
}

#[test]
fn by_a_range_whose_charts_are_downloaded_once() {
    let (mut estate, repository) = (with_two_placed("byrange"), Repository::start());
    let template =
        helm_with(&publish(&estate.lab, &repository, "1.0.0", "a:1"), json!({"version": "^1", "interval": "1s"}));
    stops_at_the_canary(&mut estate, template, "a:1", "broken:2", |estate| {
        repository.files.lock().remove("widgets-1.0.0.tgz");
        publish(&estate.lab, &repository, "1.1.0", "broken:2");
    });
    publish(&estate.lab, &repository, "1.2.0", "a:3");
    estate.lab.await_field(FLEET, "/status/version", "1.2.0".into());
    repository.files.lock().clear();
    estate.lab.cli("unpin $", "").ok();
    estate.await_images("a:3 a:3 a:3");
    estate.lab.reaches(FLEET, "Ready Installed", &["new versions cannot be looked for"]);
}

#[test]
fn by_a_values_secret() {
    let (mut estate, repository) = (with_two_placed("bysecret"), Repository::start());
    let store = |estate: &Estate, image: &str| drop(estate.lab.apply(secret("$-sys/image", json!({"name": image}))));
    store(&estate, "a:1");
    let from = json!({"valuesFrom": [{"secret": {"name": "image", "key": "name"}, "path": "image"}]});
    let template = helm_with(&publish(&estate.lab, &repository, "1.0.0", "none"), from);
    stops_at_the_canary(&mut estate, template, "a:1", "broken:2", |estate| store(estate, "broken:2"));
    assert_eq!(repository.answers.lock().len(), 2, "the index and the chart");
}

#[test]
fn by_a_catalog() {
    let (mut estate, registry) = (with_two_placed("bycatalog"), Registry::start());
    let stock = |lab: &Lab, images: &[&str]| {
        let name = |minor: usize| format!("$.v1.{minor}.0");
        let entry =
            |minor: usize| with(json!({"name": name(minor)}), json!({"replaces": minor.checked_sub(1).map(name)}));
        let mut blobs = vec![
            json!({"schema": "olm.package", "name": "$", "defaultChannel": "stable"}),
            json!({"schema": "olm.channel", "package": "$", "name": "stable", "entries": Vec::from_iter((0..images.len()).map(entry))}),
        ];
        for (minor, image) in images.iter().enumerate() {
            let (version, mut bundle) = (format!("1.{minor}.0"), csv("app", &format!("1.{minor}.0")));
            bundle["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0]["image"] =
                json!(image);
            let image = registry.push_bundle(&format!("app:{version}"), &lab.id, &stream([bundle]));
            let properties = json!([{"type": "olm.package", "value": {"packageName": "$", "version": version}}]);
            blobs.push(json!({"schema": "olm.bundle", "package": "$", "name": name(minor), "image": image, "properties": properties}));
        }
        lab.apply(config_map("$-sys/$", json!({"catalog.yaml": stream(blobs)})));
    };
    stock(&estate.lab, &["a:1"]);
    estate.lab.apply(estate.lab.resource(
        "Catalog",
        "$",
        json!({"source": {"configMap": {"name": "$"}}, "bundles": {"plainHTTP": true}}),
    ));
    let template = json!({"sources": [{"package": {"name": "$"}}]});
    stops_at_the_canary(&mut estate, template, "a:1", "broken:2", |estate| stock(&estate.lab, &["a:1", "broken:2"]));
}

#[test]
fn a_cluster_that_waits_with_a_halted_release_gives_it_back() {
    let estate = Estate::open("recalled", ["canary"; 3]);
    let rest =
        json!({"rollout": {"maxConcurrent": 3}, "overrides": [{"cluster": "$-m", "windows": [closed_window()]}]});
    estate.declare(app("a:1"), rest.clone());
    let good = estate.lab.ready(FLEET)["release"].clone();
    estate.lab.cli("suspend $-$-a", "").ok();
    estate.lab.reaches("$-$-a", "Suspended Suspended", &[]);
    estate.declare(app("broken:2"), rest);
    estate.lab.reaches("$-$-m", "Pending OutsideWindow", &[]);
    estate.lab.edit("$-$-z", json!({"timeout": "1s"}));
    estate.lab.await_field("cinst $-$-m", "/spec/release/id", good.clone());
    estate.lab.await_field("cinst $-$-a", "/spec/release/id", good);
    estate.lab.cli("resume $-$-a", "").ok();
    ["$-$-m", "$-$-a"].iter().for_each(|child| drop(estate.lab.ready(child)));
    estate.assert_stays("Failed RolloutHalted", "broken:2 a:1 a:1");

    let halted = estate.lab.get(FLEET)["status"]["release"].take();
    estate.lab.cli(&format!("rollback $ --to {}", text(&halted)), "").fails("has not passed every wave");
    estate.lab.merge(FLEET, json!({"spec": {"pinRelease": halted}}));
    estate.assert_stays("Failed InvalidManifest", "broken:2 a:1 a:1");
}

#[test]
fn a_rollout_passes_a_cluster_that_fails_if_it_may_and_status_still_names_that() {
    let estate = Estate::open("tolerant", ["canary", "prod", "prod"]);
    let lab = &estate.lab;
    let release = |image: &str, limit: Value| {
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "broken:1"}]);
        let spoilt = json!([{"cluster": "$-a", "patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}]);
        let rest = json!({"overrides": spoilt, "rollout": {"maxFailures": limit}});
        estate.declare(with(app(image), json!({"timeout": "10s"})), rest);
    };
    estate.declare(app("a:1"), json!({}));
    lab.ready(FLEET);
    release("a:2", json!("33%"));
    lab.reaches(FLEET, "Failed RolloutHalted", &["$-a"]);
    assert_eq!(estate.images(), "a:2 a:1 broken:1");
    release("a:2", json!(1));
    let status = lab.reaches(FLEET, "Degraded ClustersFailed", &["$-a", "windlass status $-$-a"]);
    assert_eq!((estate.images(), &status["counts"]["ready"]), ("a:2 a:2 broken:1".into(), &json!(2)));
    lab.cli("rollback $", "").ok();
    estate.await_images("a:1 a:1 a:1");

    for (limit, is_refused) in [(json!(1), true), (json!("5%"), true), (json!(0), false), (json!("0%"), false)] {
        let rollout = json!({"rollout": {"waves": [wave("canary", json!({"maxFailures": limit}))]}});
        let applied = lab.try_apply(&estate.manifest(app("a:3"), rollout));
        assert_eq!(applied.is_err_and(|error| error.contains("allows no failure")), is_refused, "{limit}");
    }
}

#[test]
fn a_mistake_in_the_waves_bars_no_rollback() {
    let estate = Estate::open("badwaves", ["canary", "prod", "prod"]);
    let lab = &estate.lab;
    estate.declare(app("a:1"), json!({}));
    let first = lab.ready(FLEET)["release"].clone();
    estate.declare(app("a:2"), json!({}));
    lab.ready(FLEET);
    estate.declare(app("a:2"), json!({"rollout": {"waves": [wave("canary", json!({})), wave("canary", json!({}))]}}));
    lab.reaches(FLEET, "Failed InvalidManifest", &["another wave is named canary"]);
    lab.cli(&format!("rollback $ --to {}", text(&first)), "").ok();
    estate.await_images("a:1 a:1 a:1");
}
