//! Planning for another tool: a Helm release, HelmReleases and Applications.

use super::{
    planner::Unplanned,
    show::{changes::Length, json, text},
};
use crate::{
    chart::record::{HelmRecord, Place},
    cli::{
        files::values::ValuesArgs,
        shell::{
            access::{dns_label, release_name},
            layout::printable,
            output::BOLD,
            progress,
        },
    },
    cluster::{Client, Cluster},
    installer::{
        self, Inputs, Release, flux, helm,
        plan::{self, ReleasePlan},
        repositories::{Hint, Repositories},
    },
    manifest::{Json, ObjectId},
    problem::{Problem, Result},
    source::Fetcher,
};
use serde_json::{Value, json};

#[derive(clap::Args)]
#[command(next_help_heading = "Helm releases")]
pub struct HelmArgs {
    /// Show what `helm upgrade` would do to this release
    #[arg(long, value_name = "NAMESPACE/RELEASE", value_parser = place, requires = "version", conflicts_with_all = ["paths", "kustomize"])]
    from_helm: Option<Place>,
    /// Where the chart is; by default, the one of `helm repo list` that has the running version
    #[arg(long, value_name = "URL", requires = "from_helm", value_parser = Hint::parse)]
    repository: Option<Hint>,
    /// The chart's version to upgrade to, or a range
    #[arg(long, requires = "from_helm")]
    version: Option<String>,
    #[command(flatten)]
    values: ValuesArgs,
    /// Talk to a registry without TLS
    #[arg(long, requires = "from_helm")]
    plain_http: bool,
}

fn place(text: &str) -> Result<Place, String> {
    let (namespace, name) =
        text.split_once('/').ok_or("use NAMESPACE/RELEASE, as `helm list --all-namespaces` shows them")?;
    Ok(Place { storage: dns_label(namespace)?, namespace: namespace.into(), name: release_name(name)? })
}

impl HelmArgs {
    pub fn is_given(&self) -> bool {
        self.from_helm.is_some()
    }

    async fn release(&self, place: &Place, client: &Client, fetcher: &Fetcher) -> Result<Release> {
        let (last, deployed) = HelmRecord::before_upgrade(client, place).await?.ok_or_else(|| place.missing())?;
        let (running, hints) = (deployed.unwrap_or(last), Vec::from_iter(self.repository.clone()));
        let (recorded, version) = (&running.chart.metadata, self.version.as_deref().unwrap_or_default());
        let repositories = Repositories::new(&hints, self.plain_http, Default::default());
        let mut chart = match &self.repository {
            Some(hint) => repositories.chart_at(&hint.address, &recorded.name, version)?,
            None => repositories.find(fetcher, &recorded.name, recorded.unstamped_version()).await?,
        };
        chart.source.version = version.into();
        self.values.add_to(&mut chart)?;
        let mut release = helm::upgrade(&running, chart)?;
        let of_flux = format!("Flux manages this release, and would undo the upgrade; plan its {} with -f", flux::KIND);
        release.warnings.extend(running.is_of_flux().then_some(of_flux));
        Ok(release)
    }
}

/// A plan for the release that the flags name, and for each in the input.
pub async fn plan_all(
    args: &HelmArgs,
    inputs: &Inputs<'_>,
    (client, cluster): (&Client, &Cluster),
    actor: &str,
) -> Vec<Result<ReleasePlan, Unplanned>> {
    let mut releases = Vec::new();
    if let Some(place) = &args.from_helm {
        releases.push((place.name.clone(), args.release(place, client, inputs.fetcher).await));
    }
    for object in inputs.objects.iter().filter(|object| installer::is_release(object)) {
        releases.push((ObjectId::of(object).name.into(), installer::read(inputs, object).await));
    }
    let mut outcomes = Vec::new();
    for (name, release) in releases {
        let planning = async { plan::plan(&release?, cluster, inputs.fetcher, actor).await };
        let planned = progress::during(format!("planning {name}"), planning).await;
        outcomes.push(planned.map_err(|problem| Unplanned::of_release(&name, &problem)));
    }
    outcomes
}

pub fn refusal(ReleasePlan { name, installer, review, secrets, .. }: &ReleasePlan) -> Option<String> {
    let Problem { reason, message } = review.problems.first()?;
    Some(printable(&secrets.hide(&format!("{name} is not safe with {installer} ({reason}): {message}"))))
}

pub fn text(ReleasePlan { name, installer, charts, running, review, secrets }: &ReleasePlan, length: Length) -> String {
    let mut from = running.as_ref().map(|version| format!("{version} -> "));
    let shown = charts.iter().map(|(chart, version)| format!("{chart} {}{version}", from.take().unwrap_or_default()));
    let charts = printable(&Vec::from_iter(shown).join(", "));
    let mut parts = vec![format!("{BOLD}{}{BOLD:#}: with {installer}, chart {charts}\n", printable(name))];
    parts.extend(text::concerns(review, secrets));
    parts.extend(text::body(review, secrets, length));
    parts.push(text::conclusion(review, false));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// In the shape of an installation's plan.
pub fn json(plan: &ReleasePlan) -> Value {
    let ReleasePlan { name, installer, charts, running, review, secrets } = plan;
    let mut shown = json::review(review, secrets);
    shown.remove_at("", "revision");
    let own = json!({
        "name": name,
        "installer": installer,
        "chart": charts.first().map(|(chart, _)| chart),
        "running": running,
        "changed": review.may_change_something(),
        "spec": [],
        "notices": [],
    });
    own.fields().for_each(|(key, value)| shown[key] = value.clone());
    shown
}
