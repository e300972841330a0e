//! Planning a fleet: its release is made in memory, and then each cluster's installation is planned like any other.

use super::{
    applied,
    planner::{Planned, Unplanned},
    show::{
        changes::Length,
        summary::{self, Effect, Section},
        text::{self, Notice},
    },
};
use crate::{
    api::{FleetInstallation, FleetSpec, MemberCluster, Unmatched, names},
    cli::{
        files::input::{self, Declaration, Declarations},
        shell::{
            access,
            layout::printable,
            output::{BOLD, grouped, remark},
            progress,
        },
    },
    cluster::{Detail, Path},
    context::{Context, View},
    fleet::{
        self, FleetMember, FleetStore, Release, Releases, children,
        clusters::ClusterState,
        releases::resolve::{self, ReleaseRequest},
        waves::{self, WaveRules},
    },
    manifest::Json,
    problem::{Result, some_of},
    secrets::Secrets,
    store::{PastRelease, WaveProgress},
};
use serde::Serialize;
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};

pub struct FleetPlan {
    pub name: String,
    release: Release,
    /// The release that it has, and the version in that.
    current: Option<String>,
    running: Option<String>,
    pub edits_spec: bool,
    /// The input pins another release, and with it each cluster.
    pub goes_back: bool,
    notices: Vec<Notice>,
    /// In the order of the rollout.
    clusters: Vec<PlannedCluster>,
    /// Of the clusters that the release gives no spec.
    pub unplanned: Vec<Unplanned>,
}

#[derive(Serialize)]
struct PlannedCluster {
    name: String,
    wave: Option<String>,
    installation: String,
}

/// Adds an installation to `found` for each cluster of each fleet.
pub async fn expand(context: &Arc<Context>, found: &mut Declarations) -> (Vec<FleetPlan>, Vec<Unplanned>) {
    let (mut plans, mut unplanned) = (Vec::new(), Vec::new());
    for Declaration { name, written, .. } in std::mem::take(&mut found.fleets) {
        match progress::during(format!("making the release of {name}"), plan(context, &name, &written, found)).await {
            Ok(plan) => plans.push(plan),
            Err(problem) => unplanned.push(Unplanned::new(&name, &problem, &Secrets::default())),
        }
    }
    (plans, unplanned)
}

async fn plan(context: &Arc<Context>, name: &str, written: &Value, found: &mut Declarations) -> Result<FleetPlan> {
    let (client, path) = (&context.client, Path::own::<FleetInstallation>(name));
    let live = client.get(&path, Detail::Full).await?.unwrap_or_default();
    let spec: FleetSpec = input::decode_spec(applied::spec(written, &live))?;
    let body = json!(FleetInstallation::new(name, spec.clone()));
    let refusal = client.dry_run().overwrite(&path, body, Detail::Metadata).await.err();
    // Without the right to write, the plan of each cluster says what is not checked.
    refusal.filter(|error| !error.is_about_rights()).map_or(Ok(()), Err)?;
    let mut store = FleetStore::new(context, name);
    let mut placed = placed(context, &spec, found).await?;
    let goes_back =
        !spec.pin_release.is_empty() && live["spec"]["pinRelease"].text().get(..10) != spec.pin_release.get(..10);
    let release = match goes_back {
        true => pinned(&mut store, &spec).await?,
        false => release(&mut store, &spec, &placed, &mut found.objects).await?,
    };
    let (waves, children) = (waves::of(&spec, Some(release.id))?, children::of(context, name));
    placed.sort_by_key(|member| waves::index_of(&spec, member));

    let (mut clusters, mut unplanned) = (Vec::new(), Vec::new());
    for member in &placed {
        let child = children.get(&member.name);
        let installation = children::name_for(context, name, &member.name, &children);
        let wave = spec.waves().first().map(|_| waves[waves::index_of(&spec, member)].name.clone());
        match children::spec_for((name, &spec), &release, member, child.map(|(_, child)| &**child)) {
            Ok(spec) => {
                let (labels, name) = ([(names::FLEET.into(), name.into())].into(), installation.clone());
                found.installations.push(Declaration { name, written: json!(spec), spec, retry: None, labels });
            }
            Err(problem) => unplanned.push(Unplanned::new(&installation, &problem, &Secrets::default())),
        }
        clusters.push(PlannedCluster { name: member.name.clone(), wave, installation });
    }
    let current = live["status"]["release"].as_str().map(String::from);
    let leaving = children.keys().filter(|cluster| placed.iter().all(|member| member.name != **cluster));
    let (dismissed, unplaced): (Vec<_>, Vec<_>) = leaving.partition(|cluster| store.record.named.contains(*cluster));
    let mut record = store.record.clone();
    record.begin(PastRelease::new(release.id, release.id));
    record.follow_pin(spec.pin_release.parse().ok());
    if record.good().is_some_and(|good| good.id == release.id) {
        record.progress.passed.extend(waves.iter().map(|wave| wave.name.clone()));
    }
    let leaving = [dismissed, unplaced].map(|clusters| some_of(clusters, 20, ", "));
    let notices = match goes_back && !spec.suspend {
        true => {
            let message =
                format!("All clusters return to this release at once, and stay until `windlass unpin {name}`.");
            vec![Notice { reason: "Pinned".into(), message }]
        }
        false => notices(name, &spec, &waves, &placed, record.progress, leaving),
    };
    let running = live["status"]["version"].as_str().map(String::from);
    let edits_spec =
        current != Some(release.id.into()) || serde_json::from_value(live["spec"].clone()).ok() != Some(spec);
    Ok(FleetPlan { name: name.into(), release, current, running, edits_spec, goes_back, notices, clusters, unplanned })
}

/// `progress` is how far the release has come, `leaving` names the clusters that are taken out by name, and
/// `unplaced` those that only stop matching.
fn notices(
    name: &str,
    spec: &FleetSpec,
    waves: &[WaveRules],
    placed: &[FleetMember],
    progress: WaveProgress,
    [leaving, unplaced]: [String; 2],
) -> Vec<Notice> {
    let used = BTreeSet::from_iter(placed.iter().map(|member| waves::index_of(spec, member)));
    let ahead = used.into_iter().map(|index| &waves[index]).filter(|wave| !progress.passed.contains(&wave.name));
    let unapproved = some_of(ahead.filter(|wave| !wave.is_approved).map(|wave| &wave.name), 5, ", ");
    let failed = some_of(placed.iter().map(|member| &member.name).filter(|it| progress.failed.contains(*it)), 5, ", ");
    let state = |member: &FleetMember| {
        let (cluster, wave) = (member.name.clone(), waves::index_of(spec, member));
        ClusterState { cluster, wave, placed: true, ..ClusterState::default() }
    };
    let is_halted = waves::is_halted(waves, &Vec::from_iter(placed.iter().map(state)), &progress.failed);
    let until = |state, command| format!("It is {state}, so none of this happens until `windlass {command} {name}`.");
    let notices = [
        (!spec.pin_release.is_empty()).then(|| ("Pinned", until("pinned", "unpin"))),
        spec.suspend.then(|| ("Suspended", until("suspended", "resume"))),
        is_halted.then(|| {
            (
                "RolloutHalted",
                format!("This release has failed on {failed}, and goes no further until it is Ready there."),
            )
        }),
        (!unapproved.is_empty())
            .then(|| ("ApprovalRequired", format!("Wave {unapproved} waits for approval: `windlass approve {name}`."))),
        (!leaving.is_empty())
            .then(|| ("Leaving", format!("It is uninstalled from {leaving}, unless another fleet takes over there."))),
        (!unplaced.is_empty()).then(|| match spec.placement.unmatched {
            Some(Unmatched::Uninstall) => {
                ("Leaving", format!("It is uninstalled from {unplaced}, wave by wave, after five minutes."))
            }
            _ => (
                "Unplaced",
                format!(
                    "It is no longer placed on {unplaced}, and stays there as it is, unless another fleet takes over."
                ),
            ),
        }),
    ];
    let unmatched = fleet::idle_rules(spec, placed).into_iter().map(|remark| ("Unmatched", format!("{remark}.")));
    notices
        .into_iter()
        .flatten()
        .chain(unmatched)
        .map(|(reason, message)| Notice { reason: reason.into(), message })
        .collect()
}

async fn pinned(store: &mut FleetStore, spec: &FleetSpec) -> Result<Release> {
    store.open().await?;
    let Releases { target, failure, .. } = Releases::read(store, spec.pin_release.parse().ok(), None).await?;
    failure.map_or(Ok(target.as_deref().cloned().unwrap_or_default()), Err)
}

async fn release(
    store: &mut FleetStore,
    spec: &FleetSpec,
    placed: &[FleetMember],
    objects: &mut Vec<Value>,
) -> Result<Release> {
    let view = View::new(store.context.clone(), Default::default());
    let follower = resolve::follow(&view, spec, None)?;
    if let Some(follower) = &follower {
        follower.listed().await?;
    }
    store.open().await?;
    store.local = Some(std::mem::take(objects));
    let resolved = async {
        ReleaseRequest::of(&view, spec, placed.iter().cloned(), follower.as_deref(), store).await?.resolve(store).await
    };
    let resolved = resolved.await;
    *objects = store.local.take().unwrap_or_default();
    Ok(resolved?.0)
}

/// With the labels that they have once the input is applied.
async fn placed(context: &Arc<Context>, spec: &FleetSpec, found: &Declarations) -> Result<Vec<FleetMember>> {
    let registered = access::list::<MemberCluster>(&context.client).await?;
    let relabelled = registered.iter().map(FleetMember::of).map(|member| found.member(&member.name).unwrap_or(member));
    fleet::placed(spec, relabelled.chain(spec.placement.clusters.iter().filter_map(|name| found.member(name))))
}

impl FleetPlan {
    pub fn has(&self, installation: &str) -> bool {
        self.clusters.iter().any(|place| place.installation == installation)
    }

    /// The clusters whose plans read the same but for the installation's name, each group with its plan.
    fn groups(&self, planned: &[&Planned], length: Length) -> Vec<(String, Vec<&PlannedCluster>)> {
        let shown = self.clusters.iter().filter_map(|place| {
            let one = planned.iter().find(|one| one.name == place.installation)?;
            let refusal = one.refusal().map(|refusal| format!("{}\n", printable(&refusal))).unwrap_or_default();
            let text = text::plan(one, length) + &refusal;
            let common = text.replace(&place.installation, &format!("{}-CLUSTER", self.name));
            // A longer name wraps its lines elsewhere.
            Some((String::from_iter(common.split_whitespace()), (text, common, place)))
        });
        let group = |(_, mut alike): (String, Vec<(String, String, _)>)| {
            let (own, common) = (std::mem::take(&mut alike[0].0), std::mem::take(&mut alike[0].1));
            (if alike.len() == 1 { own } else { common }, Vec::from_iter(alike.into_iter().map(|(.., place)| place)))
        };
        grouped(shown).into_iter().map(group).collect()
    }

    pub fn section(&self, planned: &[&Planned], length: Length) -> Section {
        let own = Vec::from_iter(planned.iter().filter(|one| self.has(&one.name)));
        let total = self.clusters.len();
        let refused = total - own.iter().filter(|one| one.refusal().is_none()).count();
        let changed = own.iter().filter(|one| one.preview.review.may_change_something()).count();
        let forced = own.iter().filter(|one| summary::is_forced(&one.preview.review)).count();
        let (effect, outcome) = match (refused, changed) {
            (0, _) if forced > 0 => (Effect::Harm, format!("Harms data by force on {forced} of {total} clusters")),
            (0, 0) if !self.edits_spec => (Effect::Nothing, "No changes".into()),
            (0, _) if self.current.is_none() => (Effect::Install, format!("Installs on {total} of {total} clusters")),
            (0, _) => (Effect::Change, format!("Changes objects on {changed} of {total} clusters")),
            _ => (Effect::Refused, format!("Refused on {refused} of {total} clusters")),
        };
        let remark = |notice: &Notice| match &*notice.reason {
            "Pinned" => "; pinned",
            "Suspended" => "; suspended",
            "RolloutHalted" => "; halted",
            "ApprovalRequired" => "; waits for approval",
            "Leaving" => "; uninstalls from some",
            _ => "",
        };
        let reasons = String::from_iter(self.notices.iter().map(remark));
        Section {
            effect,
            name: format!("fleet/{}", self.name),
            versions: summary::versions(self.running.as_deref(), self.release.version().as_deref()),
            outcome: outcome + &reasons,
            text: self.text(planned, length),
        }
    }

    fn text(&self, planned: &[&Planned], length: Length) -> String {
        let id = self.release.id.to_string();
        let from = self.current.as_ref().filter(|current| **current != id).map(|current| format!("{current:.10} -> "));
        let version = self.release.version().map(|version| format!(" ({})", printable(&version))).unwrap_or_default();
        let mut text =
            format!("{BOLD}Fleet {}{BOLD:#}: release {}{id:.10}{version}\n", self.name, from.unwrap_or_default());
        text.extend(self.notices.iter().map(|notice| remark(&notice.message)));
        for (plan, places) in self.groups(planned, length) {
            let names = places.iter().map(|place| match &place.wave {
                Some(wave) => format!("{} [{wave}]", place.name),
                None => place.name.clone(),
            });
            let names = some_of(names, if length == Length::Short { 10 } else { usize::MAX }, ", ");
            text += &format!("\n{BOLD}On {names}:{BOLD:#}\n{plan}");
        }
        text
    }

    pub fn json(&self, planned: &[&Planned]) -> Value {
        let groups = self.groups(planned, Length::Whole).into_iter();
        let groups = groups.map(|(_, places)| BTreeSet::from_iter(places.into_iter().map(|place| &place.name)));
        json!({
            "name": self.name,
            "release": self.release.id,
            "version": self.release.version(),
            "notices": self.notices,
            "clusters": self.clusters,
            "groups": Vec::from_iter(groups),
        })
    }
}
