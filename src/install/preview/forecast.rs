//! What an uninstall would delete, release and wait for. It asks what the uninstall's own steps ask, and writes nothing.

use crate::{
    api::{Action, DeletionPolicy, names},
    apply::{
        self, Entry,
        removal::{self, Removal},
    },
    cluster::{Detail, Path, Purpose, Seen},
    install::{
        access,
        hooks::deletion::{self, Verdict},
        installation::Installation,
        ledger::Ledger,
        plan::{PlannedStep, Review},
        rebuild::rebuild,
        removal::{objects, registered, users},
    },
    manifest::{Class, Json, Moment, ObjectId, crd::Crd},
    problem::{Result, some_of},
    progress::Progress,
    runtime::concurrently,
    store::{HookState, Inventory},
};
use serde_json::Value;

#[derive(Default)]
pub struct Forecast {
    /// In the order of the uninstall. What the garbage collector takes comes last.
    pub steps: Vec<PlannedStep>,
    /// What must happen before the first step.
    pub waits: Vec<String>,
    pub warnings: Vec<String>,
}

/// An object of the installation, and what becomes of it.
struct Found {
    entry: Entry,
    live: Value,
    removal: Removal,
}

pub async fn forecast(installation: &Installation) -> Result<Forecast> {
    let (mut inventory, policy) =
        (Inventory::clone(&*Ledger::open(installation).await?), installation.spec().deletion_policy);
    if inventory.current.is_none() && inventory.entries.is_empty() {
        inventory.entries = rebuild(installation).await?;
    }
    let mut forecast = Forecast { waits: waits(installation, &inventory).await?, ..Forecast::default() };
    let verdict = deletion::verdict(installation, &inventory, policy).await?;
    let hooks =
        |moment| if verdict == Verdict::Run { hook_steps(installation, &inventory, moment) } else { Vec::new() };
    forecast.steps = hooks(Moment::BeforeUninstall);
    let (fates, mut roots) = (fates(installation, &inventory).await?, Vec::new());
    for fate in &fates {
        if (fate.entry.id.class(), fate.removal) == (Class::Crd, Removal::Delete) {
            for (id, uid) in doomed_objects(installation, Crd(&fate.live), &fates).await? {
                forecast.steps.push(PlannedStep::new(&id, Action::Delete, Some("it goes with its CRD".into())));
                roots.push(uid);
            }
        }
        roots.extend((fate.removal == Removal::Delete).then(|| fate.live["metadata"]["uid"].text().to_owned()));
        forecast.steps.extend(step(installation, fate, &fates));
    }
    if policy != DeletionPolicy::Orphan {
        for (entry, live) in registered::find(installation, &inventory).await? {
            forecast.steps.push(PlannedStep::new(&entry.id, Action::Delete, Some("the operator registered it".into())));
            roots.push(live["metadata"]["uid"].text().into());
        }
        forecast.steps.extend(unneeded_dependencies(installation, &inventory));
    }
    forecast.steps.extend(hooks(Moment::AfterUninstall));
    if let Verdict::Spare(warning) = verdict {
        forecast.warnings.push(warning);
    }
    let review = Review { entries: inventory.entries, steps: forecast.steps.clone(), ..Review::default() };
    forecast.waits.extend(access::demand_for(installation, &review).await.err().map(|problem| problem.message));
    if !roots.is_empty() {
        add_dependents(installation, &roots, &mut forecast).await?;
    }
    Ok(forecast)
}

async fn waits(installation: &Installation, inventory: &Inventory) -> Result<Vec<String>> {
    let (policy, mut waits) = (installation.spec().deletion_policy, Vec::new());
    if policy != DeletionPolicy::Orphan {
        waits.push(objects::await_dependents(installation, inventory));
    }
    if policy == DeletionPolicy::IfUnused {
        waits.push(users::await_unused(installation, inventory).await?);
    }
    Ok(waits
        .into_iter()
        .filter_map(|wait| if let Progress::Waiting(wait) = wait { Some(wait.message) } else { None })
        .collect())
}

async fn fates(installation: &Installation, inventory: &Inventory) -> Result<Vec<Found>> {
    let (engine, policy) = (&installation.engine, installation.spec().deletion_policy);
    let mut entries = Vec::from_iter(inventory.entries.iter().filter(|entry| !entry.is_borrowed()));
    entries.sort_by_key(|entry| entry.teardown());
    entries.extend(inventory.hook_objects.iter().filter(|left| inventory.entry(&left.id).is_none()));
    let located = concurrently(entries.into_iter().map(|entry| engine.locate(Purpose::Observe, entry)).collect()).await;
    let mut fates = Vec::new();
    for found in located {
        if let (entry, Some(live)) = found? {
            fates.push(Found { removal: removal::decide(&engine.owner, &entry, &live, policy), entry, live });
        }
    }
    Ok(fates)
}

fn step(installation: &Installation, Found { entry, live, removal }: &Found, all: &[Found]) -> Option<PlannedStep> {
    let (action, mut notes) = match removal {
        Removal::Forget | Removal::Keep => return None,
        Removal::Release(why) => (Action::Keep, vec![(*why).to_owned()]),
        Removal::Leave => {
            let others = some_of(installation.engine.owner.others(&Seen::of(&entry.id, live)), 5, ", ");
            (Action::Keep, vec![format!("it also belongs to {others}")])
        }
        Removal::Delete => {
            let finalizers = live["metadata"]["finalizers"].strings().filter(|name| *name != names::HOLD_FINALIZER);
            (Action::Delete, Vec::from_iter(finalizers.map(|name| format!("it waits for the finalizer {name}"))))
        }
    };
    let goes = |id: ObjectId| all.iter().any(|fate| fate.entry.id == id && fate.removal == Removal::Delete);
    if (entry.id.class(), action) == (Class::Crd, Action::Keep) && Crd(live).conversion_service().is_some_and(goes) {
        notes.push(format!("its conversion webhook goes, so it then serves {} alone", Crd(live).storage()));
    }
    Some(PlannedStep::new(&entry.id, action, (!notes.is_empty()).then(|| notes.join("; "))))
}

/// The users' objects that would be deleted with a CRD, each with its UID.
async fn doomed_objects(installation: &Installation, crd: Crd<'_>, fates: &[Found]) -> Result<Vec<(ObjectId, String)>> {
    let Some(version) = crd.readable().filter(|_| crd.has_storage()) else { return Ok(Vec::new()) };
    let objects = installation.observer().await?.list(Path::all(&crd.resource(version)), Detail::Metadata).await?;
    let policy = installation.spec().deletion_policy;
    let doomed = objects.iter().filter(|object| users::may_go(installation, crd.name(), policy, object));
    let doomed = doomed.map(|object| (crd.id_of(object), object["metadata"]["uid"].text().to_owned()));
    Ok(doomed
        .filter(|(id, _)| !fates.iter().any(|fate| fate.entry.id == *id && fate.removal == Removal::Delete))
        .collect())
}

fn hook_steps(installation: &Installation, inventory: &Inventory, moment: Moment) -> Vec<PlannedStep> {
    let Some(run) = inventory.hook_run(moment) else { return Vec::new() };
    let skipped = installation.spec().skipped_hooks();
    let due = run
        .hooks
        .iter()
        .filter(|hook| hook.state != HookState::Succeeded && skipped.iter().all(|name| name != hook.name()));
    due.map(|hook| PlannedStep::new(&hook.entry.id, Action::Hook, Some(run.phase.to_string()))).collect()
}

fn unneeded_dependencies(installation: &Installation, inventory: &Inventory) -> Vec<PlannedStep> {
    let (neighbours, me) = (installation.neighbours(), installation.as_peer(inventory));
    let unneeded = neighbours.peers.iter().filter(|peer| {
        peer.summary.meta.labels.contains_key(names::AUTO_INSTALLED)
            && neighbours.builds_on(&me, peer)
            && neighbours.dependents(peer).is_empty()
    });
    let step = |name: &str| {
        let id = ObjectId::new("windlass.dev", "ControllerInstallation", "", name);
        let note = format!(
            "nothing else needs this dependency; `windlass uninstall {name} --dry-run` lists what goes with it"
        );
        PlannedStep::new(&id, Action::Delete, Some(note))
    };
    unneeded.map(|peer| step(&peer.name)).collect()
}

async fn add_dependents(installation: &Installation, roots: &[String], forecast: &mut Forecast) -> Result<()> {
    let census = installation.engine.cluster.census(&installation.observer().await?, "").await?;
    let roots = Vec::from_iter(roots.iter().map(String::as_str));
    let sparing = installation.sparing(installation.spec().deletion_policy);
    let apply::Collateral { taken, spared } = apply::collateral(&census, &roots, sparing);
    for (ids, action, note) in [
        (taken, Action::Delete, "the garbage collector takes it with its owner"),
        (spared, Action::Keep, "it may hold data, and only loses its owner"),
    ] {
        forecast.steps.extend(ids.iter().map(|id| PlannedStep::new(id, action, Some(note.into()))));
    }
    if !census.silent.is_empty() {
        forecast
            .warnings
            .push(format!("these APIs did not answer, so their objects are not listed: {}", census.silent.join(", ")));
    }
    Ok(())
}
