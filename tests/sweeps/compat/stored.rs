//! The states in which a release leaves its clusters.

use super::{Release, upgrade_windlass};
use crate::support::*;
use std::collections::BTreeMap;

pub const FLEET: &str = "fleet $-fleet";
pub const MEMBER_INSTALLATION: &str = "$-fleet-edge";
pub const SOAKING_FLEET: &str = "fleet $-staged";
pub const GADGET: &str = "gadgets.$.test/v1 $/users";

/// Each installation that every release can leave, and its state.
const STATES: [(&str, &str); 6] = [
    ("$-finished", "Ready Installed"),
    ("$-rolling", "Upgrading Progressing"),
    ("$-waiting", "AwaitingApproval ApprovalRequired"),
    ("$-pinned", "Ready Installed"),
    ("$-bundle", "Ready Installed"),
    (MEMBER_INSTALLATION, "Ready Installed"),
];
const STATES_WITH_HOOKS_AND_WAVES: [(&str, &str); 4] = [
    ("$-pre", "Upgrading Progressing"),
    ("$-post", "Upgrading Progressing"),
    ("$-staged-edge", "Ready Installed"),
    ("$-staged-home", "Ready Installed"),
];

/// A hub and a member whose Windlass has been killed. The hub has today's CRDs, and its lab runs today's binary.
pub struct Stored {
    pub lab: Lab,
    pub member: Api,
    pub version: &'static str,
    /// What `revisions` gave under the release.
    pub revisions: BTreeMap<&'static str, Value>,
    /// The data of the bundle's certificate.
    pub certificate: Value,
    /// The UID of `GADGET`.
    pub users_gadget: String,
    /// The chart that `$-pre` and `$-post` are on their way to.
    repository: Repository,
}

impl Stored {
    pub fn by(release: &Release) -> Self {
        let lab = release.lab("compat");
        let (member, repository) = (Api { plane: Plane::bare(), id: lab.id.clone() }, Repository::start());

        let controller = lab.spawn("kubeconfig", &["--no-leader-election"]);
        store_a_history(&lab);
        store_a_rollout(&lab);
        store_a_waiting_approval(&lab);
        store_a_pin(&lab);
        lab.install("$-bundle", bundle("1.0.0"));
        store_a_fleet(&lab, &member);
        let (certificate, users_gadget) = (lab.get("secret $/bundled-service-cert")["data"].take(), lab.uid(GADGET));
        let (version, revisions) = (release.version, BTreeMap::new());
        let mut stored = Self { lab, member, version, revisions, certificate, users_gadget, repository };
        if stored.has_hooks_and_waves() {
            for phase in ["pre", "post"] {
                store_running_hooks(&stored.lab, &stored.repository, phase);
            }
            store_a_soak(&stored.lab);
        }
        stored.revisions = stored.revisions();
        drop(controller);

        upgrade_windlass(&mut stored.lab);
        stored
    }

    pub fn has_hooks_and_waves(&self) -> bool {
        self.version != "0.1.0"
    }

    /// Each installation, and the state in which the release left it.
    pub fn installations(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        STATES.into_iter().chain(STATES_WITH_HOOKS_AND_WAVES.into_iter().filter(|_| self.has_hooks_and_waves()))
    }

    /// Each fleet, and the state in which the release left it.
    pub fn fleets(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let soaking = self.has_hooks_and_waves().then_some((SOAKING_FLEET, "Upgrading Progressing"));
        [(FLEET, "Ready Installed")].into_iter().chain(soaking)
    }

    /// For each installation: the revision that runs, the one that is planned, its history and its stored revisions.
    /// For each fleet, unless 0.1.0 reported none of it: its release, its history, its waves and the end of its soak.
    pub fn revisions(&self) -> BTreeMap<&'static str, Value> {
        let lab = &self.lab;
        let history = |status: &Value| {
            let describe =
                |past: &Value| json!([past["revision"], past["version"], past["startedAt"], past["outcome"]]);
            Value::from_iter(items(&status["history"]).iter().map(describe))
        };
        let installation = |(name, state)| {
            let status = lab.reaches(name, state, &[]);
            let records = lab.list("secret $-sys/", &format!("windlass.dev/installation={name},windlass.dev/revision"));
            let records = records.iter().map(|secret| json!([secret["metadata"]["name"], secret["metadata"]["uid"]]));
            let description = json!({
                "running": status["revision"],
                "version": status["version"],
                "planned": status["plan"]["revision"],
                "history": history(&status),
                "records": Value::from_iter(records),
            });
            (name, description)
        };
        let fleet = |(name, state)| {
            let status = lab.reaches(name, state, &[]);
            let mut words = text(&status["conditions"][0]["message"]).split([' ', ',', ';']);
            let soaks_until = words.find_map(|word| word.trim_end_matches('.').parse::<jiff::Timestamp>().ok());
            let description = json!({
                "release": status["release"],
                "history": history(&status),
                "waves": status["waves"],
                "soaksUntil": soaks_until,
            });
            (name, description)
        };
        let fleets = self.fleets().filter(|_| self.has_hooks_and_waves());
        self.installations().map(installation).chain(fleets.map(fleet)).collect()
    }
}

/// Two revisions, of which the first is left only in its stored record.
fn store_a_history(lab: &Lab) {
    lab.apply(registry_secret("$-sys/pull", "registry.test", "a"));
    for release in [1, 2] {
        let settings = config_map("settings", json!({format!("from-{release}"): "yes"}));
        let files = stream([settings, service("web", 80), job("setup", "j:1"), config_map("canary", json!({}))]);
        let source = format!("files-{release}");
        lab.apply(config_map(&format!("$-sys/{source}"), json!({"all.yaml": files})));
        let rest = json!({
            "version": release.to_string(),
            "sources": [{"configMap": {"name": source}}],
            "imagePullSecrets": [{"name": "pull"}],
        });
        lab.install("$-finished", with(widgets(&format!("w:{release}")), rest));
    }
    lab.delete("cm $-sys/files-1");
}

/// An upgrade that waits for its Deployment, with a custom resource, a prune and a storage migration still to come.
fn store_a_rollout(lab: &Lab) {
    let gadget = |version: &str, name: &str| {
        with(object(&format!("$.test/{version}"), "Gadget", name), json!({"spec": {"size": 7}}))
    };
    let release = |versions: Vec<Value>, image: &str, extra: Value| {
        with(operator(crd_of("Gadget", versions), "rolling", image), inline([extra]))
    };
    let both = vec![version("v1alpha1", true, sized()), version("v1", false, sized())];
    lab.install("$-rolling", release(both, "rolling:1", config_map("dropped", json!({}))));
    lab.apply(gadget("v1alpha1", "$/users"));
    lab.merge_as("test-hold", "deploy $/rolling", held(json!({})));
    lab.declare("$-rolling", release(vec![version("v1", true, sized())], "rolling:2", gadget("v1", "declared")));
    lab.await_image("$/rolling", "rolling:2");
    lab.reaches("$-rolling", "Upgrading Progressing", &["Deployment $/rolling"]);
}

fn store_a_waiting_approval(lab: &Lab) {
    let release = |image: &str| operator(crd("Widget"), "waiting", image);
    lab.install("$-waiting", release("waiting:1"));
    lab.declare("$-waiting", with(release("waiting:2"), json!({"approval": "Manual"})));
    lab.reaches("$-waiting", "AwaitingApproval ApprovalRequired", &[]);
}

/// The spec says `pinned:2`, and the pin holds it at `pinned:1`.
fn store_a_pin(lab: &Lab) {
    for image in ["pinned:1", "pinned:2"] {
        lab.install("$-pinned", inline([deployment("pinned", image)]));
    }
    lab.cli("rollback $-pinned", "").ok();
    lab.await_image("$/pinned", "pinned:1");
}

/// A chart's upgrade with three hooks in this phase: `done` has ended, `running` is at work, and `due` is to come.
///
/// Its Secret is random at each render, so another render would give another revision.
fn store_running_hooks(lab: &Lab, repository: &Repository, phase: &str) {
    let (name, upgrade) = (format!("$-{phase}"), format!("{phase}-upgrade"));
    let hooks =
        [("done", false), ("running", true), ("due", false)].into_iter().zip(1..).map(|((name, is_held), weight)| {
            let job = job(&format!("{phase}-{name}"), "j:1");
            let job = with(job, json!({"metadata": {"annotations": {"helm.sh/hook-weight": weight.to_string()}}}));
            hook(if is_held { held(job) } else { job }, &upgrade, None)
        });
    let publish = |number: u8| {
        let login = secret(phase, json!({"password": "{{ randAlphaNum 16 }}"}));
        let objects = [deployment(phase, &format!("{phase}:{number}")), login].into_iter().chain(hooks.clone());
        repository.publish_objects(lab, &format!("{number}.0.0-{phase}"), objects)
    };
    lab.install(&name, publish(1));
    lab.declare(&name, publish(2));
    lab.reaches(&name, "Upgrading Progressing", &[&format!("Job $/{phase}-running")]);
    until("the hook is at work", || lab.exists(&format!("job $/{phase}-running")));
}

pub fn bundle(version: &str) -> Value {
    let hook = json!({
        "type": "ValidatingAdmissionWebhook",
        "generateName": "check.$.test",
        "deploymentName": "bundled",
        "containerPort": 8443,
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "admissionReviewVersions": ["v1"],
        "rules": webhook("", "$.test", &["sprockets"])["webhooks"][0]["rules"],
    });
    let owned = json!({"owned": [{"name": "sprockets.$.test", "version": "v1", "kind": "Sprocket"}]});
    let spec = json!({"webhookdefinitions": [hook], "customresourcedefinitions": owned});
    let patch = json!({"metadata": {"annotations": {"support": "nobody"}}, "spec": spec});
    inline([with(csv("bundled", version), patch), crd("Sprocket")])
}

fn join(lab: &Lab, name: &str, plane: &Plane) {
    let line = format!("join {name} --label lab=$ --member-kubeconfig {}/kubeconfig", plane.folder.display());
    lab.cli(&line, "").ok();
}

fn store_a_fleet(lab: &Lab, member: &Api) {
    join(lab, "edge", &member.plane);
    lab.apply(config_map("$-sys/for-fleet", json!({"all.yaml": stream([config_map("canary", json!({}))])})));
    let sources = json!({"sources": [{"configMap": {"name": "for-fleet"}}]});
    let template = lab.manifest("", with(widgets("w:1"), sources))["spec"].clone();
    let replicas = json!([{"op": "add", "path": "/spec/replicas", "value": 3}]);
    let overrides = json!([{"cluster": "edge", "patches": [{"target": {"kind": "Deployment"}, "patch": replicas}]}]);
    let spec = json!({"template": template, "placement": {"clusters": ["edge"]}, "overrides": overrides});
    lab.apply(lab.resource("FleetInstallation", "$-fleet", spec));
    lab.ready(FLEET);
}

/// The rollout of a fleet whose first wave is `edge`. The other member, `home`, is the hub itself.
pub fn soak(duration: &str) -> Value {
    let canary = json!({"name": "canary", "selector": {"matchLabels": {"tier": "canary"}}, "soak": duration});
    json!({"waves": [canary]})
}

/// `edge` has `staged:2` and soaks, while `home` waits with `staged:1`.
fn store_a_soak(lab: &Lab) {
    join(lab, "home", &lab.plane);
    lab.merge("member edge", json!({"metadata": {"labels": {"tier": "canary"}}}));
    let declare = |image: &str, duration: &str| {
        let template = lab.manifest("", inline([deployment("staged", image), blank("staged")]))["spec"].take();
        let spec =
            json!({"template": template, "placement": {"clusters": ["edge", "home"]}, "rollout": soak(duration)});
        lab.apply(lab.resource("FleetInstallation", "$-staged", spec));
    };
    declare("staged:1", "1ms");
    lab.ready(SOAKING_FLEET);
    declare("staged:2", "10h");
    lab.reaches(SOAKING_FLEET, "Upgrading Progressing", &["wave canary soaks until"]);
}
