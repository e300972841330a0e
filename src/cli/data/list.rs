//! `windlass snapshots`: the snapshots in the hub and in its members, also of installations that are gone.

use crate::{
    api::{self, MemberCluster},
    cli::{
        shell::{Access, Format, access, completion, layout, output},
        subject::Subject,
    },
    cluster::Client,
    manifest::Json,
    problem::{Problem, Result},
    runtime::concurrently,
    snapshot::shelf::{self, Shelf, Stored},
};
use serde_json::{Value, json};
use std::time::Duration;

const MEMBER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only those of this installation, or of this fleet's installations
    #[arg(add = completion::installations_and_fleets())]
    name: Option<String>,
    #[command(flatten)]
    access: Access,
    /// The form of the output
    ///
    /// The JSON is {snapshots: [{id, installation, time, cause, version, objects}]}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

pub async fn run(args: ListArgs) -> Result<()> {
    let hub = &args.access.client()?;
    let (mut names, mut members) = (None, access::list::<MemberCluster>(hub).await?);
    if let Some(name) = &args.name {
        // It may be a fleet that is gone.
        let bare = name.rsplit('/').next().unwrap_or_default();
        let children =
            members.iter().map(|member| api::names::fit(&format!("{bare}-{}", member["metadata"]["name"].text())));
        names = Some(Vec::from_iter(children.chain([bare.to_owned()])));
        if let Ok(subject) = Subject::find(hub, name).await {
            let installations = subject.installations().await?;
            if !subject.is_fleet() {
                members.retain(|member| member["metadata"]["name"] == subject.spec()["cluster"]);
            }
            names = Some(installations.into_iter().map(|installation| installation.name).collect());
        }
    }
    let mut all = Shelf { client: hub.clone(), namespace: args.access.namespace.clone() }.list().await?;
    let lists = concurrently(members.iter().map(|member| of_member(&args.access, hub, member)).collect()).await;
    for (member, listed) in members.iter().zip(lists) {
        match listed {
            Ok(listed) => all.extend(listed),
            Err(problem) => {
                output::warn(&format!("those in {} are not listed: {problem}", member["metadata"]["name"].text()))
            }
        }
    }
    all.retain(|stored| names.as_ref().is_none_or(|names| names.contains(&stored.header.installation)));
    // One cluster may be known under several names.
    all.sort_by(|a, b| a.secret.cmp(&b.secret));
    all.dedup();
    show(&shelf::whole(&all), args.output)
}

async fn of_member(access: &Access, hub: &Client, member: &Value) -> Result<Vec<Stored>> {
    let client = access.member(hub, &access::decode(member.clone())?).await?;
    let shelf = Shelf { client, namespace: access.namespace.clone() };
    let listed = tokio::time::timeout(MEMBER_PATIENCE, shelf.list()).await;
    Ok(listed.map_err(|_| Problem::unavailable("its API server does not answer"))??)
}

fn show(all: &[&Stored], format: Format) -> Result<()> {
    if format == Format::Json {
        let described = all.iter().map(|stored @ Stored { header, .. }| {
            json!({
                "id": stored.id(), "installation": header.installation, "time": header.time, "cause": header.cause,
                "objects": header.objects, "version": header.version,
            })
        });
        return output::json(&json!({"snapshots": Vec::from_iter(described)}));
    }
    if all.is_empty() {
        output::tell("No snapshots found.");
        return Ok(());
    }
    let rows = all.iter().map(|stored @ Stored { header, .. }| {
        let version = header.version.clone().unwrap_or_default();
        [
            stored.id(),
            header.installation.clone(),
            header.time.to_string(),
            header.cause.to_string(),
            version,
            header.objects.to_string(),
        ]
    });
    output::show(&layout::table(["ID", "INSTALLATION", "TIME", "CAUSE", "VERSION", "OBJECTS"], rows))
}
