//! Input that kubectl and the API server accept, and that is easy to choke on.

use crate::support::*;

/// As text, since the tests' own JSON parser stops at 128 levels.
fn nested(depth: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
}

fn create_with_nesting(lab: &Lab, object: Value, depth: usize) {
    lab.kubectl("create -f -", &object.to_string().replace(r#""NESTED""#, &nested(depth))).ok();
}

fn column(lab: &Lab, path: &str) -> String {
    lab.kubectl(&format!("get controllerinstallation $ -o jsonpath={{{path}}}"), "").ok()
}

#[test]
fn a_spec_that_is_nested_too_deep_is_refused_and_can_be_deleted() {
    let lab = Lab::new("deepspec");
    create_with_nesting(&lab, lab.manifest("$", inline([config_map("a", json!("NESTED"))])), 400);
    until("it is refused", || column(&lab, ".status.conditions[0].message").contains("levels deep, the limit"));
    assert_eq!(column(&lab, ".status.phase"), "Failed");
    lab.kubectl("delete controllerinstallation $ --timeout 120s", "").ok();
}

#[test]
fn a_deep_stored_object_is_checked_and_moved_and_one_past_the_limit_is_named() {
    let lab = Lab::new("deepdata");
    let release = |name: &str, size: Value| {
        let properties =
            json!({"size": size, "tree": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        operator(crd_of("Widget", [version(name, true, json!({"properties": properties}))]), "app", "w:1")
    };
    lab.install("$", release("v1", json!({"type": "integer"})));
    create_with_nesting(&lab, widget("deep", json!({"size": 1, "tree": "NESTED"})), 200);
    lab.install("$", release("v1", json!({"type": "integer", "maximum": 9})));

    create_with_nesting(&lab, widget("deeper", json!({"tree": "NESTED"})), 1000);
    lab.declare("$", release("v2", json!({"type": "integer", "maximum": 5})));
    let refused = lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $/deeper", "250 levels deep"]);
    lab.edit("$", json!({"forceRevision": refused["plan"]["revision"]}));
    lab.ready("$");
    for (name, depth) in [("deep", 200), ("deeper", 1000)] {
        let stored = lab.kubectl(&format!("get --raw /apis/$.test/v2/namespaces/$/widgets/{name}"), "").ok();
        assert!(stored.contains(&format!(r#""tree":{}"#, nested(depth))), "{name} has lost something");
    }
}

#[test]
fn standard_input_is_read_as_kubectl_reads_it() {
    let lab = Lab::stopped(Plane::main(), "stdin");
    let several = format!("{}\n{}", config_map("a", json!({})), config_map("b", json!({})));
    let commit = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  commit: 12e345678\n";
    for (input, parts) in [(&*several, &[r#""name":"a""#, r#""name":"b""#][..]), (commit, &[r#""commit":"12e345678""#])]
    {
        let accepted = lab.kubectl("apply --dry-run=server -n default -f - -o json", input).ok();
        assert_has(&accepted.replace(' ', ""), parts);
        let imported = lab.cli("import $ -n $ -f -", input).ok();
        assert_has(&json!(documents(&lab.cli("render -f -", &imported).ok())).to_string(), parts);
    }
}

#[test]
fn a_number_that_windlass_cannot_hold_is_refused_and_one_that_is_stored_is_named() {
    // A plane of its own, since the CRDs lose their bounds.
    let lab = Lab::on(Plane::start(), "numbers");
    let huge = 9_999_999_999_i64;
    let controller = json!({"name": "a", "image": "w:1", "replicas": huge});
    let template = json!({"namespace": "$", "sources": [{"configMap": {"name": "a"}}]});
    let fleet = json!({"template": template, "placement": {"clusters": ["a"]}, "rollout": {"maxConcurrent": huge}});
    let catalog = json!({"source": {"configMap": {"name": "a"}}, "priority": huge});
    for (kind, spec, field, state) in [
        ("Catalog", catalog, "priority", "InvalidManifest"),
        ("FleetInstallation", fleet, "rollout.maxConcurrent", "Failed InvalidManifest"),
        (
            "ControllerInstallation",
            json!({"namespace": "$", "controllers": [controller]}),
            "controllers[0].replicas",
            "Failed InvalidManifest",
        ),
    ] {
        let (object, name) = (lab.resource(kind, "$", spec), format!("{}s.windlass.dev", kind.to_lowercase()));
        assert_has(&lab.try_apply(&object).unwrap_err(), &[field, "2147483647"]);
        let spec = lab.get(&format!("crd {name}"))["spec"].to_string().replace(r#""maximum":2147483647,"#, "");
        // Not through the lab, which would put its name in place of each pattern's `$`.
        let patch = json!({"spec": spec.parse::<Value>().unwrap()});
        lab.plane.request("PATCH", &path(&format!("crd {name}")), "application/merge-patch+json", &patch).unwrap();
        eventually(|| lab.try_apply(&object));
        lab.reaches(&format!("{name}/v1 $"), state, &[field, "9999999999"]);
    }
    lab.merge("catalogs.windlass.dev/v1 $", json!({"spec": {"priority": 1}}));
    lab.reaches("catalogs.windlass.dev/v1 $", "SourceUnavailable", &[]);
}

#[test]
fn a_fleet_that_is_nested_too_deep_says_so() {
    let lab = Lab::new("deepfleet");
    let template = with(inline([config_map("a", json!("NESTED"))]), json!({"namespace": "$"}));
    let fleet = lab.resource("FleetInstallation", "$", json!({"template": template, "placement": {"clusters": ["$"]}}));
    create_with_nesting(&lab, fleet, 400);
    let message = || lab.kubectl("get fleetinstallation $ -o jsonpath={.status.conditions[0].message}", "").ok();
    until("it is refused", || message().contains("levels deep, the limit"));
    lab.kubectl("delete fleetinstallation $ --timeout 120s", "").ok();
}

#[test]
fn each_small_integer_in_the_crds_has_both_bounds() {
    let (mut pending, mut found) = (documents(&run(windlass().arg("crds"), "").ok()), 0);
    while let Some(schema) = pending.pop() {
        if schema["type"] == "integer" && schema.get("format").is_some_and(|format| format != "int64") {
            assert!(schema["minimum"].is_number() && schema["maximum"].is_number(), "{schema}");
            found += 1;
        }
        pending
            .extend(items(&schema).iter().chain(schema.as_object().into_iter().flat_map(|map| map.values())).cloned());
    }
    assert!(found > 0);
}
