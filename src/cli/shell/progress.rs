//! Showing how far long work has come.

use super::output;
use crate::runtime::{self, jobs::Activity};
use parking_lot::Mutex;
use std::{io::IsTerminal, sync::Arc, time::Duration};
use tokio_util::task::AbortOnDropHandle;

/// Goes to the start of the line, and empties it.
const ERASE: &str = "\r\x1b[K";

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
    let ended = has_ended.clone();
    let task = runtime::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_millis(if redraws() { 100 } else { 2000 })).await;
            let (doing, ended) = (activity.get(), ended.lock());
            match doing.as_ref().filter(|_| doing != last && !*ended).map(|doing| output::printable(&doing.message)) {
                Some(line) if redraws() => eprint!("{ERASE}{}", output::shortened(&line, output::width() - 1)),
                Some(line) => output::tell(&line),
                None => {}
            }
            last = doing;
        }
    });
    Following { has_ended, _task: task }
}

impl Drop for Following {
    fn drop(&mut self) {
        *self.has_ended.lock() = true;
        if redraws() {
            eprint!("{ERASE}");
        }
    }
}
