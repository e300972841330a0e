//! Revisions that would lose data without saying so: empty sources, and CRD changes that are hard to check.

use super::*;

fn from_config_maps(names: &[&str]) -> Value {
    json!({"sources": Vec::from_iter(names.iter().map(|name| json!({"configMap": {"name": name}})))})
}

fn store(lab: &Lab, name: &str, content: &str) {
    lab.apply(config_map(&format!("$-sys/{name}"), json!({"all.yaml": content})));
}

/// Installs from ConfigMaps `sources`, each with a Deployment of its name, and empties the first.
fn emptying_the_first_of(id: &str, sources: &[&str]) {
    let lab = Lab::new(id);
    let fill = |name: &str| store(&lab, name, &stream([deployment(name, "a:1")]));
    sources.iter().copied().for_each(fill);
    let revision = lab.install("$", from_config_maps(sources))["revision"].clone();
    let workload = format!("deploy $/{}", sources[0]);
    let before = lab.uid(&workload);
    store(&lab, sources[0], "");
    until("the edit is noticed", || lab.get("cinst $")["status"]["phase"] == "Failed" || !lab.exists(&workload));
    assert_alive(&lab, &[&workload]);
    lab.reaches("$", "Failed InvalidManifest", &[sources[0]]);
    fill(sources[0]);
    assert_eq!((&lab.ready("$")["revision"], lab.uid(&workload)), (&revision, before));
}

#[test]
fn a_source_that_is_emptied_prunes_nothing() {
    emptying_the_first_of("emptied", &["release"]);
}

#[test]
fn one_emptied_source_among_several_prunes_nothing() {
    emptying_the_first_of("oneemptied", &["release", "extras"]);
}

#[test]
fn content_without_an_object_is_refused_in_any_form() {
    let lab = Lab::new("noobjects");
    lab.install("$", inline([deployment("app", "a:1")]));
    let before = lab.uid("deploy $/app");
    store(&lab, "comments", "---\n# Nothing is enabled.\n---\n");
    store(&lab, "list", &json!({"apiVersion": "v1", "kind": "List", "items": []}).to_string());
    lab.apply(blank("$-sys/keyless"));
    let (file, archive) =
        (Server::file("", Some(&IDENTITY)), Server::file(tar(&[("README.md", b"# Hello")]), Some(&IDENTITY)));
    let url = |server: &Server, name: &str| json!({"sources": [{"url": {"address": format!("https://{}/{name}", server.address)}}]});
    for spec in [
        from_config_maps(&["comments"]),
        from_config_maps(&["list"]),
        from_config_maps(&["keyless"]),
        url(&file, "all.yaml"),
        url(&archive, "all.tar"),
    ] {
        lab.declare("$", spec);
        refused(&lab, "$", "Failed InvalidManifest", &[]);
        assert_eq!(lab.uid("deploy $/app"), before);
    }
}

/// A Widget CRD whose `spec.config` is an object with this schema.
fn configurable(config: Value) -> Value {
    let config = with(json!({"type": "object"}), config);
    json!({"crds": [crd_of("Widget", [version("v1", true, json!({"properties": {"config": config}}))])]})
}

#[test]
fn a_schema_that_keeps_unknown_keys_but_not_what_is_nested_in_them_is_judged_by_the_data() {
    let lab = Lab::new("nested");
    lab.install("$", configurable(json!({"x-kubernetes-preserve-unknown-fields": true})));
    let shallow = configurable(json!({"additionalProperties": true}));
    for (name, config) in [("map", json!({"db": {"host": "x"}})), ("list", json!({"servers": [{"host": "x"}]}))] {
        let stored = reference(&lab.apply(widget(name, json!({"config": config}))));
        lab.declare("$", shallow.clone());
        refused(&lab, "$", "Failed UnsafeCRDChange", &[&format!("Widget $/{name}"), "spec.config"]);
        assert_eq!(lab.get(&stored)["spec"]["config"], config);
        lab.install("$", configurable(json!({"x-kubernetes-preserve-unknown-fields": true})));
        lab.delete(&stored);
    }
    let flat = json!({"config": {"level": "debug", "ports": [80, 443]}});
    lab.apply(widget("one", flat.clone()));
    lab.install("$", shallow);
    assert_eq!(lab.get(WIDGET)["spec"], flat);
}

/// Writes a Widget after the data check has passed, while the CRD's write to `schema` fails and is retried.
fn a_late_object_is_checked(id: &str, schema: Value, field: &str) {
    let (lab, proxy) = proxied(id);
    lab.install("$", json!({"crds": [crd("Widget")]}));
    lab.apply(widget("early", json!({"size": 1})));
    let trap = proxy.traps.refuse(&lab.fill("/customresourcedefinitions/widgets.$.test"));
    let before = lab.get(WIDGETS)["spec"].clone();
    lab.declare("$", json!({"crds": [crd_of("Widget", [version("v1", true, with(sized(), schema))])]}));
    trap.await_catch();
    let late = json!({"size": 100, "colour": "red"});
    lab.apply(widget("one", late.clone()));
    // The next attempt may have been checked before the Widget was written. The one after it cannot have been.
    let attempts = trap.caught();
    until("an attempt has begun since", || {
        trap.caught() >= attempts + 2 || lab.get("cinst $")["status"]["phase"] == "Failed"
    });
    drop(trap);
    refused(&lab, "$", "Failed UnsafeCRDChange", &["Widget $/one", field]);
    assert_eq!((&lab.get(WIDGETS)["spec"], &lab.get(WIDGET)["spec"]), (&before, &late));
}

#[test]
fn an_object_written_while_the_crds_write_is_retried_loses_no_field() {
    a_late_object_is_checked("latefield", json!({"properties": {"colour": null}}), "spec.colour");
}

#[test]
fn an_object_written_while_the_crds_write_is_retried_does_not_turn_invalid() {
    a_late_object_is_checked("latebound", json!({"properties": {"size": {"maximum": 9}}}), "spec.size");
}
