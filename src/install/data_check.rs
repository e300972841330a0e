//! Judging a CRD change by the stored objects rather than by the schema diff.

use super::{Install, scratch::Scratch};
use crate::{
    api::{Finding, Reason, Severity},
    cluster::{Cause, Detail, Error, ErrorKind, Path},
    crd::{
        schema,
        transition::{self, Check},
    },
    manifest::{ObjectId, crd::Crd},
    problem::{Problem, Result, clip},
    store::Entry,
};
use serde_json::Value;
use std::time::{Duration, Instant};

/// Enough to show a pattern. The check stops here, since the revision is refused anyway.
const MAX_FINDINGS: usize = 200;

type Skip<'s> = &'s (dyn Fn(&ObjectId, &Value) -> bool + Sync);

impl Install<'_> {
    /// What would happen to the stored objects if `live` became `desired`. `skip` names those that the revision rewrites.
    pub(super) async fn check_data(
        &self,
        entry: &Entry,
        live: Crd<'_>,
        desired: Crd<'_>,
        skip: Skip<'_>,
    ) -> Result<Vec<Finding>> {
        let checks = transition::checks(live, desired).map_err(|version| {
            let message = format!("{}: objects may be stored at {version}, which is not served, so they cannot be checked; first install a release that serves it", entry.id);
            Problem::new(Reason::UnsafeCRDChange, message)
        })?;
        let mut findings = Vec::new();
        for check in &checks {
            let (mut new, mut old) =
                (Scratch::new(self, desired, &check.against), Scratch::new(self, live, &check.read));
            let outcome = self.run_check(entry, Pair { live, desired, check }, [&mut new, &mut old], skip).await;
            new.remove().await;
            old.remove().await;
            findings.extend(outcome?);
        }
        findings.sort();
        // One field that is lost at two versions is one finding.
        findings.dedup_by(|a, b| (&a.object, &a.field, &a.message) == (&b.object, &b.field, &b.message));
        Ok(findings)
    }

    async fn run_check(
        &self,
        entry: &Entry,
        pair: Pair<'_>,
        [new, old]: [&mut Scratch<'_>; 2],
        skip: Skip<'_>,
    ) -> Result<Vec<Finding>> {
        let (started, resource) = (Instant::now(), pair.live.resource(&pair.check.read));
        let (new_schema, old_schema) = (pair.desired.schema(&pair.check.against), pair.live.schema(&pair.check.read));
        let same_shape = schema::essence(new_schema) == schema::essence(old_schema);
        let mut pages = self.actor_for(entry.privileged).await?.pages(Path::all(&resource), Detail::Full);
        let (mut findings, mut count, mut errors) = (Vec::new(), 0, 0);
        while let Some(mut page) = pages.next().await.map_err(|error| unreadable(entry, &pair.check.read, error))? {
            page.retain(|object| !same_shape && !skip(&pair.live.id_of(object), object));
            let mut pruned = page.clone();
            let mut found = Vec::new();
            for object in &mut pruned {
                let lost = schema::prune(object, new_schema, old_schema).into_iter().filter(|field| !field.is_default);
                found.extend(lost.map(|field| {
                    let in_status = field.path == "status" || field.path.starts_with("status.");
                    pair.finding(
                        if in_status { Severity::Warning } else { Severity::Error },
                        object,
                        &field.path,
                        "the field would be lost",
                    )
                }));
            }
            let verdicts = new.validate(&pruned).await?;
            let (suspects, causes): (Vec<Value>, Vec<Vec<Cause>>) =
                page.into_iter().zip(verdicts).filter(|(_, causes)| !causes.is_empty()).unzip();
            for ((object, causes), before) in suspects.iter().zip(causes).zip(old.validate(&suspects).await?) {
                let fresh = causes.iter().filter(|cause| !before.iter().any(|known| is_same_fault(known, cause)));
                found.extend(fresh.map(|cause| {
                    pair.finding(
                        Severity::Error,
                        object,
                        &cause.field,
                        &format!("it would be invalid: {}", cause.message),
                    )
                }));
            }
            errors += found.iter().filter(|finding| finding.severity == Severity::Error).count();
            found.retain(|finding| finding.severity == Severity::Error || findings.len() < MAX_FINDINGS);
            findings.extend(found);
            count += pruned.len();
            if errors >= MAX_FINDINGS {
                break;
            }
            self.activity.send_replace(Some(Problem::waiting(format!("{}: checked {count} stored objects", entry.id))));
        }
        if errors > 0 {
            self.await_change(resource, pages.version, (started.elapsed() * 3).max(Duration::from_secs(1)));
        }
        Ok(findings)
    }

    /// Why custom resources of the revision would be refused by a CRD that the cluster does not have yet.
    pub(super) async fn validate_against(
        &self,
        crd: Crd<'_>,
        version: &str,
        mut objects: Vec<Value>,
    ) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for object in &mut objects {
            let unknown = schema::prune(object, crd.schema(version), &Value::Null);
            problems.extend(
                unknown
                    .iter()
                    .map(|field| Problem::invalid(format!("{}: unknown field {}", crd.id_of(object), field.path))),
            );
        }
        let mut scratch = Scratch::new(self, crd, version);
        let verdicts = scratch.validate(&objects).await;
        scratch.remove().await;
        for (object, causes) in objects.iter().zip(verdicts?) {
            // The copy has no status subresource, which would keep status out of a creation.
            let about_spec = causes.iter().filter(|cause| !cause.field.starts_with("status"));
            problems.extend(
                about_spec.map(|cause| {
                    Problem::invalid(format!("{}: {}: {}", crd.id_of(object), cause.field, cause.message))
                }),
            );
        }
        Ok(problems)
    }
}

#[derive(Clone, Copy)]
struct Pair<'p> {
    live: Crd<'p>,
    desired: Crd<'p>,
    check: &'p Check,
}

impl Pair<'_> {
    fn finding(&self, severity: Severity, object: &Value, field: &str, message: &str) -> Finding {
        Finding {
            severity,
            object: self.live.id_of(object).to_string(),
            version: self.check.against.clone(),
            field: clip(field, 300),
            message: clip(message, 300),
        }
    }
}

/// A field that already failed a bound has not turned invalid by failing a stricter one.
fn is_same_fault(old: &Cause, new: &Cause) -> bool {
    let wording = |cause: &Cause| cause.message.chars().filter(|letter| !letter.is_ascii_digit()).collect::<String>();
    old.field == new.field && wording(old) == wording(new)
}

fn unreadable(entry: &Entry, version: &str, error: Error) -> Problem {
    if error.kind() == ErrorKind::ConversionWebhookDown {
        let message = format!(
            "{}: its objects cannot be read at {version}, so they cannot be moved; bring its conversion webhook back first ({error})",
            entry.id
        );
        return Problem::new(Reason::UnsafeCRDChange, message);
    }
    Problem::from(error).about(format_args!("{}: cannot list its objects", entry.id))
}
