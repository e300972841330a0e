//! An installation of a Helm chart, from flags or from a running release.

use super::{ImportArgs, holder};
use crate::{
    api::{HelmSource, InstallationSpec, Source, ValuesKey, ValuesSource},
    chart::{
        assignment::ValuePath,
        record::{HelmRecord, Metadata, Reach},
        secret_values,
    },
    cli::{
        files::{render, values::ValuesArgs},
        shell::{
            access::{self, release_name},
            output,
        },
    },
    installer::WantedChart,
    manifest::{Json, files, yaml},
    problem::{Problem, Result},
    source::{Fetcher, Options},
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, path::PathBuf, time::Duration};

#[derive(clap::Args)]
#[command(next_help_heading = "Helm charts")]
pub struct ChartArgs {
    /// The chart to install
    #[arg(long, requires_all = ["repository", "version"])]
    chart: Option<String>,
    /// Take over this running Helm release, with its chart, version and values
    #[arg(long, value_name = "RELEASE", requires = "repository", value_parser = release_name)]
    from_helm: Option<String>,
    /// Where the chart is, as https://HOST/PATH or oci://HOST/PATH
    #[arg(long, value_name = "URL", conflicts_with = "paths", value_parser = repository)]
    repository: Option<String>,
    #[command(flatten)]
    values: ValuesArgs,
    /// The Secret in Windlass's namespace with the repository's credentials
    #[arg(long, value_name = "NAME", conflicts_with = "paths")]
    secret: Option<String>,
    /// Talk to the repository without TLS
    #[arg(long, conflicts_with = "paths")]
    plain_http: bool,
    /// The kubeconfig of the cluster that the release runs in
    #[arg(long, value_name = "FILE", requires = "from_helm")]
    kubeconfig: Option<PathBuf>,
    /// The context to use, instead of the current one
    #[arg(long, value_name = "NAME", requires = "from_helm")]
    context: Option<String>,
}

impl ChartArgs {
    pub fn names_chart(&self) -> bool {
        self.chart.is_some() || self.from_helm.is_some()
    }
}

fn repository(text: &str) -> Result<String, String> {
    let known = ["https://", "http://", "oci://"].iter().any(|scheme| text.starts_with(scheme));
    known.then(|| text.to_owned()).ok_or_else(|| {
        "use an address that starts with https:// or oci://; `helm repo list` shows those of Helm's aliases".into()
    })
}

/// `old` is the chart that the file to update has. It stays as it is but for the flags that are given.
pub async fn import(args: &ImportArgs, old: Option<HelmSource>) -> Result<(Vec<Value>, InstallationSpec)> {
    let (flags, mut old) = (&args.helm, old.unwrap_or_default());
    let host = |address: &str| address.split('/').nth(2).map(String::from);
    if flags.repository.as_ref().is_some_and(|new| host(new) != host(&old.repository)) {
        if old.secret.take().is_some() && flags.secret.is_none() {
            output::warn("the secret was for the old repository, and is removed; name one with --secret");
        }
        old.plain_http = false;
    }
    let mut helm = HelmSource {
        repository: flags.repository.clone().unwrap_or(old.repository),
        chart: flags.chart.clone().unwrap_or(old.chart),
        version: args.version.clone().unwrap_or(old.version),
        secret: flags.secret.clone().or(old.secret),
        plain_http: flags.plain_http || old.plain_http,
        ..old
    };
    if helm.repository.starts_with("http://") && !helm.plain_http {
        return Err(Problem::invalid("an http:// repository needs --plain-http"));
    }
    let (given, mut held) = match &flags.from_helm {
        Some(release) => take_over(args, release, &mut helm).await?,
        None => (helm.values.clone().unwrap_or(json!({})), Vec::new()),
    };
    let source = HelmSource { values: Some(given), ..helm.clone() };
    let mut chart = WantedChart { source, ..WantedChart::default() };
    flags.values.add_to(&mut chart)?;
    let mut given = chart.values().take();
    helm.integers = BTreeSet::from_iter(chart.source.integers).into_iter().collect();
    let mut holders = Vec::new();
    if helm.values.as_ref() != Some(&given) {
        if flags.values.are_given() {
            held.extend(held_by_render(args, &helm, &given).await);
        }
        let secret = secret_values::take(&mut given, &held);
        if !secret.is_empty() {
            let holder = holder(args, "Secret", json!({"stringData": {"values.yaml": yaml::write(&secret)?}}));
            let key = ValuesKey { name: holder["metadata"]["name"].text().into(), key: None };
            output::tell(&format!("Secret {} has the values that end up in a Secret; keep it out of Git.", key.name));
            helm.values_from.retain(|from| from.secret.as_ref() != Some(&key));
            helm.values_from.push(ValuesSource { secret: Some(key), ..ValuesSource::default() });
            holders.push(holder);
        }
    }
    if has_null(&given) && helm.values.as_ref() != Some(&given) {
        helm.values = None;
        // `kubectl apply` takes a null for a field to remove, so Helm would never see it.
        let holder = holder(args, "ConfigMap", json!({"data": {"values.yaml": yaml::write(&given)?}}));
        let key = ValuesKey { name: holder["metadata"]["name"].text().into(), key: None };
        helm.values_from.push(ValuesSource { config_map: Some(key), ..ValuesSource::default() });
        holders.push(holder);
    } else {
        helm.values = Some(given).filter(|given| given.fields().next().is_some());
    }
    let spec = InstallationSpec {
        namespace: args.namespace().into(),
        adopt: args.adopt || flags.from_helm.is_some(),
        sources: vec![Source { helm: Some(helm), ..Source::default() }],
        ..InstallationSpec::default()
    };
    Ok((holders, spec))
}

/// For what an import can do without.
fn impatient_fetcher() -> Fetcher {
    Fetcher::offline(&[], Options { timeout: Duration::from_secs(5), ..Options::default() })
}

/// What the chart's Secrets hold with these values, if it can be fetched and rendered from here.
async fn held_by_render(args: &ImportArgs, helm: &HelmSource, values: &Value) -> Vec<String> {
    let helm = HelmSource { values: Some(values.clone()), values_from: Vec::new(), ..helm.clone() };
    let sources = vec![Source { helm: Some(helm), ..Source::default() }];
    let spec = InstallationSpec { namespace: args.namespace().into(), sources, ..InstallationSpec::default() };
    let revision = render::revision(&args.name, spec, &impatient_fetcher()).await.unwrap_or_default();
    let secrets = revision.objects_and_hooks().filter(|object| object.id.has_keys());
    secrets.flat_map(|object| secret_values::held_by(&object.body())).collect()
}

/// Fills in the running release's chart, and returns its values and what its Secrets hold.
async fn take_over(args: &ImportArgs, name: &str, helm: &mut HelmSource) -> Result<(Value, Vec<String>)> {
    let client = access::connect(access::load(args.helm.kubeconfig.as_ref(), args.helm.context.as_deref())?)?;
    let namespace = args.namespace();
    let Some(release) = HelmRecord::find(&client, namespace, name, Reach::Cluster).await? else {
        let missing = format!("Helm has no release {name} in namespace {namespace}");
        return Err(Problem::invalid(format!("{missing}; `helm list --all-namespaces` shows its releases")));
    };
    if !release.is_deployed() {
        output::warn(&format!(
            "Helm's last change to {name} has not succeeded, so taking it over is an upgrade, with its hooks"
        ));
    }
    let values = release.values()?;
    helm.chart.clone_from(&release.chart.metadata.name);
    helm.release_name = Some(name.to_owned()).filter(|name| *name != args.name);
    if helm.version.is_empty() {
        helm.version = published_version(helm, &release.chart.metadata).await.into();
    }
    let (manifest, mut held) = (release.into_manifest(), Vec::new());
    // The record does not say which numbers came from `--set`. But from a file, a million would be rendered as 1e+06.
    let is_integer = |number: i64| number.unsigned_abs() >= 1_000_000 && manifest.contains(&number.to_string());
    let integers = ValuePath::of_integers(&values).into_iter().filter(|(_, number)| is_integer(*number));
    helm.integers = integers.map(|(path, _)| path.to_string()).collect();
    yaml::each("Helm's record of the release", manifest.as_bytes(), |document| {
        files::flatten(document.value, &mut |object| {
            held.extend(secret_values::held_by(&object));
            Ok(())
        })
    })?;
    Ok((values, held))
}

/// The recorded version, without a digest that Flux has added to it.
async fn published_version<'m>(helm: &HelmSource, recorded: &'m Metadata) -> &'m str {
    let is_listed = async {
        let versions = impatient_fetcher().versions(helm).await;
        versions.is_ok_and(|versions| versions.iter().any(|listed| **listed == recorded.version))
    };
    let bare = recorded.unstamped_version();
    if bare == recorded.version || is_listed.await { &recorded.version } else { bare }
}

fn has_null(values: &Value) -> bool {
    values.is_null() || values.items().iter().any(has_null) || values.fields().any(|(_, child)| has_null(child))
}
