//! Turning a Helm chart into release files. The real `helm` program renders it, and is given nothing to do harm with.
//!
//! - `values` merges the values, and `archive` checks and repacks the chart.
//! - The program reads the cluster through `gateway`, and `output` reads what it has written.
//! - `release` reads what Helm has stored of a release that is taken over.

mod archive;
pub mod assignment;
mod gateway;
mod output;
pub mod release;
mod schema;
pub mod values;

pub use values::Values;

use crate::{
    api::{HelmSource, InstallationSpec},
    blocking::CHARTS,
    cluster::Client,
    manifest::{Chart, ChartRelease, Digest, Predecessor},
    problem::{Problem, Result, clip},
    program::{self, HELM, Run, TURNS, no_folder},
    secrets::Secrets,
    source::{Fetched, Fetcher},
    version,
};
use archive::OwnCrd;
use gateway::Gateway;
use output::HelmOutput;
use release::{HelmRelease, Reach};
use std::{path::Path, time::Duration};

/// In the folder that `helm` runs in.
const ARCHIVE: &str = "chart.tgz";
const OUTPUT: &str = "rendered";

/// All but the archive that decides what a chart renders to.
pub struct Inputs {
    source: HelmSource,
    release: String,
    namespace: String,
    pub values: Values,
    timeout: Duration,
}

/// The cluster that a chart is rendered for.
pub struct RenderTarget {
    /// Acts as the installation's account.
    pub client: Client,
    pub history: History,
}

#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// No revision has been applied.
    None,
    /// Nor has one here, but Helm may have installed the release.
    Adopted(Reach),
    Applied,
}

impl Inputs {
    /// `None` if the spec has no chart. The revision's id then covers them.
    pub async fn gather(
        name: &str,
        spec: &InstallationSpec,
        fetcher: &Fetcher,
        fetched: &mut Fetched,
    ) -> Result<Option<Self>> {
        let Some((source, release)) = spec.helm().zip(spec.release_name(name)) else { return Ok(None) };
        let values = Values::gather(source, fetcher).await?;
        fetched.chart()?.file_digests.push(Digest::of(&(&release, values.digest)));
        let source = HelmSource { values: None, ..source.clone() };
        let (namespace, timeout) = (spec.namespace.clone(), fetcher.options.render_timeout);
        Ok(Some(Self { source, release: release.into(), namespace, values, timeout }))
    }

    /// Replaces the chart's archive in `fetched` with the files that it renders to. Without a target, `lookup` finds nothing.
    pub async fn render(&self, fetched: &mut Fetched, target: Option<RenderTarget>) -> Result<Chart> {
        let secrets = Secrets::default();
        secrets.learn(&self.values.secrets);
        let subject = format!("chart {} {}", self.source.chart, self.source.version);
        let chart = self.try_render(fetched, target).await.map_err(|problem| {
            Problem::new(problem.reason, clip(&secrets.hide(&problem.message), 4000)).about(subject)
        })?;
        let release = Some(ChartRelease { name: self.source.chart.clone(), version: self.source.version.clone() });
        Ok(Chart { release, notes: secrets.hide(&chart.notes), secrets: self.values.secrets.clone(), ..chart })
    }

    async fn try_render(&self, fetched: &mut Fetched, target: Option<RenderTarget>) -> Result<Chart> {
        // A turn also pays for the memory that preparing the chart takes, since `helm` does not run meanwhile.
        let turn = TURNS.acquire().await;
        let folder = program::folder("chart")?;
        let bytes = fetched.chart()?.files.pop().map(|archive| archive.bytes).unwrap_or_default();
        let (path, checks_schema) = (folder.path().join(ARCHIVE), !self.source.skip_schema_validation);
        let mut own_crds = CHARTS.run(move |_| archive::repack(&bytes, &path, checks_schema)).await??;
        let running = match &target {
            Some(RenderTarget { client, history: History::Adopted(reach) }) => {
                HelmRelease::find(client, &self.namespace, &self.release, *reach).await?
            }
            _ => None,
        };
        let is_upgrade = running.is_some() || target.as_ref().is_some_and(|target| target.history == History::Applied);
        let client = target.as_ref().map(|target| &target.client);
        let mut output = self.template(folder.path(), client, &own_crds, is_upgrade).await?;
        // Only Helm knows which subcharts the values turn off. Their CRDs must not have been among the capabilities.
        let promised = own_crds.len();
        own_crds.retain(|crd| output.has_crd_file(crd.file));
        if own_crds.len() < promised {
            output = self.template(folder.path(), client, &own_crds, is_upgrade).await?;
        }
        let predecessor = running.as_ref().map(|running| self.compare(running));
        if let Some(running) = running.filter(|_| predecessor == Some(Predecessor::Same)) {
            output.replace_templates(&running.into_manifest())?;
        }
        drop(turn);
        fetched.make_room(output.size()).await;
        let (files, notes) = CHARTS.run(move |_| output.read().inspect(|_| drop(folder))).await??;
        fetched.chart()?.files = files;
        let crds = own_crds.into_iter().map(|crd| crd.name).collect();
        Ok(Chart { notes, crds, predecessor, ..Chart::default() })
    }

    /// Helm reads its values before it opens the chart, so its limits hold by then.
    async fn template(
        &self,
        folder: &Path,
        client: Option<&Client>,
        own_crds: &[OwnCrd],
        is_upgrade: bool,
    ) -> Result<HelmOutput> {
        let output = folder.join(OUTPUT);
        if output.exists() {
            std::fs::remove_dir_all(&output).map_err(no_folder)?;
        }
        std::fs::create_dir(&output).map_err(no_folder)?;
        let mut flags = vec![format!("--namespace={}", self.namespace), format!("--is-upgrade={is_upgrade}")];
        flags.push(format!("--skip-schema-validation={}", self.source.skip_schema_validation));
        let gateway = if let Some(client) = client {
            flags.extend(["--dry-run=server".into(), "--kubeconfig=kubeconfig".into()]);
            Some(Gateway::open(client.clone(), own_crds.to_vec(), &folder.join("kubeconfig")).await?)
        } else {
            flags.extend(own_crds.iter().flat_map(OwnCrd::capabilities).map(|api| format!("--api-versions={api}")));
            None
        };
        // With an output folder, Helm also skips its checks of the objects against the cluster, which are the plan's job.
        let mut arguments = vec!["template", "--include-crds", "--values=-", "--output-dir", OUTPUT];
        arguments.extend(flags.iter().map(String::as_str).chain(["--", &self.release, ARCHIVE]));
        // It reads the cluster through the gateway.
        let run =
            Run { folder, arguments: &arguments, input: &self.values.text, offline: false, timeout: self.timeout };
        // A `lookup` that is refused or gets no answer is not the chart's fault.
        HELM.run(run).await.map_err(|problem| {
            Problem::new(gateway.and_then(|gateway| gateway.trouble()).unwrap_or(problem.reason), problem.message)
        })?;
        CHARTS.run(move |_| HelmOutput::survey(output)).await?
    }

    fn compare(&self, running: &HelmRelease) -> Predecessor {
        let chart = &running.chart.metadata;
        let is_same = running.is_deployed()
            && chart.name == self.source.chart
            && version::is_same(&chart.version, &self.source.version)
            && running.values().is_ok_and(|values| Digest::of(&values) == self.values.digest);
        if is_same { Predecessor::Same } else { Predecessor::Other }
    }
}
