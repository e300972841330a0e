//! Judging a CRD change by the stored objects rather than by the schema diff.
//!
//! Kubernetes cannot lock a CRD's objects, so the list just before the CRD is written is the last look. A lost null, a
//! lost value that equals the old default, and a rule that an object already fails are no findings. A conversion
//! webhook is trusted on the way to a newer version; on the way to an older one, any value that it drops is a finding.

use super::{
    Instances, conversion,
    instances::InstancePages,
    judge::{Harm, Judge},
    schema,
    scratch::{Maker, SchemaRules, Scratch},
    transition::{self, Check, Means},
};
use crate::{
    api::{Finding, Reason, Severity},
    cluster::{Cause, Detail, Error, ErrorKind, Identity, Path, Purpose, Tripwires, key_of},
    manifest::{
        Declared, Digest, ObjectId,
        kinds::crd::Crd,
        text::{json_text, limits::MAX_STORED_DEPTH},
        version_of,
    },
    problem::{Problem, Result, clip},
    runtime::{
        backoff::{Backoff, doubling},
        concurrently,
        jobs::Activity,
    },
};
use backon::Retryable;
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};
use tokio::sync::Semaphore;

/// Enough to show a pattern. The check stops here, since the revision is refused anyway.
const MAX_FINDINGS: usize = 200;

/// How often the objects that changed during a check are checked in turn. Some operators never stop writing.
const MAX_ROUNDS: usize = 3;

/// How long a conversion webhook may fail before that counts. One refused connection says little.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(3);

/// What earlier checks have found.
#[derive(Default)]
pub struct Passed {
    coverage: Mutex<HashMap<Digest, Coverage>>,
    /// Each repetition of a check that fails waits longer, since an operator may write its objects without end.
    failed: Mutex<HashMap<Digest, Backoff>>,
}

/// A check holds for the objects up to a resourceVersion, but for those that it skipped.
#[derive(Clone, Default)]
struct Coverage {
    version: u64,
    skipped: HashSet<ObjectId>,
}

impl Passed {
    pub fn clear(&self) {
        *self.coverage.lock() = HashMap::new();
    }
}

/// Gets the objects that a check lists, to save itself a list.
pub trait Onlooker: Sync {
    /// Whether it wants the list that begins.
    fn follows(&self, crd: Crd, version: &str) -> bool;
    fn page(&self, crd: Crd, objects: Vec<Value>);
    /// It has got every page.
    fn end(&self, crd: Crd);
}

/// One change of one CRD.
pub struct DataCheck<'c> {
    pub identity: &'c Identity,
    /// The purpose under which the CRD's objects may be counted.
    pub counting: Purpose<'c>,
    pub maker: Maker<'c>,
    pub live: Crd<'c>,
    pub desired: Crd<'c>,
    /// Names the objects that the revision itself rewrites or deletes.
    pub skip: &'c (dyn Fn(&ObjectId, &Value) -> bool + Sync),
    pub passed: &'c Passed,
    /// Caps the pages of objects that are judged at once.
    pub turns: &'c Semaphore,
    pub activity: &'c Activity,
    /// Gets a tripwire on the objects if they refuse the change.
    pub tripwires: &'c Tripwires,
    pub onlooker: Option<&'c dyn Onlooker>,
}

struct Round {
    findings: Vec<Finding>,
    judged: usize,
}

impl DataCheck<'_> {
    /// What would happen to all stored objects. Fails with `ConversionFailed` if their webhook keeps them from being read.
    pub async fn before_the_revision(&self) -> Result<Vec<Finding>> {
        for check in self.checks().unwrap_or_default() {
            self.passed.coverage.lock().remove(&self.key(&check));
        }
        let findings = self.run(1).await?;
        let touches_objects = !findings.is_empty() || transition::needs_migration(self.live, self.desired);
        if touches_objects && !has_errors(&findings) {
            self.authorise_harm().await?;
        } else {
            self.authorise().await?;
        }
        Ok(findings)
    }

    /// What would happen to the objects that have been written since the last check passed.
    pub async fn before_the_write(&self) -> Result<Vec<Finding>> {
        self.authorise().await?;
        self.run(MAX_ROUNDS).await
    }

    /// An account may only lose or move what it could rewrite itself.
    pub async fn authorise_harm(&self) -> Result<()> {
        match self.authorise().await? {
            Some(instances) => instances.demand("patch").await,
            None => Ok(()),
        }
    }

    /// Any change of a CRD can reach its objects, through a default or a conversion webhook, so a scoped account must be
    /// able to read them all.
    async fn authorise(&self) -> Result<Option<Instances>> {
        let readable = self.live.readable().filter(|_| self.identity.account().is_some() && self.live.has_storage());
        let Some(version) = readable else { return Ok(None) };
        Instances::open(self.identity, self.counting, self.live.resource(version)).await.map(Some)
    }

    fn checks(&self) -> Result<Vec<Check>> {
        transition::checks(self.live, self.desired).map(Vec::from_iter).map_err(|version| {
            let message = format!(
                "{}: objects may be stored at {version}, which is not served, so they cannot be checked; first install a release that serves it",
                self.id()
            );
            Problem::new(Reason::UnsafeCRDChange, message)
        })
    }

    async fn run(&self, rounds: usize) -> Result<Vec<Finding>> {
        // No release may serve it ever again, so this is a finding, which can be forced.
        if self.live.hides_objects() && self.live.storage() == self.desired.storage() && self.checks().is_err() {
            let why = "it serves no version, so any objects that it has cannot be checked against the new schema";
            return Ok(vec![Finding::error(&self.id(), "", why)]);
        }
        let (client, mut findings) = (self.identity.client(Purpose::Scratch).await?, Vec::new());
        for check in &self.checks()? {
            let mut new = Judge::new(&client, self.maker, self.desired, &check.against);
            let mut old = Scratch::new(&client, self.maker, self.live, &check.read, SchemaRules::All);
            let mut outcome = self.round(check, &mut new, &mut old).await;
            for _ in 1..rounds {
                if outcome.as_ref().is_ok_and(|round| round.judged > 0 && !has_errors(&round.findings)) {
                    outcome = self.round(check, &mut new, &mut old).await;
                }
            }
            tokio::join!(new.dismiss(), old.remove());
            match outcome {
                Err(problem) if problem.reason == Reason::ConversionFailed && check.by == Means::Webhook => {
                    self.read_all(&check.against).await?
                }
                outcome => findings.extend(outcome?.findings),
            }
        }
        findings.sort();
        // One field that is lost at two versions is one finding.
        findings.dedup_by(|a, b| (&a.object, &a.field, &a.message) == (&b.object, &b.field, &b.message));
        Ok(findings)
    }

    /// Judges the objects that are newer than the last round that passed.
    async fn round(&self, check: &Check, new: &mut Judge<'_>, old: &mut Scratch<'_>) -> Result<Round> {
        let (started, key) = (Instant::now(), self.key(check));
        let (covered, mut skipped) =
            (self.passed.coverage.lock().get(&key).cloned().unwrap_or_default(), HashSet::new());
        // With equal schemas, the list only proves that the conversion webhook answers.
        let same = check.by == Means::Schema
            && schema::essence(self.desired.schema(&check.against)) == schema::essence(self.live.schema(&check.read));
        let instances = Instances::open(self.identity, self.counting, self.live.resource(&check.read)).await?;
        let mut pages = instances.pages(Detail::Full);
        let onlooker = self.onlooker.filter(|onlooker| onlooker.follows(self.live, &check.read));
        let (mut round, mut errors, mut harmed) = (Round { findings: Vec::new(), judged: 0 }, 0, HashSet::new());
        while errors < MAX_FINDINGS
            && let Some(page) = next_page(&mut pages).await.map_err(|error| self.unreadable(&check.read, error))?
        {
            let (mut due, mut found) = (Vec::new(), Vec::new());
            for object in page.iter().filter(|_| !same) {
                let id = self.live.id_of(object);
                if (self.skip)(&id, object) {
                    skipped.insert(id);
                } else if !json_text::is_whole(object) {
                    let why = format!("it is nested more than {MAX_STORED_DEPTH} levels deep, so it cannot be checked");
                    found.push(finding(&id, &check.against, Severity::Error, "", &why));
                } else if version_of(object) > covered.version || covered.skipped.contains(&id) {
                    due.push(object);
                }
            }
            found.extend(match check.by {
                Means::Schema => self.judge(check, &due, new, old).await?,
                Means::Webhook => self.convert(check, &due, &instances).await?,
            });
            let refused = Vec::from_iter(
                found.iter().filter(|finding| finding.severity == Severity::Error).map(|finding| &finding.object),
            );
            let ids = page.iter().filter(|_| !refused.is_empty()).map(|object| self.live.id_of(object));
            harmed.extend(ids.filter(|id| refused.contains(&&id.to_string())).map(|id| key_of(&id)));
            errors += refused.len();
            found.retain(|finding| finding.severity == Severity::Error || round.findings.len() < MAX_FINDINGS);
            round.findings.extend(found);
            round.judged += due.len();
            self.activity.set(Problem::progressing(format!("{}: checked {} stored objects", self.id(), round.judged)));
            onlooker.inspect(|onlooker| onlooker.page(self.live, page));
        }
        onlooker.filter(|_| errors < MAX_FINDINGS).inspect(|onlooker| onlooker.end(self.live));
        match pages.version {
            Some(version) if errors == 0 => {
                self.passed.failed.lock().remove(&key);
                self.passed.coverage.lock().insert(key, Coverage { version, skipped });
            }
            Some(version) => {
                let (first, most) = (Duration::from_secs(1), Duration::from_secs(60));
                let pause =
                    self.passed.failed.lock().entry(key).or_default().next(first, most).max(started.elapsed() * 3);
                let observer = self.identity.client(Purpose::Observe).await?;
                // Each check makes a scratch CRD, and so has every client of the cluster reload discovery.
                let matters = move |key: &str| harmed.is_empty() || harmed.contains(key);
                self.tripwires.on_collection(observer, instances.resource, version.to_string(), pause, matters);
            }
            None => {}
        }
        Ok(round)
    }

    async fn judge(
        &self,
        check: &Check,
        objects: &[&Value],
        new: &mut Judge<'_>,
        old: &mut Scratch<'_>,
    ) -> Result<Vec<Finding>> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let _turn = self.turns.acquire().await;
        let mut harms = new.harm(objects, self.live.schema(&check.read)).await?;
        let (suspects, harmed): (Vec<&Value>, Vec<&mut Harm>) =
            objects.iter().copied().zip(&mut harms).filter(|(_, harm)| !harm.invalid.is_empty()).unzip();
        for (harm, before) in harmed.into_iter().zip(old.judge(&suspects).await?) {
            if let Err(known) = before {
                harm.invalid.retain(|cause| !known.iter().any(|known| is_same_fault(known, cause)));
            }
        }
        let described =
            objects.iter().zip(&harms).map(|(object, harm)| findings(&self.live.id_of(object), &check.against, harm));
        Ok(described.flatten().collect())
    }

    /// While the conversion webhook is down, this succeeds only if no object is stored at another version.
    async fn read_all(&self, version: &str) -> Result<()> {
        let instances = Instances::open(self.identity, self.counting, self.live.resource(version)).await?;
        let mut pages = instances.pages(Detail::Metadata);
        while next_page(&mut pages).await.map_err(|error| self.unreadable(version, error))?.is_some() {}
        Ok(())
    }

    async fn convert(&self, check: &Check, objects: &[&Value], instances: &Instances) -> Result<Vec<Finding>> {
        let ids = Vec::from_iter(objects.iter().map(|object| self.live.id_of(object)));
        let paths = Vec::from_iter(ids.iter().map(|id| Path::of(&self.live.resource(&check.against), id)));
        let answers = concurrently(paths.iter().map(|path| instances.client.get(path, Detail::Full)).collect()).await;
        let mut found = Vec::new();
        for ((id, object), answer) in ids.iter().zip(objects).zip(answers) {
            // One that has changed since the list is judged by the next round.
            let converted = answer.map_err(|error| self.unreadable(&check.against, error))?;
            if let Some(converted) = converted.filter(|converted| version_of(converted) == version_of(object)) {
                let lost = conversion::dropped(object, &converted, self.live.schema(&check.read));
                found.extend(findings(id, &check.against, &Harm { lost, ..Harm::default() }));
            }
        }
        Ok(found)
    }

    /// A digest of all that a check's result depends on, but for the objects.
    fn key(&self, check: &Check) -> Digest {
        let conversion = (self.live.converts_by_webhook(), self.live.conversion_service());
        let schemas = (self.live.schema(&check.read), self.desired.schema(&check.against));
        let stored = (&self.live.0["metadata"]["uid"], self.identity.epoch());
        Digest::of(&(stored, check.by == Means::Schema, &check.read, &check.against, schemas, conversion))
    }

    fn id(&self) -> ObjectId {
        ObjectId::crd(self.live.name())
    }

    fn unreadable(&self, version: &str, error: Error) -> Problem {
        if error.kind() != ErrorKind::ConversionWebhookDown {
            return Problem::from(error).about(format_args!("{}: cannot list its objects", self.id()));
        }
        let message = format!(
            "{}: its objects cannot be read at {version}, so they cannot be moved; bring its conversion webhook back first ({error})",
            self.id()
        );
        Problem::new(Reason::ConversionFailed, message)
    }
}

async fn next_page(pages: &mut InstancePages) -> Result<Option<Vec<Value>>, Error> {
    let (started, pages) = (Instant::now(), tokio::sync::Mutex::new(pages));
    let may_pass =
        |error: &Error| error.kind() == ErrorKind::ConversionWebhookDown && started.elapsed() < WEBHOOK_PATIENCE;
    let read = || async { pages.lock().await.next().await };
    read.retry(doubling(Duration::from_millis(250), Duration::from_secs(1))).when(may_pass).await
}

fn finding(object: &ObjectId, version: &str, severity: Severity, field: &str, message: &str) -> Finding {
    let (object, version) = (object.to_string(), version.into());
    Finding { severity, object, version, field: clip(field, 300), message: clip(message, 300) }
}

fn findings(object: &ObjectId, version: &str, harm: &Harm) -> Vec<Finding> {
    let finding = |severity, field: &str, message: &str| finding(object, version, severity, field, message);
    let lost = harm.lost.iter().map(|path| {
        let in_status = schema::is_of_status(path);
        finding(if in_status { Severity::Warning } else { Severity::Error }, path, "the field would be lost")
    });
    let invalid = harm
        .invalid
        .iter()
        .map(|cause| finding(Severity::Error, &cause.field, &format!("it would be invalid: {}", cause.message)));
    let unknown = (harm.unknown && harm.invalid.is_empty())
        .then(|| finding(Severity::Error, "", "it is invalid already, so what it would lose cannot be told"));
    lost.chain(invalid).chain(unknown).collect()
}

/// A field that already failed a bound has not turned invalid by failing a stricter one.
fn is_same_fault(old: &Cause, new: &Cause) -> bool {
    let wording = |cause: &Cause| cause.message.chars().filter(|letter| !letter.is_ascii_digit()).collect::<String>();
    old.field == new.field && wording(old) == wording(new)
}

pub fn has_errors(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.severity == Severity::Error)
}

/// Why a revision's own custom resources would be refused by a CRD that the cluster does not have yet.
pub async fn validate_declared(
    identity: &Identity,
    maker: Maker<'_>,
    crd: Crd<'_>,
    version: &str,
    objects: &[&Declared],
) -> Result<Vec<Problem>> {
    let mut judge = Judge::new(&identity.client(Purpose::Scratch).await?, maker, crd, version);
    let mut harms = Vec::new();
    let judged = async {
        // Parsed, an object takes many times the memory of its text.
        for batch in objects.chunks(16) {
            let bodies: Vec<Value> = batch.iter().map(|object| object.body()).collect();
            harms.extend(judge.harm(&Vec::from_iter(&bodies), &Value::Null).await?);
        }
        Result::<()>::Ok(())
    };
    let judged = judged.await;
    judge.dismiss().await;
    judged?;
    let mut problems = Vec::new();
    for (Declared { id, .. }, harm) in objects.iter().zip(harms) {
        problems.extend(harm.lost.iter().map(|path| Problem::invalid(format!("{id}: unknown field {path}"))));
        // The copy has no status subresource, which would keep status out of a creation.
        let about_spec = harm.invalid.iter().filter(|cause| !cause.field.starts_with("status"));
        problems.extend(about_spec.map(|cause| Problem::invalid(format!("{id}: {}: {}", cause.field, cause.message))));
    }
    Ok(problems)
}
