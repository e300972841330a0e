//! Each command of the manual is one that its program takes.

use super::{BLOCK, blocks, pages};
use crate::support::*;
use clap::error::ErrorKind;
use regex::Regex;
use std::process::Command;

/// The simple commands of a script, as words. A variable stands for an address.
fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ").replace("$CHARTS", "https://example.com");
    let mut all = Vec::new();
    for line in script.lines() {
        let words = shlex::split(line).unwrap_or_else(|| panic!("{line}"));
        let simple = words.split(|word| ["|", "||", "&&"].contains(&&**word));
        all.extend(simple.map(|words| Vec::from_iter(words.iter().filter(|word| !word.starts_with('>')).cloned())));
    }
    all.retain(|words| !words.is_empty());
    all
}

fn workflows() -> impl Iterator<Item = (String, String)> {
    let steps =
        |workflow: Value| items(&workflow["jobs"]["plan"]["steps"]).iter().map(|step| text(&step["run"])).collect();
    blocks("yaml").into_iter().map(move |(page, block)| (page, steps(documents(&block).remove(0))))
}

#[test]
fn each_script_has_commands_that_their_programs_take() {
    for (page, script) in blocks("sh").into_iter().chain(workflows()) {
        run(Command::new("bash").arg("-n"), &script).ok();
        for words in commands(&script) {
            let program = words.iter().find(|word| !word.contains('=')).map_or("", |word| word);
            match program {
                "windlass" => drop(
                    ::windlass::grammar()
                        .try_get_matches_from(&words)
                        .unwrap_or_else(|error| panic!("{page}: {error}")),
                ),
                // Both read all flags before they show their help, and ask no cluster for it.
                "kubectl" | "helm" => drop(run(tool(program).args(&words[1..]).arg("--help"), "").ok()),
                _ => assert!(!program.starts_with("scripts/") || project(program).exists(), "{page}: {program}"),
            }
        }
    }
}

/// In a sentence, a command may be without its arguments.
#[test]
fn each_command_in_a_sentence_exists_with_its_flags() {
    let (block, span) = (Regex::new(BLOCK).unwrap(), Regex::new(r"`(windlass\s[^`]+)`").unwrap());
    for (page, text) in pages().into_iter().filter(|(page, _)| !page.ends_with("cli.md")) {
        for found in span.captures_iter(&block.replace_all(&text, "")) {
            let parsed = ::windlass::grammar().try_get_matches_from(found[1].split_whitespace());
            let mistake = parsed.err().filter(|error| error.kind() != ErrorKind::MissingRequiredArgument);
            assert!(mistake.is_none(), "{}: {}: {mistake:?}", page.display(), &found[0]);
        }
    }
}
