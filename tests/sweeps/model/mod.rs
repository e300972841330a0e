//! Seeded tests that compare the real controller with a plain oracle.

mod controller;
mod deletion;
mod forest;
mod history;
mod keeping;
mod objects;
mod oracle;
mod plans;
mod previews;
mod release;
mod runner;

use crate::seeds;
use history::History;
use runner::Runner;

/// In 23 and 24, installations come to agree on objects that each still holds against the other.
const SEEDS: [u64; 3] = [3, 23, 24];
const ROUNDS: usize = 3;

/// Each round is a burst of random steps. The specs are then made to agree, and the cluster must match the oracle.
#[test]
fn random_histories_converge_and_lose_and_leak_nothing() {
    seeds::for_each(&SEEDS, |seed| {
        let (mut history, mut runner) = (History::new(seed), Runner::start(seed));
        runner.play(history.opening());
        for _ in 0..ROUNDS {
            runner.play(history.round());
        }
        runner.await_silence();
        runner.play(history.closing());
    });
}
