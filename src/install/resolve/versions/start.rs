//! The version that a stepped upgrade starts from: the one that the operator runs at, whoever has installed it.

use crate::{
    api::{HelmSource, Reason, names},
    cluster::{Detail, ErrorKind, Path, Purpose},
    install::{installation::Installation, resolve::charts},
    manifest::{Json, Resource},
    problem::{Problem, Result},
    store::Inventory,
    version,
};
use serde_json::Value;

/// `None` for a first install.
pub async fn version(installation: &Installation, inventory: &Inventory, helm: &HelmSource) -> Result<Option<String>> {
    if inventory.current.is_some() {
        // A first install that has not ended may hold data all the same.
        let begun = inventory.chart_release().filter(|chart| chart.name == helm.chart && inventory.has_objects());
        return Ok(running(inventory, helm).or(begun.map(|chart| &*chart.version)).map(String::from));
    }
    // The inventory is lost, and status has the chart's version unless `spec.version` hides it.
    if let Some(applied) = inventory.applied().filter(|_| installation.spec().version.is_none()) {
        return Ok(applied.version.clone());
    }
    if let Some(former) = charts::former(installation) {
        return Ok(running(&former.inventory, helm).map(String::from));
    }
    of_cluster(installation, helm).await
}

/// The version that was last applied in full. One whose rollout has not ended counts only while it is listed.
pub fn running<'i>(inventory: &'i Inventory, helm: &HelmSource) -> Option<&'i str> {
    inventory.chart_release().filter(|chart| chart.name == helm.chart).and(inventory.applied_chart_version())
}

async fn of_cluster(installation: &Installation, helm: &HelmSource) -> Result<Option<String>> {
    let (spec, workloads) = (installation.spec(), workloads(installation).await?);
    // Helm's record tells nothing of what Windlass has done since.
    let is_signed = workloads.iter().any(|metadata| !metadata["annotations"][names::APPLIED_BY].is_null());
    let record = if spec.adopt && !is_signed { charts::helm_record(installation).await? } else { None };
    let recorded = record.map(|record| record.chart.metadata).filter(|chart| chart.name == helm.chart);
    let known = recorded.map(|chart| chart.version).or_else(|| labelled(&workloads, &helm.chart));
    if known.is_none() && (is_signed || spec.adopt && !workloads.is_empty()) {
        let way_out = "name that version without `steps` and `through` until it is Ready";
        let message = format!("chart {} runs already, but nothing tells at which version; {way_out}", helm.chart);
        return Err(Problem::new(Reason::Unresolvable, message));
    }
    Ok(known)
}

/// The metadata of those that are marked as the release's.
async fn workloads(installation: &Installation) -> Result<Vec<Value>> {
    let (spec, client) = (installation.spec(), installation.engine.identity.client(Purpose::Manage).await?);
    let (release, mut found) = (spec.release_name(&installation.name), Vec::new());
    for plural in ["deployments", "daemonsets", "statefulsets"] {
        let path = Path::within(&Resource::new("apps", "v1", plural), &spec.namespace);
        match client.list(path, Detail::Metadata).await {
            // Then the account has installed none.
            Err(error) if error.kind() == ErrorKind::Forbidden => {}
            listed => found.extend(listed?.into_iter().map(|mut workload| workload["metadata"].take())),
        }
    }
    found.retain(|metadata| metadata["annotations"]["meta.helm.sh/release-name"].as_str() == release);
    Ok(found)
}

/// The lowest version in the label that most charts give their objects.
fn labelled(workloads: &[Value], chart: &str) -> Option<String> {
    let labels = workloads.iter().flat_map(|metadata| ["helm.sh/chart", "chart"].map(|key| &metadata["labels"][key]));
    let texts = labels.filter_map(|label| Some(label.text().strip_prefix(chart)?.strip_prefix('-')?.replace('_', "+")));
    texts.filter_map(|text| Some((version::parse(&text)?, text))).min().map(|(_, text)| text)
}
