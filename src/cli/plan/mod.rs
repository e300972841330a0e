//! `windlass plan`: what would happen if installations were applied now, found by the controller's own code.

mod applied;
mod brief;
mod changes;
mod fleets;
mod fold;
mod json;
mod planner;
pub mod steps;
mod text;

pub use changes::Length;

use super::{
    files::input::Input,
    lookup::search,
    observer,
    shell::{Access, Format, output},
};
use crate::{
    crd::scratch,
    problem::{Problem, Result},
};
use fleets::FleetPlan;
use planner::{PlanOutcome, Unplanned};
use serde_json::json;
use std::{collections::BTreeSet, process::ExitCode, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

const WOULD_CHANGE: u8 = 3;

#[derive(clap::Args)]
pub struct PlanArgs {
    #[command(flatten)]
    input: Input,
    /// Show every change of every object, and cut no value short
    #[arg(long, short)]
    verbose: bool,
    /// Exit with 3 if something would change
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    mirrors: crate::cli::files::mirrors::MirrorArgs,
    /// The form of the output
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

pub async fn run(args: PlanArgs) -> Result<ExitCode> {
    let mut found = args.input.declarations()?;
    let context = &observer::start(&args.access, args.mirrors.options()).await?;
    if found.specs().any(|(_, spec)| spec.package().is_some()) {
        *context.catalogs.lock() = search::load_catalogs(&context.client, &context.fetcher).await?;
    }
    let (fleets, unplanned) = fleets::expand(context, &mut found).await;
    let outcomes = tokio::select! {
        biased;
        interrupted = interruption() => Err(interrupted),
        outcomes = planner::plan_all(context, &found) => Ok(outcomes),
    };
    if outcomes.is_err() {
        // The request that creates a scratch CRD may still be on its way.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    // The controller deletes later any scratch CRD that this misses.
    for cluster in context.clusters() {
        drop(scratch::sweep(&cluster, &context.settings.actor).await);
    }
    report(&args, &fleets, outcomes?, unplanned)
}

async fn interruption() -> Problem {
    let caught = async |kind| match signal(kind) {
        Ok(mut signals) => signals.recv().await,
        Err(_) => std::future::pending().await,
    };
    tokio::select! {
        _ = caught(SignalKind::interrupt()) => {}
        _ = caught(SignalKind::terminate()) => {}
    }
    Problem::invalid("interrupted")
}

fn report(
    args: &PlanArgs,
    fleets: &[FleetPlan],
    outcomes: Vec<PlanOutcome>,
    mut unplanned: Vec<Unplanned>,
) -> Result<ExitCode> {
    unplanned.extend(outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()));
    unplanned.extend(fleets.iter().flat_map(|fleet| fleet.unplanned.clone()));
    let (planned, mut told) = (Vec::from_iter(outcomes.iter().flatten()), BTreeSet::new());
    let warnings = planned.iter().flat_map(|one| one.warnings());
    warnings.filter(|warning| told.insert(warning.clone())).for_each(|warning| output::warn(&warning));
    match args.output {
        Format::Text => {
            let length = if args.verbose { Length::Whole } else { Length::Short };
            let single = planned.iter().filter(|one| !fleets.iter().any(|fleet| fleet.has(&one.name)));
            let mut texts = Vec::from_iter(single.map(|one| text::plan(one, length)));
            texts.extend(fleets.iter().map(|fleet| fleet.text(&planned, length)));
            output::show(&texts.join("\n"))?;
        }
        Format::Json => {
            let mut all = json!({"installations": Vec::from_iter(planned.iter().map(|one| json::plan(one)))});
            if !fleets.is_empty() {
                all["fleets"] = fleets.iter().map(|fleet| fleet.json(&planned)).collect();
            }
            if !unplanned.is_empty() {
                all["errors"] = json!(unplanned);
            }
            output::json(&all)?;
        }
    }
    let mut refusals = Vec::from_iter(planned.iter().filter_map(|one| one.refusal()));
    refusals.extend(unplanned.iter().map(Unplanned::to_string));
    if !refusals.is_empty() {
        return Err(Problem::invalid(refusals.join("\n")));
    }
    let would_change = args.detailed_exitcode
        && (planned.iter().any(|one| one.changes_something()) || fleets.iter().any(|fleet| fleet.edits_spec));
    Ok(if would_change { WOULD_CHANGE.into() } else { ExitCode::SUCCESS })
}
