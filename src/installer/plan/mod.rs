//! What another tool would do to bring a release about. Nothing is written but the data check's scratch CRD.
//!
//! `helm` and `argocd` hold each tool's rules, and do no I/O once they have read what runs. `object` asks them about
//! one object, has `write` try their answer as a dry run, and has `harm` judge it by the stored objects.

mod argocd;
mod harm;
mod helm;
mod merge;
mod object;
mod render;
mod review;
mod setting;
mod tool;
mod write;

use super::{Installer, Release, ToolSettings};
use crate::{
    api::{Account, Reason, Severity},
    cluster::{Cluster, Identity, Purpose, Slots},
    crd::scratch::Maker,
    install::{Review, resolve::versions::path},
    manifest::Resource,
    notes::Notes,
    problem::{Problem, Result, some_of},
    secrets::Secrets,
    source::Fetcher,
    unchecked::{Question, Unchecked},
};
use tool::Tool;

pub struct ReleasePlan {
    pub name: String,
    pub installer: Installer,
    /// Each chart's name and version.
    pub charts: Vec<(String, String)>,
    /// The version that runs, if that is known.
    pub running: Option<String>,
    /// Its problems are what would stop the tool, and the harm that it would do.
    pub review: Review,
    pub secrets: Secrets,
}

/// `actor` marks the scratch CRDs.
pub async fn plan(release: &Release, cluster: &Cluster, fetcher: &Fetcher, actor: &str) -> Result<ReleasePlan> {
    let notes = Notes::of_plan(Unchecked::of_plan());
    for chart in &release.charts {
        notes.secrets.learn(chart.secret_values().iter().chain(&chart.secret_variables));
    }
    let planned = make(release, cluster, fetcher, Maker { actor, unchecked: &notes.unchecked }, &notes).await;
    planned.map_err(|problem| Problem::new(problem.reason, notes.secrets.hide(&problem.message)))
}

async fn make(
    release: &Release,
    cluster: &Cluster,
    fetcher: &Fetcher,
    maker: Maker<'_>,
    notes: &Notes,
) -> Result<ReleasePlan> {
    let identity = |account| Identity::new(cluster, account, &Slots::default(), Default::default());
    let (own, mut account) = (identity(None), release.account.clone());
    let reader = own.client(Purpose::Observe).await?;
    if let Some(Account { namespace, name }) = &account
        && !reader.may("impersonate", &Resource::core("serviceaccounts"), namespace, name).await?
    {
        notes.unchecked.add(Question::Account, format_args!("ServiceAccount {namespace}/{name}"));
        account = None;
    }
    let tool: Box<dyn Tool + Sync> = match &release.settings {
        ToolSettings::Helm(settings) => Box::new(helm::Helm::read(release, settings, &reader, fetcher, notes).await?),
        ToolSettings::ArgoCd(settings) => Box::new(argocd::ArgoCd::read(release, settings, &reader).await?),
    };
    let mut rendered = render::render(release, tool.start(), &reader, fetcher, notes).await?;
    let (charts, writer) = (rendered.charts.clone(), identity(account));
    let unknown_values = std::mem::take(&mut rendered.warnings);
    let values = rendered.value_changes(release, tool.start(), &notes.secrets);
    let setting = setting::Setting {
        release,
        tool: &*tool,
        cluster,
        own: &own,
        writer: &writer,
        maker,
        notes,
        censuses: Default::default(),
    };
    let mut review = Review { values, ..setting.review(rendered).await? };
    review.findings.sort();
    let harmed = Vec::from_iter(review.findings.iter().filter(|finding| finding.severity == Severity::Error));
    if !harmed.is_empty() {
        let message = format!("it would harm stored objects: {}", some_of(harmed, 3, "; "));
        review.problems.insert(0, Problem::new(Reason::DataAtRisk, message));
    }
    review.version = charts.first().map(|(_, version)| version.clone());
    review.warnings.extend(release.warnings.iter().chain(&tool.start().warning).cloned().chain(unknown_values));
    review.unchecked.extend([release.doubts.clone(), notes.unchecked.lines()].concat());
    let (name, running) = (release.name.clone(), tool.start().version.clone());
    review.warnings.extend(running.as_ref().zip(review.version.as_ref()).and_then(|(from, to)| path::leap(from, to)));
    Ok(ReleasePlan { name, installer: release.installer, charts, running, review, secrets: notes.secrets.clone() })
}
