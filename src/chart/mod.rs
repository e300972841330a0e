//! Turning a Helm chart into release files. The real `helm` program renders it, and is given nothing to do harm with.
//!
//! - `values` merges the values, and `archive` checks and repacks the chart.
//! - The program reads the cluster through `gateway`, and `output` reads what it has written.
//! - `twins` renders it again, to learn what it makes up and which fields depend on secrets.
//! - `answers` has what the cluster told it, and `reuse` hands a render on to the clusters that would tell it the same.
//! - `unknown_values` finds the values that it would ignore.
//! - `record` reads what Helm has stored of a release, and writes that for one that goes back to Helm.

mod answers;
pub mod archive;
mod comparison;
mod gateway;
mod output;
pub mod record;
mod reuse;
mod schema;
mod sight;
mod target;
mod template;
mod twins;
mod unknown_values;
pub mod values;

pub use sight::Sight;
pub use target::{History, RenderTarget};
pub use values::Values;

use crate::{
    api::{HelmSource, InstallationSpec},
    blocking::CHARTS,
    cluster::discovery,
    made_up::trace,
    manifest::{Chart, ChartRelease, Digest, HelmMarks, Predecessor, text::json_text},
    memory,
    problem::{Problem, Result, clip},
    program::{Folder, Task},
    secrets::Secrets,
    source::{Fetched, Fetcher},
};
use answers::Answers;
use gateway::Lens;
use record::HelmRecord;
use reuse::{Rendered, Search};
use std::{sync::Arc, time::Duration};
use template::{ARCHIVE, Template};
use twins::{Learned, Twins};

/// In the folder that `helm` runs in.
const OUTPUT: &str = "rendered";

/// All but the archive that decides what a chart renders to.
pub struct Inputs {
    source: HelmSource,
    release: HelmMarks,
    pub values: Values,
    timeout: Duration,
    /// Takes the place of the build metadata in the chart's version.
    pub build: Option<String>,
    /// The spec has patches that must not be applied to an object twice.
    patches_once: bool,
}

/// A render that is still in its folder.
struct Written {
    folder: Folder,
    output: output::HelmOutput,
    /// Without its notes.
    chart: Chart,
    may_make_up: bool,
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
        let digests = &mut fetched.chart()?.file_digests;
        digests.push(Digest::of(&(&release, values.digest)));
        digests.extend(values.given.flags.iter().map(Digest::of));
        let source = HelmSource { values: None, ..source.clone() };
        let release = HelmMarks { name: release.into(), namespace: spec.namespace.clone() };
        let patches_once = spec.patches.iter().any(|patch| !patch.is_repeatable());
        Ok(Some(Self { source, release, values, timeout: fetcher.options.render_timeout, build: None, patches_once }))
    }

    /// Warnings for a plan, to be gathered while `fetched` still holds the archive. The render names one that is broken.
    pub fn unknown_values(&self, fetched: &mut Fetched) -> Vec<String> {
        let archive = fetched.chart().ok().and_then(|chart| archive::Archive::open(&chart.files.last()?.bytes).ok());
        let given = json_text::parse(&self.values.given.file).unwrap_or_default();
        archive.map(|archive| unknown_values::warnings(&archive, &given)).unwrap_or_default()
    }

    /// Replaces the chart's archive in `fetched` with the files that it renders to. Without a target, `lookup` finds nothing.
    pub async fn render(&self, fetched: &mut Fetched, target: Option<RenderTarget>) -> Result<Chart> {
        let secrets = Secrets::default();
        secrets.learn(&self.values.secrets);
        let subject = format!("chart {} {}", self.source.chart, self.source.version);
        let chart = self.try_render(fetched, target).await.map_err(|problem| {
            Problem::new(problem.reason, clip(&secrets.hide(&problem.message), 4000)).about(subject)
        })?;
        secrets.learn(&chart.secrets);
        Ok(Chart { notes: secrets.hide(&chart.notes), ..chart })
    }

    async fn try_render(&self, fetched: &mut Fetched, target: Option<RenderTarget>) -> Result<Chart> {
        let archive = fetched.chart()?.files.pop().map(|archive| archive.bytes).unwrap_or_default();
        let member = target.as_ref().filter(|target| target.client.is_of_member());
        let mut search = member.and_then(|target| Some(Search::new(&target.client, self.digest(&archive, target)?)));
        let turn = loop {
            if let Some(search) = &mut search
                && let Some(kept) = search.find().await
            {
                fetched.make_room(kept.size()).await;
                return Rendered::clone(&kept).put_into(fetched);
            }
            // A member that has gone silent shows it here, where no other render waits for it.
            if let Some(member) = member {
                discovery::kubernetes_version(&member.client).await?;
            }
            let turn = memory::program_turn().await;
            if !search.as_ref().is_some_and(Search::has_news) {
                break turn;
            }
        };
        let answers = target.as_ref().map(|target| Arc::new(Answers::new(target.client.clone())));
        let Written { folder, output, chart, may_make_up } =
            self.run_helm(archive, target.as_ref(), answers.clone()).await?;
        drop(turn);
        fetched.make_room(output.size()).await;
        let read = move |_| {
            let (files, chart) = (output.release_files()?, Chart { notes: output.notes()?, ..chart });
            drop(folder);
            Ok::<_, Problem>(Rendered { files, crd_files: output.crd_files(), chart })
        };
        let rendered = CHARTS.run(read).await??;
        if let Some((search, transcript)) = search.zip(answers.and_then(|answers| answers.transcript())) {
            search.offer(transcript, &rendered, may_make_up);
        }
        rendered.put_into(fetched)
    }

    /// A digest of all but the cluster's answers that decides the render. `None` if Helm's record of the release may too.
    fn digest(&self, archive: &[u8], target: &RenderTarget) -> Option<Digest> {
        let Self { source, release, values, build, .. } = self;
        let given =
            Vec::from_iter([&values.given].into_iter().chain(&values.masked).map(|given| (&given.file, &given.flags)));
        let chart = (Digest::of_bytes(archive), &source.chart, &source.version, source.skip_schema_validation, build);
        let release = (&release.name, &release.namespace, target.number, target.history == History::Applied);
        (target.sight == Sight::WithOwnCrds && !matches!(target.history, History::Adopted(_)))
            .then(|| Digest::of(&(chart, release, given, &values.secrets)))
    }

    /// The caller holds a turn. That also pays for the memory that preparing the chart takes, since `helm` does not run meanwhile.
    async fn run_helm(
        &self,
        bytes: Vec<u8>,
        target: Option<&RenderTarget>,
        answers: Option<Arc<Answers>>,
    ) -> Result<Written> {
        let folder = Folder::new(Task::Chart)?;
        let running = match target {
            Some(RenderTarget { client, history: History::Adopted(reach), .. }) => {
                HelmRecord::find(client, &self.release.namespace, &self.release.name, *reach).await?
            }
            _ => None,
        };
        let numbers = target
            .iter()
            .map(|target| target.number)
            .chain(running.iter().map(|running| running.number.saturating_add(1)));
        let mut number = numbers.max().unwrap_or(1);
        let (path, checks_schema) = (folder.path().join(ARCHIVE), !self.source.skip_schema_validation);
        let build = self.build.clone();
        let contents = CHARTS.run(move |_| archive::repack(&bytes, &path, checks_schema, number, build)).await??;
        let mut template = Template {
            release: &self.release,
            all_values: &self.values,
            timeout: self.timeout,
            folder: folder.path(),
            target,
            answers,
            own_crds: &contents.crds,
            is_upgrade: running.is_some() || target.is_some_and(|target| target.history == History::Applied),
            values: &self.values.given,
            checks_schema,
            lens: Lens::Clear,
        };
        let (mut outcome, mut sightings) = template.run(OUTPUT).await;
        // Only Helm knows which subcharts the values turn off. Their CRDs must not have been among the capabilities.
        let mut own_crds = contents.crds.clone();
        own_crds.retain(|crd| outcome.as_ref().map_or(true, |output| output.has_crd_file(crd.file)));
        if own_crds.len() < contents.crds.len() {
            template.own_crds = &own_crds;
            (outcome, sightings) = template.run(OUTPUT).await;
        }
        let twins = Twins { template: &template, sightings: &sightings };
        let mut output = match outcome {
            Ok(output) => output,
            Err(problem) => return Err(twins.complaint(problem).await),
        };
        let may_make_up = contents.may_make_up || archive::may_make_up(&self.values.given.file);
        let Learned { varying, secret_fields, mut secret_texts } =
            if target.is_some() { twins.learn(&output, may_make_up).await? } else { Learned::default() };
        secret_texts.extend(self.values.secrets.iter().cloned());
        let predecessor = running.as_ref().map(|running| self.compare(running, &contents.version));
        let helm_record = running.as_ref().map(|running| running.number);
        // What Flux has stored has been through its post-renderers, which an import has turned into those patches.
        let is_usable = |running: &HelmRecord| !(self.patches_once && running.is_of_flux());
        if let Some(running) = running.filter(|running| predecessor == Some(Predecessor::Same) && is_usable(running)) {
            number = running.number;
            output.replace_templates(&running.into_manifest())?;
        }
        let (kept, passwords) = (output.clone(), self.values.passwords.clone());
        let traced = move |_| {
            let Some((mut varying, files)) = varying else { return Ok(None) };
            comparison::fill_in(&mut varying, &files, &kept).map(|()| trace::trace(varying, &passwords))
        };
        let made_up = CHARTS.run(traced).await??;
        let (name, version) = (self.source.chart.clone(), self.source.version.clone());
        let chart = Chart {
            release: Some(ChartRelease { name, version, number }),
            crds: own_crds.iter().map(|crd| crd.name.clone()).collect(),
            secrets: secret_texts.into_iter().collect(),
            secret_fields,
            made_up,
            predecessor,
            helm_record,
            ..Chart::default()
        };
        Ok(Written { folder, output, chart, may_make_up })
    }

    /// `version` is the one in the chart's archive.
    fn compare(&self, running: &HelmRecord, version: &str) -> Predecessor {
        let chart = &running.chart.metadata;
        let is_same = running.is_deployed()
            && chart.name == self.source.chart
            && chart.has_version(version)
            && running.values().is_ok_and(|values| Digest::of(&values) == self.values.digest);
        if is_same { Predecessor::Same } else { Predecessor::Other }
    }
}
