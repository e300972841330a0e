//! The oracle: a preview comes true up to the first flaw of its release, which no preview can know of.

use super::{
    rounds::{Flaw, PHASES},
    world::Snapshot,
};
use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};

/// Stands for the Ready condition's reason once the installation does not exist.
pub const GONE: &str = "Gone";

/// What must have happened when the controller comes to rest.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// The Ready condition has one of these reasons.
    reasons: Vec<String>,
    /// The revision that has begun last.
    revision: Option<String>,
    /// The action on each object, by its name.
    actions: BTreeMap<String, String>,
    hooks: Vec<String>,
    /// Objects that may have changed in any way.
    exempt: BTreeSet<String>,
    /// A hook that may have started before a kill, and so need not start again.
    under_way: Option<String>,
    /// Hooks that have failed. A retry may run them again first, which a plan does not list.
    retried: Vec<String>,
    /// A failure sets off a rollback, whose own hooks and writes come on top.
    rolls_back: bool,
}

/// What the history knows beyond the preview.
pub struct Circumstances<'c> {
    /// The flaw of the release that the preview is for.
    pub flaw: Option<Flaw>,
    pub rolls_back_on_failure: bool,
    /// The Ready condition's reason when the controller last came to rest, or `None` if it was killed on its way.
    pub rested_at: Option<&'c str>,
    /// Repair may restore these while the new revision is held or unfinished.
    pub drifted: &'c BTreeSet<String>,
    pub before: &'c Snapshot,
    /// The preview has the notice of a retry.
    pub retries: bool,
}

impl Circumstances<'_> {
    fn retried(&self) -> Vec<String> {
        PHASES.into_iter().filter(|hook| self.retries && self.before.is_broken(hook)).map(String::from).collect()
    }
}

pub fn has_notice(plan: &Value, reason: &str) -> bool {
    items(&plan["notices"]).iter().any(|notice| notice["reason"] == reason)
}

impl Forecast {
    /// Every step of a preview.
    fn of_steps(preview: &Value, known: &Circumstances) -> Self {
        // The namespace is never deleted, and pods are the simulator's.
        let steps = items(&preview["steps"]).iter().filter(|step| !["Namespace", "Pod"].contains(&text(&step["kind"])));
        let place = |step: &Value| match text(&step["name"]).split_once('-').filter(|_| step["action"] == "Hook") {
            Some(("pre", _)) => 0,
            None => 1,
            Some(_) => 2,
        };
        let own = steps.clone().filter(|step| !text(&step["note"]).contains("garbage collector"));
        assert!(own.map(place).is_sorted(), "the hooks are not listed where they run");
        let (hooks, others): (Vec<&Value>, Vec<&Value>) = steps.partition(|step| step["action"] == "Hook");
        let hooks = Vec::from_iter(hooks.iter().map(|step| text(&step["name"]).to_owned()));
        Self {
            actions: others.iter().map(|step| (text(&step["name"]).into(), text(&step["action"]).into())).collect(),
            under_way: hooks.first().filter(|hook| known.rested_at.is_none() && known.before.has(hook)).cloned(),
            hooks,
            retried: known.retried(),
            ..Self::default()
        }
    }

    /// No step is taken, for this reason.
    pub fn held(reason: &str, known: &Circumstances) -> Self {
        let mut exempt = if reason == "Suspended" { BTreeSet::new() } else { known.drifted.clone() };
        let retried = known.retried();
        exempt.extend(retried.clone());
        Self { reasons: vec![reason.into()], exempt, retried, ..Self::default() }
    }

    pub fn of_uninstall(dry_run: &Value, known: &Circumstances) -> Self {
        Self { reasons: vec![GONE.into()], ..Self::of_steps(dry_run, known) }
    }

    /// Once any approval is given. One of these must come true.
    pub fn of_plan(plan: &Value, known: &Circumstances) -> Vec<Self> {
        let notice = ["Suspended", "HookFailed"].into_iter().find(|notice| has_notice(plan, notice));
        let (refusal, goes_back) = (plan["refusals"][0]["reason"].as_str(), has_notice(plan, "RolledBack"));
        let refusal = refusal.or(has_notice(plan, "OutsideWindow").then_some("OutsideWindow"));
        if let Some(reason) = notice.or(refusal.filter(|_| !goes_back)) {
            return vec![Self::held(reason, known)];
        }
        let mut whole = Self::of_steps(plan, known);
        whole.revision = Some(text(&plan["revision"]).into());
        whole.exempt.extend(PHASES.map(String::from));
        whole.end_with(if goes_back { &["RolledBack", "HookFailed"] } else { &["Installed"] });
        // The way back is taken although the spec's own revision is held, which is what status then reports.
        if let Some(hold) = refusal.or(has_notice(plan, "ApprovalRequired").then_some("ApprovalRequired"))
            && goes_back
        {
            if let Some(Flaw::Hook(hook)) = known.flaw
                && whole.hooks.iter().any(|listed| listed == hook)
            {
                whole = whole.failed_at(hook, known);
            }
            whole.end_with(&[hold]);
            return vec![whole];
        }
        let Some(Flaw::Hook(hook)) = known.flaw else {
            return vec![if known.flaw == Some(Flaw::Image) { whole.stalled(known) } else { whole }];
        };
        let failed = whole.clone().failed_at(hook, known);
        match known.rested_at {
            _ if whole.hooks.iter().any(|listed| listed == hook) => vec![failed],
            // The hook may have started before the kill, and its failure not be on record.
            None if known.before.has(hook) => vec![whole, failed],
            _ => vec![whole],
        }
    }

    fn end_with(&mut self, reasons: &[&str]) {
        self.reasons = reasons.iter().map(|reason| reason.to_string()).collect();
    }

    /// Pruning and the last hooks wait for the Deployment.
    fn stalled(mut self, known: &Circumstances) -> Self {
        self.actions.retain(|_, action| !["Delete", "Keep"].contains(&action.as_str()));
        self.hooks.retain(|hook| hook.starts_with("pre-"));
        self.exempt.extend(known.drifted.iter().filter(|name| !self.actions.contains_key(*name)).cloned());
        self.end_with(&["Progressing"]);
        self
    }

    fn failed_at(mut self, hook: &str, known: &Circumstances) -> Self {
        if hook.starts_with("pre-") {
            self.actions.clear();
            self.hooks.retain(|listed| listed == hook);
            self.exempt.extend(known.drifted.clone());
        }
        (self.revision, self.rolls_back) = (None, known.rolls_back_on_failure);
        self.end_with(if self.rolls_back { &["RolledBack", "HookFailed"] } else { &["HookFailed"] });
        self
    }

    /// Returns the Ready condition's reason, if all has come true.
    pub fn check(&self, hub: &Lab, member: &Api, before: &Snapshot) -> Result<String, String> {
        let live = hub.get("cinst $");
        let (status, ready) = (&live["status"], &live["status"]["conditions"][0]);
        let reason = if live.is_null() { GONE } else { text(&ready["reason"]) };
        let is_stalled = text(&ready["message"]).contains("ImagePullBackOff");
        let has_ended = status["observedGeneration"] == live["metadata"]["generation"]
            && self.reasons.iter().any(|expected| expected == reason)
            && (reason != "Progressing" || is_stalled);
        if !has_ended {
            return Err(format!("expected {:?}, and found {ready}", self.reasons));
        }
        if self.revision.as_ref().is_some_and(|revision| status["history"][0]["revision"] != *revision) {
            return Err(format!("expected revision {:?}, and found {}", self.revision, status["history"]));
        }

        let mut run = before.hooks_run(member);
        if run.first().is_some_and(|hook| self.retried.contains(hook)) && run.get(1..) == Some(&self.hooks) {
            run.remove(0);
        }
        if let Some(hook) =
            self.under_way.as_ref().filter(|hook| self.hooks.contains(hook) && run.first() != Some(hook))
        {
            run.insert(0, hook.clone());
        }
        if !(run == self.hooks || self.rolls_back && run.starts_with(&self.hooks)) {
            return Err(format!("expected the hooks {:?}, and {run:?} ran", self.hooks));
        }

        let changes = before.changes(member);
        let mut names = changes.keys().chain(self.actions.keys()).filter(|name| !self.exempt.contains(*name));
        let is_wrong = |name: &&String| match (self.actions.get(*name).map(String::as_str), changes.get(*name).copied())
        {
            // Both at most change its labels.
            (Some("Keep"), None | Some("Update")) | (Some("Adopt"), Some("Update")) => false,
            (foreseen, found) => foreseen != found,
        };
        match names.find(is_wrong).filter(|_| !self.rolls_back) {
            Some(name) => Err(format!("{name} differs: expected {:?}, and found {changes:?}", self.actions)),
            None => Ok(reason.into()),
        }
    }
}
