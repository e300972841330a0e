//! An installation of a Helm chart, from flags or from a running release.

use super::{ImportArgs, holders::Holders, release, running::Running};
use crate::{
    api::{HelmSource, InstallationSpec, Source},
    chart::record::{HelmRecord, Metadata, Place, Reach},
    cli::{
        files::values::ValuesArgs,
        shell::{Connection, access::release_name, output},
    },
    installer::{WantedChart, repositories::Hint},
    problem::{Problem, Result},
    source::Fetcher,
};
use serde_json::json;
use std::collections::BTreeSet;

#[derive(clap::Args)]
#[command(next_help_heading = "Helm charts")]
pub struct ChartArgs {
    /// The chart to install
    #[arg(long, requires_all = ["repository", "version"])]
    chart: Option<String>,
    /// Take over this running Helm release, with its chart, version and values
    #[arg(long, value_name = "RELEASE", requires = "repository", value_parser = release_name)]
    from_helm: Option<String>,
    /// Where the chart is, as https://HOST/PATH or oci://HOST/PATH. With --all, [CHART=]URL, and it may be repeated
    #[arg(long, value_name = "URL", conflicts_with = "paths", value_parser = Hint::parse)]
    pub repository: Vec<Hint>,
    #[command(flatten)]
    values: ValuesArgs,
    /// The Secret in Windlass's namespace with the repository's credentials
    #[arg(long, value_name = "NAME", conflicts_with = "paths")]
    secret: Option<String>,
    /// Talk to the repository without TLS
    #[arg(long, conflicts_with = "paths")]
    pub plain_http: bool,
    #[command(flatten)]
    pub connection: Connection,
}

impl ChartArgs {
    pub fn names_chart(&self) -> bool {
        self.chart.is_some() || self.from_helm.is_some()
    }

    pub fn changes_chart(&self) -> bool {
        self.values.are_given() || self.secret.is_some() || !self.repository.is_empty()
    }
}

/// `old` is the chart that the file to update has. It stays as it is but for the flags that are given.
pub async fn import(args: &ImportArgs, old: Option<HelmSource>, holders: &mut Holders) -> Result<InstallationSpec> {
    let (flags, mut old) = (&args.helm, old.unwrap_or_default());
    let repository = match &flags.repository[..] {
        [] => None,
        [Hint { chart: None, address }] => Some(address),
        _ => return Err(Problem::invalid("without --all, give one --repository, and only its address")),
    };
    let host = |address: &str| address.split('/').nth(2).map(String::from);
    if repository.is_some_and(|new| host(new) != host(&old.repository)) {
        if old.secret.take().is_some() && flags.secret.is_none() {
            output::warn("the secret was for the old repository, and is removed; name one with --secret");
        }
        old.plain_http = false;
    }
    let mut helm = HelmSource {
        repository: repository.cloned().unwrap_or(old.repository),
        chart: flags.chart.clone().unwrap_or(old.chart),
        version: args.version.clone().unwrap_or(old.version),
        secret: flags.secret.clone().or(old.secret),
        plain_http: flags.plain_http || old.plain_http,
        ..old
    };
    if helm.repository.starts_with("http://") && !helm.plain_http {
        return Err(Problem::invalid("an http:// repository needs --plain-http"));
    }
    let (mut chart, mut held) = (WantedChart { source: helm.clone(), ..WantedChart::default() }, Vec::new());
    if let Some(name) = &flags.from_helm {
        let running = take_over(args, name, &mut helm).await?;
        chart.source = HelmSource { values: Some(running.values), integers: running.integers, ..helm.clone() };
        held = running.held;
    }
    flags.values.add_to(&mut chart)?;
    helm.integers = BTreeSet::from_iter(chart.source.integers.clone()).into_iter().collect();
    let given = chart.source.values.clone().unwrap_or(json!({}));
    if helm.values.as_ref() != Some(&given) {
        if flags.values.are_given() {
            // An import can do without, if the chart cannot be fetched or rendered from here.
            chart.source.values_from.clear();
            chart.source.release_name.get_or_insert_with(|| holders.installation.clone());
            let revision = release::rendered(&chart, args.namespace(), &args.fetcher(None)).await;
            held.extend(release::held_by(&revision.unwrap_or_default()));
        }
        holders.place_values(&mut helm, given, &held)?;
    }
    Ok(InstallationSpec {
        namespace: args.namespace().into(),
        adopt: args.adopt || flags.from_helm.is_some(),
        sources: vec![Source { helm: Some(helm), ..Source::default() }],
        ..InstallationSpec::default()
    })
}

/// Fills in the running release's chart.
async fn take_over(args: &ImportArgs, name: &str, helm: &mut HelmSource) -> Result<Running> {
    let (client, namespace) = (args.helm.connection.client()?, args.namespace());
    let missing = || Place { storage: namespace.into(), namespace: namespace.into(), name: name.into() }.missing();
    let release = HelmRecord::find(&client, namespace, name, Reach::Cluster).await?.ok_or_else(missing)?;
    if !release.is_deployed() {
        output::warn(&format!(
            "Helm's last change to {name} has not succeeded, so taking it over is an upgrade, with its hooks"
        ));
    }
    helm.chart.clone_from(&release.chart.metadata.name);
    helm.release_name = Some(name.to_owned()).filter(|name| Some(name) != args.name.as_ref());
    if helm.version.is_empty() {
        helm.version = published_version(&args.fetcher(None), helm, &release.chart.metadata).await.into();
    }
    Running::of(release)
}

/// The recorded version, without a digest that Flux has added to it.
async fn published_version<'m>(fetcher: &Fetcher, helm: &HelmSource, recorded: &'m Metadata) -> &'m str {
    let is_listed = async {
        let versions = fetcher.versions(helm).await;
        versions.is_ok_and(|versions| versions.iter().any(|listed| **listed == recorded.version))
    };
    let bare = recorded.unstamped_version();
    if bare == recorded.version || is_listed.await { &recorded.version } else { bare }
}
