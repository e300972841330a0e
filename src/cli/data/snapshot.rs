//! `windlass snapshot`: taking a snapshot now.

use crate::{
    api::names,
    cli::{
        observer,
        shell::{
            output::{self, objects},
            progress,
        },
        subject::{NameArgs, Subject},
    },
    context::{Context, Summary},
    install::snapshots::{self, Due},
    notes::Notes,
    problem::{Problem, Result},
    runtime::jobs::Activity,
    snapshot::{Cause, Draft, Failure, Room},
};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

#[derive(clap::Args)]
pub struct SnapshotArgs {
    #[command(flatten)]
    named: NameArgs,
    /// Write it to this new .tar.gz file instead of the cluster. The file holds Secrets, unencrypted
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,
}

pub async fn run(args: SnapshotArgs) -> Result<()> {
    if args.file.as_deref() == Some(Path::new("-")) {
        return Err(Problem::invalid("a snapshot cannot go to standard output; name a file"));
    }
    // It may be the only copy of what is lost.
    if let Some(file) = args.file.as_ref().filter(|file| file.exists()) {
        return Err(Problem::invalid(format!("{} exists; choose another name, or delete it", file.display())));
    }
    let context = &observer::start(&args.named.access, Default::default()).await?;
    let subject = Subject::find(&context.client, &args.named.name).await?;
    if subject.is_fleet() && args.file.is_some() {
        return Err(subject.not_for_fleets("a file holds one installation").await);
    }
    let mut failures = Vec::new();
    for installation in subject.installations().await? {
        failures.extend(
            take(context, &installation, args.file.as_deref())
                .await
                .err()
                .map(|problem| problem.about(&installation.name)),
        );
    }
    let last = failures.pop();
    failures.iter().for_each(|problem| output::warn(&problem.message));
    last.map_or(Ok(()), Err)
}

async fn take(context: &Arc<Context>, subject: &Subject, file: Option<&Path>) -> Result<()> {
    let (name, activity) = (&subject.name, Activity::default());
    let installation =
        observer::installation(context, name, Summary::of(subject.object.clone()), Notes::default()).await?;
    let inventory = context.store.inventory(name)?;
    if inventory.entries.is_empty() {
        return Err(Problem::invalid("it has no objects yet, or its inventory is lost; see `windlass status`"));
    }
    let (due, room) =
        (Due::new(&installation, &inventory, Cause::Manual, None), file.map_or(Room::InCluster, |_| Room::Unlimited));
    let _progress = progress::follow(&activity);
    let snapshot = due.read(Draft::new(room), &activity).await.map_err(|failure| match failure {
        Failure::TooLarge => Problem::invalid(format!("{failure}; write it to a file with --file")),
        failure => failure.into(),
    })?;
    snapshot.header.gaps.iter().for_each(|gap| output::warn(&format!("the snapshot of {name} lacks {gap}")));
    let held = objects(snapshot.header.objects);
    let Some(file) = file else {
        // After a loss, empty ones would push out the one that is needed.
        if snapshot.header.objects == 0 {
            return output::show(&format!("{name} has no data, so no snapshot is taken\n"));
        }
        let stored = snapshots::shelf(&installation).store(&snapshot).await?;
        return output::show(&format!("snapshot {} holds {held}\n", stored.id()));
    };
    snapshot.save_as(file).map_err(|error| Problem::invalid(format!("cannot write {}: {error}", file.display())))?;
    let saved = json!({"metadata": {"annotations": {names::SNAPSHOT_SAVED: snapshot.header.time}}});
    if let Err(problem) = subject.patch(saved).await {
        output::warn(&format!("the controller cannot be told of the file: {problem}"));
    }
    output::show(&format!("{} holds {held}\n", file.display()))
}
