//! `windlass prune`: deleting the ConfigMaps and Secrets of earlier imports. A stored revision holds its objects itself, and needs none.

use super::holders::is_imported;
use crate::{
    api::{Catalog, ControllerInstallation, FleetInstallation, names},
    cli::shell::{Access, access, completion, output},
    cluster::{Detail, Path, with_uid},
    manifest::{Json, Resource, version_of},
    problem::Result,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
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
    let (client, namespace) = (args.access.client()?, &args.access.namespace);
    let selector =
        args.name.as_ref().map_or(names::INSTALLATION.into(), |name| format!("{}={name}", names::INSTALLATION));
    let mut imported = Vec::new();
    for kind in ["configmap", "secret"] {
        let listed =
            client.list(collection(kind, namespace).with("labelSelector", &selector), Detail::Metadata).await?;
        imported.extend(listed.into_iter().map(|holder| json!({"kind": kind, "metadata": holder["metadata"]})));
    }
    imported.retain(|holder| is_imported(name_of(holder), importer_of(holder)));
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
        imported.iter().partition(|holder| named.contains(name_of(holder)));
    let (recent, due): (Vec<&Value>, Vec<&Value>) =
        unused.into_iter().partition(|holder| may_be_on_its_way(holder, &in_use, Timestamp::now()));
    for name in recent.into_iter().map(name_of) {
        output::tell(&format!("{name} stays for now: it is new, and its spec may be about to be applied"));
    }
    if due.is_empty() {
        output::tell(&format!("Namespace {namespace} has nothing of an earlier import to delete."));
        return Ok(());
    }
    output::print(&String::from_iter(
        due.iter().map(|holder| format!("{}/{}\n", holder["kind"].text(), name_of(holder))),
    ))?;
    if args.dry_run {
        return Ok(());
    }
    output::confirm(&format!("Delete {}?", output::objects(due.len())), "deleted", args.yes)?;
    for holder in &due {
        let uid = holder["metadata"]["uid"].text();
        client.delete(&collection(holder["kind"].text(), namespace).then(name_of(holder)), with_uid(uid)).await?;
    }
    output::tell(&format!("Deleted {}.", output::objects(due.len())));
    Ok(())
}

fn collection(kind: &str, namespace: &str) -> Path {
    Path::within(&Resource::core(&format!("{kind}s")), namespace)
}

fn name_of(holder: &Value) -> &str {
    holder["metadata"]["name"].text()
}

fn importer_of(holder: &Value) -> &str {
    holder["metadata"]["labels"][names::INSTALLATION].text()
}

/// Every ConfigMap and Secret that a spec names, in whatever field.
fn collect_names<'v>(spec: &'v Value, names: &mut HashSet<&'v str>) {
    names.extend(["configMap", "secret"].iter().filter_map(|key| spec[key]["name"].as_str()));
    spec.items().iter().chain(spec.fields().map(|(_, child)| child)).for_each(|child| collect_names(child, names));
}

fn may_be_on_its_way(holder: &Value, in_use: &[&Value], now: Timestamp) -> bool {
    let created = holder["metadata"]["creationTimestamp"].text().parse().unwrap_or(now);
    let succeeds = |used: &&Value| importer_of(used) == importer_of(holder) && version_of(used) > version_of(holder);
    now.duration_since(created) < APPLY_MAY_TAKE && !in_use.iter().any(succeeds)
}
