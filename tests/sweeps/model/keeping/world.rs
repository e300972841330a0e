//! Plays a history as an admin with a GitOps tool would, and asks the oracle after each step.

use super::{
    backup::Backup,
    git::Git,
    history::{Age, Order, Place, Step, Turn},
    oracle::{self, Kept, Marked},
};
use crate::{
    model::oracle::{is_ready, is_reported},
    support::*,
};
use std::sync::{Arc, LazyLock};

static MEMBERS: LazyLock<[Arc<Plane>; 2]> = LazyLock::new(|| [Plane::bare(), Plane::bare()]);

pub struct World {
    lab: Lab,
    repository: Repository,
    git: Git,
    kept: Kept,
    members: [(Api, Kept); 2],
    marked: Marked,
    old_backup: Backup,
    /// What has been played, for the report of a failure.
    log: Vec<Turn>,
}

fn new_hub(id: &str) -> Lab {
    let mut lab = Lab::stopped(Plane::start(), id);
    lab.flags.push("--uninstall-delay=5s".into());
    lab
}

impl World {
    pub fn start(seed: u64) -> Self {
        let (mut lab, repository, mut git) = (new_hub(&format!("keep{seed}")), Repository::start(), Git::default());
        lab.start();
        for (number, plane) in MEMBERS.iter().enumerate() {
            let flags = format!("--member-kubeconfig {}/kubeconfig", plane.folder.display());
            lab.cli(&format!("join $-m{number} {flags} --label lab=$ --label tier=edge"), "").ok();
        }
        git.upgrade(&lab, &repository);
        [git.values(), git.fleet(&lab)].into_iter().chain(git.installations(&lab)).for_each(|it| drop(lab.apply(it)));
        lab.ready(&git.name());
        lab.reaches("fleet $", "Ready Installed", &["2 clusters"]);
        lab.merge_as("kubectl-patch", "secret $/filled", json!({"data": {"key": base64("from-the-hooks-job")}}));
        lab.merge_as("operator", "cm $/notes", json!({"data": {"theirs": "from the operator"}}));
        let members = MEMBERS.clone().map(|plane| Api { plane, id: lab.id.clone() });
        let (kept, members) = (Kept::in_hub(&lab), members.map(|member| (member.clone(), Kept::in_member(&member))));
        let old_backup = Backup::take(&lab, &kept, 0);
        Self { lab, repository, git, kept, members, marked: Marked::default(), old_backup, log: Vec::new() }
    }

    pub fn play(&mut self, turn: Turn) {
        self.log.push(turn);
        let (before, regenerated) = (self.identities(), self.git.regenerate);
        let (order, regenerated) = match turn.step {
            Step::Restore(age, place) => (Order::NewFirst, self.restore(age, place)),
            step => (self.act(step), regenerated),
        };
        self.sync(order, turn.kills);
        if regenerated != self.git.regenerate {
            self.kept.expect_new_password(&self.lab);
        }
        self.check();
        if !matches!(turn.step, Step::Reinstall | Step::Restore(_, Place::NewCluster)) {
            assert_eq!(self.identities(), before, "an object was deleted and made anew");
        }
    }

    fn identities(&self) -> [String; 3] {
        ["deploy $/db", "deploy $/web", "svc $/web"].map(|reference| self.lab.uid(reference))
    }

    fn act(&mut self, step: Step) -> Order {
        let (lab, git) = (&self.lab, &mut self.git);
        match step {
            Step::Upgrade => git.upgrade(lab, &self.repository),
            Step::MoveHost => git.host += 1,
            Step::Rerender => git.rerender += 1,
            Step::RotateToken => git.token += 1,
            Step::ToggleExtras => git.drops_extras ^= true,
            Step::MisspellSelector => git.is_misspelt = true,
            Step::Regenerate => git.regenerate += 1,
            Step::Rename(_) => git.renames += 1,
            Step::Split(_) => git.is_split ^= true,
            Step::SetPasswordByHand => {
                let (word, host) = ("Set7By9Hand", git.host);
                let data = json!({"password": base64(word), "url": base64(format!("postgres://app:{word}@db{host}"))});
                lab.merge_as("kubectl-patch", "secret $/db", json!({"data": data}));
                self.kept.expect_new_password(lab);
            }
            Step::RollBack => self.roll_back(),
            Step::Reinstall => lab.uninstall(&git.name()),
            Step::BackUp => self.old_backup = Backup::take(lab, &self.kept, git.regenerate),
            Step::Relabel(number) => {
                let member = format!("member $-m{number}");
                let tier = lab.get(&member)["metadata"]["labels"]["tier"].is_null().then_some("edge");
                lab.merge(&member, json!({"metadata": {"labels": {"tier": tier}}}));
            }
            Step::Restore(..) => unreachable!("it has a method of its own"),
        }
        if let Step::Rename(order) | Step::Split(order) = step { order } else { Order::NewFirst }
    }

    fn roll_back(&mut self) {
        self.git.upgrade(&self.lab, &self.repository);
        self.sync(Order::NewFirst, false);
        let name = self.git.name();
        self.command(&format!("rollback {name}"), "").ok();
        self.lab.ready(&name);
        self.check();
        self.command(&format!("unpin {name}"), "").ok();
    }

    /// Returns how often the password that the cluster then has was regenerated.
    fn restore(&mut self, age: Age, place: Place) -> usize {
        let mut regenerated = self.git.regenerate;
        let backup = match age {
            Age::New => Backup::take(&self.lab, &self.kept, regenerated),
            Age::Old => self.old_backup.clone(),
        };
        self.lab.process = None;
        if place == Place::NewCluster {
            self.lab = new_hub(&self.lab.id);
            backup.restore_into_empty(&self.lab);
            (self.kept, regenerated) = (backup.kept, backup.regenerate);
        } else {
            backup.restore_over(&self.lab);
        }
        self.lab.start();
        until("each installation has come to rest", || {
            let rests = |one: &Value| !["", "Installing", "Upgrading"].contains(&text(&one["status"]["phase"]));
            self.lab.list("cinst", "").iter().all(|one| is_reported(one) && rests(one))
        });
        self.kept.check(&self.lab);
        regenerated
    }

    /// Plans and applies what Git has, prunes what it lacks, and waits until all is Ready.
    fn sync(&mut self, order: Order, kills: bool) {
        self.marked.add_token(&self.git.token());
        let (mut wanted, values, fleet) =
            (self.git.installations(&self.lab), self.git.values(), self.git.fleet(&self.lab));
        for flags in ["--verbose", "-o json"] {
            self.command(&format!("plan -f - {flags}"), &stream(wanted.iter().chain([&values]).cloned()));
        }
        let name_of = |one: &Value| self.lab.fill(text(&one["metadata"]["name"]));
        let names = Vec::from_iter(wanted.iter().map(name_of));
        let mut pruned = Vec::from_iter(self.lab.list("cinst", "!windlass.dev/fleet").iter().map(name_of));
        pruned.retain(|name| !names.contains(name));
        let prune = || pruned.iter().for_each(|name| self.lab.delete(&format!("cinst {name}")));
        if order == Order::OldFirst {
            wanted.reverse();
            prune();
        }
        wanted.into_iter().chain([values, fleet]).for_each(|object| drop(self.lab.apply(object)));
        if order == Order::NewFirst {
            prune();
        }
        if kills {
            self.check_reports();
            self.lab.start();
        }
        self.await_rest(names.len());
        self.git.is_misspelt = false;
    }

    /// An admin agrees to whatever a restore has left waiting, since Git has the newest of everything.
    fn await_rest(&self, count: usize) {
        eventually(|| {
            let all = self.lab.list("cinst", "");
            for one in all.iter().filter(|one| is_reported(one) && one["status"]["phase"] == "AwaitingApproval") {
                self.command(&format!("approve {}", text(&one["metadata"]["name"])), "");
            }
            // What was released under a former name must be adopted.
            let is_released = |one: &&Value| {
                let message = text(&one["status"]["conditions"][0]["message"]);
                ["/notes", "/filled"]
                    .iter()
                    .any(|name| message.contains(&format!("{name} exists and no installation owns it")))
            };
            for one in all.iter().filter(is_released).filter(|_| self.git.renames > 0) {
                // It may have been pruned meanwhile.
                let (name, patch) =
                    (format!("cinst {}", text(&one["metadata"]["name"])), json!({"spec": {"adopt": true}}));
                drop(self.lab.send("PATCH", &name, "?fieldManager=admin", "merge-patch+json", &patch));
            }
            let (fleet, is_in_hub) = (self.lab.get("fleet $"), |one: &&Value| one["spec"]["cluster"].is_null());
            match all.iter().filter(is_in_hub).chain([&fleet]).find(|one| !is_ready(one)) {
                Some(one) => Err(format!("{}: {}", one["metadata"]["name"], one["status"]["conditions"][0])),
                None if all.iter().filter(is_in_hub).count() > count => Err("an installation remains".into()),
                None => Ok(()),
            }
        });
        let login = base64(format!("robot:{}", self.git.token()));
        self.lab.await_field("deploy $/web", "/spec/template/spec/containers/0/env/0/value", json!(login));
    }

    fn command(&self, line: &str, input: &str) -> Ran {
        let ran = self.lab.cli(line, input);
        self.marked.check(line, &format!("{}{}", ran.stdout, ran.stderr));
        ran
    }

    fn check_reports(&mut self) {
        self.members.iter().map(|(_, kept)| kept).chain([&self.kept]).for_each(|kept| self.marked.add(kept));
        self.marked.check_cluster(&self.lab);
    }

    fn check(&mut self) {
        self.kept.check(&self.lab);
        oracle::check_copies(&self.lab);
        self.members.iter().for_each(|(member, kept)| kept.check(member));
        self.check_reports();
        for line in ["status NAME", "status NAME -o json", "history NAME", "uninstall NAME --dry-run", "status fleet/$"]
        {
            self.command(&line.replace("NAME", &self.git.name()), "").ok();
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the history of {}: {:#?}",
                self.lab.id,
                Vec::from_iter(self.log.iter().map(|turn| format!("{turn:?}")))
            );
        }
    }
}
