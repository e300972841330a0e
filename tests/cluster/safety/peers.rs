//! Other installations keep their say in shared objects, and keep the providers that they need.

use super::*;

/// Each of `parts` has an installation that owns the ConfigMap of that name. Then all declare all, with new content.
fn all_come_to_declare_everything(id: &str, parts: &[&str]) {
    let lab = Lab::new(id);
    let names = Vec::from_iter(parts.iter().map(|part| format!("$-{part}")));
    for (name, part) in names.iter().zip(parts) {
        lab.install(name, inline([setting(part, "old")]));
    }
    let everything = inline(parts.iter().map(|part| setting(part, "new")));
    let (last, others) = names.split_last().unwrap();
    for name in others {
        lab.declare(name, everything.clone());
        refused(&lab, name, "Failed Conflict", &[]);
    }
    lab.declare(last, everything);
    for name in &names {
        lab.ready(name);
    }
    for part in parts {
        assert_eq!(lab.get(&format!("cm $/{part}"))["data"]["value"], "new");
    }
}

#[test]
fn two_installations_that_come_to_declare_each_others_objects_alike_are_both_ready() {
    all_come_to_declare_everything("crossed", &["x", "y"]);
}

#[test]
fn three_installations_that_come_to_declare_each_others_objects_alike_are_all_ready() {
    all_come_to_declare_everything("crossedring", &["x", "y", "z"]);
}

/// Makes an installation's inventory unreadable, and restarts Windlass so that it remembers no better one.
fn corrupt_inventory(lab: &mut Lab, name: &str) {
    lab.process = None;
    lab.merge(&format!("secret $-sys/windlass.inventory.{name}"), json!({"data": {"record": base64("damaged")}}));
    lab.start();
}

#[test]
fn an_owner_whose_inventory_is_unreadable_still_outvotes_a_newcomer() {
    let mut lab = Lab::new("mutevote");
    lab.install("$-a", inline([setting("shared", "one")]));
    corrupt_inventory(&mut lab, "$-a");
    lab.declare("$-b", inline([setting("shared", "two")]));
    refused(&lab, "$-b", "Failed Conflict", &["ConfigMap $/shared", "$-a"]);
    assert_eq!(lab.get("cm $/shared")["data"]["value"], "one");
}

#[test]
fn what_is_shared_with_an_owner_whose_inventory_is_unreadable_is_neither_changed_nor_deleted() {
    let mut lab = Lab::new("muteshare");
    let release = |value: &str| inline([crd("Widget"), setting("shared", value)]);
    lab.install("$-a", release("one"));
    lab.install("$-b", release("one"));
    let before = [WIDGETS, "cm $/shared"].map(|reference| lab.uid(reference));
    corrupt_inventory(&mut lab, "$-a");
    lab.declare("$-b", release("two"));
    refused(&lab, "$-b", "Failed Conflict", &["ConfigMap $/shared", "$-a"]);
    let narrower = crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": {"colour": null}})))]);
    // The live CRD covers this copy, so either using it as it is or a refusal would do.
    lab.declare("$-b", inline([narrower, setting("shared", "one")]));
    until("the narrower CRD is judged", || {
        let installation = lab.get("cinst $-b");
        let status = &installation["status"];
        status["observedGeneration"] == installation["metadata"]["generation"]
            && ["Ready", "Failed"].contains(&text(&status["phase"]))
    });
    lab.uninstall("$-b");
    assert_eq!([WIDGETS, "cm $/shared"].map(|reference| lab.uid(reference)), before);
    assert_eq!(lab.get(WIDGETS)["spec"]["versions"], crd("Widget")["spec"]["versions"]);
    assert_eq!(lab.get("cm $/shared")["data"]["value"], "one");
}

/// The catalog entries of a package with one bundle, which ships the CRD of `kind` and may need another of that group.
fn package(lab: &Lab, registry: &Registry, name: &str, kind: &str, needed: Option<&str>) -> [Value; 3] {
    let objects = lab.fill(&stream([csv(name, "1.0.0"), crd(kind)]));
    let image = registry.push_bundle(&lab.fill(&format!("{name}:1.0.0")), &lab.fill(name), &objects);
    let api = |property: &str, kind: &str| json!({"type": property, "value": {"group": "$.test", "version": "v1", "kind": kind}});
    let mut properties =
        vec![json!({"type": "olm.package", "value": {"packageName": name, "version": "1.0.0"}}), api("olm.gvk", kind)];
    properties.extend(needed.map(|kind| api("olm.gvk.required", kind)));
    let bundle = format!("{name}.v1.0.0");
    [
        json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": [{"name": bundle}]}),
        json!({"schema": "olm.bundle", "package": name, "name": bundle, "image": image, "properties": properties}),
    ]
}

#[test]
fn a_provider_stays_for_a_package_that_ships_another_crd_of_the_same_group() {
    let (mut lab, registry) = (Lab::on(Plane::noisy(), "samegroup"), Registry::start());
    let packages = [
        package(&lab, &registry, "$-base", "Widget", None),
        package(&lab, &registry, "$-app", "Gadget", Some("Widget")),
    ];
    lab.apply(config_map("$-sys/$", json!({"catalog.yaml": stream(packages.concat())})));
    lab.apply(lab.resource(
        "Catalog",
        "$",
        json!({"source": {"configMap": {"name": "$"}}, "bundles": {"plainHTTP": true}}),
    ));
    lab.reaches("catalog $", "Loaded", &[]);
    lab.install("$", json!({"sources": [{"package": {"name": "$-app"}}]}));
    // A new process decides anew whether the provider is needed, and only then repairs it.
    lab.start();
    assert_alive(&lab, &["cinst $-base"]);
    lab.await_passes("deploy $/$-base");
    assert_alive(&lab, &["cinst $-base", WIDGETS]);

    lab.delete("cinst $-base");
    lab.reaches("$-base", "Terminating DependentsRemain", &[]);
    lab.uninstall("$");
    lab.await_gone("cinst $-base");
}
