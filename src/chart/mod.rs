//! Turning a Helm chart into release files. The real `helm` program renders it, and is given nothing to do harm with.
//!
//! - `values` merges the values, and `archive` checks and repacks the chart.
//! - `helm` runs the program, which reads the cluster through `gateway`.
//! - `release` reads what Helm has stored of a release that is taken over.

mod archive;
pub mod assignment;
mod gateway;
mod helm;
mod output;
pub mod release;
mod schema;
pub mod values;

pub use values::Values;

use crate::{
    api::{HelmSource, InstallationSpec},
    blocking::Threads,
    cluster::Client,
    manifest::{Chart, ChartRelease, Digest, Predecessor, files::File},
    problem::{Problem, Result, clip},
    program::{self, TURNS, no_folder},
    secrets::Secrets,
    source::{Fetched, Fetcher},
    version,
};
use archive::OwnCrd;
use gateway::Gateway;
use output::HelmOutput;
use release::{HelmRelease, Reach};
use std::{path::Path, time::Duration};

static THREADS: Threads = Threads::new(2);

/// All but the archive that decides what a chart renders to.
pub struct Inputs {
    source: HelmSource,
    release: String,
    namespace: String,
    pub values: Values,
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
        let Some(source) = spec.helm() else { return Ok(None) };
        let values = Values::gather(source, fetcher).await?;
        let release = source.release_name.clone().unwrap_or_else(|| name.into());
        fetched.chart()?.file_digests.push(Digest::of(&(&release, values.digest)));
        let source = HelmSource { values: None, ..source.clone() };
        Ok(Some(Self { source, release, namespace: spec.namespace.clone(), values }))
    }

    /// Replaces the chart's archive in `fetched` with the files that it renders to. Without a target, `lookup` finds nothing.
    pub async fn render(
        &self,
        fetched: &mut Fetched,
        target: Option<RenderTarget>,
        timeout: Duration,
    ) -> Result<Chart> {
        let secrets = Secrets::default();
        secrets.learn(&self.values.secrets);
        let subject = format!("chart {} {}", self.source.chart, self.source.version);
        let chart = self.try_render(fetched, target, timeout).await.map_err(|problem| {
            Problem::new(problem.reason, clip(&secrets.hide(&problem.message), 4000)).about(subject)
        })?;
        let release = Some(ChartRelease { name: self.source.chart.clone(), version: self.source.version.clone() });
        Ok(Chart { release, notes: secrets.hide(&chart.notes), secrets: self.values.secrets.clone(), ..chart })
    }

    async fn try_render(
        &self,
        fetched: &mut Fetched,
        target: Option<RenderTarget>,
        timeout: Duration,
    ) -> Result<Chart> {
        // A turn also pays for the memory that preparing the chart takes, since `helm` does not run meanwhile.
        let turn = TURNS.acquire().await;
        let folder = program::folder("chart")?;
        let bytes = fetched.chart()?.files.pop().map(|archive| archive.bytes).unwrap_or_default();
        let (path, checks_schema) = (folder.path().join(helm::ARCHIVE), !self.source.skip_schema_validation);
        let mut own_crds = THREADS.run(move |_| archive::repack(&bytes, &path, checks_schema)).await??;
        let running = match &target {
            Some(RenderTarget { client, history: History::Adopted(reach) }) => {
                HelmRelease::find(client, &self.namespace, &self.release, *reach).await?
            }
            _ => None,
        };
        let is_upgrade = running.is_some() || target.as_ref().is_some_and(|target| target.history == History::Applied);
        let client = target.as_ref().map(|target| &target.client);
        let mut output = self.template(folder.path(), client, &own_crds, is_upgrade, timeout).await?;
        // Only Helm knows which subcharts the values turn off. Their CRDs must not have been among the capabilities.
        let promised = own_crds.len();
        own_crds.retain(|crd| output.has_crd_file(crd.file));
        if own_crds.len() < promised {
            output = self.template(folder.path(), client, &own_crds, is_upgrade, timeout).await?;
        }
        let predecessor = running.as_ref().map(|running| self.compare(running));
        if let Some(running) = running.filter(|_| predecessor == Some(Predecessor::Same)) {
            output.replace_templates(&running.into_manifest())?;
        }
        drop(turn);
        fetched.make_room(output.size()).await;
        let (files, notes): (Vec<File>, String) =
            THREADS.run(move |_| output.read().inspect(|_| drop(folder))).await??;
        fetched.chart()?.files = files;
        let crds = own_crds.into_iter().map(|crd| crd.name).collect();
        Ok(Chart { notes, crds, predecessor, ..Chart::default() })
    }

    async fn template(
        &self,
        folder: &Path,
        client: Option<&Client>,
        own_crds: &[OwnCrd],
        is_upgrade: bool,
        timeout: Duration,
    ) -> Result<HelmOutput> {
        let mut arguments = vec![format!("--namespace={}", self.namespace), format!("--is-upgrade={is_upgrade}")];
        arguments.push(format!("--skip-schema-validation={}", self.source.skip_schema_validation));
        let gateway = match client {
            Some(client) => Some(Gateway::open(client.clone(), own_crds.to_vec()).await?),
            None => None,
        };
        match &gateway {
            Some(gateway) => {
                std::fs::write(folder.join("kubeconfig"), gateway.kubeconfig()).map_err(no_folder)?;
                arguments.extend(["--dry-run=server".into(), "--kubeconfig=kubeconfig".into()]);
            }
            None => arguments
                .extend(own_crds.iter().flat_map(OwnCrd::capabilities).map(|api| format!("--api-versions={api}"))),
        }
        let ran = helm::template(folder, &self.release, &arguments, &self.values.text, timeout).await;
        // A `lookup` that is refused or gets no answer is not the chart's fault.
        ran.map_err(|problem| {
            Problem::new(gateway.and_then(|gateway| gateway.trouble()).unwrap_or(problem.reason), problem.message)
        })?;
        let rendered = folder.join(helm::OUTPUT);
        THREADS.run(move |_| HelmOutput::survey(rendered)).await?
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
