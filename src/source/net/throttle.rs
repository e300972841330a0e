//! Leaving a server alone for as long as it has asked, across all the fetches of this process.

use super::login::Authorization;
use crate::{cluster::retry_after, manifest::Digest};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::{Response, StatusCode, Url};
use std::{collections::BTreeMap, time::Duration};

/// One wrong answer must not cut a server off until Windlass restarts.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

static PAUSED_UNTIL: Mutex<BTreeMap<Digest, Timestamp>> = Mutex::new(BTreeMap::new());

/// One server's limit for one user, so that adding a login gets past the limit for strangers.
#[derive(Clone, Copy)]
pub struct Throttle(Digest);

impl Throttle {
    pub fn of(url: &Url, login: &Authorization) -> Self {
        Self(Digest::of(&(url.origin().ascii_serialization(), login)))
    }

    pub fn paused_until(self) -> Option<Timestamp> {
        let (mut paused, now) = (PAUSED_UNTIL.lock(), Timestamp::now());
        paused.retain(|_, until| *until > now);
        paused.get(&self.0).copied()
    }

    /// Notes the pause that an answer asks for, and returns whether the request is worth repeating.
    pub fn note(self, response: &Response) -> bool {
        let (status, now) = (response.status(), Timestamp::now());
        let is_transient = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
            || status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED;
        if let Some(pause) = retry_after(response.headers(), now).filter(|_| is_transient) {
            PAUSED_UNTIL.lock().insert(self.0, now + pause.min(LONGEST_PAUSE));
        }
        is_transient
    }
}
