//! The revision of a spec that has a chart. It is rendered once, since a chart may generate passwords and certificates.

use super::basis::Basis;
use crate::{
    api::{InstallationSpec, Reason},
    chart::{History, Inputs, RenderTarget, release::Reach},
    cluster::Purpose,
    install::{installation::Installation, sharing::requirements},
    manifest::{Chart, Revision, RevisionId},
    memory::Reserved,
    problem::{Problem, Result},
    render,
    runtime::subscriptions::Topic,
    source::Fetched,
};

/// The revision, if it has been rendered for this cluster and stored. One that was rendered as an install, and has been
/// overtaken by another without ever running, would overwrite the passwords that its `lookup` did not find.
pub async fn stored(installation: &Installation, basis: &Basis, id: RevisionId) -> Result<Option<Reserved<Revision>>> {
    let cluster_uid = installation.engine.cluster.uid().await?;
    let is_for_here = |revision: &Reserved<Revision>| {
        revision.chart.as_ref().is_some_and(|chart| {
            chart.cluster_uid == cluster_uid && (chart.follows_applied == basis.has_run || basis.applied.contains(&id))
        })
    };
    match installation.stored_revision(id).await {
        // It is corrupt.
        Err(problem) if problem.reason == Reason::RepairFailed => Ok(None),
        read => Ok(read?.filter(is_for_here)),
    }
}

/// `has_run` says whether some revision has been applied.
pub async fn render(
    installation: &Installation,
    inputs: &Inputs,
    spec: InstallationSpec,
    mut fetched: Fetched,
    has_run: bool,
) -> Result<Reserved<Revision>> {
    let Installation { name, view, engine, .. } = installation;
    let history = match (has_run, spec.adopt, engine.owner.scoped) {
        (true, ..) => History::Applied,
        (false, true, true) => History::Adopted(Reach::Namespace),
        (false, true, false) => History::Adopted(Reach::Cluster),
        (false, false, _) => History::None,
    };
    let target = RenderTarget { client: engine.identity.client(Purpose::Manage).await?, history };
    let rendered = inputs.render(&mut fetched, Some(target)).await;
    // Charts often refuse to render until some CRD exists.
    let chart = rendered.inspect_err(|_| view.subscribe(Topic::Crds(engine.cluster.name.clone())))?;
    let mut revision = render::render_fetched(name, spec, fetched).await?;
    revision.chart = Some(Chart { cluster_uid: engine.cluster.uid().await?.into(), follows_applied: has_run, ..chart });
    Ok(revision)
}

/// What is required must be there before the render that runs, or the chart's capabilities would lack it for good.
pub async fn unmet_requirement(installation: &Installation) -> Option<Problem> {
    requirements::check_own(installation, &Revision::default()).await.err()
}
