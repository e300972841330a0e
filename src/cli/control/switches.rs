//! `windlass suspend`, `resume`, `unpin` and `retry`. Each changes one field or annotation, which the controller acts on.

use crate::{
    api::names,
    cli::{
        shell::output,
        subject::{NameArgs, Subject},
    },
    manifest::Json,
    problem::{Problem, Result, some_of},
};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Retry {
    #[command(flatten)]
    named: NameArgs,
    /// Also run the post hooks of the running revision again
    #[arg(long)]
    hooks: bool,
}

pub async fn suspend(named: NameArgs) -> Result<()> {
    let (subject, name) = named.find().await?;
    // On a fleet's installation, the suspension becomes its own, and outlasts the fleet's.
    let annotations = json!({names::SUSPENDED_WITH_FLEET: null});
    subject.patch(json!({"metadata": {"annotations": annotations}, "spec": {"suspend": true}})).await?;
    if subject.is_deleted() {
        output::warn(&format!("it is being uninstalled, which this does not stop; `windlass undelete {name}` does"));
    }
    output::show(&format!("{name}: suspended; nothing is upgraded or repaired until `windlass resume {name}`\n"))
}

pub async fn resume(named: NameArgs) -> Result<()> {
    let (subject, name) = named.find().await?;
    let (spec, annotations) = (subject.spec(), &subject.object["metadata"]["annotations"]);
    if let Some(fleet) = annotations[names::SUSPENDED_WITH_FLEET].as_str().filter(|_| spec["suspend"] == true) {
        return Err(Problem::invalid(format!("{name} is suspended with its fleet; run `windlass resume {fleet}`")));
    }
    let mut patch = json!({"suspend": null});
    if spec["template"]["suspend"] == true {
        patch["template"] = json!({"suspend": null});
    } else if spec["suspend"] != true {
        return output::show(&format!("{name}: not suspended\n"));
    }
    subject.edit(patch).await?;
    output::show(&format!("{name}: resumed\n"))
}

pub async fn unpin(named: NameArgs) -> Result<()> {
    let (subject, name) = named.find().await?;
    let is_pinned = |spec: &Value| !spec["pinRevision"].text().is_empty();
    let mut unpinned = Vec::new();
    let (spec, mut patch) = (subject.spec(), json!({"pinRelease": null}));
    if is_pinned(&spec["template"]) {
        patch["template"] = json!({"pinRevision": null});
    }
    if is_pinned(&spec["template"]) || !spec["pinRelease"].text().is_empty() {
        subject.edit(patch).await?;
        unpinned.push(subject.name.clone());
    }
    for installation in subject.installations().await?.into_iter().filter(|one| is_pinned(one.spec())) {
        installation.edit(json!({"pinRevision": null})).await?;
        unpinned.push(installation.name);
    }
    if unpinned.is_empty() {
        return output::show(&format!("{name}: not pinned\n"));
    }
    unpinned.iter().try_for_each(|name| output::show(&format!("{name}: unpinned; it follows its spec again\n")))
}

pub async fn retry(Retry { named, hooks }: Retry) -> Result<()> {
    let (subject, name) = named.find().await?;
    let mut due = subject.installations().await?;
    due.retain(|one| !subject.is_fleet() || hooks || one.object["status"]["phase"] != "Ready");
    let is_suspended = |one: &mut Subject| one.spec()["suspend"] == true && !one.is_deleted();
    let refusals = due.extract_if(.., is_suspended).map(|Subject { name, object, .. }| {
        let resumable = object["metadata"]["annotations"][names::SUSPENDED_WITH_FLEET].as_str().unwrap_or(&name);
        format!("{name} is suspended; run `windlass resume {resumable}` first")
    });
    let refusals = Vec::from_iter(refusals);
    if due.is_empty() && !refusals.is_empty() {
        return Err(Problem::invalid(some_of(refusals, 5, "\n")));
    }
    refusals.iter().for_each(|refusal| output::warn(refusal));
    let has_chart = |spec: &Value| spec["sources"].items().iter().any(|source| source.get("helm").is_some());
    let has_hooks = |one: &Subject| one.spec()["hooks"] == "Run" || has_chart(one.spec());
    if let Some(Subject { name, .. }) = due.iter().find(|one| hooks && !has_hooks(one)) {
        return Err(Problem::invalid(format!("{name} runs no hooks: it has no chart, and spec.hooks is not Run")));
    }
    let request = format!("{}{}", jiff::Timestamp::now(), if hooks { names::RETRY_HOOKS } else { "" });
    let request = json!({"metadata": {"annotations": {names::RETRY: request}}});
    // The fleet fetches the sources, and asks for new versions.
    if subject.is_fleet() {
        subject.patch(request.clone()).await?;
    }
    for installation in &due {
        installation.patch(request.clone()).await?;
        let name = &installation.name;
        output::show(&format!("{name}: trying again; follow it with `windlass status {name} --wait`\n"))?;
    }
    if due.is_empty() {
        output::show(&format!("{name}: no cluster has anything to try again; the fleet looks at its sources now\n"))?;
    }
    Ok(())
}
