//! What the commands print, collected into one file of `snapshots/` for each. `UPDATE_EXPECT=1` rewrites those.

use crate::support::*;
use regex::{Captures, Regex};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Case {
    Healthy,
    /// Something waits, or is only partly as it should be.
    Waiting,
    Failing,
}

pub struct Book<'b> {
    lab: &'b Lab,
    pages: BTreeMap<String, (BTreeSet<Case>, String)>,
    digests: Vec<String>,
}

impl<'b> Book<'b> {
    pub fn new(lab: &'b Lab) -> Self {
        Self { lab, pages: BTreeMap::new(), digests: Vec::new() }
    }

    /// Runs a command in the lab's folder, and notes what it prints.
    #[track_caller]
    pub fn run(&mut self, case: Case, line: &str) {
        let mut command = self.lab.client_command();
        let ran = run(command.env_remove("COLUMNS").args(line.split(' ')).current_dir(&self.lab.folder), "");
        let printed = ran.stdout + &without_progress(&ran.stderr);
        let is_data =
            ["import", "render"].iter().any(|command| line.starts_with(command)) || line.ends_with("markdown");
        assert!(is_data || printed.lines().all(|line| line.chars().count() <= 100), "{printed}");
        let status = if ran.code == 0 { String::new() } else { format!("(exit status {})\n", ran.code) };
        let text = self.steadied(&format!("# {case:?}\n$ windlass {line}\n{printed}{status}\n"));
        let (cases, page) = self.pages.entry(line.split(' ').next().unwrap().into()).or_default();
        cases.insert(case);
        *page += &text;
    }

    /// What differs from run to run is replaced by something as long, so that lines break where they did.
    fn steadied(&mut self, text: &str) -> String {
        let replace =
            |text: &str, pattern: &str, by: &str| Regex::new(pattern).unwrap().replace_all(text, by).into_owned();
        let text = replace(text, r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "2027-01-12T09:30:00Z");
        let text = replace(&text, r"https://127\.0\.0\.1:\d{5}", "https://example.com/hub");
        let text = replace(&text, r"v1\.\d\d\.\d+", "v1.34.3");
        let digest = |found: &Captures| {
            let head = found[0][..10].to_owned();
            if !self.digests.contains(&head) {
                self.digests.push(head.clone());
            }
            let number = self.digests.iter().position(|known| *known == head).unwrap();
            sha256(number.to_string().as_bytes())[..found[0].len()].to_owned()
        };
        Regex::new(r"\b[0-9a-f]{10}([0-9a-f]{22})?\b").unwrap().replace_all(&text, digest).into_owned()
    }

    /// Each command that prints text for people must have been run in each case.
    pub fn check(self) {
        let grammar = ::windlass::grammar();
        let commands = grammar.get_subcommands().map(clap::Command::get_name);
        for command in commands.filter(|command| !["run", "crds", "completions"].contains(command)) {
            let (cases, page) = self.pages.get(command).unwrap_or_else(|| panic!("{command} has no snapshot"));
            assert_eq!(cases.len(), 3, "{command} has only {cases:?}");
            expect_test::expect_file![project(&format!("tests/cluster/text/snapshots/{command}.txt"))].assert_eq(page);
        }
    }
}

/// Which lines of progress a log gets depends on the machine's speed.
fn without_progress(stderr: &str) -> String {
    let progress = r"\S+: \w+ \(\w+\): .*|Reading .*|taking a snapshot: .*|[a-zA-Z ]+: \d+ of \d+|(compared|restored|tried) \d+ .*";
    Regex::new(&format!(r"(?m)^({progress})\n(  .*\n)*")).unwrap().replace_all(stderr, "").into_owned()
}
