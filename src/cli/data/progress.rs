//! Showing how far long work has come.

use crate::{
    cli::shell::output,
    runtime::{self, jobs::Activity},
};
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

/// Prints what `activity` says every two seconds, if that is news, until the handle is dropped.
pub(super) fn follow(activity: &Activity) -> AbortOnDropHandle<()> {
    let (activity, mut last) = (activity.clone(), activity.get());
    runtime::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            let doing = activity.get();
            doing.iter().filter(|_| doing != last).for_each(|doing| output::tell(&output::printable(&doing.message)));
            last = doing;
        }
    })
}

/// Such as "1 object" or "2 objects".
pub(super) fn objects(count: usize) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}
