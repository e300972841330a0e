//! What real charts make up stays through an upgrade, a `rerender` and a rename. Helm tells which values those are.

use super::*;

/// A Secret's reference, and a key.
type Spot = (String, String);

pub fn render(lab: &Lab, chart: &Chart, version: &str) -> String {
    let mut helm = lab.plane.command("helm");
    helm.args(["template", &chart.name]).arg(chart.file(&format!("{version}.tgz")));
    helm.args([
        "--namespace",
        &chart.namespace,
        "--values=-",
        "--skip-schema-validation",
        "--skip-tests",
        "--include-crds",
    ]);
    // Some charts ask for CRDs that they need.
    helm.arg("--api-versions=gateway.networking.k8s.io/v1");
    run(&mut helm, chart.values(version)).ok()
}

/// The fields in which two runs of `helm template` differ, each as its object's name and a JSON pointer.
pub fn pointers(lab: &Lab, chart: &Chart, version: &str) -> Vec<String> {
    let [one, other] = [(); 2].map(|()| objects_in(&render(lab, chart, version)));
    let differences = |(one, other): (&Value, &Value)| {
        let name = text(&one["metadata"]["name"]).to_owned();
        json_patch::diff(one, other).0.into_iter().map(move |difference| format!("{name}{}", difference.path()))
    };
    one.iter().zip(&other).flat_map(differences).collect()
}

/// The keys of Secrets in which they differ.
pub fn spots(lab: &Lab, chart: &Chart, version: &str) -> BTreeSet<Spot> {
    let render = || {
        let mut values = BTreeMap::new();
        for secret in objects_in(&render(lab, chart, version)).iter().filter(|it| it["kind"] == "Secret") {
            let namespace = secret["metadata"]["namespace"].as_str().unwrap_or(&chart.namespace);
            let reference = format!("secret {namespace}/{}", text(&secret["metadata"]["name"]));
            for (key, value) in ["data", "stringData"].iter().filter_map(|map| secret[map].as_object()).flatten() {
                values.insert((reference.clone(), key.clone()), value.clone());
            }
        }
        values
    };
    let (one, other) = (render(), render());
    one.into_iter().filter(|(spot, value)| other.get(spot) != Some(value)).map(|(spot, _)| spot).collect()
}

fn read(lab: &Lab, spots: &BTreeSet<Spot>) -> BTreeMap<Spot, Value> {
    spots.iter().map(|spot| (spot.clone(), lab.get(&spot.0)["data"][&spot.1].take())).collect()
}

/// Each webhook and APIService with a bundle must trust one of the generated certificates. Returns how many there are.
fn count_trusting(lab: &Lab, name: &str, values: &BTreeMap<Spot, Value>) -> usize {
    let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,apiservices";
    let listed = lab.kubectl(&format!("get {kinds} -l owner.windlass.dev/{name} -o json"), "").ok();
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let served = values.iter().filter(|((_, key), _)| key == "tls.crt");
    let served = Vec::from_iter(served.map(|(_, value)| String::from_utf8(unbase64(value)).unwrap()));
    let clients = items(&listed["items"]).iter().flat_map(|object| {
        items(&object["webhooks"]).iter().map(|hook| &hook["clientConfig"]).chain([&object["spec"]])
    });
    let clients = Vec::from_iter(clients.filter(|client| !served.is_empty() && client["caBundle"].is_string()));
    for client in &clients {
        let host = format!("{}.{}.svc", text(&client["service"]["name"]), text(&client["service"]["namespace"]));
        let verdicts = Vec::from_iter(served.iter().map(|own| verify(own, &unbase64(&client["caBundle"]), &host)));
        assert!(verdicts.contains(&Ok(())), "{name}: nothing is trusted for {host}: {verdicts:?}");
    }
    clients.len()
}

/// With `--nocapture`, this prints what each chart makes up.
#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn real_charts_keep_what_they_generate() {
    let (charts, chosen) = Chart::all();
    let (mut lab, repository) = (Lab::stopped(Plane::start_with(&["--no-webhooks"]), "made"), Repository::start());
    lab.flags.push("--uninstall-delay=5s".into());
    lab.start();
    for chart in &chosen {
        let versions = Vec::from_iter(chart.versions().into_iter().map(|it| (spots(&lab, chart, &it), it)));
        if versions.iter().all(|(spots, _)| spots.is_empty()) {
            continue;
        }
        for needed in charts.iter().filter(|other| chart.needs.as_ref() == Some(&other.name)) {
            lab.install(&needed.name, needed.publish(&repository, &needed.versions().pop().unwrap()));
        }
        let (mut kept, mut spec, mut trusting) = (BTreeMap::new(), Value::Null, 0);
        let mut check = |name: &str, spots: &BTreeSet<Spot>, step: &str| {
            let now = read(&lab, spots);
            for (spot, value) in &now {
                assert!(value.is_string(), "{name}, {step}: {spot:?} is missing");
                assert!(kept.entry(spot.clone()).or_insert(value.clone()) == value, "{name}, {step}: {spot:?} changed");
            }
            trusting = count_trusting(&lab, name, &now);
        };
        for (spots, version) in &versions {
            spec = helm_with(&chart.publish(&repository, version), json!({"releaseName": chart.name}));
            lab.install(&chart.name, spec.clone());
            check(&chart.name, spots, version);
        }
        let (spots, renamed) = (&versions.last().unwrap().0, format!("{}-renamed", chart.name));
        spec["rerender"] = "1".into();
        lab.install(&chart.name, spec.clone());
        check(&chart.name, spots, "rerender");
        lab.delete(&format!("cinst {}", chart.name));
        lab.install(&renamed, spec);
        lab.await_gone(&format!("cinst {}", chart.name));
        check(&renamed, spots, "rename");
        lab.uninstall(&renamed);
        println!("{}: {} values kept, {trusting} webhooks trust theirs", chart.name, kept.len());
    }
}
