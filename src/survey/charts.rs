//! What only a chart's repository can tell: newer versions, and what Helm's record lacks.

use super::{
    Surveyor,
    operator::{Operator, Origin, Reason},
};
use crate::{
    install::ranges,
    installer::{WantedChart, argocd, flux, repositories::Repositories},
    manifest::{Json, kinds::crd::Crd},
    problem::Result,
};
use futures::future::join_all;

impl Surveyor<'_> {
    /// All are asked at once, so that a silent repository holds up no other.
    pub(super) async fn ask_repositories(&self, operators: &mut [Operator]) {
        let charts = operators.iter().filter_map(|operator| operator.chart.clone()).collect();
        let repositories = &Repositories::new(self.hints, self.plain_http, charts);
        let ask = async |operator: &mut Operator| {
            if let Err(problem) = self.ask(repositories, operator).await {
                operator.unknown.push(format!("the latest version: {problem}"));
            }
        };
        join_all(operators.iter_mut().map(ask)).await;
    }

    async fn ask(&self, repositories: &Repositories, operator: &mut Operator) -> Result<()> {
        let mut chart = match (&operator.origin, operator.chart.as_ref().zip(operator.version.as_ref())) {
            (Origin::Helm(_), Some((chart, version))) => repositories.find(self.fetcher, chart, version).await?,
            (Origin::Flux(_, object), _) => flux::chart_of(&self.inputs(), object).await?,
            (Origin::ArgoCd(object), _) if argocd::has_chart(object) => {
                argocd::chart_of(&self.inputs(), object).await?
            }
            _ => match operator.source.take() {
                Some(chart) => chart,
                None => return Ok(()),
            },
        };
        operator.chart.get_or_insert_with(|| chart.source.chart.clone());
        // The source may already lead to a version that is not installed yet.
        if let Some(version) = &operator.version {
            chart = WantedChart { digest: None, is_tag: false, ..chart };
            chart.source.version.clone_from(version);
        }
        let listed = repositories.versions(self.fetcher, operator.source.insert(chart)).await?;
        operator.latest = ranges::newer(&listed, None);
        if let Some((running, newer)) =
            operator.version.as_ref().zip(ranges::newer(&listed, operator.version.as_deref()))
        {
            operator.find(Reason::Outdated, format!("its repository has {newer}, and {running} runs"));
        }
        Ok(())
    }

    /// Fetches the charts whose subcharts' CRDs, or whose `kubeVersion`, no record has.
    pub(super) async fn read_archives(&self, operators: &mut [Operator]) {
        let read = async |operator: &mut Operator| {
            let has_crds = !operator.traits.unchecked_crds.is_empty();
            if let Err(why) = self.read_archive(operator).await
                && has_crds
            {
                operator.unknown.push(format!("whether the CRDs of its subcharts are stale: {why}"));
            }
        };
        let is_due = |operator: &&mut Operator| {
            let lacks_range =
                self.kubernetes.is_some() && operator.traits.kubernetes.is_none() && operator.source.is_some();
            lacks_range || !operator.traits.unchecked_crds.is_empty() || skips_crds(operator)
        };
        self.each("Fetching charts", operators.iter_mut().filter(is_due).map(read).collect()).await;
    }

    async fn read_archive(&self, operator: &mut Operator) -> Result<(), String> {
        let chart = operator.source.as_ref().filter(|_| operator.latest.is_some() && operator.version.is_some());
        let archive =
            chart.ok_or("that takes its repository")?.archive(self.fetcher).await.map_err(|why| why.message)?;
        operator.traits.kubernetes.get_or_insert_with(|| archive.description()["kubeVersion"].text().into());
        let mut copies = Vec::new();
        archive.each_crd(&mut |copy| {
            let is_due = skips_crds(operator) || operator.traits.unchecked_crds.contains(Crd(&copy).name());
            copies.extend(is_due.then(|| copy.to_string()));
        });
        drop(archive);
        self.compare_crds(operator, copies).await;
        Ok(())
    }
}

/// Argo CD upgrades a `crds` folder, unless it is told to leave that out.
fn skips_crds(operator: &Operator) -> bool {
    matches!(operator.origin, Origin::ArgoCd(_)) && operator.source.as_ref().is_some_and(|chart| chart.skips_crds)
}
