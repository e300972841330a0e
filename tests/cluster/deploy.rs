//! How Windlass itself is installed. `scripts/e2e` runs the same on a real node.

use crate::support::*;
use std::{collections::BTreeMap, process::Command};

fn by_reference(yaml: &str) -> BTreeMap<String, Value> {
    let name = |object: &Value| format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
    documents(yaml).into_iter().filter(|object| !object.is_null()).map(|object| (name(&object), object)).collect()
}

fn helm_template(namespace: &str, values: &Value) -> Ran {
    let mut helm = tool("helm");
    helm.args(["template", "windlass", "--namespace", namespace, "--values", "-"]).arg(project("charts/windlass"));
    run(&mut helm, values.to_string())
}

#[test]
fn the_chart_gives_the_objects_of_deploy() {
    let built = |folder: &str| by_reference(&run(tool("kustomize").arg("build").arg(project(folder)), "").ok());
    let mut expected = built("deploy");
    // Helm wants its namespace to exist beforehand.
    expected.remove("Namespace windlass-system").unwrap();
    for (_, kept) in
        expected.iter_mut().filter(|(name, _)| name.starts_with("Custom") || name.starts_with("Validating"))
    {
        kept["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    }
    for (values, more) in
        [(json!({}), BTreeMap::new()), (json!({"monitoring": {"enabled": true}}), built("deploy/monitoring"))]
    {
        expected.extend(more);
        let found = by_reference(&helm_template("windlass-system", &values).ok());
        assert_eq!(json!(json_patch::diff(&json!(expected), &json!(found))), json!([]));
    }
    let chart = documents(&std::fs::read_to_string(project("charts/windlass/Chart.yaml")).unwrap()).remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn the_charts_values_reach_each_shard_as_they_are_written() {
    let values = json!({
        "image": {"repository": "mirror.test/windlass", "digest": format!("sha256:{}", "0".repeat(64))},
        "resources": {"limits": {"memory": "2Gi"}},
        "shards": [{"name": "1", "selector": "shard in (a, b)"}, {"name": "rest", "selector": "shard notin (a, b)"}],
        "caBundle": IDENTITY.0,
        "monitoring": {"enabled": true},
        "proxy": {"https": "http://user:p$(a)@proxy.test", "noProxy": "*"},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}},
        "podAnnotations": {"prometheus.io/scrape": "true"},
        "podLabels": {"team": "platform", "windlass.dev/shard": "not the selector's"},
    });
    let objects = by_reference(&helm_template("123", &values).ok());
    let pod = &objects["Deployment windlass-1"]["spec"]["template"];
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["image"], format!("mirror.test/windlass@sha256:{}", "0".repeat(64)));
    assert_eq!(items(&container["args"]).last().unwrap(), "--selector=shard in (a, b)");
    assert_eq!(
        (&pod["metadata"]["labels"]["windlass.dev/shard"], &container["resources"]["limits"]["memory"]),
        (&json!("1"), &json!("2Gi"))
    );
    let variables =
        Value::from_iter(items(&container["env"]).iter().map(|it| (text(&it["name"]), it["value"].clone())));
    assert_eq!([&variables["HTTPS_PROXY"], &variables["NO_PROXY"]], ["http://user:p$$(a)@proxy.test", "*"]);
    assert_eq!(
        (&pod["spec"]["affinity"], &pod["metadata"]["labels"]["team"]),
        (&values["affinity"], &json!("platform"))
    );
    assert_has(
        &pod["metadata"]["annotations"].to_string(),
        &[r#""prometheus.io/scrape":"true""#, "windlass.dev/ca-bundle"],
    );
    assert_eq!(objects["ConfigMap windlass-ca-bundle"]["data"]["ca.crt"], IDENTITY.0);
    assert_eq!(objects["ClusterRoleBinding windlass-controller"]["subjects"][0]["namespace"], "123");
    assert!(objects.contains_key("PodDisruptionBudget windlass-rest") && !objects.contains_key("Deployment windlass"));
    assert_has(&objects["PrometheusRule windlass"].to_string(), &["absent(sum(windlass_leader) >= 2)"]);
}

#[test]
fn the_chart_refuses_mistaken_values_and_takes_null_for_empty() {
    let shard = |name: &str, selector: &str| json!({"name": name, "selector": selector});
    for (values, expected) in [
        (json!({"replica": 1}), "replica"),
        (json!({"shards": [shard("a", "shard=a"), shard("a", "shard=b")]}), "two shards are named a"),
        (json!({"shards": [shard("a", "shard=a"), shard("b", "shard=a")]}), "two shards select shard=a"),
        (json!({"proxy": {"https": "htp://proxy.test:3128"}}), "/proxy/https"),
        (json!({"image": {"repository": "mirror.test:5000/windlass:1.0"}}), "/image/repository"),
        (json!({"caBundle": "-----BEGIN CERTIFICATE-----\nAAAA"}), "/caBundle"),
    ] {
        helm_template("a", &values).fails(expected);
    }
    let with_monitoring = |labels: Value| json!({"monitoring": {"enabled": true, "labels": labels}});
    let mut nulls = with_monitoring(Value::Null);
    for key in ["extraArgs", "extraEnv", "nodeSelector", "tolerations", "proxy", "shards", "caBundle"] {
        nulls[key] = Value::Null;
    }
    (nulls["affinity"], nulls["podAnnotations"], nulls["podLabels"]) = Default::default();
    assert_eq!(helm_template("a", &nulls).ok(), helm_template("a", &with_monitoring(json!({}))).ok());
}

#[test]
fn windlass_neither_stops_nor_deletes_itself() {
    let mut lab = Lab::on(Plane::start(), "itself");
    lab.install("$-other", widgets("w:1"));
    let own = by_reference(&run(windlass().arg("crds"), "").ok()).into_values().chain([deployment("windlass", "w:1")]);
    // The CRDs' patterns end in `$`, which must not be filled in.
    let mut declared = lab.filled(&lab.manifest("$", json!({"adopt": true, "deletionPolicy": "Cascade"})));
    declared["spec"]["sources"] = inline(own)["sources"].take();
    lab.plane.kubectl(&["create", "-f", "-"], &declared.to_string()).ok();
    lab.ready("$");
    let labels = json!({"app.kubernetes.io/name": "windlass"});
    let stop = json!([{"op": "add", "path": "/metadata/labels", "value": labels}, {"op": "add", "path": "/spec/replicas", "value": 0}]);
    lab.edit("$", json!({"patches": [{"target": {"kind": "Deployment"}, "patch": stop}]}));
    lab.reaches("$", "Failed InvalidManifest", &["scales it to zero"]);
    let forecast: Value = serde_json::from_str(&lab.cli("uninstall $ --dry-run -o json", "").ok()).unwrap();
    assert_eq!(forecast["installations"][0]["policy"], "Orphan");
    lab.uninstall("$");
    lab.assert_clean("$");
    let is_unharmed = |lab: &Lab| {
        lab.exists("deploy $/windlass") && lab.get("cinst $-other")["metadata"]["deletionTimestamp"].is_null()
    };
    assert!(is_unharmed(&lab));

    // Only its objects tell what it is, once its inventory is lost.
    lab.plane.kubectl(&["create", "-f", "-"], &declared.to_string()).ok();
    lab.ready("$");
    lab.process = None;
    lab.delete("secret $-sys/windlass.inventory.$");
    lab.delete("cinst $");
    lab.start();
    lab.await_gone("cinst $");
    assert!(is_unharmed(&lab));
}

#[test]
fn openshift_chooses_the_user_of_a_new_controller() {
    let lab = Lab::on(Plane::start(), "assigned");
    let context =
        |name: &str| lab.get(&format!("deploy $/{name}"))["spec"]["template"]["spec"]["securityContext"].take();
    let spec = |names: &[&str], image: &str| json!({"controllers": Vec::from_iter(names.iter().map(|name| json!({"name": name, "image": image})))});
    lab.install("$", spec(&["old"], "a:1"));
    let constraints = crd("SecurityContextConstraint").to_string().replace("$.test", "security.openshift.io");
    lab.apply(serde_json::from_str(&constraints).unwrap());
    let requires = json!({"requires": [{"crd": "securitycontextconstraints.security.openshift.io"}]});
    lab.install("$", with(spec(&["old", "new"], "a:2"), requires));
    assert_eq!(context("new"), json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}));
    assert_eq!(context("old")["runAsUser"], 65532);
}

#[test]
fn links_to_the_program_make_it_a_kubectl_plugin() {
    let lab = Lab::new("plugin");
    lab.install("$", widgets("w:1"));
    for name in ["kubectl-windlass", "kubectl_complete-windlass"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_windlass"), lab.folder.path().join(name)).unwrap();
    }
    let kubectl = |arguments: &[&str]| {
        let mut command: Command = lab.plane.command("kubectl");
        run(command.args(arguments).env("PATH", lab.folder.path()).env("WINDLASS_NAMESPACE", lab.fill("$-sys")), "")
            .ok()
    };
    assert_has(&kubectl(&["windlass", "status", &lab.id]), &["Ready"]);
    assert_has(&kubectl(&["windlass", "status", "--help"]), &["Usage: kubectl windlass status"]);
    assert_has(&kubectl(&["__complete", "windlass", "history", "plugi"]), &["plugin\n"]);
}
