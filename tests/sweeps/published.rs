//! Every operator in a checkout of an operator repository, from the folder that WINDLASS_BUNDLES names.

use crate::{names, support::*};
use parking_lot::{Condvar, Mutex};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

const WORKERS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(150);
/// The operator whose CRDs the cluster has from the start.
const MONITORING: (&str, &str) = ("prometheus", "monitoring.coreos.com");

/// What became of one operator. All but `Wrong` are what OLM, or the truth about the bundle, would give too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Ready,
    Waits,
    Refused,
    Wrong,
}

type Outcome = Result<(), (Verdict, String)>;

struct Operator {
    name: String,
    /// The previous one, if there is one, and the newest.
    bundles: Vec<PathBuf>,
    /// The groups of its CRDs. Two operators that share one are not tried at the same time.
    groups: BTreeSet<String>,
}

fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path());
    Vec::from_iter(BTreeSet::from_iter(entries.filter(|path| path.is_dir())))
}

fn base_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn manifests(bundle: &Path) -> impl Iterator<Item = String> {
    let files = std::fs::read_dir(bundle.join("manifests")).into_iter().flatten();
    files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok())
}

impl Operator {
    fn at(folder: &Path) -> Self {
        let version = |bundle: &PathBuf| semver::Version::parse(base_name(bundle).trim_start_matches('v')).ok();
        let mut bundles = folders(folder);
        bundles.retain(|bundle| bundle.join("metadata").is_dir());
        bundles.sort_by_key(version);
        bundles.drain(..bundles.len().saturating_sub(2));
        let crds = bundles.iter().flat_map(|bundle| manifests(bundle));
        let groups = crds.filter(|text| text.contains("\nkind: CustomResourceDefinition")).filter_map(|text| {
            let line =
                text.lines().find(|line| ["  group: ", "    group: "].iter().any(|key| line.starts_with(key)))?;
            Some(line.rsplit(' ').next()?.to_owned())
        });
        Self { name: base_name(folder).into(), groups: groups.collect(), bundles }
    }

    fn ships_monitoring(&self) -> bool {
        self.groups.contains(MONITORING.1)
    }

    fn try_out(&self, lab: &Lab) -> (Verdict, String) {
        let mut outcomes = Vec::from_iter(self.bundles.iter().map(|bundle| self.take_to(lab, bundle)));
        outcomes.push(self.uninstall(lab));
        let setbacks = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
        let verdict = setbacks.iter().map(|(verdict, _)| *verdict).max().unwrap_or(Verdict::Ready);
        (verdict, Vec::from_iter(setbacks.into_iter().map(|(_, why)| why)).join(" | "))
    }

    fn take_to(&self, lab: &Lab, bundle: &Path) -> Outcome {
        let name = &self.name;
        let failed = |verdict, why: &str| Err((verdict, format!("{}: {}", base_name(bundle), why.trim())));
        let mut import = windlass();
        import.args(["import", name, "--namespace", name, "-f"]).arg(bundle);
        let imported = run(import.args(["--windlass-namespace", &lab.fill("$-sys")]), "");
        if imported.code != 0 {
            return failed(Verdict::Wrong, &imported.stderr);
        }
        let (config_maps, installation) = imported.stdout.split_at(imported.stdout.rfind("\n---\n").unwrap());
        let changes = json!({"metadata": {"labels": {"lab": lab.id}}, "spec": {"adopt": self.ships_monitoring()}});
        let all = format!("{config_maps}\n---\n{}\n", with(documents(installation).remove(0), changes));
        lab.plane.kubectl(&["apply", "--server-side", "--validate=false", "-f", "-"], &all).ok();
        let (state, message) = self.settle(lab, |phase| !["", "Installing", "Upgrading"].contains(&phase));
        match judge(&state, &message) {
            Verdict::Ready => Ok(()),
            verdict => failed(verdict, &format!("{state}: {}", message.split(". Next: ").next().unwrap())),
        }
    }

    fn uninstall(&self, lab: &Lab) -> Outcome {
        if lab.exists(&format!("cinst {}", self.name)) {
            lab.delete(&format!("cinst {}", self.name));
        }
        let (state, message) = self.settle(lab, |_| false);
        let left = lab.owned_by(&self.name);
        // The imported ConfigMaps are the admin's, and would only fill etcd.
        let query = format!("?labelSelector=windlass.dev/installation={}", self.name);
        lab.send("DELETE", "cm $-sys/", &query, "json", &Value::Null).unwrap();
        if state.is_empty() && left.is_empty() {
            return Ok(());
        }
        Err((Verdict::Wrong, format!("uninstall: {state}: {message}; left: {left:?}")))
    }

    /// The phase with its reason, and the message, once the phase is final or patience runs out. Empty once it is gone.
    fn settle(&self, lab: &Lab, is_final: impl Fn(&str) -> bool) -> (String, String) {
        let started = Instant::now();
        eventually(|| {
            let object = lab.get(&format!("cinst {}", self.name));
            let (status, ready) = (&object["status"], &object["status"]["conditions"][0]);
            let is_current = status["observedGeneration"] == object["metadata"]["generation"];
            if object.is_null() || is_current && is_final(text(&status["phase"])) || started.elapsed() > PATIENCE {
                let state = format!("{} {}", text(&status["phase"]), text(&ready["reason"]));
                return Ok((state.trim().to_owned(), text(&ready["message"]).to_owned()));
            }
            Err(format!("{} has not settled", self.name))
        })
    }
}

fn judge(state: &str, message: &str) -> Verdict {
    let is_declared = message.starts_with("waiting for ");
    match state {
        "Ready Installed" => Verdict::Ready,
        "Pending RequirementMissing" if is_declared || message.contains(".openshift.io/") => Verdict::Waits,
        // OLM does not convert these either, and says so.
        "Failed InvalidManifest" if message.contains("this Kubernetes version has no ") => Verdict::Refused,
        _ => Verdict::Wrong,
    }
}

fn install_monitoring_crds(lab: &Lab, repository: &Path) {
    let newest = Operator::at(&repository.join("operators").join(MONITORING.0)).bundles.pop().unwrap();
    for crd in manifests(&newest).filter(|text| text.contains("\nkind: CustomResourceDefinition")) {
        lab.plane.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &crd).ok();
    }
}

/// Hands out operators whose groups no other worker has in use.
struct Queue<'o> {
    waiting_and_busy: Mutex<(Vec<&'o Operator>, BTreeSet<&'o String>)>,
    freed: Condvar,
}

impl<'o> Queue<'o> {
    fn take(&self, finished: Option<&Operator>) -> Option<&'o Operator> {
        let mut state = self.waiting_and_busy.lock();
        state.1.retain(|group| finished.is_none_or(|operator| !operator.groups.contains(*group)));
        self.freed.notify_all();
        while !state.0.is_empty() {
            let (waiting, busy) = &mut *state;
            if let Some(place) = waiting.iter().position(|next| next.groups.iter().all(|group| !busy.contains(group))) {
                busy.extend(&waiting[place].groups);
                return Some(waiting.remove(place));
            }
            self.freed.wait(&mut state);
        }
        None
    }
}

#[test]
#[cfg_attr(not(bundles), ignore = "needs WINDLASS_BUNDLES")]
fn each_operator_installs_upgrades_and_uninstalls() {
    let repository = folder_in("WINDLASS_BUNDLES");
    let chosen =
        names::choose("WINDLASS_BUNDLE_NAMES", "all", folders(&repository.join("operators")), |it| base_name(it));
    let operators = Vec::from_iter(chosen.iter().map(|folder| Operator::at(folder)));
    let (lab, counts) = (Lab::on(Plane::start(), "published"), Mutex::new(BTreeMap::new()));
    let try_out = |operator: &Operator| {
        let (verdict, why) = operator.try_out(&lab);
        println!("{verdict:?} {} {why}", operator.name);
        *counts.lock().entry(verdict).or_insert(0) += 1;
    };
    let (alone, others): (Vec<_>, Vec<_>) = operators.iter().partition(|operator| operator.ships_monitoring());
    install_monitoring_crds(&lab, &repository);
    let queue = Queue { waiting_and_busy: Mutex::new((others, BTreeSet::new())), freed: Condvar::new() };
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                let mut finished = None;
                while let Some(operator) = queue.take(finished) {
                    try_out(operator);
                    finished = Some(operator);
                }
            });
        }
    });
    // These adopt the cluster's CRDs, and take them along when they go.
    for operator in alone {
        try_out(operator);
        install_monitoring_crds(&lab, &repository);
    }
    let counts = counts.into_inner();
    println!("{counts:?} of {}", operators.len());
    assert!(!operators.is_empty() && counts.get(&Verdict::Wrong).unwrap_or(&0) * 100 <= operators.len(), "{counts:?}");
}
