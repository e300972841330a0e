//! The notes of an installation's chart. They can hold generated passwords, so they are kept in its stored revision.

use crate::{
    cli::{shell::output, subject::Subject},
    manifest::Json,
    problem::{Problem, Result},
    secrets::Secrets,
    store,
};

pub(super) async fn show(subject: &Subject, namespace: &str) -> Result<()> {
    let Subject { client, name, object } = subject;
    if subject.is_fleet() {
        return Err(Problem::invalid(format!("{name} is a fleet; only its installations have notes")));
    }
    let inventory = subject.inventory(namespace).await?.unwrap_or_default();
    let latest = object["status"]["history"][0]["revision"].text().parse().ok();
    let id = latest.ok_or_else(|| Problem::invalid(format!("{name} has no revision yet")))?;
    let revision = store::fetch_revision(client, namespace, name, id).await?;
    let revision =
        revision.ok_or_else(|| Problem::invalid(format!("revision {id} is not stored in namespace {namespace}")))?;
    let notes = &revision.chart.as_ref().ok_or_else(|| Problem::invalid(format!("{name} has no chart")))?.notes;
    let secrets = Secrets::default();
    secrets.learn(inventory.all_secrets());
    let notes = secrets.hide(notes);
    if notes.is_empty() {
        output::tell("Its chart has no notes.");
        return Ok(());
    }
    output::print(&(notes.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "") + "\n"))
}
