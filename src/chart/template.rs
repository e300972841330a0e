//! One run of `helm template`.

use super::{
    RenderTarget, Sight,
    answers::Answers,
    archive::OwnCrd,
    gateway::{Gateway, Lens, Sightings},
    output::HelmOutput,
    values::{Given, Values},
};
use crate::{
    blocking::CHARTS,
    manifest::HelmMarks,
    problem::{Problem, Result},
    program::{HELM, Run, no_folder},
};
use std::{path::Path, sync::Arc, time::Duration};

/// In the folder that `helm` runs in.
pub const ARCHIVE: &str = "chart.tgz";

#[derive(Clone)]
pub struct Template<'t> {
    pub release: &'t HelmMarks,
    /// `values` is one form of these.
    pub all_values: &'t Values,
    pub timeout: Duration,
    pub folder: &'t Path,
    /// Without one, `lookup` finds nothing.
    pub target: Option<&'t RenderTarget>,
    pub answers: Option<Arc<Answers>>,
    pub own_crds: &'t [OwnCrd],
    pub is_upgrade: bool,
    pub values: &'t Given,
    pub checks_schema: bool,
    pub lens: Lens,
}

impl Template<'_> {
    /// Renders into the subfolder `name`. Helm reads its values before it opens the chart, so its limits hold by then.
    pub async fn run(&self, name: &str) -> (Result<HelmOutput>, Sightings) {
        let gateway = match self.target.zip(self.answers.clone()) {
            None | Some((RenderTarget { sight: Sight::Apis { .. }, .. }, _)) => Ok(None),
            Some((target, answers)) => {
                let kubeconfig = self.folder.join("kubeconfig");
                Gateway::open(
                    answers,
                    target.owner_label.clone(),
                    self.release.clone(),
                    if target.sight == Sight::WithOwnCrds { self.own_crds.to_vec() } else { Vec::new() },
                    self.lens.clone(),
                    &kubeconfig,
                )
                .await
                .map(Some)
            }
        };
        match gateway {
            Ok(gateway) => (
                self.through(gateway.as_ref(), name).await,
                gateway.map(|gateway| gateway.sightings()).unwrap_or_default(),
            ),
            Err(problem) => (Err(problem), Sightings::default()),
        }
    }

    async fn through(&self, gateway: Option<&Gateway>, name: &str) -> Result<HelmOutput> {
        let Self { release, timeout, folder, is_upgrade, values, checks_schema, .. } = *self;
        let output = folder.join(name);
        if output.exists() {
            std::fs::remove_dir_all(&output).map_err(no_folder)?;
        }
        std::fs::create_dir(&output).map_err(no_folder)?;
        let mut flags = vec![format!("--namespace={}", release.namespace), format!("--is-upgrade={is_upgrade}")];
        flags.push(format!("--skip-schema-validation={}", !checks_schema));
        let api_flag = |api: String| format!("--api-versions={api}");
        match self.target.map(|target| &target.sight) {
            Some(Sight::Apis { kubernetes, apis }) => {
                flags.extend(apis.iter().cloned().map(api_flag).chain([format!("--kube-version={kubernetes}")]))
            }
            Some(_) => flags.extend(["--dry-run=server".into(), "--kubeconfig=kubeconfig".into()]),
            None => flags.extend(self.own_crds.iter().flat_map(OwnCrd::capabilities).map(api_flag)),
        }
        // With an output folder, Helm also skips its checks of the objects against the cluster, which are the plan's job.
        let mut arguments = vec!["template", "--include-crds", "--values=-", "--output-dir", name];
        arguments.extend(flags.iter().chain(&values.flags).map(String::as_str).chain(["--", &release.name, ARCHIVE]));
        // It reads the cluster through the gateway.
        let run = Run { folder, arguments: &arguments, input: &values.file, offline: false, timeout };
        // A `lookup` that is refused or gets no answer is not the chart's fault.
        let blame = |problem: Problem| {
            Problem::new(gateway.and_then(Gateway::trouble).unwrap_or(problem.reason), problem.message)
        };
        let report = HELM.run(run).await.map_err(blame)?;
        CHARTS.run(move |_| HelmOutput::survey(output, &report)).await?
    }
}
