//! `windlass plan`: what would happen if installations were applied now, or if another tool upgraded a release.

mod applied;
mod brief;
mod changes;
mod fleets;
mod fold;
mod json;
mod planner;
mod releases;
mod report;
pub mod steps;
mod text;

pub use changes::Length;

use super::{
    files::input::{self, Declarations, Input},
    lookup::search,
    observer,
    shell::{Access, Format, output},
};
use crate::{
    cluster::Cluster,
    crd::scratch,
    installer::{self, Inputs},
    manifest::ObjectId,
    problem::{Problem, Result},
    source::Fetcher,
};
use clap::ArgGroup;
use report::Report;
use serde_json::Value;
use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
#[command(
    disable_version_flag = true,
    mut_arg("paths", |paths| paths.required(false)),
    group(ArgGroup::new("work").required(true).multiple(true).args(["paths", "kustomize", "from_helm"])),
    mut_arg("values", |values| values.requires("from_helm")),
    mut_arg("set", |set| set.requires("from_helm"))
)]
pub struct PlanArgs {
    #[command(flatten)]
    input: Input,
    /// A folder with a kustomization, to build with kustomize
    #[arg(short = 'k', long, value_name = "FOLDER")]
    kustomize: Option<PathBuf>,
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
    #[command(flatten)]
    helm: releases::HelmArgs,
}

pub async fn run(args: PlanArgs) -> Result<ExitCode> {
    let mut objects = if args.input.is_given() { args.input.objects()? } else { Vec::new() };
    if let Some(folder) = &args.kustomize {
        objects.extend(input::build(folder).await?);
    }
    let mut report = Report::default();
    let has_releases = objects.is_empty() || objects.iter().any(installer::is_release);
    if has_releases {
        plan_releases(&args, &objects, &mut report).await?;
    }
    if !has_releases || objects.iter().any(input::is_declaration) {
        // A folder of installations may have a HelmRelease of any sort.
        report.unplanned.drain(..).for_each(|unplanned| output::warn(&output::printable(&unplanned.to_string())));
        objects.retain(|object| !has_releases || !installer::is_read(object) || ObjectId::of(object).has_keys());
        plan_installations(&args, Declarations::of(objects)?, &mut report).await?;
    } else {
        input::warn_of_others(&objects, "planned");
    }
    report.print(args.output, if args.verbose { Length::Whole } else { Length::Short })?;
    report.verdict(args.detailed_exitcode)
}

async fn plan_installations(args: &PlanArgs, mut found: Declarations, report: &mut Report) -> Result<()> {
    let context = &observer::start(&args.access, args.mirrors.options()).await?;
    if found.specs().any(|(_, spec)| spec.package().is_some()) {
        *context.catalogs.lock() = search::load_catalogs(&context.client, &context.fetcher).await?;
    }
    let (fleets, unplanned) = fleets::expand(context, &mut found).await;
    let planning = planner::plan_all(context, &found);
    let outcomes = tidily(planning, || context.clusters(), &context.settings.actor).await?;
    report.unplanned.extend(unplanned);
    report.installations = report.sift(outcomes);
    report.unplanned.extend(fleets.iter().flat_map(|fleet| fleet.unplanned.clone()));
    report.fleets = fleets;
    Ok(())
}

async fn plan_releases(args: &PlanArgs, objects: &[Value], report: &mut Report) -> Result<()> {
    let (client, checkouts, actor) =
        (args.access.client()?, args.input.checkouts(args.kustomize.as_deref()), observer::actor());
    let cluster = Arc::new(Cluster::new(None, client.clone(), Arc::default()));
    let fetcher = &Fetcher::new(client.clone(), args.access.namespace.clone(), args.mirrors.options());
    let inputs = Inputs { objects, checkouts: &checkouts, client: Some(&client), fetcher };
    let planning = releases::plan_all(&args.helm, &inputs, (&client, &cluster), &actor);
    report.releases = report.sift(tidily(planning, || vec![cluster.clone()], &actor).await?);
    Ok(())
}

/// Deletes the scratch CRDs of `planning`, also after an interruption. A controller deletes later any that this misses.
async fn tidily<T>(
    planning: impl Future<Output = T>,
    clusters: impl Fn() -> Vec<Arc<Cluster>>,
    actor: &str,
) -> Result<T> {
    let outcome = tokio::select! {
        biased;
        interrupted = interruption() => Err(interrupted),
        planned = planning => Ok(planned),
    };
    if outcome.is_err() {
        // The request that creates a scratch CRD may still be on its way.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    for cluster in clusters() {
        drop(scratch::sweep(&cluster, actor).await);
    }
    outcome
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
