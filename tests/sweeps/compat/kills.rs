//! A Windlass that never lives to hear the answer to a write.

use crate::support::*;
use std::collections::HashSet;

/// Runs `test`, and meanwhile kills Windlass after each write to its own cluster and starts it again. Returns the kills.
pub fn after_each_write(lab: &Lab, test: impl FnOnce() + Send) -> usize {
    let proxy = Proxy::start(lab);
    // Every process makes its own Events and scratch CRDs, and stores a revision again until the inventory names it.
    let is_free = |path: &str| {
        ["/events", ".scratch.windlass.dev", "/windlass.revision."].iter().any(|part| path.contains(part))
            || ["/customresourcedefinitions", "/secrets"].iter().any(|end| path.ends_with(end))
    };
    *proxy.mischief.lock() =
        Mischief { uncounted: Some(is_free), counted: Some(HashSet::new()), ..Mischief::default() };
    std::thread::scope(|scope| {
        let (test, mut kills) = (scope.spawn(test), 0);
        while !test.is_finished() {
            proxy.mischief.lock().writes_left = Some(1);
            let _process = lab.spawn("proxied", &["--no-leader-election"]);
            let has_written = || proxy.mischief.lock().faults > kills;
            until("a write, or the test's end", || has_written() || test.is_finished());
            kills += usize::from(has_written());
        }
        kills
    })
}
