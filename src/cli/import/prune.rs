//! `windlass prune`: deleting the ConfigMaps of earlier imports. A stored revision holds its objects itself, and needs none.

use super::is_imported;
use crate::{
    api::{Catalog, ControllerInstallation, FleetInstallation, names},
    cli::shell::{Access, access, completion, output},
    cluster::{Detail, Path, with_uid},
    manifest::{Json, Resource, version_of},
    problem::Result,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use std::collections::HashSet;

/// An apply creates the ConfigMaps before the spec that names them.
const APPLY_MAY_TAKE: SignedDuration = SignedDuration::from_mins(10);

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Only those that were imported under this name
    #[arg(value_parser = access::dns_label, add = completion::installations_and_fleets())]
    name: Option<String>,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: PruneArgs) -> Result<()> {
    let (client, namespace, resource) = (args.access.client()?, &args.access.namespace, Resource::core("configmaps"));
    let selector =
        args.name.as_ref().map_or(names::INSTALLATION.into(), |name| format!("{}={name}", names::INSTALLATION));
    let mut imported =
        client.list(Path::within(&resource, namespace).with("labelSelector", &selector), Detail::Metadata).await?;
    imported.retain(|config_map| is_imported(name_of(config_map), importer_of(config_map)));
    let (installations, fleets, catalogs) = tokio::try_join!(
        access::list::<ControllerInstallation>(&client),
        access::list::<FleetInstallation>(&client),
        access::list::<Catalog>(&client),
    )?;
    let mut named = HashSet::new();
    for resource in installations.iter().chain(&fleets).chain(&catalogs) {
        collect_names(&resource["spec"], &mut named);
    }
    let (in_use, unused): (Vec<&Value>, Vec<&Value>) =
        imported.iter().partition(|config_map| named.contains(name_of(config_map)));
    let (recent, due): (Vec<&Value>, Vec<&Value>) =
        unused.into_iter().partition(|config_map| may_be_on_its_way(config_map, &in_use, Timestamp::now()));
    for name in recent.into_iter().map(name_of) {
        output::tell(&format!("{name} stays for now: it is new, and its spec may be about to be applied"));
    }
    if due.is_empty() {
        output::tell(&format!("Namespace {namespace} has no ConfigMap of an earlier import to delete."));
        return Ok(());
    }
    output::print(&String::from_iter(due.iter().map(|config_map| format!("configmap/{}\n", name_of(config_map)))))?;
    if args.dry_run {
        return Ok(());
    }
    output::confirm(&format!("Delete these {} ConfigMaps?", due.len()), args.yes)?;
    for config_map in &due {
        let uid = config_map["metadata"]["uid"].text();
        client.delete(&Path::named(&resource, namespace, name_of(config_map)), with_uid(uid)).await?;
    }
    output::tell(&format!("Deleted {} ConfigMaps.", due.len()));
    Ok(())
}

fn name_of(config_map: &Value) -> &str {
    config_map["metadata"]["name"].text()
}

fn importer_of(config_map: &Value) -> &str {
    config_map["metadata"]["labels"][names::INSTALLATION].text()
}

/// Every ConfigMap that a spec names, in whatever field.
fn collect_names<'v>(spec: &'v Value, names: &mut HashSet<&'v str>) {
    names.extend(spec["configMap"]["name"].as_str());
    spec.items().iter().chain(spec.fields().map(|(_, child)| child)).for_each(|child| collect_names(child, names));
}

fn may_be_on_its_way(config_map: &Value, in_use: &[&Value], now: Timestamp) -> bool {
    let created = config_map["metadata"]["creationTimestamp"].text().parse().unwrap_or(now);
    let succeeds =
        |used: &&Value| importer_of(used) == importer_of(config_map) && version_of(used) > version_of(config_map);
    now.duration_since(created) < APPLY_MAY_TAKE && !in_use.iter().any(succeeds)
}
