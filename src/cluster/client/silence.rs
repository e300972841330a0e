//! Noticing that a member has stopped answering, long before its connection times out.
//!
//! A request that waits holds whatever its task holds: memory, or a turn at `helm`. So the requests to a silent member
//! fail while another task waits for any of that. If none does they go on, since the link may only be slow, until the
//! connection is given up.

use super::{
    layers::{Inner, Reply},
    transport::Transport,
};
use crate::memory;
use http::Request;
use kube::client::Body;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

pub type OnTrouble = Arc<dyn Fn() + Send + Sync>;

/// A request may be slow by itself. After this long without any answer, the member is asked for its version, and after
/// as long again it is silent.
const PATIENCE: Duration = Duration::from_secs(1);
/// An answer that comes late rather than never shows a slow link, which gets twice the time, up to this.
const MOST_PATIENCE: Duration = Duration::from_secs(16);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// What is known of whether one member answers.
pub struct Hearing {
    transport: Arc<Transport>,
    pub on_trouble: OnTrouble,
    state: Mutex<State>,
    /// For the answer to that question.
    patience: Mutex<Duration>,
}

#[derive(Clone, Copy)]
enum State {
    Heard(Instant),
    Asked,
    Silent,
    /// For good: a member that returns gets a new client.
    GivenUp,
}

impl Hearing {
    pub fn new(transport: Arc<Transport>, on_trouble: OnTrouble) -> Arc<Self> {
        Arc::new(Self {
            transport,
            on_trouble,
            state: Mutex::new(State::Heard(Instant::now())),
            patience: PATIENCE.into(),
        })
    }

    pub fn is_silent(&self) -> bool {
        matches!(*self.state.lock(), State::Silent)
    }

    pub fn give_up(&self) {
        *self.state.lock() = State::GivenUp;
    }

    fn is_given_up(&self) -> bool {
        matches!(*self.state.lock(), State::GivenUp)
    }

    fn hear(&self) {
        let mut state = self.state.lock();
        if !matches!(*state, State::GivenUp) {
            *state = State::Heard(Instant::now());
        }
    }

    /// Returns once a request that begins now must give way.
    async fn outstayed(self: &Arc<Self>) {
        let started = Instant::now();
        while !(self.is_given_up() || self.is_silent() && memory::is_wanted()) {
            sleep(LOOK_AGAIN).await;
            self.ask_if(|heard| heard.max(started).elapsed() >= PATIENCE);
        }
    }

    /// `is_due` is told when the member was last heard.
    pub fn ask_if(self: &Arc<Self>, is_due: impl Fn(Instant) -> bool) {
        let mut state = self.state.lock();
        if matches!(*state, State::Heard(heard) if is_due(heard)) {
            *state = State::Asked;
            tokio::spawn(self.clone().ask());
        }
    }

    async fn ask(self: Arc<Self>) {
        let mut answer = Box::pin(self.transport.clone().ask_version());
        let patience = *self.patience.lock();
        if tokio::time::timeout(patience, &mut answer).await.is_err() && matches!(*self.state.lock(), State::Asked) {
            *self.state.lock() = State::Silent;
            (self.on_trouble)();
            if answer.await.is_ok() {
                *self.patience.lock() = MOST_PATIENCE.min(2 * patience);
            }
            self.hear();
            // Those who have passed it over must look again.
            (self.on_trouble)();
        } else {
            self.hear();
        }
    }
}

pub async fn give_way(hearing: Option<Arc<Hearing>>, request: Request<Body>, inner: impl Inner) -> Reply {
    let Some(hearing) = hearing else { return inner.oneshot(request).await };
    tokio::select! {
        biased;
        reply = inner.oneshot(request) => reply.inspect(|_| hearing.hear()),
        () = hearing.outstayed() => Err(hearing.transport.unreachable("it has stopped answering")),
    }
}
