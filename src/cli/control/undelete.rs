//! `windlass undelete`. Kubernetes cannot take a deletion back, so the installation is let go and created again.
//!
//! A mark on the inventory comes first. An uninstall stores the inventory before it deletes anything, so either it
//! has begun and the command refuses, or it cannot begin.

use crate::{
    api::{ControllerInstallation, FleetInstallation, MemberCluster, Reason, names},
    cli::{
        shell::output,
        subject::{NameArgs, Subject},
    },
    cluster::{Detail, ErrorKind, Path, unless_missing},
    manifest::{Json, Moment},
    problem::{Problem, Result, some_of},
    store::{self, Inventory, Undeletion},
};
use backon::{ConstantBuilder, Retryable};
use futures::FutureExt;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::wait::await_condition,
};
use serde_json::{Value, json};
use std::{io::Write, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

/// How long a controller that runs may take to show that it has seen a step. One that does not run needs no time.
const PATIENCE: Duration = Duration::from_secs(5);

pub async fn run(NameArgs { name, access }: NameArgs) -> Result<()> {
    let client = access.client()?;
    let subject = Subject::find(&client, &name).await.map_err(|problem| {
        Problem::new(problem.reason, format!("{problem}; once an uninstall has ended, only applying it again helps"))
    })?;
    if let Some(fleet) = subject.fleet()
        && let Some(fleet) = client.api().get_opt(fleet).await?
    {
        check_is_wanted(&subject, fleet).await?;
    }
    let mut due = subject.installations().await?;
    due.retain(Subject::is_deleted);
    if due.is_empty() && !subject.is_deleted() {
        return Err(Problem::invalid(format!("{name} is not being deleted")));
    }
    // Between the two requests that follow, the spec exists in this process alone.
    let mut held_off = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let (mut undeleting, mut refusals) = (Vec::new(), Vec::new());
    for installation in due {
        match undeletion(&access.namespace, &installation).await {
            Ok(()) => undeleting.push(installation),
            Err(problem) => refusals.push(problem.message),
        }
    }
    if subject.is_fleet() && subject.is_deleted() {
        recreate(&subject).await?;
        output::show(&format!("{name}: brought back\n"))?;
        remind(&subject);
    }
    for installation in undeleting {
        if held_off.iter_mut().flatten().any(|signals| signals.recv().now_or_never().is_some()) {
            return Err(Problem::invalid(format!("interrupted; to go on, run `windlass undelete {name}` again")));
        }
        let stopped = Reason::Undeleting.to_string();
        await_controller(&installation, |status| status["conditions"][0]["reason"] == stopped).await;
        recreate(&installation).await?;
        await_controller(&installation, |status| status.get("phase").is_some()).await;
        store::set_undeletion(&client, &access.namespace, &installation.name, None).await?;
        output::show(&format!("{}: brought back, with its objects as they were\n", installation.name))?;
        remind(&installation);
    }
    if refusals.is_empty() { Ok(()) } else { Err(Problem::invalid(refusals.join("\n"))) }
}

/// A fleet would delete again an installation that it has no place for.
async fn check_is_wanted(child: &Subject, fleet: FleetInstallation) -> Result<()> {
    let (name, cluster, parent) = (&child.name, child.spec()["cluster"].text(), fleet.name_any());
    if fleet.metadata.deletion_timestamp.is_some() {
        return Err(Problem::invalid(format!("{name} is deleted with its fleet; run `windlass undelete {parent}`")));
    }
    let (placement, member) = (fleet.spec.placement, child.client.api::<MemberCluster>().get_opt(cluster).await?);
    if placement.has(cluster, member.as_ref().map(ResourceExt::labels)).map_err(Problem::invalid)? {
        return Ok(());
    }
    let why = format!("fleet {parent} would delete {name} again; first put {cluster} back into its placement");
    Err(Problem::invalid(why))
}

/// Of what `windlass uninstall --policy` may have left in the spec.
fn remind(subject: &Subject) {
    let (name, spec) = (&subject.name, subject.spec());
    if spec.get("template").unwrap_or(spec)["deletionPolicy"] == "Cascade" {
        output::warn(&format!("{name} has deletionPolicy Cascade, so another deletion would take users' data"));
    }
    if spec["suspend"] == true && subject.is_fleet() {
        output::warn(&format!("{name} is suspended until `windlass resume {name}`"));
    }
}

async fn undeletion(namespace: &str, installation: &Subject) -> Result<()> {
    let Subject { client, name, .. } = installation;
    check_can_be_recreated(installation).await?;
    let requires = serde_json::from_value(installation.spec()["requires"].clone()).unwrap_or_default();
    let undeletion = Undeletion { uid: installation.uid().into(), requires, since: jiff::Timestamp::now() };
    loop {
        let lost = || Problem::invalid(format!("{name} has no inventory in namespace {namespace} to go on from"));
        let inventory = installation.inventory(namespace).await?.ok_or_else(lost)?;
        check_is_whole(name, &inventory)?;
        match store::set_undeletion(client, namespace, name, Some((&undeletion, &inventory))).await {
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            outcome => return Ok(outcome?),
        }
    }
}

fn check_is_whole(name: &str, inventory: &Inventory) -> Result<()> {
    if inventory.is_dismantled() {
        return Err(Problem::invalid(format!(
            "the uninstall of {name} has begun to remove objects; keep the rest with `windlass uninstall {name} --policy Orphan`, and apply it again with `adopt: true`"
        )));
    }
    match inventory.hook_run(Moment::BeforeUninstall).filter(|run| run.started.is_some()) {
        Some(run) if run.is_under_way() => Err(Problem::invalid(format!("the pre-delete hooks of {name} are running"))),
        Some(_) => {
            output::warn(&format!("pre-delete hooks of {name} have run, and what they did is not undone"));
            Ok(())
        }
        None => Ok(()),
    }
}

async fn check_can_be_recreated(subject: &Subject) -> Result<()> {
    let finalizers = subject.object["metadata"]["finalizers"].strings();
    let others = some_of(finalizers.filter(|finalizer| *finalizer != names::FINALIZER), 5, ", ");
    if !others.is_empty() {
        return Err(Problem::invalid(format!("{} also has the finalizer {others}; remove that first", subject.name)));
    }
    // Rights and admission are checked before the API server finds that the name is taken.
    match subject.client.dry_run().create(&Path::all(&subject.resource()), copy_of(&subject.object)).await {
        Err(error) if error.kind() != ErrorKind::Conflict => {
            Err(Problem::from(error).about(format_args!("{} could not be created again", subject.name)))
        }
        _ => Ok(()),
    }
}

/// It has the finalizer from the start, so that it counts as begun.
fn copy_of(object: &Value) -> Value {
    let old = &object["metadata"];
    let metadata = json!({
        "name": old["name"], "labels": old["labels"], "annotations": old["annotations"], "finalizers": [names::FINALIZER],
    });
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

async fn recreate(subject: &Subject) -> Result<()> {
    let (client, name, path) = (&subject.client, &subject.name, subject.path());
    check_can_be_recreated(subject).await?;
    let unsaved = |error| Problem::invalid(format!("cannot save a copy of {name}: {error}"));
    let saved =
        tempfile::Builder::new().prefix(&format!("windlass-{name}-")).suffix(".json").disable_cleanup(true).tempfile();
    let mut saved = saved.map_err(unsaved)?;
    saved.write_all(copy_of(&subject.object).to_string().as_bytes()).map_err(unsaved)?;
    let lost = |error| {
        Problem::invalid(format!("{name}: {error}; if it is gone, run `kubectl create -f {}`", saved.path().display()))
    };
    let release = json!({"metadata": {"uid": subject.uid(), "finalizers": null}});
    let last = unless_missing(client.merge(&path, release, Detail::Full).await).map_err(lost)?;
    let last = last.filter(|last| last.get("spec").is_some()).unwrap_or_else(|| subject.object.clone());
    let create = || async { client.create(&Path::all(&subject.resource()), copy_of(&last)).await };
    let created = create.retry(ConstantBuilder::new().with_max_times(10)).when(|error| error.is_transient()).await;
    let created = match created {
        // A GitOps tool was quicker, and has created it without what only the cluster knew.
        Err(error) if error.kind() == ErrorKind::Conflict => {
            let restraints = last["spec"].fields().filter(|(field, _)| ["pinRevision", "suspend"].contains(&&***field));
            let restraints = Value::from_iter(restraints.map(|(field, value)| (field.clone(), value.clone())));
            client.merge(&path, json!({"spec": restraints}), Detail::Metadata).await.map_err(lost)?;
            output::warn(&format!("someone else has created {name} again; it was as in {}", saved.path().display()));
            return Ok(());
        }
        created => created.map_err(lost)?,
    };
    drop(std::fs::remove_file(saved.path()));
    // Whoever applied it before must own its fields again, or their next apply would conflict, and remove nothing.
    let managers = last["metadata"]["managedFields"].items().iter().filter(|entry| entry["subresource"] != "status");
    let metadata = json!({"uid": created["metadata"]["uid"], "managedFields": Vec::from_iter(managers)});
    client.merge(&path, json!({"metadata": metadata}), Detail::Metadata).await?;
    Ok(())
}

async fn await_controller(installation: &Subject, has_seen: impl Fn(&Value) -> bool) {
    let api = Api::all_with(installation.client.kube(), &ApiResource::erase::<ControllerInstallation>(&()));
    let is_seen = |live: Option<&DynamicObject>| live.is_none_or(|live| has_seen(&live.data["status"]));
    let wait = || await_condition(api.clone(), &installation.name, &is_seen);
    drop(tokio::time::timeout(PATIENCE, wait.retry(ConstantBuilder::new().without_max_times())).await);
}
