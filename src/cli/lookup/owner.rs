//! `windlass owner`: the installations that manage an object, or the object that it was made for.

use crate::{
    api::ControllerInstallation,
    cli::shell::{Connection, Format, layout, output},
    cluster::{
        Client, Detail, Path, Seen,
        discovery::{self, Served},
    },
    manifest::{Class, Json, ObjectId, Resource},
    problem::{Problem, Result, some_of},
};
use serde_json::{Value, json};

/// ownerReferences may form a cycle.
const MAX_DEPTH: usize = 10;

#[derive(clap::Args)]
pub struct OwnerArgs {
    /// The object, as kubectl names it
    #[arg(value_name = "KIND/NAME", value_parser = reference)]
    object: (String, String),
    /// The object's namespace; by default, all are searched
    #[arg(long, short, value_parser = crate::cli::shell::access::dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
    /// The form of the output
    ///
    /// The JSON is {owners: [{installation, phase, object, through}]}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

fn reference(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty() && !name.contains('/'));
    let usage = "use KIND/NAME, such as deployment/web, and -n for its namespace";
    parts.map(|(kind, name)| (kind.into(), name.into())).ok_or_else(|| usage.into())
}

pub async fn run(args: OwnerArgs) -> Result<()> {
    let (client, (kind, name)) = (args.connection.client()?, &args.object);
    let served = discovery::resolve(&client, kind).await?;
    let served = served.ok_or_else(|| Problem::invalid(format!("the cluster has no kind {kind}")))?;
    let namespace = args.namespace.as_deref().filter(|_| served.namespaced).unwrap_or_default();
    let objects = client.list(Path::within(&served.resource, namespace).named_only(name), Detail::Metadata).await?;
    let (mut rows, mut unmanaged) = (Vec::new(), Vec::new());
    for object in objects {
        let id = id_of(&served, &object);
        let Some((managed, owners)) = managed_ancestor(&client, id.clone(), object).await? else {
            unmanaged.push(why_unmanaged(&client, &id, &served.resource).await);
            continue;
        };
        for owner in owners {
            // In a member cluster there are no installations to read.
            let live = client.get(&Path::own::<ControllerInstallation>(&owner), Detail::Full).await;
            let phase = live.ok().flatten().unwrap_or_default()["status"]["phase"].clone();
            rows.push((owner, phase, id.clone(), Some(managed.clone()).filter(|managed| *managed != id)));
        }
    }
    if rows.is_empty() {
        let missing = format!("there is no {} named {name}", served.kind);
        return Err(Problem::invalid(if unmanaged.is_empty() { missing } else { some_of(unmanaged, 10, "\n") }));
    }
    if args.output == Format::Json {
        let row = |(owner, phase, id, through)| json!({"installation": owner, "phase": phase, "object": id, "through": through});
        return output::json(&json!({"owners": Vec::from_iter(rows.into_iter().map(row))}));
    }
    let rows = rows.into_iter().map(|(owner, phase, id, through)| {
        let through = through.map(|id| id.to_string()).unwrap_or_default();
        [owner, phase.as_str().unwrap_or("Unknown").into(), id.to_string(), through]
    });
    output::show(&layout::table(["INSTALLATION", "PHASE", "OBJECT", "THROUGH"], rows))
}

fn id_of(served: &Served, object: &Value) -> ObjectId {
    let metadata = &object["metadata"];
    ObjectId::new(&served.resource.group, &served.kind, metadata["namespace"].text(), metadata["name"].text())
}

/// Labels that were copied from another object name no owner.
fn owners_of(id: &ObjectId, object: &Value) -> Vec<String> {
    let seen = Seen::of(id, object);
    let is_proven = seen.authentic || id.class() == Class::Namespace;
    seen.owners.iter().filter(|_| is_proven).map(ToString::to_string).collect()
}

/// The object itself or the nearest that it was made for, if one is managed, with its installations.
async fn managed_ancestor(
    client: &Client,
    mut id: ObjectId,
    mut object: Value,
) -> Result<Option<(ObjectId, Vec<String>)>> {
    for _ in 0..MAX_DEPTH {
        let owners = owners_of(&id, &object);
        if !owners.is_empty() {
            return Ok(Some((id, owners)));
        }
        let references = object["metadata"]["ownerReferences"].items();
        let Some(parent) = references.iter().find(|owner| owner["controller"] == true).or(references.first()) else {
            break;
        };
        let api = parent["apiVersion"].text();
        let (group, version) = api.rsplit_once('/').unwrap_or(("", api));
        let kinds = discovery::kinds(client, group, version).await?;
        let Some(served) = kinds.iter().find(|served| parent["kind"] == served.kind) else { break };
        let path =
            Path::named(&served.resource, if served.namespaced { &id.namespace } else { "" }, parent["name"].text());
        let found = client.get(&path, Detail::Metadata).await?;
        let Some(found) = found.filter(|found| found["metadata"]["uid"] == parent["uid"]) else { break };
        (id, object) = (id_of(served, &found), found);
    }
    Ok(None)
}

async fn why_unmanaged(client: &Client, id: &ObjectId, resource: &Resource) -> String {
    let crd = ObjectId::crd(&resource.to_string());
    let live = client.get(&Path::of(&Resource::crds(), &crd), Detail::Metadata).await.ok().flatten();
    match live.map(|live| owners_of(&crd, &live)).filter(|owners| !owners.is_empty()) {
        Some(owners) => format!("no installation manages {id}; its CRD belongs to {}", owners.join(", ")),
        None => format!("no installation manages {id}"),
    }
}
