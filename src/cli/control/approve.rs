//! `windlass approve`.

use crate::{
    api::{FleetStatus, Phase},
    cli::{
        shell::{access, output},
        subject::{NameArgs, Subject},
    },
    manifest::Json,
    problem::{Problem, Result},
};
use serde_json::json;
use std::time::Duration;

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// Fail unless the waiting revision starts with this, such as the one that `windlass plan` showed
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,
    #[command(flatten)]
    named: NameArgs,
}

/// For a fleet, approves the wave that waits, or else the installations that do.
pub async fn run(args: ApproveArgs) -> Result<()> {
    let ((subject, name), expected) = (args.named.find().await?, args.revision.as_deref().unwrap_or_default());
    if !subject.is_fleet() {
        return approve_revision(&subject, name, expected).await;
    }
    let status: FleetStatus = access::decode(subject.current_status(name)?.clone())?;
    let release = status.release.unwrap_or_default();
    if !release.starts_with(expected) {
        return Err(Problem::invalid(format!("{name} is rolling out release {release:.10}, not {expected}")));
    }
    if let Some(wave) = status.waves.iter().find(|wave| wave.state == "AwaitingApproval") {
        subject.edit(json!({"approvedRelease": release, "approvedWave": wave.name})).await?;
        return output::show(&format!("{name}: approved release {release:.10} for wave {}\n", wave.name));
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
        return Err(Problem::invalid(format!("{name} is waiting with revision {revision:.10}, not {expected}")));
    }
    // An approval that came back with a backup is void until the controller has seen the spec without it.
    if installation.spec()["approvedRevision"] == revision {
        installation.edit(json!({"approvedRevision": null})).await?;
        crate::cli::status::await_verdict(installation, Duration::from_secs(300)).await;
    }
    installation.edit(json!({"approvedRevision": revision})).await?;
    output::show(&format!("{name}: approved revision {revision:.10}\n"))
}
