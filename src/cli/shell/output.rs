//! Results go to stdout and messages to stderr, in colour only on a terminal.

use crate::problem::{Problem, Result};
use anstyle::{AnsiColor, Style};
use std::{
    io::{ErrorKind, IsTerminal, Write},
    process::ExitCode,
};
use textwrap::core::display_width;

pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const BOLD: Style = Style::new().bold();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Prints data exactly as it is.
pub fn print(text: &str) -> Result<()> {
    finish(std::io::stdout().lock().write_all(text.as_bytes()))
}

/// Prints text that may be styled.
pub fn show(text: &str) -> Result<()> {
    finish(anstream::stdout().lock().write_all(text.as_bytes()))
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
    anstream::eprintln!("{message}");
}

pub fn warn(message: &str) {
    anstream::eprintln!("{YELLOW}warning:{YELLOW:#} {message}");
}

pub fn error(message: &str) -> ExitCode {
    anstream::eprintln!("{RED}error:{RED:#} {message}");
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

/// Users' text with its control characters spelled out, so that it can neither forge a line nor steer the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for letter in text.chars() {
        let turns_text = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if letter.is_control() && letter != '\t' || turns_text {
            shown.extend(letter.escape_default())
        } else {
            shown.push(letter)
        }
    }
    shown
}

/// A line of a plan that the reader should not miss.
pub fn remark(text: &str) -> String {
    format!("  {YELLOW}!{YELLOW:#} {}\n", printable(text))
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

/// How many columns text may take. Longer lines are hard to read on any terminal.
pub fn width() -> usize {
    if std::io::stdout().is_terminal() { textwrap::termwidth().clamp(40, 100) } else { 100 }
}

pub fn shortened(text: &str, width: usize) -> String {
    let mut kept = text.to_owned();
    if display_width(text) > width {
        while display_width(&kept) + 2 > width && kept.pop().is_some() {}
        kept += "..";
    }
    kept
}

/// Columns as kubectl lays them out.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_within(usize::MAX, head, rows)
}

/// The same, with the widest cells cut short until it fits.
pub fn table_within<const N: usize>(
    width: usize,
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    lay_out(width, [head.map(String::from)].into_iter().chain(rows).map(Vec::from))
}

pub const GAP: usize = 3;

/// The same, for rows of any one length. The first is the head.
pub fn lay_out(width: usize, rows: impl Iterator<Item = Vec<String>>) -> String {
    let all = Vec::from_iter(rows.map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))));
    let columns = all.first().map_or(0, Vec::len);
    let mut widths = Vec::from_iter(
        (0..columns).map(|column| all.iter().map(|row| display_width(&row[column])).fold(0, usize::max)),
    );
    while widths.iter().sum::<usize>() + GAP * columns.saturating_sub(1) > width
        && let Some(widest) = widths.iter_mut().max().filter(|widest| **widest > 2)
    {
        *widest -= 1;
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| (shortened(cell, *width), width + GAP));
        let padded: String = cells
            .map(|(cell, room)| format!("{cell}{}", " ".repeat(room.saturating_sub(display_width(&cell)))))
            .collect();
        format!("{}\n", padded.trim_end())
    };
    all.iter().map(line).collect()
}
