//! The notes of an installation's chart. They can hold generated passwords, so they are kept in its stored revision.

use crate::{
    api::ControllerInstallation,
    cli::shell::{access, output},
    cluster::Client,
    problem::{Problem, Result},
    secrets::Secrets,
    store,
};

pub(super) async fn show(client: &Client, namespace: &str, name: &str) -> Result<()> {
    let status = access::get::<ControllerInstallation>(client, name).await?.status.unwrap_or_default();
    let latest = status.history.first().and_then(|past| past.revision.parse().ok());
    let id = latest.ok_or_else(|| Problem::invalid(format!("{name} has no revision yet")))?;
    let revision = store::fetch_revision(client, namespace, name, id).await?;
    let revision =
        revision.ok_or_else(|| Problem::invalid(format!("revision {id} is not stored in namespace {namespace}")))?;
    let notes = &revision.chart.as_ref().ok_or_else(|| Problem::invalid(format!("{name} has no chart")))?.notes;
    let (secrets, inventory) = (Secrets::default(), store::fetch_inventory(client, namespace, name).await?);
    secrets.learn(inventory.unwrap_or_default().all_secrets());
    let notes = secrets.hide(notes);
    if notes.is_empty() {
        output::tell("Its chart has no notes.");
        return Ok(());
    }
    output::print(&(notes.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "") + "\n"))
}
