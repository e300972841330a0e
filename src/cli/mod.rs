//! The command line.

mod control;
mod data;
mod files;
mod history;
mod import;
mod lookup;
mod observer;
mod plan;
mod run;
mod shell;
mod status;
mod subject;
mod survey;

use crate::{api, manifest::text::yaml, problem::Result};
use clap::{CommandFactory, FromArgMatches, Parser};
use control::{approve, eject, join, rollback, switches, undelete, uninstall};
use files::{images, render};
use import::prune;
use lookup::{owner, search};
use shell::{completion, output, progress};
use std::process::ExitCode;

/// Installs, upgrades, repairs and removes Kubernetes operators.
#[derive(Parser)]
#[command(
    name = "windlass",
    version,
    max_term_width = 100,
    after_help = "Results go to stdout and messages to stderr. Text fits 100 columns, or as many as COLUMNS says. The exit status is 0 for success, 1 for failure and 2 for wrong usage."
)]
enum Command {
    /// Run the controller
    Run(run::RunArgs),
    /// List every operator in a cluster, whoever installed it, and what is wrong with it
    #[command(after_help = "Examples:\n  windlass survey\n  windlass survey --kubernetes 1.35 -o html >survey.html")]
    Survey(survey::SurveyArgs),
    /// Print release files, a chart, a HelmRelease or an Application as an installation
    #[command(
        after_help = "Examples:\n  windlass import widgets -f release.yaml -n widgets --version 1.4.0 >widgets.yaml\n  windlass import widgets -f release.yaml --version 1.5.0 --update widgets.yaml\n  windlass import -f helmrelease.yaml\n  windlass import --all -d operators"
    )]
    Import(import::ImportArgs),
    /// Print the objects that installations render to, without a cluster
    Render(render::RenderArgs),
    /// List the images of installations or release files, for copying them to a mirror
    #[command(after_help = "Example:\n  windlass images -f operators/ --pairs | xargs -n 2 crane copy")]
    Images(images::ImagesArgs),
    /// Show all installations and fleets, or one in detail
    #[command(after_help = "Example:\n  windlass status cert-manager --wait")]
    Status(status::StatusArgs),
    /// Show what an installation, or an upgrade by Helm, Flux or Argo CD, would change and harm
    #[command(
        after_help = "Examples:\n  windlass plan -f operators/ --detailed-exitcode\n  windlass plan -f helmrelease.yaml\n  windlass plan --from-helm keda/keda --version 2.17.2\n  windlass plan -k clusters/prod --prune tier=prod -o markdown"
    )]
    Plan(plan::PlanArgs),
    /// Approve the revision that an installation is waiting with
    #[command(after_help = "Example:\n  windlass approve cert-manager")]
    Approve(approve::ApproveArgs),
    /// Show who changed what in an installation or a fleet
    #[command(
        after_help = "Examples:\n  windlass history cert-manager\n  windlass history cert-manager --diff 3f9a0c11d2"
    )]
    History(history::HistoryArgs),
    /// Pin an installation or a fleet to what it ran before
    #[command(
        after_help = "Examples:\n  windlass rollback cert-manager --dry-run\n  windlass rollback cert-manager --to 3f9a0c11d2"
    )]
    Rollback(rollback::RollbackArgs),
    /// Have an installation or a fleet follow its spec again after a rollback
    #[command(after_help = "Example:\n  windlass unpin cert-manager")]
    Unpin(subject::NameArgs),
    /// Stop upgrading and repairing an installation or a fleet, so that you can work by hand
    #[command(after_help = "Example:\n  windlass suspend cert-manager")]
    Suspend(subject::NameArgs),
    /// End a suspension
    #[command(after_help = "Example:\n  windlass resume cert-manager")]
    Resume(subject::NameArgs),
    /// Try again now, with a fresh timeout; failed Jobs and hooks run again
    #[command(after_help = "Examples:\n  windlass retry cert-manager\n  windlass retry ingress-nginx --hooks")]
    Retry(switches::Retry),
    /// Show what an uninstall would delete, release and wait for, and then carry it out
    #[command(
        after_help = "Examples:\n  windlass uninstall cert-manager --dry-run\n  windlass uninstall cert-manager --policy KeepCRDs --yes"
    )]
    Uninstall(uninstall::UninstallArgs),
    /// Hand an installation's chart back to Helm as a release, and remove the installation
    #[command(after_help = "Example:\n  windlass eject cert-manager")]
    Eject(eject::EjectArgs),
    /// Bring back an installation or a fleet whose uninstall still waits
    #[command(after_help = "Example:\n  windlass undelete cert-manager")]
    Undelete(subject::NameArgs),
    /// Save an installation's data, in the cluster or to a file
    #[command(
        after_help = "Examples:\n  windlass snapshot cert-manager\n  windlass snapshot cert-manager --file cert-manager.tar.gz"
    )]
    Snapshot(data::snapshot::SnapshotArgs),
    /// List the snapshots that the clusters hold
    Snapshots(data::list::ListArgs),
    /// Bring back the objects and fields that a snapshot has and the cluster lacks
    #[command(
        after_help = "Examples:\n  windlass restore cert-manager --dry-run\n  windlass restore cert-manager --file cert-manager.tar.gz"
    )]
    Restore(data::restore::RestoreArgs),
    /// Name the installations that manage an object
    #[command(
        after_help = "Examples:\n  windlass owner deployment/cert-manager -n cert-manager\n  windlass owner crd/issuers.cert-manager.io"
    )]
    Owner(owner::OwnerArgs),
    /// Delete the ConfigMaps of earlier imports that no spec names
    #[command(after_help = "Examples:\n  windlass prune --dry-run\n  windlass prune cert-manager --yes")]
    Prune(prune::PruneArgs),
    /// List the packages, channels and versions in the cluster's catalogs
    Search(search::SearchArgs),
    /// Make an account in another cluster, and register that cluster as a member
    Join(join::Join),
    /// Remove a member that has no installations, and its account
    Unjoin(join::Unjoin),
    /// Print Windlass's own CustomResourceDefinitions
    Crds,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(windlass completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    crate::tls::install();
    completion::answer(grammar);
    let command = parse();
    // The API server is the bottleneck, and each further thread holds memory of its own.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).max_blocking_threads(8).enable_all().build();
    let outcome = runtime.map_err(|error| error.to_string()).and_then(|runtime| {
        let outcome = runtime.block_on(execute(command));
        runtime.shutdown_background();
        outcome.map_err(|problem| problem.message)
    });
    outcome.unwrap_or_else(|message| output::error(&message))
}

/// The commands and their flags.
pub fn grammar() -> clap::Command {
    Command::command()
}

fn parse() -> Command {
    let mut grammar = grammar();
    if completion::is_called("kubectl-windlass") {
        grammar = grammar.bin_name("kubectl windlass");
    }
    Command::from_arg_matches(&grammar.get_matches()).unwrap_or_else(|error| error.exit())
}

async fn execute(command: Command) -> Result<ExitCode> {
    // The controller puts these in its log.
    if !matches!(command, Command::Run(_)) {
        crate::proxy::warnings().for_each(|warning| output::warn(&warning));
    }
    let done = match command {
        Command::Run(args) => run::run(args).await,
        Command::Survey(args) => survey::run(args).await,
        Command::Import(args) => progress::during("importing", import::run(args)).await,
        Command::Render(args) => progress::during("rendering", render::run(args)).await,
        Command::Images(args) => progress::during("rendering", images::run(args)).await,
        Command::Status(args) => status::run(args).await,
        Command::Plan(args) => return plan::run(args).await,
        Command::Approve(args) => approve::run(args).await,
        Command::History(args) => history::run(args).await,
        Command::Rollback(args) => rollback::run(args).await,
        Command::Unpin(args) => switches::unpin(args).await,
        Command::Suspend(args) => switches::suspend(args).await,
        Command::Resume(args) => switches::resume(args).await,
        Command::Retry(args) => switches::retry(args).await,
        Command::Uninstall(args) => uninstall::run(args).await,
        Command::Eject(args) => eject::run(args).await,
        Command::Undelete(args) => progress::during("stopping the uninstall", undelete::run(args)).await,
        Command::Snapshot(args) => data::snapshot::run(args).await,
        Command::Snapshots(args) => progress::during("listing snapshots", data::list::run(args)).await,
        Command::Restore(args) => data::restore::run(args).await,
        Command::Owner(args) => owner::run(args).await,
        Command::Prune(args) => prune::run(args).await,
        Command::Search(args) => progress::during("loading the catalogs", search::run(args)).await,
        Command::Join(args) => progress::during("joining", join::join(args)).await,
        Command::Unjoin(args) => progress::during("removing the member", join::unjoin(args)).await,
        Command::Crds => output::print(&api::crds().iter().map(yaml::write).collect::<Result<String>>()?),
        Command::Completions { shell } => completion::print_script(shell),
    };
    done.map(|()| ExitCode::SUCCESS)
}
