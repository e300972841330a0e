//! `windlass restore`: showing what a snapshot would bring back, asking, and writing it.

use crate::{
    api::names,
    cli::{
        observer,
        shell::{
            layout::printable,
            output::{self, BOLD, GREEN, RED, YELLOW, objects},
            progress,
        },
        subject::{NameArgs, Subject},
    },
    context::Summary,
    install::{Installation, claims, snapshots},
    manifest::{Class, ObjectId},
    notes::Notes,
    problem::{Problem, Result, some_of},
    runtime::jobs::Activity,
    snapshot::{
        Cause, Header,
        restore::{Changed, Group, Outcome, Outlook, Restore, Spool, Verdict},
        shelf,
    },
};
use serde_json::Value;
use std::{fs::File, path::PathBuf};
use tokio::task::block_in_place;

/// So many failures are printed, and the rest are counted.
const LISTED: usize = 50;

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    named: NameArgs,
    /// The snapshot in the cluster. By default it is the newest from before a loss, or else the newest that was not taken for a rollback
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    snapshot: Option<String>,
    /// A file from `windlass snapshot --file`
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Only show what would be brought back
    #[arg(long)]
    dry_run: bool,
    /// Also give the objects that have changed since their old content
    #[arg(long)]
    overwrite: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: RestoreArgs) -> Result<()> {
    let context = &observer::start(&args.named.access, Default::default()).await?;
    let missing = |problem: Problem| {
        Problem::invalid(format!("{problem}; a restore needs the installation, so apply that first"))
    };
    let subject = Subject::find(&context.client, &args.named.name).await.map_err(missing)?;
    let (name, activity) = (&subject.name, Activity::default());
    if subject.is_fleet() {
        return Err(subject.not_for_fleets("each cluster has its own data").await);
    }
    if subject.is_deleted() {
        return Err(Problem::invalid(format!("{name} is being uninstalled; apply it again once it is gone")));
    }
    let installation =
        observer::installation(context, name, Summary::of(subject.object.clone()), Notes::default()).await?;
    let inventory = context.store.inventory(name)?;
    if inventory.applied().is_none() {
        return Err(Problem::invalid(format!(
            "{name} is not installed yet; wait with `windlass status {name} --wait`"
        )));
    }
    let crds = Vec::from_iter(inventory.entries.iter().map(|entry| &entry.id).filter(|id| id.class() == Class::Crd));
    let (source, spool) = open(&args, &installation).await?;
    let is_related = spool.crds().next().is_none()
        || spool
            .crds()
            .map(|crd| ObjectId::crd(crd))
            .any(|crd| crds.contains(&&crd) || claims::covers(installation.spec(), &crd));
    if spool.header.installation != *name && !is_related {
        return Err(Problem::invalid(format!(
            "{source} is of {}, and {name} has none of its CRDs",
            spool.header.installation
        )));
    }

    let changed = if args.overwrite { Changed::Overwrite } else { Changed::Leave };
    let following = progress::follow(&activity);
    let restore = Restore::new(&installation.observer().await?, &spool, changed, &activity).await?;
    let outlook = restore.survey().await?;
    let mut failures = if args.dry_run { restore.rehearse(&outlook).await? } else { Vec::new() };
    drop(following);
    output::show(&text(name, &source, &spool.header, &outlook))?;
    if !args.dry_run && outlook.count(Verdict::Create) + outlook.count(Verdict::Update) > 0 {
        output::confirm(&format!("Restore {name}?"), "restored", args.yes)?;
        let _following = progress::follow(&activity);
        let Outcome { created, updated, failures: refused } = restore.write(&outlook).await?;
        output::tell(&format!("{name}: {} created, {updated} updated", objects(created)));
        failures = refused;
    }
    conclude(failures, &outlook)?;
    for crd in crds.into_iter().filter(|_| !args.dry_run) {
        let lost = installation.engine.cluster.crds.get(&crd.name).and_then(|seen| seen.data_lost.clone());
        if lost.is_some_and(|lost| spool.header.time <= *lost) {
            installation.engine.annotate_crd(crd, names::DATA_LOST, Value::Null).await?;
        }
    }
    Ok(())
}

/// Also returns what to call it.
async fn open(args: &RestoreArgs, installation: &Installation) -> Result<(String, Spool)> {
    let refused =
        |source: &str, problem: Problem| Problem::invalid(format!("{source}: {problem}; nothing is restored"));
    if let Some(path) = &args.file {
        let source = path.display().to_string();
        let file = File::open(path).map_err(|error| refused(&source, Problem::invalid(error.to_string())))?;
        let spool = block_in_place(|| Spool::read(file)).map_err(|problem| refused(&source, problem))?;
        return Ok((source, spool));
    }
    let (name, shelf) = (&*installation.name, snapshots::shelf(installation));
    let all = shelf.list().await?;
    let own = shelf::of_installation(&all, name);
    let found = match &args.snapshot {
        Some(id) => shelf::whole(&all).into_iter().find(|stored| stored.id() == *id),
        // A rollback is the first step to undo an upgrade, and its snapshot lacks what that upgrade erased.
        None => match installation.engine.cluster.losses().get(&name.into()) {
            Some(loss) => shelf::newest_before(&own, Some(*loss)),
            None => own.iter().copied().find(|stored| stored.header.cause != Cause::Rollback),
        }
        .or(own.first().copied()),
    };
    let Some(id) = found.map(shelf::Stored::id) else {
        let wanted = args.snapshot.clone().unwrap_or(format!("of {name}"));
        let others = if own.is_empty() {
            "use --file".into()
        } else {
            format!("it has {}", some_of(own.iter().map(|stored| stored.id()), 5, ", "))
        };
        return Err(Problem::invalid(format!("its cluster has no snapshot {wanted}; {others}")));
    };
    let others = own.iter().filter(|other| args.snapshot.is_none() && other.id() != id);
    let others = some_of(
        others.map(|other| format!("{} ({}, {})", other.id(), other.header.cause, objects(other.header.objects))),
        5,
        ", ",
    );
    if !others.is_empty() {
        output::tell(&format!("With --snapshot, you can also restore {others}."));
    }
    let source = format!("snapshot {id}");
    let bytes =
        shelf.load(&id).await?.ok_or_else(|| refused(&source, Problem::invalid("one of its Secrets is missing")))?;
    let spool = block_in_place(|| Spool::read(&*bytes)).map_err(|problem| refused(&source, problem))?;
    Ok((source, spool))
}

fn text(name: &str, source: &str, header: &Header, outlook: &Outlook) -> String {
    let Header { installation, time, cause, version, .. } = header;
    let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let origin = printable(&format!("{source} ({cause}, of {installation}{version}, {time})"));
    let mut text = format!("{BOLD}{name}{BOLD:#}: restore from {origin}\n\n");
    for namespace in &outlook.namespaces {
        text += &format!(
            "{GREEN}  + Create {GREEN:#} Namespace {}  # without the labels that it had\n",
            printable(namespace)
        );
    }
    for ((verdict, kind), Group { count, named }) in &outlook.groups {
        let (style, sign) = match verdict {
            Verdict::Create => (GREEN, "+ Create "),
            Verdict::Update => (YELLOW, "~ Update "),
            Verdict::Leave => (BOLD, "= Leave  "),
            Verdict::Unfit => (RED, "! Cannot "),
            Verdict::Same => continue,
        };
        for (id, note) in named {
            let note = if note.is_empty() { String::new() } else { format!("  # {note}") };
            text += &format!("{style}  {sign}{style:#} {}\n", printable(&format!("{id}{note}")));
        }
        if *count > named.len() {
            text += &format!("            ... and {} more of kind {}\n", count - named.len(), printable(kind));
        }
    }
    text.extend(header.gaps.iter().map(|gap| output::remark(&format!("The snapshot lacks {gap}."))));
    let words = [
        (Verdict::Create, "to create"),
        (Verdict::Update, "to update"),
        (Verdict::Leave, "changed since and left (--overwrite takes them back)"),
        (Verdict::Unfit, "that the cluster cannot hold"),
        (Verdict::Same, "unchanged"),
    ];
    let counts =
        words.into_iter().map(|(verdict, words)| (outlook.count(verdict), words)).filter(|(count, _)| *count > 0);
    let tally = counts.map(|(count, words)| format!("{count} {words}")).reduce(|all, more| format!("{all}, {more}"));
    format!("{}\n\n{BOLD}Plan:{BOLD:#} {}.\n", text.trim_end(), tally.unwrap_or("the snapshot is empty".into()))
}

/// Fails if any object is not back.
fn conclude(failures: Vec<String>, outlook: &Outlook) -> Result<()> {
    let count = failures.len() + outlook.count(Verdict::Unfit);
    let unfit = outlook.groups.iter().filter(|((verdict, _), _)| *verdict == Verdict::Unfit);
    let unfit = unfit.flat_map(|(_, group)| &group.named).map(|(id, why)| format!("{id}: {why}"));
    let lines: String = unfit.chain(failures).take(LISTED).map(|line| format!("\n  {}", printable(&line))).collect();
    let way_out =
        "remove the cause, such as with `windlass rollback` for a schema that has changed, and run this again";
    if count == 0 {
        Ok(())
    } else {
        Err(Problem::invalid(format!("{} cannot be restored; {way_out}:{lines}", objects(count))))
    }
}
