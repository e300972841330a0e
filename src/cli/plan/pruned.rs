//! `--prune`: the installations that a GitOps tool would delete, since the input lacks them.

use crate::{
    api::{ControllerInstallation, FleetInstallation, names},
    cli::{files::input::Declarations, shell::access},
    cluster::{Client, Detail, Path},
    manifest::{Json, Resource, marks::tracking},
    problem::{Problem, Result},
};
use serde_json::Value;

/// A fleet's installations and automatic dependencies inherit labels, and are in no input. The former go with their fleet.
pub async fn find(client: &Client, selector: &str, input: &Declarations) -> Result<Vec<Value>> {
    let matching = async |resource: Resource| {
        let listed = client.list(Path::all(&resource).with("labelSelector", selector), Detail::Metadata).await;
        let listed = listed.map_err(|error| Problem::from(error).about("--prune"))?;
        let pruned = listed.iter().filter(|object| !tracking::is_never_pruned(&object["metadata"]));
        Result::<_>::Ok(Vec::from_iter(pruned.map(|object| object["metadata"]["name"].text().to_owned())))
    };
    let mut single = matching(Resource::of::<ControllerInstallation>()).await?;
    single.retain(|name| input.installations.iter().all(|declared| declared.name != *name));
    let mut fleets = matching(Resource::of::<FleetInstallation>()).await?;
    fleets.retain(|name| input.fleets.iter().all(|declared| declared.name != *name));
    let mut all = access::list::<ControllerInstallation>(client).await?;
    all.retain(|object| {
        let (name, labels) = (object["metadata"]["name"].text().into(), &object["metadata"]["labels"]);
        match labels[names::FLEET].as_str().filter(|_| object["spec"].get("cluster").is_some()) {
            Some(fleet) => fleets.contains(&fleet.into()),
            None => single.contains(&name) && labels.get(names::AUTO_INSTALLED).is_none(),
        }
    });
    Ok(all)
}
