//! `windlass uninstall`: showing what a deletion would take, asking, and following it.

use crate::{
    api::{DeletionPolicy, FleetInstallation, FleetSpec, MemberCluster, Reason, StepState, names},
    cli::{
        observer,
        plan::{Length, show::steps},
        shell::{
            access,
            output::{self, BOLD, Format, remark},
            progress,
        },
        status,
        subject::{NameArgs, Subject},
    },
    cluster::{Detail, Path, with_uid},
    context::{Context, Summary},
    install::{self, PlannedStep, uninstall::UninstallPlan},
    manifest::Json,
    notes::Notes,
    problem::{Problem, Result},
    resources::Meta,
    secrets::Secrets,
    snapshot::{Header, shelf::Shelf},
    store,
};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};

/// So many objects of one kind and fate are listed, and the rest are counted.
const LISTED: usize = 20;

#[derive(clap::Args)]
pub struct UninstallArgs {
    #[command(flatten)]
    named: NameArgs,
    /// Set spec.deletionPolicy to this first. Cascade deletes users' custom resources and volumes
    #[arg(long, value_enum, ignore_case = true)]
    policy: Option<DeletionPolicy>,
    /// Only show what would be deleted, released and waited for
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// List every object, however many there are of one kind
    #[arg(long, short)]
    verbose: bool,
    /// Stop following the uninstall after this long; it goes on regardless
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// The form of the output
    ///
    /// The JSON is {installations: [{name, policy, steps, snapshot, waits, warnings}]}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

struct Foreseen {
    name: String,
    forecast: UninstallPlan,
    secrets: Secrets,
}

pub async fn run(args: UninstallArgs) -> Result<()> {
    let context = &observer::start(&args.named.access, Default::default()).await?;
    let (client, name) = (&context.client, &args.named.name);
    let subject = Subject::find(client, name).await?;
    if let Some(fleet) = subject.fleet().filter(|_| !subject.is_deleted() && !args.dry_run)
        && is_placed(&subject, fleet).await?
    {
        return Err(Problem::invalid(format!(
            "fleet {fleet} would create {name} again; take its cluster out of that fleet's placement instead"
        )));
    }
    let installations = subject.installations().await?;
    let template = &subject.spec()["template"];
    let of_fleet =
        subject.is_fleet().then(|| serde_json::from_value(template["deletionPolicy"].clone()).unwrap_or_default());
    let (mut foreseen, mut neighbours, mut members) = (Vec::new(), Vec::new(), Vec::new());
    if subject.is_fleet() {
        (neighbours, members) =
            (access::list::<FleetInstallation>(client).await?, access::list::<MemberCluster>(client).await?);
        neighbours.retain(|fleet| fleet["metadata"]["name"] != subject.name);
    }
    for installation in &installations {
        let inherited = of_fleet.filter(|_| !Meta::of(&installation.object).has_own_policy);
        let looking = foresee(context, installation, args.policy.or(inherited));
        let mut one = progress::during(format!("looking at what {} has", installation.name), looking).await?;
        one.forecast.warnings.extend(neighbours.iter().filter_map(|fleet| takeover(fleet, &members, installation)));
        foreseen.push(one);
    }
    match args.output {
        Format::Json => output::json(&json!({"installations": Vec::from_iter(foreseen.iter().map(as_json))}))?,
        Format::Text => {
            let listed = if args.verbose { usize::MAX } else { LISTED };
            output::show(&Vec::from_iter(foreseen.iter().map(|one| text(one, listed))).join("\n"))?;
        }
    }
    if args.dry_run {
        return Ok(());
    }
    output::confirm(&format!("Uninstall {name}?"), "deleted", args.yes)?;
    carry_out(context, &subject, &installations, args.policy, args.timeout).await?;
    for installation in &installations {
        tell_of_snapshot(context, installation).await;
    }
    output::tell(&format!("{name} is uninstalled"));
    Ok(())
}

/// Deletes an installation or a fleet, and follows the uninstall to its end.
pub async fn carry_out(
    context: &Context,
    subject: &Subject,
    installations: &[Subject],
    policy: Option<DeletionPolicy>,
    timeout: Duration,
) -> Result<()> {
    let client = &context.client;
    // A policy must not stay behind on something that the user may not delete.
    client.dry_run().delete(&subject.path(), with_uid(subject.uid())).await?;
    if let Some(policy) = policy {
        set_policy(subject, installations, policy).await?;
    }
    for installation @ Subject { name, .. } in installations {
        installation.patch(json!({"metadata": {"annotations": {names::UNINSTALL_NOW: installation.uid()}}})).await?;
        if context.store.inventory(name).is_ok_and(|inventory| inventory.undeletion.is_some()) {
            store::set_undeletion(client, &context.settings.namespace, name, None).await?;
        }
    }
    client.delete(&subject.path(), with_uid(subject.uid())).await?;
    status::await_end(subject, timeout).await
}

async fn tell_of_snapshot(context: &Context, Subject { name, object, .. }: &Subject) {
    let Ok(cluster) = context.cluster(object["spec"]["cluster"].as_str()) else { return };
    let listed = Shelf::of(&cluster, &context.settings.namespace).of_installation(name).await;
    if let Some(newest) = listed.ok().and_then(|listed| listed.stored.into_iter().next()) {
        let Header { cause, time, .. } = newest.header;
        let way_back = format!("install {name} again and run `windlass restore {name}`");
        output::tell(&format!(
            "The newest snapshot is {} ({cause}, {time}). To get the data back, {way_back}.",
            newest.id()
        ));
    }
}

pub async fn is_placed(installation: &Subject, fleet: &str) -> Result<bool> {
    let (client, cluster) = (&installation.client, installation.spec()["cluster"].text());
    let Some(fleet) = client.get(&Path::own::<FleetInstallation>(fleet), Detail::Full).await? else { return Ok(false) };
    let labels = client
        .get(&Path::own::<MemberCluster>(cluster), Detail::Metadata)
        .await?
        .map(|member| Meta::of(&member).labels);
    Ok(access::decode::<FleetSpec>(fleet["spec"].clone())?.placement.has(cluster, labels.as_ref()) != Ok(false))
}

/// A warning, if another fleet may take the installation over.
fn takeover(fleet: &Value, members: &[Value], installation: &Subject) -> Option<String> {
    let (other, spec) = (access::decode::<FleetSpec>(fleet["spec"].clone()).ok()?, installation.spec());
    let member = members.iter().find(|member| member["metadata"]["name"] == spec["cluster"]);
    let labels = member.map(|member| Meta::of(member).labels);
    let is_there = spec["namespace"] == other.template.namespace
        && other.placement.has(spec["cluster"].text(), labels.as_ref()).ok()?;
    let name = fleet["metadata"]["name"].text();
    is_there.then(|| format!("Fleet {name} is placed there too. If it is of the same operator, it takes this over and nothing is deleted."))
}

async fn set_policy(subject: &Subject, installations: &[Subject], policy: DeletionPolicy) -> Result<()> {
    let mut patch = json!({"spec": {"deletionPolicy": policy}});
    if subject.is_fleet() {
        // Suspended, a fleet does not take the changed template for a release to roll out.
        subject.edit(json!({"suspend": true, "template": {"deletionPolicy": policy}})).await?;
    } else if subject.fleet().is_some() {
        patch.put(&["metadata", "annotations", names::OWN_DELETION_POLICY], "true");
    }
    for installation in installations {
        installation.patch(patch.clone()).await?;
    }
    Ok(())
}

async fn foresee(context: &Arc<Context>, installation: &Subject, policy: Option<DeletionPolicy>) -> Result<Foreseen> {
    let (name, mut summary, notes) = (&installation.name, Summary::of(installation.object.clone()), Notes::default());
    let inventory = context.store.inventory(name).unwrap_or_default();
    let policy = inventory.deletion_policy(policy.unwrap_or(summary.spec.deletion_policy));
    let secrets = notes.secrets.clone();
    (summary.spec.deletion_policy, summary.meta.deleting) = (policy, true);
    let forecast = async { install::forecast(&observer::installation(context, name, summary, notes).await?).await };
    let unlisted = UninstallPlan { policy, ..UninstallPlan::default() };
    let forecast = match forecast.await {
        // Nothing is deleted, and this is the way out when the cluster is gone for good.
        Err(problem) if policy == DeletionPolicy::Orphan => {
            UninstallPlan { warnings: vec![format!("its objects stay, and cannot be listed: {problem}")], ..unlisted }
        }
        // One cluster must not keep a fleet from being uninstalled on the others.
        Err(problem) if problem.reason == Reason::ClusterUnreachable && installation.fleet().is_some() => {
            let wait = Problem::new(problem.reason, format!("{problem}; what goes there cannot be listed"));
            UninstallPlan { waits: vec![wait], ..unlisted }
        }
        forecast => forecast.map_err(|problem| Problem::new(problem.reason, secrets.hide(&problem.message)))?,
    };
    Ok(Foreseen { name: name.clone(), forecast, secrets })
}

fn as_json(Foreseen { name, forecast, secrets }: &Foreseen) -> Value {
    let steps = forecast.steps.iter().map(|step| step.shown(StepState::Pending));
    let snapshot = forecast.snapshot.as_ref().map(|planned| planned.shown.clone());
    let mut plan = crate::api::Plan { steps: steps.collect(), snapshot, ..Default::default() };
    secrets.hide_in(&mut plan);
    let waits = Vec::from_iter(forecast.waits.iter().map(|wait| secrets.hide(&wait.message)));
    let warnings = Vec::from_iter(forecast.warnings.iter().map(|warning| secrets.hide(warning)));
    json!({"name": name, "policy": forecast.policy, "steps": plan.steps, "snapshot": plan.snapshot, "waits": waits, "warnings": warnings})
}

fn text(Foreseen { name, forecast, secrets }: &Foreseen, listed: usize) -> String {
    let mut text = format!("{BOLD}{name}{BOLD:#}: uninstall with deletionPolicy {:?}\n\n", forecast.policy);
    let waits = forecast.waits.iter().map(|wait| format!("It waits first: {wait}"));
    text.extend(waits.chain(forecast.warnings.iter().cloned()).map(|line| remark(&secrets.hide(&line)) + "\n"));
    let is_alike =
        |a: &PlannedStep, b: &PlannedStep| (a.action, &a.id.kind, &a.note) == (b.action, &b.id.kind, &b.note);
    for alike in forecast.steps.chunk_by(is_alike) {
        text.extend(alike.iter().take(listed).map(|step| steps::lines(step, secrets, Length::Short)));
        if alike.len() > listed {
            text += &format!("            ... and {} more of kind {}\n", alike.len() - listed, alike[0].id.kind);
        }
    }
    let tally = steps::tally(&forecast.steps).unwrap_or("no object is touched".into());
    let snapshot = steps::snapshot(forecast.snapshot.as_ref().map(|planned| &planned.shown), secrets);
    format!("{text}\n{snapshot}{BOLD}Plan:{BOLD:#} {tally}.\n")
}
