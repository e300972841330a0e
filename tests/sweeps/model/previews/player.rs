//! Plays a history's rounds. A step that does not fit the moment, such as a rollback with no way back, is skipped.

use super::{
    forecast::{Circumstances, Forecast, GONE, has_notice},
    rounds::{Act, Flaw, Round, Step},
    world::{Snapshot, references},
};
use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};

pub struct Player {
    hub: Lab,
    proxy: Proxy,
    repository: Repository,
    /// The hub's own cluster, until it is rebuilt.
    member: Api,
    /// The source and the flaw of each release so far.
    releases: Vec<(Value, Option<Flaw>)>,
    /// The one that the spec names.
    named: usize,
    /// The spec's other fields.
    behaviour: Value,
    /// The flaw of each revision that a plan has named.
    flaws: BTreeMap<String, Option<Flaw>>,
    /// The objects that have drifted since the installation was last Ready.
    drifted: BTreeSet<String>,
    /// The Ready condition's reason when the controller last came to rest, or `None` if it was killed on its way.
    rested_at: Option<String>,
    /// What has been played, for the report of a failure.
    log: Vec<String>,
}

impl Player {
    pub fn start(seed: u64) -> Self {
        let hub = Lab::stopped(Plane::noisy(), &format!("previewed{seed}"));
        let player = Self {
            proxy: Proxy::start(&hub),
            repository: Repository::start(),
            member: Api::clone(&hub),
            hub,
            releases: Vec::new(),
            named: 0,
            behaviour: json!({"cluster": "$", "adopt": true}),
            flaws: BTreeMap::new(),
            drifted: BTreeSet::new(),
            rested_at: Some(GONE.into()),
            log: Vec::new(),
        };
        player.point_at_member();
        player.hub.apply(player.hub.resource("MemberCluster", "$", json!({"kubeconfigSecret": {"name": "$"}})));
        player
    }

    fn point_at_member(&self) {
        let kubeconfig = json!({"data": {"value": base64(self.member.plane.kubeconfig.to_string())}});
        self.hub.apply(with(object("v1", "Secret", "$-sys/$"), kubeconfig));
    }

    pub fn play(&mut self, round: Round) {
        self.log.push(format!("-- {:?}, kill {:?}", round.act, round.kill));
        for step in round.steps {
            // A rollout that a kill has cut short goes on while a newer spec is fetched, so no plan could say how far.
            while self.rested_at.is_none() && step.may_change_the_revision() {
                self.apply(true, false, None);
            }
            let described = format!("{step:?}");
            let skipped = if self.take(step).is_none() { "(skipped) " } else { "" };
            self.log.push(format!("{skipped}{described}"));
        }
        match round.act {
            Act::Apply { approves, times_out } => self.apply(approves, times_out, round.kill),
            Act::Uninstall(policy) if self.hub.exists("cinst $") => self.uninstall(policy, round.kill),
            Act::Uninstall(_) => {}
        }
    }

    fn take(&mut self, step: Step) -> Option<()> {
        let (hub, member) = (&self.hub, &self.member);
        let live = |name: &str| references(member).remove(name).filter(|reference| member.exists(reference));
        match step {
            Step::Publish(release) => {
                self.named = self.releases.len();
                let source =
                    self.repository.publish_objects(hub, &format!("{}.0.0", self.named + 1), release.objects());
                self.releases.push((source, release.flaw));
            }
            Step::Revert => self.named = self.named.checked_sub(1)?,
            Step::Manual(on) => self.behaviour["approval"] = if on { "Manual" } else { "Automatic" }.into(),
            Step::RollBackOnFailure(on) => self.behaviour["onFailure"] = if on { "Rollback" } else { "Stay" }.into(),
            Step::Adopt(on) => self.behaviour["adopt"] = on.into(),
            Step::Closed(is_closed) => {
                let leap_day = json!({"schedule": "0 0 29 2 *", "duration": "1s"});
                self.behaviour["windows"] = Value::from_iter(is_closed.then_some(leap_day));
            }
            Step::Command(command) => return (hub.cli(&format!("{command} $"), "").code == 0).then_some(()),
            Step::EditObject(name) => {
                member.merge(&live(name)?, drift(name));
                self.drifted.insert(name.into());
            }
            Step::DeleteObject(name) => {
                member.delete(&live(name)?);
                self.drifted.insert(name.into());
            }
            Step::Use => drop(member.try_apply(&widget("one", json!({}))).ok()?),
            Step::LoseInventory => {
                hub.send("DELETE", "secret $-sys/windlass.inventory.$", "", "json", &Value::Null).ok()?;
            }
            Step::RebuildMember if member.plane.server() != hub.plane.server() => return None,
            Step::RebuildMember => {
                self.member.plane = Plane::main();
                self.drifted.clear();
                self.point_at_member();
            }
        }
        Some(())
    }

    fn apply(&mut self, approves: bool, times_out: bool, kill: Option<usize>) {
        // A timeout of its own gives each round a new generation, so that no earlier status counts.
        let timeout = json!({"timeout": format!("{}s", 3600 + self.log.len())});
        let spec = with(with(self.releases[self.named].0.clone(), self.behaviour.clone()), timeout);
        let before = Snapshot::settled(&self.member);
        let plan = self.preview("plan -f -", &self.hub.manifest("$", spec.clone()).to_string());
        let revision = text(&plan["revision"]).to_owned();
        if !["Pinned", "RolledBack", "Suspended"].iter().any(|notice| has_notice(&plan, notice)) {
            self.flaws.insert(revision.clone(), self.releases[self.named].1);
        }
        let known = self.circumstances(&plan, &before);
        let (forecasts, unapproved) = (Forecast::of_plan(&plan, &known), Forecast::held("ApprovalRequired", &known));

        self.hub.declare("$", spec);
        if has_notice(&plan, "Suspended") {
            // It lasts for one run of the controller, and leaves all as it was.
            let rested_at = self.rested_at.clone();
            self.run(&forecasts, &before, None);
            self.rested_at = rested_at;
            self.hub.cli("resume $", "").ok();
            return;
        }
        if has_notice(&plan, "ApprovalRequired") && !has_notice(&plan, "RolledBack") {
            self.run(&[unapproved], &before, None);
            if !approves {
                return;
            }
            self.hub.cli(&format!("approve $ --revision {revision}"), "").ok();
        }
        self.run(&forecasts, &before, kill);
        if times_out && self.rested_at.as_deref() == Some("Progressing") {
            self.time_out();
        }
    }

    /// No preview can foresee this. Under `onFailure: Rollback`, it is cut short as soon as the rollback is decided.
    fn time_out(&mut self) {
        self.hub.edit("$", json!({"timeout": "3s"}));
        // The decision is a write of the inventory, so stopping at each of those leaves the rollback no time for a step.
        self.proxy.mischief.lock().uncounted = Some(|path| !path.contains("/windlass.inventory."));
        let is_abandoned = loop {
            let stops = self.proxy.mischief.lock().faults;
            self.start_controller((self.behaviour["onFailure"] == "Rollback").then_some(1));
            let has_stopped = eventually(|| {
                let status = self.hub.get("cinst $")["status"].take();
                let has_stopped = self.proxy.mischief.lock().faults > stops;
                if has_stopped || status["phase"] == "Failed" { Ok(has_stopped) } else { Err(status.to_string()) }
            });
            self.hub.process = None;
            let manifest = self.hub.get("cinst $").to_string();
            if !has_stopped || has_notice(&self.preview("plan -f -", &manifest), "RolledBack") {
                break has_stopped;
            }
        };
        self.proxy.mischief.lock().uncounted = None;
        self.rested_at = (!is_abandoned).then(|| "TimedOut".into());
        self.log.push(format!("   it times out, and rests at {:?}", self.rested_at));
    }

    fn uninstall(&mut self, policy: &str, mut kill: Option<usize>) {
        while self.hub.exists("cinst $") {
            let before = Snapshot::settled(&self.member);
            let dry_run = self.preview(&format!("uninstall $ --policy {policy} --dry-run"), "");
            let (known, waits) = (self.circumstances(&dry_run, &before), !items(&dry_run["waits"]).is_empty());
            let forecast = match waits {
                true => Forecast::held("CustomResourcesRemain", &known),
                false => Forecast::of_uninstall(&dry_run, &known),
            };
            self.hub.edit("$", json!({"deletionPolicy": policy}));
            self.hub.delete("cinst $");
            self.run(&[forecast], &before, kill.take_if(|_| !waits));
            if waits {
                self.member.delete(WIDGET);
            }
        }
        self.rested_at = Some(GONE.into());
    }

    fn circumstances<'c>(&'c self, preview: &Value, before: &'c Snapshot) -> Circumstances<'c> {
        Circumstances {
            flaw: self.flaws.get(text(&preview["revision"])).copied().flatten(),
            rolls_back_on_failure: self.behaviour["onFailure"] == "Rollback",
            rested_at: self.rested_at.as_deref(),
            drifted: &self.drifted,
            before,
            retries: has_notice(preview, "Retrying"),
        }
    }

    fn preview(&mut self, command: &str, input: &str) -> Value {
        let ran = self.hub.cli(&format!("{command} -o json"), input);
        let printed: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{command}: {}", ran.stderr));
        let preview = printed["installations"][0].clone();
        let steps =
            items(&preview["steps"]).iter().map(|step| format!("{} {}", text(&step["action"]), text(&step["name"])));
        let reasons = ["notices", "refusals"]
            .map(|list| Vec::from_iter(items(&preview[list]).iter().map(|one| text(&one["reason"]))));
        let (revision, version, waits) = (&preview["revision"], &preview["version"], &preview["waits"]);
        self.log.push(format!("   foreseen: {revision} {version} {reasons:?} {waits} {:?}", Vec::from_iter(steps)));
        preview
    }

    fn start_controller(&mut self, kill: Option<usize>) {
        self.proxy.mischief.lock().writes_left = kill;
        self.hub.process = Some(self.hub.spawn("proxied", &["--no-leader-election"]));
    }

    /// Runs the controller until a forecast has come true, or the kill is due.
    fn run(&mut self, forecasts: &[Forecast], before: &Snapshot, kill: Option<usize>) {
        self.start_controller(kill);
        self.rested_at = eventually(|| {
            let checks = forecasts.iter().map(|forecast| forecast.check(&self.hub, &self.member, before));
            match checks
                .reduce(|first, second| first.or_else(|one| second.map_err(|two| format!("{one}; or {two}"))))
                .unwrap()
            {
                Err(_) if self.proxy.mischief.lock().writes_left == Some(0) => Ok(None),
                checked => checked.map(Some),
            }
        });
        self.hub.process = None;
        if matches!(self.rested_at.as_deref(), Some("Installed" | GONE)) {
            self.drifted.clear();
        }
        self.log.push(format!("   it rests at {:?}", self.rested_at));
    }
}

fn drift(name: &str) -> Value {
    match name {
        "settings" => json!({"data": {"a": "drifted"}}),
        "login" => json!({"stringData": {"a": "drifted"}}),
        "reader" => json!({"subjects": []}),
        _ => json!({"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}),
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the history of {}:\n{}", self.hub.id, self.log.join("\n"));
        }
    }
}
