//! Plays a history's steps on a cluster, and tells the oracle of each.
//!
//! A step that does not fit the moment, such as drift of an object that is not there, is skipped.

use super::{
    controller::Controller,
    history::{Dependent, Drift, Edit, Name, Policy, Step, Target},
    objects::{KEEP, annotated, custom_resource, installations_of, is_terminating, plain_secret, reference_to},
    oracle::{Oracle, Spec, UsersObject, is_ready, is_reported},
    release::{INSTALLATIONS, Release, Shared},
};
use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};

pub struct Runner {
    controller: Controller,
    lab: Lab,
    oracle: Oracle,
    /// The revisions that were Ready at a rest, with the releases that they were made from.
    revisions: BTreeMap<(Name, String), Release>,
    seed: u64,
    /// Where this run begins in the audit log.
    audit_start: u64,
    /// What has been played, for the report of a failure.
    log: Vec<String>,
}

impl Runner {
    pub fn start(seed: u64) -> Self {
        let lab = Lab::stopped(Plane::main(), &format!("model{seed}"));
        let mut controller = Controller::new(&lab);
        controller.revive(&lab);
        let audit_start = lab.plane.audit_end();
        Self { controller, lab, oracle: Oracle::default(), revisions: BTreeMap::new(), seed, audit_start, log: vec![] }
    }

    /// Plays the steps without waiting for their effects, and then converges.
    pub fn play(&mut self, steps: Vec<Step>) {
        for step in steps {
            let line = self.log.len();
            self.log.push(format!("{step:?}"));
            if self.try_play(step).is_none() {
                self.log[line].insert_str(0, "(skipped) ");
            }
        }
        self.converge();
    }

    /// Makes the specs agree, and waits until the cluster matches the oracle.
    fn converge(&mut self) {
        self.log.push("-- converge".into());
        for name in INSTALLATIONS {
            self.finish_uninstall(name);
        }
        for (name, spec) in self.oracle.agreeing_specs() {
            if spec != self.oracle.specs[name] {
                self.log.push(format!("   {name} agrees: {spec:?}"));
                self.declare(name, spec);
            }
        }
        self.await_oracle();
        for (name, spec) in &self.oracle.specs {
            let revision = text(&self.lab.get(&format!("cinst {name}"))["status"]["revision"]).to_owned();
            self.revisions.insert((name, revision), spec.effective().clone());
        }
        self.oracle.come_to_rest(&self.lab);
        self.log.push("-- at rest".into());
    }

    /// Waits for two renewals of the Lease with no other request among them. Events and the like may trail a rollout, so
    /// it need not be the first two.
    pub fn await_silence(&mut self) {
        self.log.push("-- silence".into());
        self.controller.spare();
        let mut renewals: Vec<(Value, u64)> = Vec::new();
        let mut noise = Vec::new();
        self.wait(|Self { lab, .. }| {
            let renewed = lab.list("lease $-sys/", "").pop().ok_or("there is no Lease")?["spec"]["renewTime"].clone();
            if renewals.last().is_none_or(|(last, _)| *last != renewed) {
                renewals.push((renewed, lab.plane.audit_end()));
                if let [.., (_, mark), _, _] = renewals[..] {
                    noise = lab.requests(mark);
                    if noise.is_empty() {
                        return Ok(());
                    }
                }
            }
            Err(format!("the controller is not silent: {noise:?}"))
        });
        self.await_oracle();
    }

    fn await_oracle(&mut self) {
        self.wait(|runner| {
            let mut differences = runner.oracle.differences(&runner.lab);
            let losses = runner.oracle.losses(&runner.lab);
            assert!(losses.is_empty(), "{}", losses.join("\n"));
            if differences.is_empty() {
                differences = runner.scratch_crds();
            }
            if differences.is_empty() { Ok(()) } else { Err(format!("\n{}", differences.join("\n"))) }
        });
    }

    fn scratch_crds(&self) -> Vec<String> {
        let requests = self.lab.plane.audit(&self.lab.fill("system:serviceaccount:$-sys:windlass"), self.audit_start);
        let made: BTreeSet<&str> = requests
            .iter()
            .filter(|entry| entry["verb"] == "create" || entry["verb"] == "patch")
            .map(|entry| text(&entry["objectRef"]["name"]))
            .filter(|name| name.ends_with(".scratch.windlass.dev"))
            .collect();
        made.iter()
            .filter(|name| self.lab.exists(&format!("crd {name}")))
            .map(|name| format!("{name} is leaked"))
            .collect()
    }

    /// Like `eventually`, and keeps the controller running meanwhile.
    fn wait<T>(&mut self, mut look: impl FnMut(&Self) -> Result<T, String>) -> T {
        eventually(|| {
            if self.controller.revive(&self.lab) {
                self.log.push("   the controller is killed, as planned".into());
            }
            look(self)
        })
    }

    fn try_play(&mut self, step: Step) -> Option<()> {
        match step {
            Step::Declare(name, release) => {
                self.finish_uninstall(name);
                self.declare(name, Spec { release, pin: None, suspend: false, adopt: false });
            }
            Step::Edit(name, edit) => self.change(name, |Spec { release, .. }| match edit {
                Edit::Image(image) => release.image = image,
                Edit::Set(set) => release.set = set,
                Edit::Put(object, edition) => release.put(object, Some(edition)),
                Edit::Drop(object) => release.put(object, None),
            }),
            Step::Delete(name, policy) => {
                self.set_policy(name, policy);
                self.lab.delete(&format!("cinst {name}"));
            }
            Step::RollBack(name) => {
                let pin = self.earlier_revision(name)?;
                self.change(name, |spec| spec.pin = Some(pin));
            }
            Step::Unpin(name) => self.change(name, |spec| spec.pin = None),
            Step::Suspend(name) => self.change(name, |spec| spec.suspend = true),
            Step::Resume(name) => self.change(name, |spec| spec.suspend = false),
            Step::Drift(target, drift) => self.drift(target, drift)?,
            Step::Use(crd) => self.make_custom_resource(crd)?,
            Step::Attach(dependent, target) => self.attach(dependent, target)?,
            Step::Kill => self.controller.kill(),
            Step::KillAfterWrites(writes) => self.controller.kill_after_writes(writes),
            Step::AwaitReports => self.await_reports(),
        }
        Some(())
    }

    fn declare(&mut self, name: Name, spec: Spec) {
        let pin = spec.pin.as_ref().map(|(revision, _)| revision);
        let behaviour = json!({"pinRevision": pin, "suspend": spec.suspend, "adopt": spec.adopt});
        self.lab.declare(name, with(spec.release.spec(name), behaviour));
        self.oracle.declare(name, spec);
    }

    fn change(&mut self, name: Name, edit: impl FnOnce(&mut Spec)) {
        let mut spec = self.oracle.specs[name].clone();
        edit(&mut spec);
        self.declare(name, spec);
    }

    fn set_policy(&mut self, name: Name, policy: Policy) {
        let patch = json!({"spec": {"deletionPolicy": format!("{policy:?}")}});
        match self.lab.send("PATCH", &format!("cinst {name}"), "", "merge-patch+json", &patch) {
            // The uninstall has ended since its status was read.
            Err(error) if error.starts_with("404") => {}
            answer => drop(answer.unwrap()),
        }
        self.oracle.uninstall(name, policy);
    }

    /// If the installation was deleted, waits until it is gone. One that waits for custom resources gets `KeepCRDs`.
    fn finish_uninstall(&mut self, name: Name) {
        if self.oracle.specs.contains_key(name) {
            return;
        }
        let reference = format!("cinst {name}");
        let await_end = |runner: &mut Self, way_out: Option<&str>| {
            runner.wait(|Self { lab, .. }| {
                let live = lab.get(&reference);
                let ready = &live["status"]["conditions"][0];
                let is_blocked = way_out.is_some_and(|reason| ready["reason"] == reason);
                if live.is_null() || is_blocked { Ok(is_blocked) } else { Err(format!("{name} remains: {ready}")) }
            })
        };
        if await_end(self, Some("CustomResourcesRemain")) {
            self.log.push(format!("   {name} waits for custom resources, and gets KeepCRDs"));
            self.set_policy(name, Policy::KeepCRDs);
            await_end(self, None);
        }
    }

    fn await_reports(&mut self) {
        self.wait(|Self { lab, oracle, .. }| {
            let silent = oracle.specs.keys().find(|name| !is_reported(&lab.get(&format!("cinst {name}"))));
            silent.map_or(Ok(()), |name| Err(format!("{name} has no status for its spec")))
        });
    }

    /// Five revisions are stored. The oldest is passed over, since a revision that starts now would push it out.
    fn earlier_revision(&mut self, name: Name) -> Option<(String, Release)> {
        let current = self.oracle.specs[name].effective().clone();
        self.await_reports();
        let live = self.lab.get(&format!("cinst {name}"));
        items(&live["status"]["history"]).iter().take(4).find_map(|past| {
            let revision = text(&past["revision"]).to_owned();
            let release = self.revisions.get(&(name, revision.clone())).filter(|release| **release != current)?;
            Some((revision, release.clone()))
        })
    }

    fn drift(&self, target: Target, drift: Drift) -> Option<()> {
        let reference = target.reference();
        if installations_of(&self.lab.get(&reference)).is_empty() {
            return None;
        }
        // The controller may delete or change the object at the same moment, and the request is then refused.
        match drift {
            // Whoever deletes an owner loses its dependents by their own act.
            Drift::Delete if self.oracle.users_objects.iter().any(|object| object.owner == Some(reference.clone())) => {
                return None;
            }
            Drift::Delete => {
                if reference.starts_with("crd ") {
                    let confirmed = json!({"metadata": {"annotations": {"windlass.dev/confirm-delete": "true"}}});
                    self.lab.send("PATCH", &reference, "", "merge-patch+json", &confirmed).ok()?;
                }
                self.lab.send("DELETE", &reference, "", "json", &Value::Null).ok()?
            }
            Drift::Edit => {
                let manager = "?fieldManager=kubectl-patch";
                self.lab.send("PATCH", &reference, manager, "merge-patch+json", &drift_patch(target)).ok()?
            }
        };
        Some(())
    }

    fn make_custom_resource(&mut self, crd: Shared) -> Option<()> {
        let definition = self.steady(&crd.reference())?;
        let number = self.oracle.users_objects.len();
        let resource =
            custom_resource(text(&definition["spec"]["names"]["kind"]), &format!("$/user-{number}"), number % 10);
        self.oracle.users_objects.push(UsersObject { created: self.lab.apply(resource), owner: None });
        Some(())
    }

    fn attach(&mut self, dependent: Dependent, target: Target) -> Option<()> {
        let owner = self.steady(&target.reference())?;
        let name = format!("$/user-{}", self.oracle.users_objects.len());
        let object = match dependent {
            Dependent::KeptConfigMap => annotated(config_map(&name, json!({"mine": name})), KEEP, "true"),
            Dependent::Secret => plain_secret(&name),
            Dependent::Claim => claim(&name),
        };
        let created = self.lab.apply(with(object, json!({"metadata": {"ownerReferences": [reference_to(&owner)]}})));
        self.oracle.users_objects.push(UsersObject { created, owner: Some(target.reference()) });
        Some(())
    }

    /// The live object, if a Ready installation declares it and so no delete of it can be under way.
    ///
    /// Kubernetes cannot make a delete depend on other objects. What a user adds between Windlass's last look and its
    /// delete is lost whatever Windlass does, so users keep out of that moment.
    fn steady(&self, reference: &str) -> Option<Value> {
        let (name, _) = self.oracle.specs.iter().find(|(name, spec)| {
            spec.effective().objects(name).contains_key(reference) && is_ready(&self.lab.get(&format!("cinst {name}")))
        })?;
        let live = self.lab.get(reference);
        (installations_of(&live).contains(&self.lab.fill(name)) && !is_terminating(&live)).then_some(live)
    }
}

fn drift_patch(target: Target) -> Value {
    match target {
        Target::Shared(Shared::Service) => json!({"spec": {"ports": [{"name": "main", "port": 9999}]}}),
        Target::Shared(Shared::Widget) => json!({"spec": {"size": 9}}),
        Target::Shared(_) => json!({"data": {"value": "drifted"}}),
        Target::Deployment(_) => json!({"spec": {"replicas": 0, "template": {"spec": {"nodeSelector": {"a": "b"}}}}}),
        Target::MemberRole(_) => json!({"rules": [rule("$.test", &["drifted"], &["get"])]}),
        Target::SetRole(_) => json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"$": "drifted"}}]}}),
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the history of seed {}:\n{}", self.seed, self.log.join("\n"));
        }
    }
}
