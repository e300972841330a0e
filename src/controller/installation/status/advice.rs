//! The next step that ends the message of a status which does not mend itself, as a command where there is one.

use crate::{
    api::{InstallationSpec, Phase, Reason},
    apply::Entry,
    store::{HookState, Inventory},
};
use jiff::Timestamp;

pub struct Case<'c> {
    pub name: &'c str,
    pub spec: &'c InstallationSpec,
    pub inventory: &'c Inventory,
    /// What `windlass resume` must be given: this installation, or the fleet that suspended it.
    pub resumable: &'c str,
}

impl Case<'_> {
    pub fn next_step(&self, phase: Phase, reason: Reason) -> Option<String> {
        use Reason::*;
        let Self { name, spec, inventory, resumable } = self;
        let retry = format!("`windlass retry {name}`");
        let unpin =
            if spec.pin_revision.is_empty() { String::new() } else { format!(" and run `windlass unpin {name}`") };
        let replace = format!("apply a release that works{unpin}");
        let step = match reason {
            _ if phase == Phase::Terminating => self.in_uninstall(reason),
            Installed => return self.when_ready(),
            Progressing | MigratingStorage | Loaded | Connected | RolloutHalted | ClustersFailed | Undeleting => {
                return None;
            }
            CustomResourcesRemain | DependentsRemain => "remove what is named here".into(),
            Suspended => format!("run `windlass resume {resumable}`"),
            ApprovalRequired => {
                format!(
                    "read the plan with `windlass plan -f FILE` or `windlass status {name}`, then set approvedRevision or run `windlass approve {name}`"
                )
            }
            SnapshotTooLarge => self.save_snapshot(),
            OutsideWindow if spec.calendar().frozen_until(Timestamp::now()).is_some() => {
                "wait, or to upgrade now, take the freeze out of spec.freezes".into()
            }
            OutsideWindow => "wait, or to upgrade now, add a window to spec.windows that is open".into(),
            VerificationFailed => format!("check the key and the content; once it is signed, run {retry}"),
            SourceUnavailable if !spec.pin_revision.is_empty() => {
                format!(
                    "pin a stored revision with `windlass rollback {name} --to REVISION`, or run `windlass unpin {name}`"
                )
            }
            SourceUnavailable => {
                format!("check the source's name, address, credentials and CA; to try at once, run {retry}")
            }
            RequirementMissing => {
                "provide what is missing; to see the other installations, run `windlass status`".into()
            }
            ClusterUnreachable | InvalidKubeconfig => self.reconnect(),
            Forbidden => format!("grant the right or raise the quota{}", self.or_roll_back()),
            ApplyFailed | ConversionFailed => {
                format!("remove the cause; to try at once, run {retry}{}", self.or_roll_back())
            }
            TimedOut => {
                format!("remove the cause and run {retry}, or {replace}{}", self.or_roll_back())
            }
            HookFailed => format!("{}; or {replace}{}", self.rerun_hook(), self.or_roll_back()),
            CheckFailed => {
                format!("remove the cause and run {retry}, correct spec.checks, or {replace}{}", self.or_roll_back())
            }
            ResourcesRegressed => format!(
                "once they are Ready run {retry}, allow for them in spec.resources, or {replace}{}",
                self.or_roll_back()
            ),
            RolledBack => format!("{replace}, or try this one again with {retry}"),
            InvalidManifest | UnsafeCRDChange | DataAtRisk | RequirementCycle | Unresolvable => {
                format!(
                    "change what is named here, and check the result with `windlass plan -f FILE`{}",
                    self.or_roll_back()
                )
            }
            Conflict => "settle who declares the object; to see who does, run `windlass owner KIND/NAME`".into(),
            WorkloadUnavailable => {
                format!("look at the pods with `kubectl -n {} describe pods`{}", spec.namespace, self.there())
            }
            Unhealthy => "look at the object with `kubectl describe`, or change spec.health".into(),
            Contested => format!("end the contest, then run {retry}; to work by hand, run `windlass suspend {name}`"),
            RepairFailed => match inventory.applied().filter(|_| inventory.current.is_none()) {
                Some(last) => {
                    format!(
                        "let the new revision begin, or run `windlass rollback {name} --to {}`",
                        last.revision.short()
                    )
                }
                None => format!("remove the cause; to try at once, run {retry}"),
            },
        };
        Some(step)
    }

    fn when_ready(&self) -> Option<String> {
        let name = self.name;
        let left_behind = self.inventory.declared().any(Entry::is_left_behind);
        let steps = [
            left_behind.then(|| format!("once the objects fit the older CRD, run `windlass retry {name}`")),
            (!self.spec.pin_revision.is_empty())
                .then(|| format!("once the spec names a release that works, run `windlass unpin {name}`")),
        ];
        steps.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
    }

    fn in_uninstall(&self, reason: Reason) -> String {
        let name = self.name;
        let orphan = format!("to leave the rest in place, run `windlass uninstall {name} --policy Orphan`");
        let step = match reason {
            Reason::Undeleting => {
                return format!("run `windlass undelete {name}` again, or go on with `windlass uninstall {name}`");
            }
            Reason::CustomResourcesRemain => {
                format!("to see what a policy would delete, run `windlass uninstall {name} --policy POLICY --dry-run`")
            }
            Reason::DependentsRemain => orphan,
            Reason::SnapshotTooLarge => self.save_snapshot(),
            Reason::HookFailed => self.rerun_hook(),
            Reason::Forbidden => format!("grant the right; {orphan}"),
            Reason::ClusterUnreachable => format!("{}; {orphan}", self.reconnect()),
            _ => return format!("if this lasts, look at what holds the object; {orphan}"),
        };
        let is_whole = self.inventory.current.is_some() && !self.inventory.is_dismantled();
        if is_whole { format!("{step}; to keep the installation, run `windlass undelete {name}`") } else { step }
    }

    fn save_snapshot(&self) -> String {
        format!("run `windlass snapshot {0} --file {0}.tar.gz`", self.name)
    }

    fn rerun_hook(&self) -> String {
        let failed =
            self.inventory.hook_runs.iter().flat_map(|run| &run.hooks).find(|hook| hook.state == HookState::Failed);
        let skip = self
            .spec
            .helm()
            .map(|_| format!(", or add {} to skipHooks", failed.map_or("the hook", |hook| hook.name())));
        format!("remove the cause and run `windlass retry {}`{}", self.name, skip.unwrap_or_default())
    }

    /// Only a rollout that has begun leaves something to go back from.
    fn or_roll_back(&self) -> String {
        let (current, applied) = (self.inventory.unfinished(), self.inventory.applied());
        let has_way_back = current.zip(applied).is_some_and(|(current, applied)| current.revision != applied.revision);
        if has_way_back { format!("; to go back, run `windlass rollback {}`", self.name) } else { String::new() }
    }

    fn reconnect(&self) -> String {
        match &self.spec.cluster {
            Some(member) => format!("look at `kubectl describe membercluster {member}`"),
            None => "look at the API server, and at Windlass's log".into(),
        }
    }

    fn there(&self) -> String {
        self.spec.cluster.as_ref().map(|member| format!(" on {member}")).unwrap_or_default()
    }
}
