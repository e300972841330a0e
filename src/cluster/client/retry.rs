//! The layer that sends a failed request again. kube's `RetryPolicy` would repeat a write that may have taken effect.

use super::{
    error::Error,
    layers::{Inner, Reply, Streamed},
};
use crate::runtime::backoff::Backoff;
use http::{HeaderMap, Method, Request, header::RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use kube::client::Body;
use std::time::{Duration, Instant};
use tower::ServiceExt;

/// The longest `Retry-After` that is honoured in full.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A request that is still throttled after this long fails, so that status can say so.
const THROTTLED_FOR: Duration = Duration::from_secs(10);

pub async fn retry(is_dry_run: bool, request: Request<Body>, inner: impl Inner) -> Reply {
    if Streamed::of(&request).is_some() {
        return inner.oneshot(request).await;
    }
    let (head, body) = request.into_parts();
    let (is_write, body) = (head.method != Method::GET && !is_dry_run, body.collect_bytes().await?);
    let (mut failures, mut backoff, started) = (0, Backoff::default(), Instant::now());
    loop {
        let reply = inner.clone().oneshot(Request::from_parts(head.clone(), body.clone().into())).await;
        failures += 1;
        let pause = match reply.as_ref().map_or_else(Some, |response| response.extensions().get()) {
            Some(error) if is_worth_retrying(error, is_write, failures, started.elapsed()) => error.pause(),
            _ => return reply,
        };
        // Added, so that those who were told the same pause do not come back together.
        tokio::time::sleep(pause + backoff.next(Duration::from_millis(20), Duration::from_secs(1))).await;
    }
}

/// A new CRD's storage answers 429 until its cache is filled. And a check takes many reads, so one transient failure
/// among them must not send it back to the start.
fn is_worth_retrying(error: &Error, is_write: bool, failures: usize, elapsed: Duration) -> bool {
    if error.is_throttled() {
        return failures < 8 && elapsed < THROTTLED_FOR;
    }
    !is_write && error.is_transient() && failures < 3 && elapsed < Duration::from_secs(1)
}

pub fn pause(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    retry_after(headers, now).map(|pause| pause.min(LONGEST_PAUSE))
}

/// The header has seconds or a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).try_into().ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_and_capped() {
        let now = "2026-01-02T03:04:05Z".parse().unwrap();
        for (text, expected) in [
            ("2", Some(2)),
            ("86400", Some(10)),
            ("Fri, 02 Jan 2026 03:04:08 GMT", Some(3)),
            ("Fri, 02 Jan 2026 03:04:00 GMT", None),
            ("-1", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(pause(&headers, now), expected.map(Duration::from_secs), "{text}");
        }
    }

    #[test]
    fn a_write_is_only_repeated_if_it_was_throttled() {
        for (code, is_write, failures, seconds, expected) in [
            (429, true, 6, 9, true),
            (429, false, 1, 10, false),
            (503, true, 1, 0, false),
            (503, false, 2, 0, true),
            (503, false, 3, 0, false),
            (503, false, 1, 1, false),
            (403, false, 1, 0, false),
        ] {
            let error = Error::from(kube::core::Status::default().with_code(code));
            let retried = is_worth_retrying(&error, is_write, failures, Duration::from_secs(seconds));
            assert_eq!(retried, expected, "{code} after {failures} failures and {seconds} s");
        }
    }
}
