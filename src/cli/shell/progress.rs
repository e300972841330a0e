//! Showing how far long work has come.

use super::{layout, output};
use crate::{
    problem::Problem,
    runtime::{self, jobs::Activity},
};
use parking_lot::Mutex;
use std::{
    io::IsTerminal,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio_util::task::AbortOnDropHandle;

/// Progress is shown until this is dropped.
pub struct Following {
    has_ended: Arc<Mutex<bool>>,
    _task: AbortOnDropHandle<()>,
}

fn redraws() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
}

/// Shows what `activity` says: on a terminal in one line that changes, and elsewhere in a line every two seconds.
pub fn follow(activity: &Activity) -> Following {
    let (activity, mut last, has_ended) = (activity.clone(), activity.get(), Arc::new(Mutex::new(false)));
    let (ended, start) = (has_ended.clone(), Instant::now());
    let task = runtime::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_millis(if redraws() { 250 } else { 2000 })).await;
            let (doing, ended) = (activity.get(), ended.lock());
            match doing.as_ref().filter(|_| !*ended).map(|doing| layout::printable(&doing.message)) {
                Some(line) if redraws() => {
                    let line = layout::shortened(&line, layout::width() - 10);
                    output::redraw(&format!("{line} ({}s)", start.elapsed().as_secs()))
                }
                Some(line) if doing != last => output::tell(&line),
                _ => {}
            }
            last = doing;
        }
    });
    Following { has_ended, _task: task }
}

/// Says on a terminal what is being done, and for how long already. A log gets nothing.
pub async fn during<T>(doing: impl Into<String>, work: impl Future<Output = T>) -> T {
    let activity = Activity::default();
    activity.set(Problem::progressing(doing));
    let _following = follow(&activity);
    work.await
}

impl Drop for Following {
    fn drop(&mut self) {
        *self.has_ended.lock() = true;
        output::redraw("");
    }
}
