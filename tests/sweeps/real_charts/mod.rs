//! Real charts, from the folder that WINDLASS_CHARTS names.
//!
//! Each chart goes through its versions under Helm on one control plane and under Windlass on another, and the live
//! objects are compared. No pod runs, so the planes call no admission webhook, and a patch makes APIServices local.
//!
//! `tests/charts.json` lists them, unless the folder has a `cases.json` of the same form. It holds `NAME/VERSION.tgz`,
//! and the values that a chart cannot do without in `NAME/values.yaml` or `NAME/VERSION.values.yaml`. A chart's own
//! example values go in `NAME/VERSION.examples/`, and the paths among them that no template reads in
//! `NAME/dead-values.txt`.

mod checked_upgrades;
mod first_minute;
mod generated;
mod helm_plans;

use crate::{names, support::*};
use serde::Deserialize;
use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

/// A row of `cases.json` in the folder, or else of tests/charts.json.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Chart {
    name: String,
    namespace: String,
    /// The chart that must be installed first.
    needs: Option<String>,
    /// The first version that needs it, if not all do.
    needs_from: Option<String>,
    /// A version whose schema Helm rejects.
    broken_schema: Option<String>,
    has_api_service: bool,
    /// `helm test` runs a pod for its last version.
    has_tests: bool,
}

impl Chart {
    fn file(&self, name: &str) -> PathBuf {
        folder_in("WINDLASS_CHARTS").join(&self.name).join(name)
    }

    /// Oldest first.
    fn versions(&self) -> Vec<String> {
        let names =
            std::fs::read_dir(self.file("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut versions: Vec<String> = names.filter_map(|name| Some(name.strip_suffix(".tgz")?.to_owned())).collect();
        versions.sort_by_key(|version| semver::Version::parse(version.trim_start_matches('v')).unwrap());
        assert!(!versions.is_empty(), "{} has no version of the chart", self.file("").display());
        versions
    }

    fn values(&self, version: &str) -> String {
        let read = |name: &str| std::fs::read_to_string(self.file(name));
        read(&format!("{version}.values.yaml")).or_else(|_| read("values.yaml")).unwrap_or("{}".into())
    }

    /// The real `helm upgrade --install`, with the chart's values and no flag that changes what it writes but `more`.
    fn upgrade(&self, plane: &Plane, version: &str, more: &[&str]) -> Ran {
        let mut helm = plane.command("helm");
        helm.args(["upgrade", &self.name])
            .arg(self.file(&format!("{version}.tgz")))
            .args(["--namespace", &self.namespace]);
        helm.args("--install --create-namespace --values=- --timeout=1m".split(' ')).args(more);
        run(
            helm.arg(format!("--skip-schema-validation={}", self.broken_schema.as_deref() == Some(version))),
            self.values(version),
        )
    }

    /// Returns the spec.
    fn publish(&self, repository: &Repository, version: &str) -> Value {
        repository.add(&self.name, version, std::fs::read(self.file(&format!("{version}.tgz"))).unwrap());
        let helm = json!({
            "repository": repository.address(),
            "chart": self.name,
            "version": version,
            "values": documents(&self.values(version)).pop(),
            "skipSchemaValidation": self.broken_schema.as_deref() == Some(version),
        });
        let local = json!([{"op": "add", "path": "/spec/insecureSkipTLSVerify", "value": false}, {"op": "remove", "path": "/spec/service"}]);
        let patches =
            Vec::from_iter(self.has_api_service.then(|| json!({"target": {"kind": "APIService"}, "patch": local})));
        json!({"namespace": self.namespace, "sources": [{"helm": helm}], "patches": patches})
    }

    /// All charts, and those that WINDLASS_CHART_NAMES chooses.
    fn all() -> (Vec<Self>, Vec<Self>) {
        let cases = std::fs::read_to_string(folder_in("WINDLASS_CHARTS").join("cases.json"));
        let charts: Vec<Self> =
            serde_json::from_str(cases.as_deref().unwrap_or(include_str!("../../charts.json"))).unwrap();
        (charts.clone(), names::choose("WINDLASS_CHART_NAMES", "all", charts, |chart| &chart.name))
    }
}

struct Rivals {
    lab: Lab,
    helms: Arc<Plane>,
    repository: Repository,
    /// Where in its audit log Helm's last try began.
    last_try: Cell<u64>,
}

impl Rivals {
    fn start() -> Self {
        let start = || Plane::start_with(&["--no-webhooks"]);
        Self {
            lab: Lab::on(start(), "real"),
            helms: start(),
            repository: Repository::start(),
            last_try: Cell::default(),
        }
    }

    fn compare(&self, chart: &Chart, needed: Option<&Chart>) {
        let (mut cells, mut files, mut needed_files) = (Vec::new(), String::new(), None);
        for version in chart.versions() {
            if let Some(needed) = needed
                .filter(|_| needed_files.is_none() && chart.needs_from.as_ref().is_none_or(|first| *first == version))
            {
                if chart.needs_from.is_some() {
                    // The CRDs move from this chart to the other, so the two installations change together.
                    self.declare(chart, &version);
                }
                needed_files = Some(self.step(needed, &needed.versions().pop().unwrap()).0);
            }
            let cell;
            (files, cell) = self.step(chart, &version);
            cells.push(cell);
        }
        println!("| {} | {} | {} |", chart.name, cells.join(", "), self.uninstall(chart, &files));
        if let Some((needed, files)) = needed.zip(needed_files) {
            self.uninstall(needed, &files);
        }
    }

    fn helm(&self, chart: &Chart, arguments: &[&str], input: &str) -> String {
        run(self.helms.command("helm").args(arguments).args(["--namespace", &chart.namespace]), input).ok()
    }

    /// Returns all that Helm then has of the chart, as release files.
    fn install_with_helm(&self, chart: &Chart, version: &str) -> String {
        let archive = chart.file(&format!("{version}.tgz")).to_str().unwrap().to_owned();
        let skip = format!("--skip-schema-validation={}", chart.broken_schema.as_deref() == Some(version));
        let is_crd_file = |part: &&str| {
            let path = part.lines().next().unwrap_or_default();
            path.contains("/crds/") && !path.contains("/templates/")
        };
        let rendered = generated::render(&self.lab, chart, version);
        let crds = Vec::from_iter(rendered.split("# Source: ").filter(is_crd_file).map(|part| format!("# {part}\n")))
            .join("---\n");
        if crds.contains("CustomResourceDefinition") && version != chart.versions()[0] {
            // Helm upgrades no CRD in a `crds` folder, so its users do that first.
            self.helms
                .kubectl(&["apply", "--server-side", "--force-conflicts", "--field-manager=helm", "-f-"], &crds)
                .ok();
        }
        let upgrade = |mode: &str| {
            self.last_try.set(self.helms.audit_end());
            let mut helm = self.helms.command("helm");
            helm.args(["upgrade", &chart.name, &archive, "--namespace", &chart.namespace, &skip, mode]);
            helm.args(
                "--install --create-namespace --take-ownership --reset-values --values=- --timeout=1m".split(' '),
            );
            run(&mut helm, chart.values(version))
        };
        // Helm's server-side apply fails for some charts, as for a Deployment whose strategy turns to Recreate.
        let first = upgrade("--force-conflicts");
        if first.stderr.contains("server-side apply failed") { upgrade("--server-side=false") } else { first }.ok();
        format!("{crds}\n---\n{}", self.helm(chart, &["get", "manifest", &chart.name], ""))
    }

    fn declare(&self, chart: &Chart, version: &str) {
        self.lab.declare(&chart.name, chart.publish(&self.repository, version));
    }

    /// No operator runs, so a `caBundle` that Windlass waits for is filled in here, on both sides.
    fn await_ready(&self, chart: &Chart) {
        let fill = |plane: &Plane, reference: &str| {
            let live: Value = serde_json::from_str(&plane.kubectl(&["get", "-o=json", reference], "").ok()).unwrap();
            let fill = |hook: &Value| json!({"name": hook["name"], "clientConfig": {"caBundle": base64(&IDENTITY.0)}});
            let patch = json!({"webhooks": Vec::from_iter(items(&live["webhooks"]).iter().map(fill))});
            plane.kubectl(&["patch", reference, "--field-manager=operator", "-p", &patch.to_string()], "").ok();
        };
        eventually(|| {
            let object = self.lab.get(&format!("cinst {}", chart.name));
            let (status, message) = (&object["status"], text(&object["status"]["conditions"][0]["message"]));
            if message.contains("fills in its caBundle") {
                let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
                for reference in self
                    .lab
                    .kubectl(&format!("get {kinds} -l owner.windlass.dev/{} -o name", chart.name), "")
                    .ok()
                    .lines()
                {
                    [&self.lab.plane, &self.helms].into_iter().for_each(|plane| fill(plane, reference));
                }
            }
            let is_ready =
                status["phase"] == "Ready" && status["observedGeneration"] == object["metadata"]["generation"];
            is_ready.then_some(()).ok_or_else(|| format!("{} is {}: {message}", chart.name, status["phase"]))
        });
    }

    /// `change` must have each side create the same Jobs, and hooks in the same order. It returns the files of what is no hook.
    fn compare_hooks(&self, change: impl FnOnce() -> String) -> (String, usize) {
        let mark = self.lab.plane.audit_end();
        self.last_try.set(self.helms.audit_end());
        let files = change();
        let sides =
            [(&self.lab.plane, self.lab.fill(WINDLASS), mark), (&self.helms, "admin".into(), self.last_try.get())];
        let [mut ours, mut theirs] = sides.map(|(plane, user, mark)| {
            let is_creation = |entry: &Value| {
                entry["objectRef"]["resource"] == "jobs"
                    && entry["responseStatus"]["code"] == 201
                    && !text(&entry["requestURI"]).contains("dryRun")
            };
            Vec::from_iter(
                plane
                    .audit(&user, mark)
                    .into_iter()
                    .filter(is_creation)
                    .map(|entry| entry["objectRef"]["name"].clone()),
            )
        });
        if ours != theirs {
            let jobs = Vec::from_iter(objects_in(&files).into_iter().filter(|object| object["kind"] == "Job"));
            let place = |name: &Value| jobs.iter().position(|job| job["metadata"]["name"] == *name);
            [&mut ours, &mut theirs].into_iter().for_each(|names| names.sort_by_key(place));
        }
        assert_eq!(ours, theirs, "the Jobs that were run");
        (files, ours.len())
    }

    /// Returns Helm's release files, and a cell of the table.
    fn step(&self, chart: &Chart, version: &str) -> (String, String) {
        eprintln!("{} {version}", chart.name);
        let (files, jobs) = self.compare_hooks(|| {
            self.declare(chart, version);
            let files = self.install_with_helm(chart, version);
            self.await_ready(chart);
            files
        });
        let [ours, theirs] = [&self.lab.plane, &self.helms].map(|plane| live(plane, chart, &files));
        let status: Value =
            serde_json::from_str(&self.lab.cli(&format!("status {} -o json", chart.name), "").ok()).unwrap();
        // What a hook has left is listed if a workload uses it.
        let of_hooks = || live(&self.helms, chart, &self.helm(chart, &["get", "hooks", &chart.name], ""));
        let listed = items(&status["inventory"])
            .iter()
            .map(|entry| key(entry, entry))
            .filter(|key| *key != format!("Namespace /{}", chart.namespace))
            .filter(|key| theirs.contains_key(key) || !of_hooks().contains_key(key));
        let helms = theirs.keys().filter(|key| **key != format!("Namespace /{}", chart.namespace));
        let (listed, helms) = (BTreeSet::from_iter(listed), BTreeSet::from_iter(helms.cloned()));
        let apart = [listed.difference(&helms), helms.difference(&listed)].map(Vec::from_iter);
        assert!(listed == helms, "{} {version}: only under Windlass, and only under Helm: {apart:?}", chart.name);
        let mut differences = json_patch::diff(&json!(theirs), &json!(ours));
        if !differences.is_empty() {
            let random = generated::pointers(&self.lab, chart, version);
            differences
                .0
                .retain(|difference| !random.iter().any(|pointer| difference.path().as_str().ends_with(pointer)));
        }
        assert!(
            differences.is_empty(),
            "{} {version} differs from Helm's: {:.3000}",
            chart.name,
            differences.to_string()
        );
        (files, format!("{version} ({} objects, {jobs} Jobs)", ours.len()))
    }

    /// Windlass leaves nothing that Helm does not, but for namespaces and generated Secrets. Then the rest is deleted, so that the next chart finds equal clusters.
    fn uninstall(&self, chart: &Chart, files: &str) -> String {
        let (_, jobs) = self.compare_hooks(|| {
            self.lab.uninstall(&chart.name);
            self.helm(chart, &["uninstall", &chart.name], "");
            String::new()
        });
        let [ours, theirs] = [&self.lab.plane, &self.helms].map(|plane| live(plane, chart, files));
        let generated = generated::spots(&self.lab, chart, &chart.versions().pop().unwrap());
        let is_generated = |key: &str| generated.iter().any(|(secret, _)| secret.eq_ignore_ascii_case(key));
        assert_eq!(
            Vec::from_iter(
                ours.keys()
                    .filter(|key| !theirs.contains_key(*key) && !is_generated(key) && !key.starts_with("Namespace "))
            ),
            [""; 0],
            "left by {}",
            chart.name
        );
        self.lab.assert_clean(&chart.name);
        for plane in [&self.lab.plane, &self.helms] {
            kubectl(plane, chart, &["delete"], files);
        }
        format!("{jobs} Jobs; leaves {} objects, Helm {}", ours.len(), theirs.len())
    }
}

/// Of a key that a template repeats, Helm takes the last.
fn objects_in(files: &str) -> Vec<Value> {
    let last = serde_saphyr::DuplicateKeyPolicy::LastWins;
    let options = serde_saphyr::options! { budget: None, emit_comments: false, duplicate_keys: last };
    serde_saphyr::read_with_options(&mut files.as_bytes(), options).map(Result::unwrap).collect()
}

fn key(kind: &Value, names: &Value) -> String {
    format!("{} {}/{}", text(&kind["kind"]), text(&names["namespace"]), text(&names["name"]))
}

/// Kinds that are gone make kubectl fail, after it has dealt with all others.
fn kubectl(plane: &Plane, chart: &Chart, arguments: &[&str], files: &str) -> String {
    plane.kubectl(&["config", "set-context", "--current", "--namespace", &chart.namespace], "").ok();
    plane.kubectl(&[arguments, &["--ignore-not-found", "-f-"]].concat(), files).stdout
}

/// Those of the objects in `files` that exist, without what is allocated, generated or an installer's own mark.
fn live(plane: &Plane, chart: &Chart, files: &str) -> BTreeMap<String, Value> {
    let found: Value = serde_json::from_str(&kubectl(plane, chart, &["get", "-o=json"], files)).unwrap_or_default();
    let objects = if found["kind"] == "List" {
        items(&found["items"]).to_vec()
    } else {
        Vec::from_iter(Some(found).filter(Value::is_object))
    };
    let remaining = objects.into_iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    remaining.map(|object| (key(&object, &object["metadata"]), comparable(object))).collect()
}

fn comparable(mut object: Value) -> Value {
    let own = |map: &str| {
        Value::from_iter(
            object["metadata"][map]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !key.contains("windlass.dev/"))
                .map(|(key, value)| (key, value.clone())),
        )
    };
    object["metadata"] = json!({"labels": own("labels"), "annotations": own("annotations")});
    object["status"] = Value::Null;
    match text(&object["kind"]) {
        "Secret" => {
            object["data"] =
                Value::from_iter(object["data"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()))
        }
        "APIService" => object = with(object, json!({"spec": {"service": null, "insecureSkipTLSVerify": null}})),
        "ClusterRole" if object["aggregationRule"].is_object() => object["rules"] = Value::Null,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            for hook in object["webhooks"].as_array_mut().into_iter().flatten() {
                let is_declared = |condition: &&Value| condition["name"] != "windlass.dev/own-records";
                hook["matchConditions"] = items(&hook["matchConditions"]).iter().filter(is_declared).cloned().collect();
            }
        }
        _ => {}
    }
    blank_generated(&mut object);
    object
}

fn blank_generated(value: &mut Value) {
    if let Some(map) = value.as_object_mut() {
        for (key, child) in map {
            let is_generated = ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "caBundle"]
                .contains(&key.as_str())
                || key.starts_with("checksum/")
                || key.ends_with("controller-uid");
            // A rule that a chart repeats counts once.
            if let Some(rules) = child.as_array_mut().filter(|_| key == "x-kubernetes-validations") {
                rules.dedup();
            }
            if is_generated { *child = "generated".into() } else { blank_generated(child) }
        }
    }
    value.as_array_mut().into_iter().flatten().for_each(blank_generated);
}

/// With `--nocapture`, this prints a row for each chart. WINDLASS_CHART_NAMES narrows it.
#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn real_charts_install_upgrade_and_uninstall_as_under_helm() {
    let ((charts, chosen), mut rivals, mut failed) = (Chart::all(), None, Vec::new());
    for chart in &chosen {
        let needed = chart.needs.as_ref().map(|name| charts.iter().find(|other| other.name == *name).unwrap());
        let both: &Rivals = rivals.get_or_insert_with(Rivals::start);
        if catch_unwind(AssertUnwindSafe(|| both.compare(chart, needed))).is_err() {
            // What it has left must not fail the next.
            rivals = None;
            failed.push(&*chart.name);
        }
    }
    assert!(failed.is_empty(), "repeat the failures with WINDLASS_CHART_NAMES={}", failed.join(","));
}
