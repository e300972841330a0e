//! Real operators' releases, from the folder that WINDLASS_CORPUS names.
//!
//! There are no pods, so nothing serves their webhooks and APIServices. Patches make webhooks fail open and
//! APIServices local. All else is installed as upstream ships it.
//!
//! The folder holds `OPERATOR/VERSION.yaml`, custom resources for the oldest version in `OPERATOR/samples.yaml`, and
//! bundles in `olm/PACKAGE/VERSION/`. Its `FACTS.tsv` has a header and then a row for each release, oldest first, with
//! the path in column 1 and the namespaces that it expects in column 7.

mod restores;

use crate::{names, support::*};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

struct Release {
    operator: String,
    version: String,
    file: PathBuf,
    namespace: String,
}

/// Each operator's releases, oldest first, as FACTS.tsv lists them.
fn releases(corpus: &Path) -> BTreeMap<String, Vec<Release>> {
    let mut all: BTreeMap<String, Vec<Release>> = BTreeMap::new();
    for line in std::fs::read_to_string(corpus.join("FACTS.tsv"))
        .unwrap()
        .lines()
        .skip(1)
        .filter(|line| !line.starts_with("olm/"))
    {
        let columns: Vec<&str> = line.split('\t').collect();
        let (operator, version) = columns[0].trim_end_matches(".yaml").split_once('/').unwrap();
        let namespace = columns[6].split(',').next().filter(|name| *name != "-").unwrap_or("default").into();
        all.entry(operator.into()).or_default().push(Release {
            operator: operator.into(),
            version: version.into(),
            file: corpus.join(columns[0]),
            namespace,
        });
    }
    all
}

/// `windlass import`, and a plain `kubectl apply`.
fn apply(lab: &Lab, name: &str, path: &Path, namespace: &str) {
    lab.plane.kubectl(&["apply", "-f", "-"], &import(lab, name, path, namespace)).ok();
}

fn import(lab: &Lab, name: &str, path: &Path, namespace: &str) -> String {
    let imported = lab.cli(&format!("import {name} -f {} --namespace {namespace}", path.display()), "").ok();
    let (config_maps, installation) = imported.split_at(imported.rfind("\n---\n").unwrap());
    let mut installation = with(documents(installation).remove(0), json!({"metadata": {"labels": {"lab": lab.id}}}));
    let rendered = run(windlass().args(["render", "-f", "-"]), &imported).ok();
    let backed = rendered
        .split("\n---\n")
        .filter(|text| text.contains("\nwebhooks:") || text.contains("\nkind: APIService"))
        .flat_map(documents);
    let patches = backed.map(|object| {
        let open = (0..items(&object["webhooks"]).len()).map(|index| json!({"op": "add", "path": format!("/webhooks/{index}/failurePolicy"), "value": "Ignore"}));
        let local = ["service", "insecureSkipTLSVerify"].into_iter().filter(|field| !object["spec"][field].is_null()).map(|field| json!({"op": "remove", "path": format!("/spec/{field}")}));
        json!({"target": {"kind": object["kind"], "name": object["metadata"]["name"]}, "patch": Vec::from_iter(open.chain(local))})
    });
    installation["spec"]["patches"] = patches.collect();
    format!("{config_maps}\n---\n{installation}\n")
}

fn apply_release(lab: &Lab, release: &Release) {
    apply(lab, &release.operator, &release.file, &release.namespace);
}

/// Every object of the kinds that operators ship, but for namespaces and what Kubernetes puts in them.
fn census(lab: &Lab) -> Vec<String> {
    let kinds = "crd,clusterroles,clusterrolebindings,roles,rolebindings,sa,cm,secrets,svc,deploy,ds,jobs,cronjobs,hpa,pdb,netpol,quota,ingressclasses,apiservices,validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let names =
        lab.kubectl(&format!("get {kinds} --all-namespaces --field-selector metadata.name!=default -o name"), "").ok();
    // An API's local APIService follows its CRDs by a moment, and the imported ConfigMaps are the admin's.
    let imported: Vec<String> = lab
        .list("cm $-sys/", "")
        .iter()
        .map(|object| format!("configmap/{}", text(&object["metadata"]["name"])))
        .collect();
    names.lines().filter(|name| !imported.iter().any(|imported| imported == name)).map(String::from).collect()
}

fn assert_only_namespaces_are_left(lab: &Lab, before: &[String]) {
    eventually(|| {
        Some(Vec::from_iter(census(lab).into_iter().filter(|name| !before.contains(name))))
            .filter(|left| !left.is_empty())
            .map_or(Ok(()), |left| Err(format!("left: {left:?}")))
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs WINDLASS_CORPUS")]
fn the_newest_release_of_every_operator_installs_and_leaves_only_namespaces() {
    let corpus = folder_in("WINDLASS_CORPUS");
    let lab = Lab::on(Plane::start(), "newest");
    let (mut all, before) = (releases(&corpus), census(&lab));
    let monitored = all.remove("metallb-prometheus").unwrap().pop().unwrap();
    for release in all.values().map(|releases| releases.last().unwrap()) {
        let companion = (release.operator == "prometheus-operator").then_some(&monitored);
        if let Some(companion) = companion {
            apply_release(&lab, companion);
            lab.reaches(&companion.operator, "Pending RequirementMissing", &["ServiceMonitor"]);
        }
        apply_release(&lab, release);
        lab.ready(&release.operator);
        for release in companion.into_iter().chain([release]) {
            lab.ready(&release.operator);
            lab.uninstall(&release.operator);
        }
    }
    // cert-manager's chart marks its CRDs `helm.sh/resource-policy: keep`, which makes them precious.
    for crd in lab.list("crd", "app=cert-manager") {
        assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
        assert!(crd["metadata"]["labels"]["windlass.dev/managed"].is_null());
        lab.delete(&format!("crd {}", text(&crd["metadata"]["name"])));
    }
    assert_only_namespaces_are_left(&lab, &before);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs WINDLASS_CORPUS")]
fn every_bundle_installs_by_import_and_as_an_image() {
    let corpus = folder_in("WINDLASS_CORPUS");
    let (lab, registry) = (Lab::on(Plane::start(), "olm"), Registry::start());
    let before = census(&lab);
    let chains: [(&str, &[&str]); 4] = [
        ("limitador-operator", &["v0.8.0", "v0.17.1"]),
        ("opentelemetry-operator", &["v0.100.0", "v0.158.0"]),
        ("metallb-operator", &["v0.14.2"]),
        ("kuadrant-operator", &["v1.5.2"]),
    ];
    let providers = [("authorino-operator", "0.25.2"), ("dns-operator", "0.17.1"), ("limitador-operator", "0.18.3")];
    for ((name, versions), as_image) in chains.into_iter().flat_map(|chain| [(chain, false), (chain, true)]) {
        for version in versions {
            let folder = corpus.join("olm").join(name).join(version);
            if as_image {
                let mut layer = tar::Builder::new(Vec::new());
                layer.append_dir_all("", &folder).unwrap();
                let reference = registry.push(&format!("{name}:{version}"), &layer.into_inner().unwrap());
                lab.declare(
                    name,
                    json!({"namespace": name, "sources": [{"oci": {"reference": reference, "plainHTTP": true}}]}),
                );
            } else {
                apply(&lab, name, &folder, name);
            }
            if name == "kuadrant-operator" && !as_image {
                lab.reaches(
                    name,
                    "Pending RequirementMissing",
                    &["authorino-operator 0.25.2", "limitador-operator 0.18.3", "dns-operator 0.17.1"],
                );
                // The corpus lacks these, so small bundles of their names and versions stand in.
                providers.iter().for_each(|(package, version)| lab.declare(package, inline([csv(package, version)])));
            }
            assert_eq!(lab.ready(name)["version"], version[1..]);
        }
        lab.uninstall(name);
    }
    providers.iter().for_each(|(package, _)| lab.uninstall(package));
    assert_only_namespaces_are_left(&lab, &before);
}

/// Each custom resource in etcd, by UID, with its spec.
fn stored(plane: &Plane, samples: &[Value]) -> BTreeMap<String, Value> {
    let groups: std::collections::BTreeSet<&str> =
        samples.iter().filter_map(|sample| Some(text(&sample["apiVersion"]).split_once('/')?.0)).collect();
    groups
        .into_iter()
        .flat_map(|group| plane.etcd(group))
        .map(|object| (text(&object["metadata"]["uid"]).into(), object["spec"].clone()))
        .collect()
}

/// Whether `after` has every field of `before`. New defaults may have been added.
fn keeps(before: &Value, after: &Value) -> bool {
    json_patch::diff(before, after).iter().all(|operation| matches!(operation, json_patch::PatchOperation::Add(_)))
}

fn store_samples(api: &Api, release: &Release) -> Vec<Value> {
    let file = release.file.with_file_name("samples.yaml");
    let Ok(samples) = std::fs::read_to_string(&file) else { return Vec::new() };
    eventually(|| {
        Some(api.kubectl(&format!("apply -f {}", file.display()), ""))
            .filter(|ran| ran.code != 0)
            .map_or(Ok(()), |ran| Err(ran.stderr))
    });
    documents(&samples)
}

const DEVICE42: &str = "secretstores.external-secrets.io/v1 default/device42";

fn store_device42(api: &Api) {
    let provider =
        json!({"device42": {"host": "device42.test", "auth": {"secretRef": {"credentials": {"name": "login"}}}}});
    eventually(|| {
        api.try_apply(&with(
            object("external-secrets.io/v1", "SecretStore", "default/device42"),
            json!({"spec": {"provider": provider}}),
        ))
    });
}

/// Upgrades through a chain, and says how each step went.
fn with_windlass(lab: &Lab, chain: &[Release]) -> Vec<String> {
    let name = &chain[0].operator;
    apply_release(lab, &chain[0]);
    lab.ready(name);
    let samples = store_samples(lab, &chain[0]);
    let upgrade = |release: &Release| {
        let (mut before, mut outcome) = (stored(&lab.plane, &samples), "upgraded".to_owned());
        let has_device42 = release.version == "v2.9.0";
        if has_device42 {
            store_device42(lab);
        }
        apply_release(lab, release);
        if has_device42 {
            lab.reaches(name, "Failed UnsafeCRDChange", &["SecretStore default/device42", "spec.provider.device42"]);
            assert!(lab.get(DEVICE42)["spec"]["provider"]["device42"].is_object());
            lab.delete(DEVICE42);
            outcome = "refused for `spec.provider.device42`; upgraded once that object was gone".into();
        }
        if name == "strimzi" && release.version == "1.2.0" {
            // The sample is a ZooKeeper cluster, which the v1 API has no fields for.
            lab.reaches(name, "Failed UnsafeCRDChange", &["Kafka default/my-cluster", "spec.zookeeper"]);
            let kafka = "kafkas.kafka.strimzi.io/v1beta2 default/my-cluster";
            assert!(lab.get(kafka)["spec"]["zookeeper"].is_object());
            before.remove(&lab.uid(kafka));
            lab.delete(kafka);
            outcome = "refused for `spec.zookeeper`; upgraded once that object was gone".into();
        }
        lab.ready(name);
        let after = stored(&lab.plane, &samples);
        assert!(
            before.iter().all(|(uid, spec)| after.get(uid).is_some_and(|now| keeps(spec, now))),
            "{name} {}: {before:?} became {after:?}",
            release.version
        );
        outcome
    };
    let outcomes = chain[1..].iter().map(upgrade).collect();
    lab.edit(name, json!({"deletionPolicy": "Cascade"}));
    lab.uninstall(name);
    outcomes
}

/// The same chain with `kubectl apply --server-side`. After a failure it goes on from whatever that left.
fn with_kubectl(plane: Arc<Plane>, chain: &[Release]) -> Vec<String> {
    let api = Api { plane, id: "kubectl".into() };
    api.apply(object("v1", "Namespace", &chain[0].namespace));
    api.kubectl(&format!("config set-context --current --namespace {}", chain[0].namespace), "").ok();
    let apply = |release: &Release| {
        let ran = api.kubectl(&format!("apply --server-side --force-conflicts -f {}", release.file.display()), "");
        // Nothing serves them here, as under Windlass.
        api.kubectl("delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all", "").ok();
        ran
    };
    apply(&chain[0]).ok();
    store_samples(&api, &chain[0]);
    let upgrade = |release: &Release| {
        let has_device42 = release.version == "v2.9.0";
        if has_device42 {
            store_device42(&api);
        }
        let ran = apply(release);
        let known = [
            ("storedVersions", "a stored version is dropped"),
            ("immutable", "an immutable field"),
            ("caBundle", "a placeholder `caBundle`"),
            ("conversion", "the conversion webhook"),
        ];
        match known.iter().find(|(sign, _)| ran.stderr.contains(sign)) {
            _ if ran.code == 0 && has_device42 && api.get(DEVICE42)["spec"]["provider"]["device42"].is_null() => {
                "applied, and erased `spec.provider.device42`".into()
            }
            _ if ran.code == 0 => "applied".into(),
            Some((_, cause)) => format!("fails halfway: {cause}"),
            None => format!("fails halfway: {}", ran.stderr.lines().last().unwrap_or_default()),
        }
    };
    chain[1..].iter().map(upgrade).collect()
}

/// Chains that WINDLASS_CHAINS names run with kubectl too. With `all`, this prints what docs/benchmarks.md sums up.
#[test]
#[cfg_attr(not(corpus), ignore = "needs WINDLASS_CORPUS")]
fn upgrade_chains_keep_their_samples_or_are_refused_for_a_true_finding() {
    let chains = releases(&folder_in("WINDLASS_CORPUS")).into_iter().filter(|(_, chain)| chain.len() > 1).collect();
    let usual = "external-secrets,gateway-api,ingress-nginx,metallb,sealed-secrets";
    let chosen = names::choose("WINDLASS_CHAINS", usual, chains, |(operator, _)| operator);
    let lab = Lab::on(Plane::start(), "chains");
    for (operator, chain) in &chosen {
        let ours = with_windlass(&lab, chain);
        let theirs =
            if std::env::var_os("WINDLASS_CHAINS").is_some() { with_kubectl(Plane::bare(), chain) } else { Vec::new() };
        for (index, pair) in chain.windows(2).enumerate() {
            println!(
                "| {operator} | {} to {} | {} | {} |",
                pair[0].version,
                pair[1].version,
                ours[index],
                theirs.get(index).map_or("not run", String::as_str)
            );
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs WINDLASS_CORPUS")]
fn the_plan_of_cert_managers_upgrade_can_be_read_at_once() {
    let (lab, chain) =
        (Lab::on(Plane::start(), "brief"), releases(&folder_in("WINDLASS_CORPUS")).remove("cert-manager").unwrap());
    let [.., old, new] = &chain[..] else { panic!("cert-manager has no two releases") };
    apply_release(&lab, old);
    lab.ready(&old.operator);
    let input = import(&lab, &new.operator, &new.file, &new.namespace);
    let [short, whole] = [&[][..], &["--verbose"]]
        .map(|flags| run(lab.client_command().args(["plan", "-f", "-"]).args(flags), &input).ok());
    println!("{short}");
    assert!(short.lines().count() <= 70 && whole.lines().count() > 150, "{}", short.lines().count());
    assert_has(&short, &[&format!("cert-manager-controller:{}", new.version), "Replace", "Rights gained"]);
}
