//! Writing a snapshot's objects, while their operator and its webhooks run.

use super::{Changed, Outlook, Restore, Verdict, fit::Fitted, merge, survey};
use crate::{
    api::names,
    cluster::{Client, Detail, Error, ErrorKind, Path},
    crd::schema,
    manifest::{Json, ObjectId, Resource, marks::managed_fields, version_text},
    problem::{Result, clip, some_of},
    runtime::backoff::Backoff,
    snapshot::managers,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    sync::OnceLock,
    time::{Duration, Instant},
};

const IN_FLIGHT: usize = 8;
/// How long the objects of one kind wait for a webhook or the API server, as just after an install.
const PATIENCE: Duration = Duration::from_secs(120);
/// How often an object is decided anew because its operator has written it.
const RACES: usize = 20;
/// A webhook may refuse an object until another exists, and its cache may lag. So what was refused is tried again, until
/// this many rounds in a row have brought nothing.
const BARREN_ROUNDS: u32 = 3;

#[derive(Default)]
pub struct Outcome {
    pub created: usize,
    pub updated: usize,
    /// Each names an object, and why it is not as the snapshot has it.
    pub failures: Vec<String>,
}

/// What has come of one object.
enum Written {
    Whole,
    /// It lacks a reference to an owner that does not exist yet.
    Unlinked,
}

enum Refusal {
    /// No other object can change that.
    Final(String),
    ByServer(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::ByServer(error)
    }
}

impl Restore<'_> {
    pub async fn write(&self, outlook: &Outlook) -> Result<Outcome> {
        for name in &outlook.namespaces {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            match self.writer().create(&Path::all(&Resource::core("namespaces")), namespace).await {
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(error.into()),
                _ => {}
            }
        }
        let is_missing = |index: usize| outlook.verdicts[index] == Some(Verdict::Create);
        let due = Vec::from_iter(
            (0..self.spool.objects())
                .filter(|index| is_missing(*index) || outlook.verdicts[*index] == Some(Verdict::Update)),
        );
        let deadlines = Vec::from_iter(self.targets.iter().map(|_| OnceLock::new()));
        let (mut pending, mut failures, mut done, mut barren) = (due.clone(), BTreeMap::new(), 0, 0);
        for round in 0.. {
            let (before, items, mut again) = (pending.len(), &self.spool.items, Vec::new());
            for level in pending.chunk_by(|a, b| items[*a].level == items[*b].level) {
                let writes = level.iter().map(async |&index| {
                    (
                        index,
                        self.write_patiently(index, round == 0 && is_missing(index), &deadlines[items[index].kind])
                            .await,
                    )
                });
                let mut writes = stream::iter(writes).buffer_unordered(IN_FLIGHT);
                while let Some((index, outcome)) = writes.next().await {
                    let (id, outcome) = outcome?;
                    let is_settled = matches!(outcome, Ok(Written::Whole) | Err(Refusal::Final(_)))
                        || matches!(&outcome, Err(Refusal::ByServer(error)) if error.is_invalid());
                    again.extend((!is_settled).then_some(index));
                    done += usize::from(outcome.is_ok() && (failures.remove(&index).is_some() || round == 0));
                    failures.extend(outcome.err().map(|refusal| (index, refusal.about(&id))));
                    self.report(format!("restored {done} of {} objects", due.len()));
                }
            }
            again.sort();
            barren = if again.len() < before { 0 } else { barren + 1 };
            if again.is_empty() || barren == BARREN_ROUNDS {
                break;
            }
            pending = again;
            tokio::time::sleep(Duration::from_secs(barren.into())).await;
        }
        let created = due.iter().filter(|index| is_missing(**index) && !failures.contains_key(index)).count();
        Ok(Outcome {
            created,
            updated: due.len() - failures.len() - created,
            failures: failures.into_values().collect(),
        })
    }

    /// The missing objects that the API server finds invalid, or cannot try. Any other refusal may be for want of an earlier object.
    pub async fn rehearse(&self, outlook: &Outlook) -> Result<Vec<String>> {
        let missing = (0..self.spool.objects()).filter(|index| outlook.verdicts[*index] == Some(Verdict::Create));
        let tries = missing.map(async |index| {
            let (id, Ok(Fitted { target, object, .. })) = self.load(index)? else { return Ok(None) };
            let mut body = merge::fresh(&object);
            let namespace =
                if outlook.namespaces.contains(&id.namespace.to_string()) { "default" } else { &id.namespace };
            body.remove_at("/metadata", "namespace");
            let tried = self.writer().dry_run().create(&Path::within(&target.resource, namespace), body).await;
            Result::<_>::Ok(
                tried
                    .err()
                    .filter(|error| error.is_invalid() || may_pass(error))
                    .map(|error| Refusal::ByServer(error).about(&id)),
            )
        });
        let (mut tries, mut failures) = (stream::iter(tries).buffered(IN_FLIGHT).enumerate(), Vec::new());
        let total = outlook.count(Verdict::Create);
        while let Some((tried, failure)) = tries.next().await {
            failures.extend(failure?);
            self.report(format!("tried {} of {total} objects", tried + 1));
        }
        Ok(failures)
    }

    /// What Windlass's own manager has written would count as declared, and so not as data.
    fn writer(&self) -> Client {
        self.client.managing_as(names::RESTORE_MANAGER)
    }

    async fn write_patiently(
        &self,
        index: usize,
        mut is_missing: bool,
        deadline: &OnceLock<Instant>,
    ) -> Result<(ObjectId, Result<Written, Refusal>)> {
        let (mut backoff, mut races, mut created) = (Backoff::default(), 0, None);
        loop {
            let (id, fitted) = self.load(index)?;
            let outcome = match fitted {
                Ok(fitted) => self.write_once(index, &id, fitted, std::mem::take(&mut is_missing), &mut created).await,
                Err(why) => Err(Refusal::Final(why)),
            };
            match &outcome {
                Err(Refusal::ByServer(error)) if error.kind() == ErrorKind::Conflict && races < RACES => races += 1,
                Err(Refusal::ByServer(error))
                    if may_pass(error) && Instant::now() < *deadline.get_or_init(|| Instant::now() + PATIENCE) =>
                {
                    self.report(format!("waiting: {}", clip(&error.to_string(), 300)));
                    tokio::time::sleep(backoff.next(Duration::from_millis(100), Duration::from_secs(2))).await;
                }
                _ => return Ok((id, outcome)),
            }
        }
    }

    /// `created` is set once this restore has created the object, to the fields that admission has taken from it.
    async fn write_once(
        &self,
        index: usize,
        id: &ObjectId,
        fitted: Fitted<'_>,
        is_missing: bool,
        created: &mut Option<Vec<String>>,
    ) -> Result<Written, Refusal> {
        let Fitted { target, object: mut saved, .. } = fitted;
        let (path, writer) = (Path::of(&target.resource, id), self.writer());
        let links = self.owners.relink(&mut saved).await?;
        let found = if is_missing { None } else { self.client.get(&path, Detail::Full).await? };
        if found.as_ref().is_some_and(survey::is_leaving) {
            return Err(Refusal::Final(survey::LEAVING.into()));
        }
        let is_new = found.is_none();
        let mut live = match found {
            Some(live) => live,
            None => self.create(&target.resource, id, &saved).await?,
        };
        self.owners.learn(index, &live);
        if is_new {
            let removed = schema::lost_fields(&saved, &live, &target.old_schema).into_iter();
            *created = Some(removed.filter(|path| !schema::is_of_status(path)).collect());
        }
        let lacks_managers = live["metadata"]["uid"] != saved["metadata"]["uid"]
            && managers::author(&live).is_some_and(|entry| entry["manager"] == names::RESTORE_MANAGER);
        // What admission has made of a new object stands.
        let mut wanted = live.clone();
        if !is_new {
            wanted = merge::merge(&saved, &live, target.schema(), target.has_status, self.changed).object;
            links.drop_awaited(&mut wanted);
        }
        // An operator that was quicker has only guessed at what it once knew, such as the ID of what it provisioned.
        if created.is_some()
            && let Some(status) = merge::status(&saved, &live, target.has_status, true, Changed::Overwrite)
        {
            wanted["status"] = status.object;
        }
        let status = target.has_status.then(|| wanted.remove_at("", "status")).flatten();
        let old_status = target.has_status.then(|| live.remove_at("", "status")).flatten();
        if wanted != live {
            let mut operations = json!(json_patch::diff(&live, &wanted));
            operations.as_array_mut().into_iter().for_each(|all| all.push(unchanged(&live)));
            live = writer.patch(&path, operations, Detail::Full).await?;
        }
        if status != old_status {
            let operations = json!([{"op": "add", "path": "/status", "value": status}, unchanged(&live)]);
            writer.patch(&path.then("status"), operations, Detail::Full).await?;
        }
        if lacks_managers && managers::are_needed_in_full(&saved) && !was_declared(&saved) {
            let mut all = saved["metadata"]["managedFields"].clone();
            all.items_mut("").iter_mut().for_each(|entry| entry.put(&["apiVersion"], target.resource.api_version()));
            writer.merge(&path, json!({"metadata": {"managedFields": all}}), Detail::Metadata).await?;
        }
        let removed = created.as_deref().unwrap_or_default();
        match removed.is_empty() {
            false => {
                Err(Refusal::Final(format!("it is back, but admission has removed {}", some_of(removed, 5, ", "))))
            }
            true if links.awaited.is_empty() => Ok(Written::Whole),
            true => Ok(Written::Unlinked),
        }
    }

    /// In the name of its author, whose next apply then meets no conflict, and removes what it no longer has.
    async fn create(&self, resource: &Resource, id: &ObjectId, saved: &Value) -> Result<Value, Error> {
        let author = managers::author(saved).filter(|_| !managers::are_needed_in_full(saved) && !was_declared(saved));
        let name = author.map(|entry| entry["manager"].text()).filter(|name| !name.is_empty());
        let (client, body) = (self.client.managing_as(name.unwrap_or(names::RESTORE_MANAGER)), merge::fresh(saved));
        match author.is_some_and(|entry| entry["operation"] == "Apply") {
            true => client.apply(&Path::of(resource, id), body, None, Detail::Full).await,
            false => client.create(&Path::within(resource, &id.namespace), body).await,
        }
    }
}

impl Refusal {
    fn about(self, id: &ObjectId) -> String {
        let why = match self {
            Self::Final(why) => why,
            Self::ByServer(error) => error.to_string(),
        };
        format!("{id}: {}", clip(&why, 400))
    }
}

fn was_declared(saved: &Value) -> bool {
    managed_fields::ours(&saved["metadata"]).is_some()
}

/// The operation that has a JSON patch fail with a conflict if the object has changed since it was read.
fn unchanged(live: &Value) -> Value {
    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version_text(live)})
}

/// A CRD that has just been created may not be served yet.
fn may_pass(error: &Error) -> bool {
    use ErrorKind::*;
    error.is_transient()
        || error.is_throttled()
        || matches!(error.kind(), AdmissionWebhookDown | ConversionWebhookDown | NotServed)
}
