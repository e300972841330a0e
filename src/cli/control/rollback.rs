//! `windlass rollback`. What a revision is to an installation, a release is to a fleet.

use crate::{
    api::{Outcome, PastRevision, Reason, names},
    cli::{
        plan::{self, Length},
        shell::{layout, output},
        status,
        subject::{NameArgs, Subject},
    },
    problem::{Problem, Result},
    version,
};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// A revision from `windlass history`, or the start of one; by default, the one applied before the present
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// In the plan, show every change of every object
    #[arg(long, short, requires = "dry_run")]
    verbose: bool,
    #[command(flatten)]
    named: NameArgs,
}

pub async fn run(args: RollbackArgs) -> Result<()> {
    let (subject, name) = args.named.find().await?;
    if subject.is_deleted() {
        let why = format!("{name} is being uninstalled; to keep it, run `windlass undelete {name}`");
        return Err(Problem::invalid(why));
    }
    let (history, spec, (noun, field)) = (subject.history()?, subject.spec(), subject.terms());
    let PastRevision { revision, version, outcome, .. } = match &args.to {
        Some(prefix) => subject.stored(&history, prefix)?,
        None => previous(&subject, name, &history)?,
    };
    if args.to.is_none() && is_refused(&subject) {
        output::warn(
            "the latest change has not begun, so this leaves the revision that ran before it; to undo only that change, restore the spec",
        );
    }
    let mut patch = json!({field: revision});
    if subject.is_fleet() && *outcome != Outcome::Applied {
        return Err(Problem::invalid(format!(
            "release {revision:.10} has not passed every wave, and a pin would send it to all clusters at once"
        )));
    } else if subject.is_fleet() {
        // The release that is left must be approved again, should it return.
        (patch["approvedRelease"], patch["approvedWave"]) = (Value::Null, Value::Null);
    } else if spec["approval"] == "Manual" {
        patch["approvedRevision"] = json!(revision);
    }
    let mut patch = json!({"spec": patch});
    if *outcome == Outcome::RolledBack {
        // A revision that was given up is only tried again when that is asked for.
        patch["metadata"] = json!({"annotations": {names::RETRY: jiff::Timestamp::now().to_string()}});
    }
    if args.dry_run {
        let mut object = subject.object.clone();
        json_patch::merge(&mut object, &patch);
        return plan::show(&args.named.access, object, Length::of(args.verbose)).await;
    }
    subject.patch(patch).await?;
    if spec["suspend"] == true {
        output::warn(&format!("it is suspended, so nothing is rolled back until `windlass resume {name}`"));
    }
    let to = version.as_deref().map(|version| format!(" to {}", layout::printable(version))).unwrap_or_default();
    output::tell(&format!("Rolling back{to}. No other release is installed until `windlass unpin {name}`."));
    output::show(&format!("{name}: pinned to {noun} {revision:.10}\n"))
}

/// Whether an installation has failed before the first write of its latest change.
fn is_refused(subject: &Subject) -> bool {
    let status = &subject.object["status"];
    let is_unread = status::ready(status)["reason"] == Reason::InvalidManifest.to_string();
    status["phase"] == "Failed"
        && status["history"][0]["outcome"] == "Applied"
        && (is_unread || subject.unbegun_revision().is_some())
}

/// Where a rollback without `--to` goes.
fn previous<'h>(subject: &Subject, name: &str, history: &'h [PastRevision]) -> Result<&'h PastRevision> {
    let ((noun, field), choose) = (subject.terms(), format!("give --to one from `windlass history {name}`"));
    // The history is in the order of the rollouts, so the next in it is the one that was just left.
    if let Some(pin) = subject.spec()[field].as_str().filter(|pin| !pin.is_empty()) {
        return Err(Problem::invalid(format!("{name} is already pinned to {noun} {pin:.10}; to go further, {choose}")));
    }
    let is_applied = |past: &&PastRevision| past.outcome == Outcome::Applied;
    if subject.is_fleet()
        && subject.current_status(name)?["refused"] == true
        && history.first().filter(is_applied).is_some()
    {
        let unseen = format!("the latest change to {name} has reached no cluster; to go back further, {choose}");
        return Err(Problem::invalid(unseen));
    }
    // While a rollout is unfinished, or its first hooks have stopped it, the way back is what was last applied in full.
    let has_failed = status::ready(&subject.object["status"])["reason"] == Reason::HookFailed.to_string()
        || history.first().filter(is_applied).is_none();
    let last_applied = history.iter().find(|past| has_failed && subject.object["status"]["revision"] == *past.revision);
    let earlier = history.iter().skip(1).find(|past| is_applied(past) || past.applied_before);
    let done = if subject.is_fleet() { "passed every wave" } else { "was applied in full" };
    let target = last_applied.or(earlier).ok_or_else(|| subject.lacks(&format!("earlier {noun} that {done}")))?;
    // After an earlier rollback, what ran before the present is what was fled from.
    let [left, ahead] = [&history[0], target].map(|past| past.version.as_deref().and_then(version::parse));
    if left.zip(ahead).is_some_and(|(left, ahead)| ahead > left) {
        let higher =
            format!("what {name} ran before has a higher version; to return to it, add --to {:.10}", target.revision);
        return Err(Problem::invalid(higher));
    }
    Ok(target)
}
