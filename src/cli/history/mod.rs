//! `windlass history`: who changed what, and how a stored revision differs from the one that runs.

mod compare;
mod stored;

use super::{
    plan::{Length, show::changes},
    shell::{Format, layout, output, progress},
    subject::{NameArgs, Subject},
};
use crate::{
    api::{Outcome, PastRevision},
    apply::diff::FieldChange,
    manifest::Json,
    problem::Result,
    resources::Meta,
};
use serde_json::json;

/// A short history has so many changed values for each revision.
const VALUES: usize = 8;

#[derive(clap::Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    named: NameArgs,
    /// Show what has changed from this stored revision, or the one that starts so, to the one that runs; not for a fleet
    #[arg(long, value_name = "REVISION")]
    diff: Option<String>,
    /// Show every change, and values of up to 1 KiB in full
    #[arg(long, short)]
    verbose: bool,
    /// The form of the output
    ///
    /// The JSON is {history}, as in status, each entry with its changed values: [{path, old, new}]. With --diff it is {from, to, values, steps, permissions}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

pub async fn run(args: HistoryArgs) -> Result<()> {
    let ((subject, name), access, length) = (args.named.find().await?, &args.named.access, Length::of(args.verbose));
    let history = subject.history()?;
    if let Some(prefix) = &args.diff {
        return compare::show(&subject, &access.namespace, subject.stored(&history, prefix)?, args.output, length)
            .await;
    }
    let values =
        progress::during("reading the revisions", stored::value_changes(&subject, &access.namespace, &history));
    let values = values.await.unwrap_or_else(|problem| {
        output::warn(&format!("the changed values cannot be shown: {problem}"));
        vec![Vec::new(); history.len()]
    });
    if args.output == Format::Json {
        let mut entries = json!(history);
        entries.items_mut("").iter_mut().zip(values).for_each(|(entry, values)| entry["values"] = json!(values));
        return output::json(&json!({"history": entries}));
    }
    if history.is_empty() {
        output::tell(&format!("{name} has no {} yet; see `windlass status {name}`.", subject.terms().0));
        return Ok(());
    }
    output::show(&text(&subject, &history, &values, length))
}

fn text(subject: &Subject, history: &[PastRevision], values: &[Vec<FieldChange>], length: Length) -> String {
    let head = [&subject.terms().0.to_uppercase(), "VERSION", "STARTED", "STATE", "CHANGED BY"].map(String::from);
    let rows = history.iter().map(|past| {
        let version = past.version.clone().unwrap_or("-".into());
        vec![
            format!("{:.10}", past.revision),
            version,
            past.started_at.0.to_string(),
            state(subject, past),
            author(subject, past),
        ]
    });
    let mut lines = layout::columns(layout::width(), [head.into()].into_iter().chain(rows));
    let most = if length == Length::Short { VALUES } else { usize::MAX };
    for (line, values) in lines.iter_mut().skip(1).zip(values) {
        let values = changes::of_values(values, length);
        line.extend(values.iter().take(most).cloned());
        if values.len() > most {
            *line += &format!("  ... and {} more, which --verbose shows\n", values.len() - most);
        }
    }
    not_begun(subject).unwrap_or_default() + &lines.concat()
}

/// The history has only what has begun, and the reader may be looking for the latest change.
fn not_begun(subject: &Subject) -> Option<String> {
    let (status, name) = (&subject.object["status"], &subject.name);
    let revision = subject.unbegun_revision()?;
    let version = status["attemptedVersion"].as_str().map(|version| format!(" ({version})")).unwrap_or_default();
    let line = format!("Revision {revision:.10}{version} has not begun; `windlass status {name}` says why.");
    Some(layout::printable(&line) + "\n\n")
}

fn state(subject: &Subject, past: &PastRevision) -> String {
    let (status, (noun, _)) = (&subject.object["status"], subject.terms());
    let is_current = if subject.is_fleet() { &status[noun] } else { &status["history"][0][noun] } == &past.revision;
    let state = match past.outcome {
        Outcome::RolledBack => "Rolled back",
        Outcome::Applied if is_current => "Running",
        Outcome::Applied => "Applied",
        Outcome::Started if !is_current => "Unfinished",
        Outcome::Started if status["phase"] == "Failed" => "Failing",
        Outcome::Started => "Rolling out",
    };
    if is_pinned(subject, past) { format!("{state}, pinned") } else { state.into() }
}

fn is_pinned(subject: &Subject, past: &PastRevision) -> bool {
    subject.spec()[subject.terms().1].as_str().is_some_and(|pin| !pin.is_empty() && past.revision.starts_with(pin))
}

fn author(subject: &Subject, past: &PastRevision) -> String {
    let mut text = past.changed_by.clone().unwrap_or("unknown".into());
    text.extend(past.via.as_ref().map(|via| format!(" ({via})")));
    text.extend(past.forced_by.as_ref().map(|manager| format!(", forced by {manager}")));
    // A fleet's rollback makes no entry of its own.
    let pinner = Meta::of(&subject.object).pinner.filter(|_| subject.is_fleet() && is_pinned(subject, past));
    text.extend(pinner.map(|manager| format!(", pinned by {manager}")));
    text
}
