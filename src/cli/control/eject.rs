//! `windlass eject`: writing Helm's record of what an installation runs, and then leaving its objects to Helm.
//!
//! The record comes first, so that the objects always have an installer, and the command can be repeated.

use super::uninstall;
use crate::{
    api::{DeletionPolicy, InstallationSpec},
    chart::record::{
        Place,
        new_record::{self, InUse, NewRecord},
    },
    cli::{files::mirrors::MirrorArgs, observer, shell::output, subject::NameArgs},
    cluster::Identity,
    context::Summary,
    install::resolve::running_chart::RunningChart,
    manifest::marks::tracking,
    problem::{Problem, Result, some_of},
};
use serde_json::Value;
use std::time::Duration;

/// The fields of a spec that change the chart's objects.
const BEYOND_THE_CHART: [&str; 4] = ["patches", "pods", "images", "exclude"];

#[derive(clap::Args)]
pub struct EjectArgs {
    #[command(flatten)]
    named: NameArgs,
    /// Do not ask. Without it, there is a question only if Helm may undo some of the spec or replace a password
    #[arg(long, short)]
    yes: bool,
    /// Stop waiting for the installation to go after this long; it goes regardless
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    mirrors: MirrorArgs,
}

pub async fn run(args: EjectArgs) -> Result<()> {
    let (subject, _) = args.named.find().await?;
    let (name, context) = (&subject.name, &observer::start(&args.named.access, args.mirrors.options()).await?);
    if subject.is_fleet() {
        return Err(subject.not_for_fleets("Helm has a release in one cluster").await);
    }
    if let Some(fleet) = subject.fleet()
        && uninstall::is_placed(&subject, fleet).await?
    {
        let way = "first change the cluster's labels so that it no longer matches, which uninstalls nothing";
        return Err(Problem::invalid(format!("fleet {fleet} would create {name} again; {way}")));
    }
    let installation =
        observer::installation(context, name, Summary::of(subject.object.clone()), Default::default()).await?;
    let (spec, inventory) = (installation.spec(), context.store.inventory(name)?);
    let no_chart = || {
        Problem::invalid(format!("{name} has no chart; `windlass uninstall {name} --policy Orphan` leaves its objects"))
    };
    let release = spec.release_name(name).ok_or_else(no_chart)?;
    let RunningChart { revision, archive, values } = RunningChart::of(&installation, &inventory).await?;
    let place = Place { storage: spec.namespace.clone(), namespace: spec.namespace.clone(), name: release.into() };
    let client = Identity::of_windlass(&installation.engine.cluster);
    let in_use = new_record::made_up_values(&client, &revision).await?;
    let risks = risks(subject.spec(), spec, &in_use);
    if !risks.is_empty() {
        risks.iter().for_each(|risk| output::warn(risk));
        output::confirm(&format!("Eject {name}?"), "ejected", args.yes)?;
    }
    if !tracking::marks(&subject.object["metadata"]).is_empty() {
        output::warn(&format!("remove {name} from Git too, or it comes back and takes the objects again"));
    }
    let number =
        NewRecord { place: &place, revision: &revision, archive: &archive, values, in_use }.store(&client).await?;
    let all = std::slice::from_ref(&subject);
    let gone = uninstall::carry_out(context, &subject, all, Some(DeletionPolicy::Orphan), args.timeout).await;
    gone.map_err(|problem| {
        problem
            .about(format_args!("Helm has its record and every object stays, but Helm must wait until {name} has gone"))
    })?;
    output::tell(&format!(
        "{name} is now Helm's release {release} in namespace {}, at revision {number}.",
        place.namespace
    ));
    Ok(())
}

/// What Helm's next upgrade may do that Windlass would not.
fn risks(written: &Value, spec: &InstallationSpec, in_use: &InUse) -> Vec<String> {
    let undone = some_of(BEYOND_THE_CHART.iter().filter(|field| written.get(field).is_some()), 4, ", spec.");
    let (skipped, secrets) =
        (some_of(spec.helm().iter().flat_map(|helm| &helm.skip_hooks), 5, ", "), some_of(in_use.keys(), 5, ", "));
    let risks = [
        (
            &undone,
            format!(
                "Helm knows nothing of spec.{undone}: its next upgrade writes the chart's objects as the chart has them"
            ),
        ),
        (&skipped, format!("Helm runs the hooks that skipHooks leaves out: {skipped}")),
        (
            &secrets,
            format!("Helm's next upgrade replaces the made-up values in {secrets}, unless the chart looks them up"),
        ),
    ];
    risks.into_iter().filter(|(subjects, _)| !subjects.is_empty()).map(|(_, risk)| risk).collect()
}
