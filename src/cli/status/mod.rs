//! `windlass status`: a table of everything, or one installation's objects and health.

mod detail;
mod events;
mod grid;
mod leader;
mod member;
mod notes;
mod objects;
mod overview;
mod parts;
mod view;
mod wait;

pub use view::ready;
pub use wait::{await_end, await_verdict};

use super::{
    shell::{Access, Format, access, completion, output, progress},
    subject::Subject,
};
use crate::{
    api::{ControllerInstallation, FleetInstallation},
    cli::plan::Length,
    cluster::{Client, Detail},
    manifest::Json,
    problem::{Problem, Result},
};
use objects::objects;
use serde_json::{Value, json};
use std::time::Duration;
use view::view;
use wait::{End, wait};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// An installation or a fleet; if both have the name, installation/NAME or fleet/NAME
    #[arg(add = completion::installations_and_fleets())]
    name: Option<String>,
    /// Show progress until it settles; fail unless it is then Ready with no change held back by a pin, or gone after a deletion. Fail too if no controller is running
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long
    #[arg(long, value_name = "DURATION", default_value = "15m", requires = "wait", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// List every object, cluster and step, and not only those that need attention
    #[arg(long, short, requires = "name")]
    verbose: bool,
    /// Print what the installation's chart tells its users instead
    #[arg(long, requires = "name", conflicts_with_all = ["wait", "output"])]
    notes: bool,
    /// Show the version of each fleet on each cluster instead
    #[arg(long, conflicts_with_all = ["name", "wait", "cluster"])]
    grid: bool,
    /// Show all that this member runs instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["name", "wait"])]
    cluster: Option<String>,
    #[command(flatten)]
    access: Access,
    /// The form of the output
    ///
    /// The JSON is {installations, fleets}, each with its status and its name, generation, cluster, fleet, chart and repository. With NAME it is one of those, with inventory: [{group, kind, namespace, name, health, yielded}] and events: [{time, type, reason, message}]. With --grid it is {fleets: [{name, version, phase}], clusters: [{name, fleets}]}, and with --cluster {member, installations, fleets}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

pub async fn run(args: StatusArgs) -> Result<()> {
    let (client, namespace) = (&args.access.client()?, &args.access.namespace);
    let subject = match &args.name {
        Some(typed) => Some(Subject::find(client, typed).await?),
        None => None,
    };
    if let Some(subject) = subject.as_ref().filter(|_| args.notes) {
        return notes::show(subject, namespace).await;
    }
    leader::absence(client, namespace).await.inspect(|warning| output::warn(warning));
    leader::misplaced(client, namespace).await.iter().flatten().for_each(|warning| output::warn(warning));
    let mut waited =
        if args.wait { wait(client, subject.as_ref(), args.timeout, End::ShownLater).await } else { Ok(true) };
    // Only a controller would have said that something is no longer Ready.
    if args.wait && waited == Ok(true) {
        waited = leader::absence(client, namespace).await.map(Problem::invalid).map_or(waited, Err);
    }
    let shown = match subject {
        None if args.grid => grid::show(client, args.output).await,
        None if let Some(name) = &args.cluster => member::show(client, name, args.output).await,
        None => overview(client, namespace, args.output).await,
        Some(Subject { name, .. }) if waited == Ok(false) => {
            output::tell(&format!("{name} is gone"));
            Ok(())
        }
        Some(subject) => detail(&args, subject).await,
    };
    shown.and(waited.map(drop))
}

async fn detail(args: &StatusArgs, mut subject: Subject) -> Result<()> {
    if args.wait {
        subject.object = subject.client.get(&subject.path(), Detail::Full).await?.unwrap_or(subject.object);
    }
    let mut shown = view(subject.object.clone());
    if !subject.is_fleet() {
        match progress::during("reading its objects", objects(&args.access, &subject)).await {
            Ok(objects) => shown["inventory"] = objects.into(),
            Err(problem) => output::warn(&format!("its objects cannot be shown: {problem}")),
        }
        match events::recent(&subject).await {
            Ok(events) => shown["events"] = events.into(),
            Err(problem) => output::warn(&format!("its Events cannot be shown: {problem}")),
        }
    }
    if args.output == Format::Json {
        output::json(&shown)
    } else {
        output::show(&detail::text(&shown, Length::of(args.verbose)))
    }
}

async fn overview(client: &Client, namespace: &str, format: Format) -> Result<()> {
    let installations = access::list::<ControllerInstallation>(client).await?;
    if let Some(there) = installations.iter().find(|object| object["spec"]["namespace"] == namespace)
        && let Err(slip) = access::check_namespace(client, namespace, there["metadata"]["name"].text(), namespace).await
    {
        output::warn(&format!("{slip}. Installations have no namespace, so all are listed"));
    }
    let installations: Vec<Value> = installations.into_iter().map(view).collect();
    let fleets: Vec<Value> = access::list::<FleetInstallation>(client).await?.into_iter().map(view).collect();
    if format == Format::Json {
        return output::json(&json!({"installations": installations, "fleets": fleets}));
    }
    if installations.is_empty() && fleets.is_empty() {
        output::tell("No installations found. To see what the cluster runs without Windlass, run `windlass survey`.");
        return Ok(());
    }
    output::show(&overview::text(&installations, &fleets))
}
