//! Results go to stdout and messages to stderr, in colour only on a terminal.

use super::layout;
use crate::problem::{Problem, Result};
use anstyle::{AnsiColor, Style};
use parking_lot::Mutex;
use std::{
    io::{ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const BOLD: Style = Style::new().bold();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Whether the terminal's last line shows progress, which any other output takes the place of.
static SHOWS_PROGRESS: Mutex<bool> = Mutex::new(false);

/// Prints data exactly as it is.
pub fn print(text: &str) -> Result<()> {
    finish(over_progress(|| std::io::stdout().lock().write_all(text.as_bytes())))
}

/// Prints text for people, which may be styled. A line that is too long is wrapped.
pub fn show(text: &str) -> Result<()> {
    finish(over_progress(|| anstream::stdout().lock().write_all(layout::fit(text).as_bytes())))
}

/// Replaces the line of progress on a terminal. An empty one removes it.
pub fn redraw(line: &str) {
    let mut shows = SHOWS_PROGRESS.lock();
    if std::mem::replace(&mut *shows, !line.is_empty()) || !line.is_empty() {
        eprint!("\r\x1b[K{line}");
    }
}

fn over_progress<T>(write: impl FnOnce() -> T) -> T {
    let mut shows = SHOWS_PROGRESS.lock();
    if std::mem::take(&mut *shows) {
        eprint!("\r\x1b[K");
    }
    write()
}

pub fn json(value: &serde_json::Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

fn finish(written: std::io::Result<()>) -> Result<()> {
    match written {
        // The reader, such as `head`, has what it wanted.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| Problem::invalid(format!("cannot write the output: {error}"))),
    }
}

pub fn tell(message: &str) {
    over_progress(|| anstream::eprint!("{}", layout::fit(&format!("{message}\n"))));
}

pub fn warn(message: &str) {
    tell(&format!("{YELLOW}warning:{YELLOW:#} {message}"));
}

pub fn error(message: &str) -> ExitCode {
    tell(&format!("{RED}error:{RED:#} {message}"));
    ExitCode::FAILURE
}

/// Fails unless the user agrees. Without a terminal to ask on, only `--yes` does. `verb` is what would be done, such as "deleted".
pub fn confirm(question: &str, verb: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !std::io::stdin().is_terminal() {
        return Err(Problem::invalid(format!("nothing is {verb}: there is no terminal to ask on, so add --yes")));
    }
    anstream::eprint!("\n{BOLD}{question}{BOLD:#} [y/N] ");
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let agrees = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if agrees { Ok(()) } else { Err(Problem::invalid(format!("nothing is {verb}"))) }
}

/// A line of a plan that the reader should not miss.
pub fn remark(text: &str) -> String {
    layout::hang(&format!("  {YELLOW}!{YELLOW:#} "), &layout::printable(text))
}

/// The values of each key, in the order in which the keys first come.
pub fn grouped<K: PartialEq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

/// Such as `1 object`.
pub fn objects(count: usize) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}
