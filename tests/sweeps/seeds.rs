//! Which seeds run, drawing from one, and saying which of them failed.

use fastrand::Rng;
use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Seeds mostly wait, so a few run side by side.
const AT_ONCE: usize = 3;

pub fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    *dice.choice(choices).unwrap()
}

/// Runs `test` for the seeds in WINDLASS_SEEDS, or else for `defaults`. A seed that fails does not stop the others.
pub fn for_each(defaults: &[u64], test: impl Fn(u64) + Sync) {
    let seeds = std::env::var("WINDLASS_SEEDS").map_or_else(|_| defaults.to_vec(), |list| parse(&list));
    let (waiting, failed) = (Mutex::new(seeds.into_iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().next();
    let work = || {
        while let Some(seed) = next() {
            let passed = catch_unwind(AssertUnwindSafe(|| test(seed))).is_ok();
            eprintln!("seed {seed} {}", if passed { "passed" } else { "FAILED" });
            failed.lock().extend((!passed).then(|| seed.to_string()));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner();
    assert!(failed.is_empty(), "repeat the failures with WINDLASS_SEEDS={}", failed.join(","));
}

/// Numbers and inclusive ranges, separated by commas.
fn parse(list: &str) -> Vec<u64> {
    let number = |text: &str| text.trim().parse::<u64>().expect("WINDLASS_SEEDS takes a list such as 7,20-29");
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        assert!(number(first) <= number(last), "WINDLASS_SEEDS has an empty range: {part}");
        number(first)..=number(last)
    };
    // A seed names its namespace and its installations, so it can run only once.
    Vec::from_iter(std::collections::BTreeSet::from_iter(list.split(',').flat_map(range)))
}

#[test]
fn seeds_are_numbers_and_inclusive_ranges() {
    assert_eq!(parse("7, 20-22,21"), [7, 20, 21, 22]);
}
