//! The command line.

mod control;
mod data;
mod files;
mod import;
mod lookup;
mod observer;
mod plan;
mod run;
mod shell;
mod status;
mod survey;

use crate::{api, manifest::yaml, problem::Result};
use clap::{CommandFactory, FromArgMatches, Parser};
use control::{eject, join, revisions, subject, switches, undelete, uninstall};
use files::{images, render};
use import::prune;
use lookup::{owner, search};
use shell::{completion, output};
use std::{path::Path, process::ExitCode};

/// Installs, upgrades, repairs and removes Kubernetes operators.
#[derive(Parser)]
#[command(name = "windlass", version)]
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
        after_help = "Examples:\n  windlass plan -f operators/ --detailed-exitcode\n  windlass plan -f helmrelease.yaml\n  windlass plan --from-helm keda/keda --repository https://kedacore.github.io/charts --version 2.17.2"
    )]
    Plan(plan::PlanArgs),
    /// Approve the revision that an installation is waiting with
    #[command(after_help = "Example:\n  windlass approve cert-manager")]
    Approve(revisions::ApproveArgs),
    /// List an installation's stored revisions
    #[command(after_help = "Example:\n  windlass history cert-manager")]
    History(revisions::HistoryArgs),
    /// Pin an installation to an earlier revision
    #[command(after_help = "Example:\n  windlass rollback cert-manager")]
    Rollback(revisions::RollbackArgs),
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
    Completions { shell: clap_complete::Shell },
}

/// Runs the command in the process's arguments. docs/cli.md lists the exit statuses.
pub fn main() -> ExitCode {
    crate::tls::install();
    completion::answer(Command::command);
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

/// kubectl finds a plugin by its file name, so a link to this program is one.
fn parse() -> Command {
    let mut grammar = Command::command();
    if is_called("kubectl-windlass") {
        grammar = grammar.bin_name("kubectl windlass");
    }
    Command::from_arg_matches(&grammar.get_matches()).unwrap_or_else(|error| error.exit())
}

fn is_called(name: &str) -> bool {
    std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with(name))
}

async fn execute(command: Command) -> Result<ExitCode> {
    // The controller puts these in its log.
    if !matches!(command, Command::Run(_)) {
        crate::proxy::warnings().for_each(|warning| output::warn(&warning));
    }
    let done = match command {
        Command::Run(args) => run::run(args).await,
        Command::Survey(args) => survey::run(args).await,
        Command::Import(args) => import::run(args).await,
        Command::Render(args) => render::run(args).await,
        Command::Images(args) => images::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Plan(args) => return plan::run(args).await,
        Command::Approve(args) => revisions::approve(args).await,
        Command::History(args) => revisions::history(args).await,
        Command::Rollback(args) => revisions::rollback(args).await,
        Command::Unpin(args) => switches::unpin(args).await,
        Command::Suspend(args) => switches::suspend(args).await,
        Command::Resume(args) => switches::resume(args).await,
        Command::Retry(args) => switches::retry(args).await,
        Command::Uninstall(args) => uninstall::run(args).await,
        Command::Eject(args) => eject::run(args).await,
        Command::Undelete(args) => undelete::run(args).await,
        Command::Snapshot(args) => data::snapshot::run(args).await,
        Command::Snapshots(args) => data::list::run(args).await,
        Command::Restore(args) => data::restore::run(args).await,
        Command::Owner(args) => owner::run(args).await,
        Command::Prune(args) => prune::run(args).await,
        Command::Search(args) => search::run(args).await,
        Command::Join(args) => join::join(args).await,
        Command::Unjoin(args) => join::unjoin(args).await,
        Command::Crds => output::print(&api::crds().iter().map(yaml::write).collect::<Result<String>>()?),
        Command::Completions { shell } => completion::print_script(shell),
    };
    done.map(|()| ExitCode::SUCCESS)
}
