//! Asking Prometheus until a query has passed for as long as it must, or has failed.

use crate::{
    api::Query,
    cluster::{Path, Purpose},
    install::installation::Installation,
    manifest::Resource,
    problem::{Problem, Result, clip},
    runtime::jobs::Activity,
};
use futures::future::try_join_all;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::{Instant, sleep_until, timeout};

const INTERVAL: Duration = Duration::from_secs(5);
const ANSWER_WITHIN: Duration = Duration::from_secs(15);
/// A query may take this long to begin passing, unless `timeout` is shorter. New pods have been scraped twice by then, at
/// Prometheus's default interval.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub fn longest_wait(queries: &[(String, Query)], timeout: Duration) -> Duration {
    queries.iter().map(|(_, query)| query.period()).max().unwrap_or_default() + PATIENCE.min(timeout) + ANSWER_WITHIN
}

/// Runs them side by side, up to the first that fails.
pub async fn run_all(
    installation: &Installation,
    queries: &[(String, Query)],
    activity: &Activity,
) -> Result<(), String> {
    let waits = Mutex::new(BTreeMap::new());
    let report = |name: &str, wait: Option<String>| {
        let mut waits = waits.lock();
        waits.insert(name.to_owned(), wait.map(|wait| format!("the check {name}: {wait}")));
        if let Some(all) = waits.values().flatten().cloned().reduce(|all, more| format!("{all}; {more}")) {
            activity.set(Problem::progressing(all));
        }
    };
    let run = async |(name, query): &(String, Query)| {
        let mut trial = Trial::new(query.period(), PATIENCE.min(installation.spec().timeout()), Instant::now());
        loop {
            match trial.take(ask(installation, query).await, Instant::now()) {
                Verdict::Passed => {
                    report(name, None);
                    return Ok(());
                }
                Verdict::Failed(why) => {
                    return Err(format!("the check {name} failed: `{}` {why}", clip(&query.query, 500)));
                }
                Verdict::Open(wait, next) => {
                    report(name, Some(wait));
                    sleep_until(next).await
                }
            }
        }
    };
    try_join_all(Vec::from_iter(queries.iter().map(|query| run(query)))).await.map(drop)
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Sample,
    Empty,
    /// No later try could go better.
    Refused(String),
    Error(String),
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Passed,
    Failed(String),
    /// What it waits for, and when to ask again.
    Open(String, Instant),
}

/// One query's answers so far.
struct Trial {
    period: Duration,
    patience: Duration,
    has_passed: bool,
    is_passing: bool,
    /// Since when it has been passing, or has not.
    since: Instant,
}

impl Trial {
    fn new(period: Duration, patience: Duration, now: Instant) -> Self {
        Self { period, patience, has_passed: false, is_passing: false, since: now }
    }

    /// Once it has passed, an empty answer is what it is there to find. An error tells nothing, so the period starts over.
    fn take(&mut self, answer: Answer, now: Instant) -> Verdict {
        let is_passing = answer == Answer::Sample;
        if std::mem::replace(&mut self.is_passing, is_passing) != is_passing {
            self.since = now;
        }
        let [period, patience] = [self.period, self.patience].map(humantime::format_duration);
        let (wait, end, verdict) = match answer {
            Answer::Refused(why) => return Verdict::Failed(format!("is refused: {why}")),
            Answer::Empty if self.has_passed => {
                return Verdict::Failed(format!("stopped returning a sample within {period}; the answer was {EMPTY}"));
            }
            Answer::Sample => (format!("it passes, and must do so for {period}"), self.period, Verdict::Passed),
            Answer::Empty => {
                let failure = format!("returned no sample within {patience}; the answer was {EMPTY}");
                ("it returns no sample yet".into(), self.patience, Verdict::Failed(failure))
            }
            Answer::Error(why) => {
                let failure = format!("got no answer within {patience}: {why}");
                (format!("it gets no answer: {why}"), self.patience, Verdict::Failed(failure))
            }
        };
        self.has_passed |= is_passing;
        let end = self.since + end;
        if now >= end { verdict } else { Verdict::Open(wait, end.min(now + INTERVAL)) }
    }
}

const EMPTY: &str = r#"an empty "result": []"#;

pub async fn ask(installation: &Installation, query: &Query) -> Answer {
    match timeout(ANSWER_WITHIN, send(installation, query)).await {
        Ok(Ok((status, body))) => read(status, &body),
        Ok(Err(problem)) => Answer::Error(problem.message),
        Err(_) => Answer::Error(format!("it stays silent for {}", humantime::format_duration(ANSWER_WITHIN))),
    }
}

async fn send(installation: &Installation, query: &Query) -> Result<(http::StatusCode, Vec<u8>)> {
    let Some(service) = &query.service else {
        let address = format!("{}/api/v1/query", query.url.as_deref().unwrap_or_default().trim_end_matches('/'));
        return installation.view.fetcher().ask(&address, ("query", &query.query), query.secret.as_deref()).await;
    };
    let proxy = Path::named(&Resource::core("services"), &service.namespace, &service.proxy_name());
    let path =
        ["proxy", "api", "v1", "query"].iter().fold(proxy, |path, part| path.then(part)).with("query", &query.query);
    let (head, body) = installation.engine.identity.client(Purpose::Manage).await?.stream(&path).await?.into_parts();
    let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
    let body = body.map_err(|why| Problem::unavailable(format!("{why}; an answer may have 4 MiB")))?;
    Ok((head.status, body.to_bytes().into()))
}

/// Prometheus's answer, or the API server's `Status`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    status: String,
    data: Option<Data>,
    error_type: String,
    #[serde(alias = "message")]
    error: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    #[serde(default)]
    result_type: String,
    result: Option<Vec<IgnoredAny>>,
}

fn read(status: http::StatusCode, body: &[u8]) -> Answer {
    let reply: Reply = serde_json::from_slice(body).unwrap_or_default();
    match reply.data.filter(|_| status.is_success() && reply.status == "success") {
        Some(data) if ["scalar", "string"].contains(&&*data.result_type) => {
            Answer::Refused(format!("it returns a {}, and so could never fail", data.result_type))
        }
        Some(data) if data.result.as_ref().is_some_and(|samples| !samples.is_empty()) => Answer::Sample,
        Some(_) => Answer::Empty,
        None if reply.error_type == "bad_data" => Answer::Refused(clip(&reply.error, 600)),
        None if reply.error.is_empty() => Answer::Error(format!("{status}, with no answer of Prometheus's API")),
        None => Answer::Error(format!("{status}: {}", clip(&reply.error, 600))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each answer, five seconds apart. The period is 10 seconds, and the patience 15.
    #[test]
    fn a_query_must_begin_to_pass_in_time_and_then_pass_throughout() {
        for (answers, expected) in [
            ("sss", "passed"),
            ("ee!sss", "passed"),
            ("ss!ss", "open"),
            ("ss!sss", "passed"),
            ("sse", "stopped returning"),
            ("s!e", "stopped returning"),
            ("eeee", "returned no sample"),
            ("ee!!", "got no answer"),
            ("s!!!", "open"),
            ("s!!!!", "got no answer"),
            ("x", "is refused"),
        ] {
            let start = Instant::now();
            let mut trial = Trial::new(2 * INTERVAL, 3 * INTERVAL, start);
            let verdicts = (0..).zip(answers.chars()).map(|(turn, letter)| {
                let answer = match letter {
                    's' => Answer::Sample,
                    'e' => Answer::Empty,
                    '!' => Answer::Error("down".into()),
                    _ => Answer::Refused("parse error".into()),
                };
                match trial.take(answer, start + turn * INTERVAL) {
                    Verdict::Passed => "passed".into(),
                    Verdict::Failed(why) => why,
                    Verdict::Open(..) => "open".into(),
                }
            });
            let mut verdicts = Vec::from_iter(verdicts);
            let last = verdicts.pop().unwrap();
            assert!(
                last.starts_with(expected) && verdicts.iter().all(|verdict| verdict == "open"),
                "{answers}: {last}"
            );
        }
    }

    #[test]
    fn only_a_successful_answer_with_a_sample_passes() {
        let sample = r#"{"status": "success", "data": {"resultType": "vector", "result": [{"value": [1, "0"]}]}}"#;
        for (status, body, expected) in [
            (200, sample, "Sample"),
            (200, r#"{"status": "success", "data": {"resultType": "scalar", "result": [1, "1"]}}"#, "Refused"),
            (200, r#"{"status": "success", "data": {"resultType": "vector", "result": []}}"#, "Empty"),
            (500, sample, "Error"),
            (200, "<html>Sign in</html>", "Error"),
            (200, "", "Error"),
            (400, r#"{"status": "error", "errorType": "bad_data", "error": "parse error"}"#, "Refused(\"parse error"),
            (
                503,
                r#"{"kind": "Status", "status": "Failure", "message": "no endpoints"}"#,
                "Error(\"503 Service Unavailable: no endpoints",
            ),
        ] {
            let answer = format!("{:?}", read(status.try_into().unwrap(), body.as_bytes()));
            assert!(answer.starts_with(expected), "{status} {body}: {answer}");
        }
    }
}
