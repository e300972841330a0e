//! The chart and the values that the running revision was made from.

use super::{
    basis::Basis,
    read_once,
    request::{Request, load},
    versions::ranges,
};
use crate::{
    chart::{Inputs, archive::Archive},
    install::installation::Installation,
    manifest::{Revision, text::json_text},
    memory::Reserved,
    problem::{Problem, Result},
    render,
    source::Origin,
    store::Inventory,
};
use serde_json::Value;

pub struct RunningChart {
    pub revision: Reserved<Revision>,
    pub archive: Archive,
    pub values: Value,
}

impl RunningChart {
    /// Values are not stored, so this fails unless the spec still gives the revision that runs.
    pub async fn of(installation: &Installation, inventory: &Inventory) -> Result<Self> {
        let Installation { name, summary, view, .. } = installation;
        let unsettled = |why: &str| Problem::invalid(format!("{name} {why}; `windlass status {name}` tells more"));
        let running = inventory.revision().filter(|_| inventory.is_complete());
        let running = running.ok_or_else(|| unsettled("has no revision that is rolled out in full"))?;
        ranges::await_versions(installation, inventory).await?;
        let request = Request::unpinned(installation, inventory).await?;
        let (entries, origins) = request.origins(installation, inventory.resolved.as_ref()).await?;
        let fetcher = view.fetcher().with_release(summary.release());
        let (mut fetched, _) =
            read_once::fetch(installation, &fetcher, &entries, &origins, &Basis::of(inventory)).await?;
        let mut spec = view.installations().whole_spec(name, summary).await?;
        origins.iter().filter_map(Origin::version).for_each(|version| spec.set_chart_version(&version));
        let inputs = Inputs::gather(name, &spec, &fetcher, &mut fetched).await?;
        let inputs = inputs.filter(|_| render::revision_id(&spec, &fetched) == running);
        let inputs =
            inputs.ok_or_else(|| unsettled("runs another revision than its spec gives; first approve the upgrade, lift the pin, or put the running values into the spec"))?;
        let archive = Archive::open(fetched.chart()?.files.first().map_or(&[], |file| &file.bytes))?;
        drop(fetched);
        Ok(Self {
            revision: load(installation, running).await?,
            archive,
            values: json_text::parse(&inputs.values.given.file)?,
        })
    }
}
