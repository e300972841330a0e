//! `windlass approve`, `history` and `rollback`. What a revision is to an installation, a release is to a fleet.

use super::subject::{NameArgs, Subject};
use crate::{
    api::{FleetStatus, Outcome, PastRevision, Phase, Reason, names},
    cli::shell::{Format, access, output},
    manifest::Json,
    problem::{Problem, Result},
    version,
};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// Fail unless the waiting revision starts with this, such as the one that `windlass plan` showed
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,
    #[command(flatten)]
    named: NameArgs,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    named: NameArgs,
    /// The form of the output
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// A revision from `windlass history`, or the start of one; by default, the one applied before the present
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    #[command(flatten)]
    named: NameArgs,
}

impl Subject {
    /// What its history lists, and the field that pins one of those.
    fn terms(&self) -> (&'static str, &'static str) {
        if self.is_fleet() { ("release", "pinRelease") } else { ("revision", "pinRevision") }
    }

    fn history(&self) -> Result<Vec<PastRevision>> {
        access::decode(self.object["status"]["history"].items().into())
    }

    fn current_status(&self, name: &str) -> Result<&Value> {
        if self.object["status"]["observedGeneration"] == self.object["metadata"]["generation"] {
            return Ok(&self.object["status"]);
        }
        let stale = format!("the status of {name} does not describe its latest spec yet");
        Err(Problem::invalid(format!("{stale}; see `windlass status {name} --wait`")))
    }

    fn has_reason(&self, reasons: &[Reason]) -> bool {
        let ready = crate::cli::status::ready(&self.object["status"]);
        reasons.iter().any(|reason| ready["reason"] == reason.to_string())
    }
}

/// For a fleet, approves the wave that waits, or else the installations that do.
pub async fn approve(args: ApproveArgs) -> Result<()> {
    let ((subject, name), expected) = (args.named.find().await?, args.revision.as_deref().unwrap_or_default());
    if !subject.is_fleet() {
        return approve_revision(&subject, name, expected).await;
    }
    let status: FleetStatus = access::decode(subject.current_status(name)?.clone())?;
    let release = status.release.unwrap_or_default();
    if !release.starts_with(expected) {
        return Err(Problem::invalid(format!("{name} is rolling out release {release}, not {expected}")));
    }
    if let Some(wave) = status.waves.iter().find(|wave| wave.state == "AwaitingApproval") {
        subject.edit(json!({"approvedRelease": release, "approvedWave": wave.name})).await?;
        return output::print(&format!("{name}: approved release {release} for wave {}\n", wave.name));
    }
    let mut waiting = subject.installations().await?;
    waiting.retain(|one| one.object["status"]["phase"] == "AwaitingApproval" && one.spec()["release"]["id"] == release);
    for installation in &waiting {
        approve_revision(installation, &installation.name, "").await?;
    }
    if waiting.is_empty() { Err(not_waiting(name, status.phase.unwrap_or(Phase::Unknown))) } else { Ok(()) }
}

fn not_waiting(name: &str, phase: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("{name} is not waiting for approval; its phase is {phase}"))
}

async fn approve_revision(installation: &Subject, name: &str, expected: &str) -> Result<()> {
    let status = installation.current_status(name)?;
    let revision = status["plan"]["revision"].as_str().filter(|_| status["phase"] == "AwaitingApproval");
    let revision = revision.ok_or_else(|| not_waiting(name, status["phase"].text()))?;
    if !revision.starts_with(expected) {
        return Err(Problem::invalid(format!("{name} is waiting with revision {revision}, not {expected}")));
    }
    // An approval that came back with a backup is void until the controller has seen the spec without it.
    if installation.spec()["approvedRevision"] == revision {
        installation.edit(json!({"approvedRevision": null})).await?;
        crate::cli::status::await_verdict(installation, Duration::from_secs(300)).await;
    }
    installation.edit(json!({"approvedRevision": revision})).await?;
    output::print(&format!("{name}: approved revision {revision}\n"))
}

pub async fn history(args: HistoryArgs) -> Result<()> {
    let (subject, _) = args.named.find().await?;
    let (history, (noun, field)) = (subject.history()?, subject.terms());
    if args.output == Format::Json {
        return output::json(&json!({"history": history}));
    }
    let pin = subject.spec()[field].as_str();
    // A fleet's newest release is not the one that runs while another is pinned.
    let current = pin.filter(|_| subject.is_fleet()).or(history.first().map(|past| &*past.revision));
    let rows = history.iter().map(|PastRevision { revision, version, started_at, outcome, .. }| {
        let marks = [(current, "current"), (pin, "pinned")].into_iter().filter(|(marked, _)| *marked == Some(revision));
        let marks = Vec::from_iter(marks.map(|(_, mark)| mark)).join(", ");
        [revision.clone(), version.clone().unwrap_or_default(), started_at.0.to_string(), outcome.to_string(), marks]
    });
    output::show(&output::table([&noun.to_uppercase(), "VERSION", "STARTED", "OUTCOME", ""], rows))
}

pub async fn rollback(args: RollbackArgs) -> Result<()> {
    let (subject, name) = args.named.find().await?;
    if subject.is_deleted() {
        let why = format!("{name} is being uninstalled; to keep it, run `windlass undelete {name}`");
        return Err(Problem::invalid(why));
    }
    let (history, spec, (noun, field)) = (subject.history()?, subject.spec(), subject.terms());
    let PastRevision { revision, version, outcome, .. } = match &args.to {
        Some(prefix) => match Vec::from_iter(history.iter().filter(|past| past.revision.starts_with(prefix)))[..] {
            [only] => only,
            _ => return Err(lacks(name, &format!("single stored {noun} that starts with {prefix:?}"))),
        },
        None => previous(&subject, name, &history)?,
    };
    let mut patch = json!({field: revision});
    if subject.is_fleet() && *outcome != Outcome::Applied {
        return Err(Problem::invalid(format!(
            "release {revision} has not passed every wave, and a pin would send it to all clusters at once"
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
    subject.patch(patch).await?;
    if spec["suspend"] == true {
        output::warn(&format!("it is suspended, so nothing is rolled back until `windlass resume {name}`"));
    }
    let to = version.as_deref().map(|version| format!(" to {}", output::printable(version))).unwrap_or_default();
    output::tell(&format!("Rolling back{to}. No other release is installed until `windlass unpin {name}`."));
    output::print(&format!("{name}: pinned to {noun} {revision}\n"))
}

/// Where a rollback without `--to` goes.
fn previous<'h>(subject: &Subject, name: &str, history: &'h [PastRevision]) -> Result<&'h PastRevision> {
    use Reason::*;
    let ((noun, field), choose) = (subject.terms(), format!("give --to one from `windlass history {name}`"));
    // The history is in the order of the rollouts, so the next in it is the one that was just left.
    if let Some(pin) = subject.spec()[field].as_str().filter(|pin| !pin.is_empty()) {
        return Err(Problem::invalid(format!("{name} is already pinned to {noun} {pin}; to go further, {choose}")));
    }
    let is_applied = |past: &&PastRevision| past.outcome == Outcome::Applied;
    if subject.is_fleet() {
        let status = subject.current_status(name)?;
        // A cluster that lacks a label or a Secret fails the fleet too, though the release has reached the others.
        let cause = crate::cli::status::ready(status)["message"].text().split(": ").next().unwrap_or_default();
        let is_refused = subject.has_reason(&[SourceUnavailable, InvalidManifest, VerificationFailed, Unresolvable])
            && !status["clusters"].items().iter().any(|one| one["name"] == cause && one["reason"] == "InvalidManifest");
        if is_refused && history.first().filter(is_applied).is_some() {
            let unseen = format!("the latest change to {name} has reached no cluster; to go back further, {choose}");
            return Err(Problem::invalid(unseen));
        }
    }
    // While a rollout is unfinished, or its first hooks have stopped it, the way back is what was last applied in full.
    let has_failed = subject.has_reason(&[HookFailed]) || history.first().filter(is_applied).is_none();
    let last_applied = history.iter().find(|past| has_failed && subject.object["status"]["revision"] == *past.revision);
    let earlier = history.iter().skip(1).find(|past| is_applied(past) || past.applied_before);
    let done = if subject.is_fleet() { "passed every wave" } else { "was applied in full" };
    let target = last_applied.or(earlier).ok_or_else(|| lacks(name, &format!("earlier {noun} that {done}")))?;
    // After an earlier rollback, what ran before the present is what was fled from.
    let [left, ahead] = [&history[0], target].map(|past| past.version.as_deref().and_then(version::parse));
    if left.zip(ahead).is_some_and(|(left, ahead)| ahead > left) {
        let higher =
            format!("what {name} ran before has a higher version; to return to it, add --to {}", target.revision);
        return Err(Problem::invalid(higher));
    }
    Ok(target)
}

fn lacks(name: &str, what: &str) -> Problem {
    Problem::invalid(format!("{name} has no {what}; see `windlass history {name}`"))
}
