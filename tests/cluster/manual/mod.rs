//! The manual holds: its examples are valid, its output is real, and its links lead somewhere.
//!
//! `scripts/demo --tutorial` also runs the tutorial, and `tests/sweeps/argocd` the Applications.

mod commands;
mod manifests;

use crate::support::*;
use regex::Regex;
use std::{fs, path::PathBuf};

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Each page of the README, the manual and the reference, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let paths = [vec![project("README.md")], pages_in("docs"), pages_in("docs/reference")].concat();
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

const BLOCK: &str = r"(?s)```(\w*)\n(.*?)```";

/// The code blocks in one language, each with its page's name.
fn blocks(language: &str) -> Vec<(String, String)> {
    let (pattern, mut found) = (Regex::new(BLOCK).unwrap(), Vec::new());
    for (path, text) in pages() {
        for block in pattern.captures_iter(&text) {
            assert!(["sh", "yaml", "json", "console", "text"].contains(&&block[1]), "no test reads {}", &block[0]);
            found.extend(
                (block[1] == *language).then(|| (path.file_name().unwrap().to_str().unwrap().into(), block[2].into())),
            );
        }
    }
    assert!(!found.is_empty());
    found
}

#[test]
fn the_manual_is_short() {
    let words = pages_in("docs").into_iter().map(|page| fs::read_to_string(page).unwrap().split_whitespace().count());
    assert!(words.sum::<usize>() <= 16_000);
    assert!(fs::read_to_string(project("README.md")).unwrap().lines().count() <= 100, "two screens");
}

/// A line `...` stands for any lines.
#[test]
fn the_output_that_it_shows_is_that_of_a_snapshot() {
    let snapshots = fs::read_dir(project("tests/cluster/text/snapshots")).unwrap();
    let printed = String::from_iter(snapshots.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    for (page, block) in blocks("console") {
        let pattern = Vec::from_iter(block.split("...\n").map(regex::escape)).join("(?:[^#$\n].*\n|\n)*");
        assert!(Regex::new(&pattern).unwrap().is_match(&printed), "{page}: no snapshot has\n{block}");
    }
    assert_eq!(Vec::from_iter(blocks("text").into_iter().map(|(page, _)| page)), ["architecture.md"], "one diagram");
}

#[test]
fn each_link_and_each_path_leads_somewhere() {
    let (link, path) = (Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap(), Regex::new(r"`([a-z_/]+\.rs)`").unwrap());
    let changelog = (project("CHANGELOG.md"), fs::read_to_string(project("CHANGELOG.md")).unwrap());
    for (page, text) in pages().into_iter().chain([changelog]) {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let anchor = |line: &str| {
                Some(
                    line.strip_prefix('#')?
                        .trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(',', "")
                        .replace(' ', "-"),
                )
            };
            let has_anchor =
                || fs::read_to_string(&target).unwrap().lines().filter_map(anchor).any(|own| own == found[2]);
            assert!(target.exists() && (found[2].is_empty() || has_anchor()), "{}: {}", page.display(), &found[0]);
        }
        for found in path.captures_iter(&text) {
            assert!(
                project("src").join(&found[1]).exists() || project(&found[1]).exists(),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}
