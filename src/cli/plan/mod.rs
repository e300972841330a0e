//! `windlass plan`: what would happen if installations were applied now, or if another tool upgraded a release.

mod applied;
mod fleets;
mod planner;
mod pruned;
mod releases;
mod report;
pub mod show;

pub use show::changes::Length;

use super::{
    files::input::{self, Declarations, Input},
    lookup::search,
    observer,
    shell::{Access, output},
};
use crate::{
    cli::shell::{layout, progress},
    cluster::Cluster,
    context::Context,
    crd::scratch,
    install::Restraint,
    installer::{self, Inputs},
    manifest::ObjectId,
    problem::{Problem, Result},
    source::Fetcher,
};
use clap::ArgGroup;
use report::{Form, Report};
use serde_json::Value;
use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
#[command(
    disable_version_flag = true,
    override_usage = "windlass plan [OPTIONS] <-f PATH|-k FOLDER|--from-helm NAMESPACE/RELEASE>",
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
    /// Also plan the uninstall of the installations and fleets that have these labels and that the input lacks; '' selects all
    #[arg(long, value_name = "SELECTOR", conflicts_with = "from_helm")]
    prune: Option<String>,
    /// Show every change of every object, and values of up to 1 KiB in full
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
    ///
    /// The JSON is {installations, fleets: [{name, release, version, notices, clusters, groups}], warnings, errors: [{name, reason, message}]}. Each installation is a whole status.plan with name, version, changed, spec, values, notices, dependencies, refusals, unchecked and any heldBack, and each step has its changes. A change is {path, old, new}, and a notice or a refusal {reason, message}. Another tool's release also has installer, chart and running.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Form,
    #[command(flatten)]
    helm: releases::HelmArgs,
}

pub async fn run(args: PlanArgs) -> Result<ExitCode> {
    let mut objects = args.input.any_objects()?;
    if let Some(folder) = &args.kustomize {
        objects.extend(progress::during("building the kustomization", input::build(folder)).await?);
    }
    if objects.is_empty() && args.input.is_given() && args.prune.is_none() {
        return Err(input::no_object());
    }
    let mut report = Report::default();
    let has_releases = args.helm.is_given() || objects.iter().any(installer::is_release);
    if has_releases {
        plan_releases(&args, &objects, &mut report).await?;
    }
    if !has_releases || args.prune.is_some() || objects.iter().any(input::is_declaration) {
        // A folder of installations may have a HelmRelease of any sort.
        if objects.iter().any(input::is_declaration) {
            report.unplanned.drain(..).for_each(|unplanned| output::warn(&layout::printable(&unplanned.to_string())));
        }
        objects.retain(|object| !has_releases || !installer::is_read(object) || ObjectId::of(object).has_keys());
        let found = Declarations::among(objects)?;
        let found = if args.prune.is_some() { found } else { found.or_refusal()? };
        let context = &observer::start(&args.access, args.mirrors.options()).await?;
        let pruned = match &args.prune {
            Some(selector) => pruned::find(&context.client, selector, &found).await?,
            None => Vec::new(),
        };
        plan_installations(context, found, pruned, &mut report).await?;
    } else {
        input::warn_of_others(&objects, "planned");
    }
    report.print(args.output, Length::of(args.verbose))?;
    report.verdict(args.detailed_exitcode)
}

/// Shows the plan of one installation or fleet, for another command's `--dry-run`.
pub async fn show(access: &Access, object: Value, length: Length) -> Result<()> {
    let (context, mut report) = (&observer::start(access, Default::default()).await?, Report::default());
    plan_installations(context, Declarations::among(vec![object])?, Vec::new(), &mut report).await?;
    report.print(Form::Text, length)?;
    report.verdict(false).map(drop)
}

async fn plan_installations(
    context: &Arc<Context>,
    mut found: Declarations,
    pruned: Vec<Value>,
    report: &mut Report,
) -> Result<()> {
    if found.specs().any(|(_, spec)| spec.package().is_some()) {
        *context.catalogs.lock() = search::load_catalogs(&context.client, &context.fetcher).await?;
    }
    let (fleets, unplanned) = fleets::expand(context, &mut found).await;
    let planning = planner::plan_all(context, &found, pruned);
    let outcomes = tidily(planning, || context.clusters(), &context.settings.actor).await?;
    report.unplanned.extend(unplanned);
    report.installations = report.sift(outcomes);
    report.unplanned.extend(fleets.iter().flat_map(|fleet| fleet.unplanned.clone()));
    // It is the fleet that is to be unpinned, and its own notice says so.
    for one in
        report.installations.iter_mut().filter(|one| fleets.iter().any(|fleet| fleet.goes_back && fleet.has(&one.name)))
    {
        one.preview.restraints.retain(|restraint| *restraint != Restraint::Pin);
    }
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
