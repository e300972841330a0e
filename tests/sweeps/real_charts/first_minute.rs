//! One cluster with real charts under Helm, Flux and Argo CD: it is surveyed, moved to Windlass, moved back and uninstalled.

use super::*;

/// Each with its installer, and whether it has been upgraded. For Flux, the real Helm makes what helm-controller would.
const RELEASES: [(&str, &str, bool); 12] = [
    ("aws-load-balancer-controller", "Helm", false),
    ("cert-manager", "Helm", true),
    ("cloudnative-pg", "Flux", false),
    ("crossplane", "ArgoCD", false),
    ("ingress-nginx", "Helm", false),
    ("karpenter", "Helm", false),
    ("kube-prometheus-stack", "Helm", true),
    ("kyverno", "Helm", false),
    ("longhorn", "Flux", false),
    ("rook-ceph", "Helm", false),
    ("traefik", "Helm", true),
    ("velero", "Helm", false),
];

struct Site {
    lab: Lab,
    repository: Repository,
    /// Each with the version that runs.
    charts: Vec<(Chart, String)>,
}

impl Site {
    fn build() -> Self {
        let plane = Some(Plane::start_with(&["--no-webhooks"])).inspect(add_kinds).unwrap();
        let (lab, repository, (all, _)) = (Lab::stopped(plane, "site"), Repository::start(), Chart::all());
        lab.apply(of_kind("HelmRepository", "$-sys/charts", json!({"url": repository.address()})));
        let mut charts = Vec::new();
        for (name, installer, is_upgraded) in RELEASES {
            let chart = all.iter().find(|chart| chart.name == name).unwrap().clone();
            let (versions, namespace) = (chart.versions(), &chart.namespace);
            versions.iter().for_each(|version| drop(chart.publish(&repository, version)));
            let last = versions.last().unwrap();
            let values = documents(&chart.values(last)).pop();
            if is_upgraded {
                // As by Helm 3. A server-side upgrade would stop at the first field that a stale CRD lacks.
                chart.upgrade(&lab.plane, &versions[versions.len() - 2], &["--server-side=false"]).ok();
            }
            if installer == "ArgoCD" {
                lab.apply(object("v1", "Namespace", namespace));
                let mut template = lab.plane.command("helm");
                template
                    .args(["template", name, "-n", namespace, "--no-hooks", "-f-"])
                    .arg(chart.file(&format!("{last}.tgz")));
                let objects = run(&mut template, chart.values(last)).ok();
                lab.plane
                    .kubectl(&["apply", "--field-manager=argocd-controller", "-n", namespace, "-f-"], &objects)
                    .ok();
                let source = json!({"repoURL": repository.address(), "chart": name, "targetRevision": last, "helm": {"valuesObject": values}});
                let spec = json!({"source": source, "destination": {"name": "in-cluster", "namespace": namespace}});
                lab.apply(with(
                    of_kind("Application", &format!("$-sys/{name}"), spec),
                    json!({"status": {"sync": {"status": "Synced"}, "history": [{"id": 0, "revision": last}]}}),
                ));
            } else {
                chart.upgrade(&lab.plane, last, &[]).ok();
            }
            if installer == "Flux" {
                let source = json!({"chart": name, "version": last, "sourceRef": {"kind": "HelmRepository", "name": "charts", "namespace": "$-sys"}});
                lab.apply(of_kind(
                    "HelmRelease",
                    &format!("{namespace}/{name}"),
                    json!({"chart": {"spec": source}, "values": values}),
                ));
            }
            charts.push((chart, last.clone()));
        }
        lab.kubectl("apply -f -", &stream([crd("Bundled"), crd("Loose")])).ok();
        let owned = json!({"version": "1.0.0", "customresourcedefinitions": {"owned": [{"name": "bundleds.$.test"}]}});
        lab.apply(of_kind("ClusterServiceVersion", "$-sys/pack.v1", owned));
        lab.apply(with(
            of_kind("Subscription", "$-sys/pack", json!({"name": "pack"})),
            json!({"status": {"installedCSV": "pack.v1"}}),
        ));
        Self { lab, repository, charts }
    }

    /// Gives each chart's CRD an object, if it takes an empty one. Returns the names of those.
    fn add_samples(&self) -> BTreeSet<String> {
        let add = |crd: &Value| {
            let (spec, name) = (&crd["spec"], text(&crd["metadata"]["name"]));
            let stored = items(&spec["versions"]).iter().find(|version| version["storage"] == true)?;
            let (version, place) = (text(&stored["name"]), if spec["scope"] == "Cluster" { "" } else { "default/" });
            let sample = object(
                &format!("{}/{version}", text(&spec["group"])),
                text(&spec["names"]["kind"]),
                &format!("{place}sample"),
            );
            let is_of_installer = ["fluxcd.io", "argoproj.io", "operators.coreos.com", "windlass.dev"]
                .iter()
                .any(|end| name.ends_with(end));
            (!is_of_installer)
                .then(|| self.lab.send("POST", &format!("{name}/{version} {place}"), "", "json", &sample).ok())??;
            Some(name.to_owned())
        };
        self.lab.list("crd", "").iter().filter_map(add).collect()
    }

    fn survey(&self) -> Vec<Value> {
        let printed =
            self.lab.cli_as_reader(&format!("survey -o json --repository {}", self.repository.address()), "").ok();
        let survey: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(survey["unread"], json!([]));
        items(&survey["operators"]).to_vec()
    }

    /// How many objects a CRD has, if they can be read at a version.
    fn list(&self, crd: &str, version: impl Fn(&&Value) -> bool) -> Option<usize> {
        let spec = self.lab.get(&format!("crd {crd}"))["spec"].take();
        let version = text(&items(&spec["versions"]).iter().find(version).unwrap()["name"]);
        let path = format!("/apis/{}/{version}/{}", text(&spec["group"]), text(&spec["names"]["plural"]));
        self.lab.plane.request("GET", &path, "", &Value::Null).ok().map(|list| items(&list["items"]).len())
    }

    /// What restarts a pod if it changes.
    fn pods(&self) -> BTreeMap<String, Value> {
        let workloads = ["deploy", "sts", "daemonsets.apps/v1"].into_iter().flat_map(|kind| self.lab.list(kind, ""));
        let pods = |one: Value| {
            (format!("{} {}", one["metadata"]["name"], one["metadata"]["uid"]), one["spec"]["template"].clone())
        };
        workloads.map(pods).collect()
    }

    fn assert_no_restart(&self, before: &BTreeMap<String, Value>) {
        let differences = json_patch::diff(&json!(before), &json!(self.pods()));
        assert!(differences.is_empty(), "pods would restart: {differences}");
    }

    /// Whether a CRD's schemas are those in the chart that runs.
    fn is_as_in_chart(&self, operator: &str, crd: &str) -> bool {
        let (chart, version) = self.charts.iter().find(|(chart, _)| chart.name == operator).unwrap();
        let copies = objects_in(&generated::render(&self.lab, chart, version));
        let copy = copies.iter().find(|object| object["metadata"]["name"] == crd).unwrap();
        let schemas =
            |crd: &Value| Vec::from_iter(items(&crd["spec"]["versions"]).iter().map(|it| it["schema"].clone()));
        schemas(copy) == schemas(&self.lab.get(&format!("crd {crd}")))
    }
}

/// Each operator's CRDs that a finding with this reason names.
fn named(operators: &[Value], reason: &str) -> BTreeSet<(String, String)> {
    let mut pairs = BTreeSet::new();
    for operator in operators {
        for finding in items(&operator["findings"]).iter().filter(|finding| finding["reason"] == reason) {
            let words = Vec::from_iter(text(&finding["message"]).split([' ', ',']));
            let crd = items(&operator["crds"]).iter().find(|crd| words.contains(&text(&crd["name"]))).unwrap();
            pairs.insert((text(&operator["name"]).into(), text(&crd["name"]).into()));
        }
    }
    pairs
}

#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn a_real_cluster_is_surveyed_truly_and_moves_over_and_back_without_a_restart() {
    let mut site = Site::build();
    let (sampled, operators) = (site.add_samples(), site.survey());
    let listed = operators.iter().filter(|one| one["installer"] != "Unknown");
    let mut listed = Vec::from_iter(listed.map(|one| (text(&one["name"]), text(&one["installer"]))));
    listed.sort_by_key(|(name, _)| (*name == "pack", *name));
    assert_eq!(listed, [&RELEASES.map(|(name, installer, _)| (name, installer))[..], &[("pack", "OLM")]].concat());
    let crds = Vec::from_iter(operators.iter().flat_map(|one| items(&one["crds"])));
    assert_eq!(crds.len(), site.lab.list("crd", "").len(), "each CRD is listed once");
    for crd in crds.iter().filter(|crd| sampled.contains(text(&crd["name"]))) {
        assert_eq!(
            crd["objects"],
            site.list(text(&crd["name"]), |version| version["storage"] == true).unwrap(),
            "{crd}"
        );
    }
    let unconverted = named(&operators, "ConversionDown");
    assert!(unconverted.iter().all(|(_, crd)| site.list(crd, |version| version["storage"] == false).is_none()));
    // An earlier version of Traefik's chart has left the CRDs of the Gateway API.
    let of_helm =
        named(&operators, "OrphanedCRD").into_iter().filter(|(name, _)| RELEASES.iter().any(|it| it.0 == name));
    of_helm.for_each(|(_, crd)| assert!(crd.ends_with(".gateway.networking.k8s.io"), "{crd}"));
    let stale = named(&operators, "StaleCRD");
    assert_eq!(BTreeSet::from_iter(stale.iter().map(|(name, _)| &**name)), ["kube-prometheus-stack", "traefik"].into());
    assert!(stale.iter().all(|(operator, crd)| !site.is_as_in_chart(operator, crd)));
    let of_charts = operators.iter().filter(|one| one["chart"].is_string());
    let reasons = BTreeSet::from_iter(of_charts.flat_map(|one| items(&one["findings"])).map(|it| text(&it["reason"])));
    // No pod serves a conversion webhook here, and only some charts' values turn one on.
    let converts = site.lab.list("crd", "").iter().any(|crd| crd["spec"]["conversion"]["strategy"] == "Webhook");
    let expected = ["OrphanedCRD", "StaleCRD", "UninstallErasesData"].into_iter();
    assert_eq!(reasons, expected.chain(converts.then_some("ConversionDown")).collect());

    let (before, folder) = (site.pods(), site.lab.folder.path().join("operators"));
    let import = format!("import --all -d {} --repository {}", folder.display(), site.repository.address());
    let script = site.lab.cli(&import, "").ok();
    site.lab.process = Some(site.lab.spawn("kubeconfig", &["--selector", "!lab"]));
    site.lab.running().await_log("started");
    site.lab.shell(&script).ok();
    site.assert_no_restart(&before);
    let moved = site.survey();
    assert_eq!(moved.iter().filter(|one| one["installer"] == "Windlass").count(), RELEASES.len());
    assert_eq!((named(&moved, "UninstallErasesData"), site.lab.list("secret", "owner=helm")), Default::default());

    site.charts.iter().for_each(|(chart, _)| drop(site.lab.cli(&format!("eject {} --yes", chart.name), "").ok()));
    site.assert_no_restart(&before);
    let (back, erased) = (site.survey(), named(&operators, "UninstallErasesData"));
    assert_eq!((named(&back, "UninstallErasesData"), named(&back, "StaleCRD")), (erased.clone(), [].into()));
    site.charts.iter().for_each(|(chart, version)| drop(chart.upgrade(&site.lab.plane, version, &[]).ok()));
    site.assert_no_restart(&before);

    for (chart, _) in &site.charts {
        run(site.lab.plane.command("helm").args(["uninstall", &chart.name, "-n", &chart.namespace, "--no-hooks"]), "")
            .ok();
    }
    let erased = BTreeSet::from_iter(erased.into_iter().map(|(_, crd)| crd));
    erased.iter().for_each(|crd| site.lab.await_gone(&format!("crd {crd}")));
    let remains = |crd: &&String| {
        site.lab.get(&format!("crd {crd}"))["metadata"]
            .as_object()
            .is_some_and(|it| !it.contains_key("deletionTimestamp"))
    };
    assert!(!erased.is_empty() && sampled.difference(&erased).all(|crd| remains(&crd)), "{erased:?}");
    println!("{} CRDs had an object, and Helm erased the {} that were named", sampled.len(), erased.len());
}
