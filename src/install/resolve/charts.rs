//! The revision of a spec that has a chart. It is kept once it is rendered, since no two renders need be alike.

use super::basis::Basis;
use crate::{
    api::{InstallationSpec, Reason},
    apply::Entry,
    chart::{
        History, Inputs, RenderTarget, Sight,
        record::{HelmRecord, Reach},
        values,
    },
    cluster::Purpose,
    context::Peer,
    install::{installation::Installation, sharing::requirements},
    made_up::trace,
    manifest::{Chart, Class, Declared, Predecessor, Resource, Revision, RevisionId},
    memory::Reserved,
    problem::{Problem, Result},
    render,
    runtime::subscriptions::Topic,
    source::Fetched,
};
use serde_json::json;

/// The revision, if it has been rendered for this cluster and stored, and what its `lookup` found may still hold.
pub async fn stored(installation: &Installation, basis: &Basis, id: RevisionId) -> Result<Option<Reserved<Revision>>> {
    let cluster_uid = installation.engine.cluster.uid().await?;
    let is_for_here = |revision: &Reserved<Revision>| {
        revision.chart.as_ref().is_some_and(|chart| {
            let is_fresh =
                chart.follows_applied >= basis.has_run && (basis.awaited == Some(id) || basis.applied.is_empty());
            chart.cluster_uid == cluster_uid && (is_fresh || basis.applied.contains(&id))
        })
    };
    match installation.stored_revision(id).await {
        // It is corrupt.
        Err(problem) if problem.reason == Reason::RepairFailed => Ok(None),
        read => match read?.filter(is_for_here) {
            Some(revision) if !basis.applied.contains(&id) && has_helm_moved_on(installation, &revision).await? => {
                Ok(None)
            }
            revision => Ok(revision),
        },
    }
}

/// Whether Helm has changed the release since a takeover was rendered, which would then take it back to Helm's old objects.
pub async fn has_helm_moved_on(installation: &Installation, revision: &Revision) -> Result<bool> {
    let Some(seen) = revision.helm_record() else { return Ok(false) };
    Ok(helm_record(installation).await?.is_some_and(|now| now.number != seen))
}

/// Helm's record of the installation's release.
pub async fn helm_record(installation: &Installation) -> Result<Option<HelmRecord>> {
    let spec = installation.spec();
    let Some(release) = spec.release_name(&installation.name) else { return Ok(None) };
    let client = installation.engine.identity.client(Purpose::Manage).await?;
    HelmRecord::find(&client, &spec.namespace, release, reach(installation)).await
}

/// The installation that runs the same release already, as after a rename.
pub fn former(installation: &Installation) -> Option<Peer> {
    let mut peers = installation.view.all_on(&installation.engine.cluster).into_iter();
    peers.find(|peer| peer.name != *installation.name && installation.has_release_of(peer) && peer.inventory.has_run())
}

fn reach(installation: &Installation) -> Reach {
    if installation.engine.owner.scoped { Reach::Namespace } else { Reach::Cluster }
}

pub async fn render(
    installation: &Installation,
    inputs: &Inputs,
    spec: InstallationSpec,
    mut fetched: Fetched,
    basis: &Basis,
    id: RevisionId,
) -> Result<Reserved<Revision>> {
    let (Installation { name, view, engine, .. }, has_run) = (installation, basis.has_run);
    let former = if has_run { None } else { former(installation) };
    let history = match (has_run || former.is_some(), spec.adopt) {
        (true, _) => History::Applied,
        (false, true) => History::Adopted(reach(installation)),
        (false, false) => History::None,
    };
    let number = former.as_ref().map_or(basis.number, |former| match former.inventory.chart_release() {
        Some(running) if former.inventory.revision() == Some(id) => running.number.max(1),
        _ => former.inventory.release_number() + 1,
    });
    let (client, owner_label) = (engine.identity.client(Purpose::Manage).await?, engine.owner.label_on(None));
    let target = RenderTarget { client, owner_label, history, number, sight: Sight::WithOwnCrds };
    let rendered = inputs.render(&mut fetched, Some(target)).await;
    // Charts often refuse to render until some CRD exists.
    let mut chart = rendered.inspect_err(|_| view.subscribe(Topic::Crds(engine.cluster.name.clone())))?;
    engine.notes.secrets.learn(&chart.secrets);
    let mut texts = inputs.values.texts.clone();
    let inline = spec.sources.iter().filter_map(|source| source.inline.as_ref());
    values::collect_leaves(&json!([spec.patches, Vec::from_iter(inline)]), &mut texts);
    let mut revision = render::render_fetched(name, spec, fetched).await?;
    chart.made_up.iter_mut().for_each(|made_up| trace::locate(made_up, &revision, &texts));
    if let Some(former) = former {
        let is_same = former.inventory.is_complete() && former.inventory.revision() == Some(revision.id);
        chart.predecessor = Some(if is_same { Predecessor::Same } else { Predecessor::Other });
    }
    chart.values = Some(inputs.values.shown.clone());
    revision.chart = Some(Chart { cluster_uid: engine.cluster.uid().await?.into(), follows_applied: has_run, ..chart });
    Ok(revision)
}

/// Whether one of a revision's workloads is the installation's already, or was handed to it, though its inventory does not say so.
pub async fn runs_already(installation: &Installation, revision: &Revision) -> Result<bool> {
    let (engine, workloads) =
        (&installation.engine, revision.objects.iter().filter(|object| object.id.group == "apps"));
    for Declared { id, .. } in workloads.filter(|object| object.id.class() == Class::Workload) {
        let entry = Entry::new(id.clone(), &Resource::new("apps", "v1", &format!("{}s", id.kind.to_lowercase())));
        if engine.seen(&entry).await?.is_some_and(|seen| engine.owner.owns(&seen) || engine.owner.has_released(&seen)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What is required must be there before the render that runs, or the chart's capabilities would lack it for good.
pub async fn unmet_requirement(installation: &Installation) -> Option<Problem> {
    requirements::check_own(installation, &Revision::default()).await.err()
}
