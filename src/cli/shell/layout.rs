//! Making text fit the screen: wrapped lines and tables.

use std::io::IsTerminal;
use textwrap::{
    Options, WordSeparator, WordSplitter, WrapAlgorithm,
    core::{Word, display_width},
};

/// Between the columns of a table.
pub const GAP: usize = 3;
/// A table's last column is wrapped if it has this much room.
const NARROWEST: usize = 24;

/// How many columns text may take. Longer lines are hard to read on any terminal, unless the user asks for them.
pub fn width() -> usize {
    match std::env::var("COLUMNS").ok().and_then(|columns| columns.parse::<usize>().ok()) {
        Some(columns) => columns.max(40),
        None if std::io::stdout().is_terminal() => textwrap::termwidth().clamp(40, 100),
        None => 100,
    }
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

/// `lead` and then `text`, whose further lines start below its first.
pub fn hang(lead: &str, text: &str) -> String {
    wrap(lead, text, display_width(lead), width())
}

/// Wraps each line that is too long, with its rest indented.
pub fn fit(text: &str) -> String {
    let width = width();
    let fitted = text.split_inclusive('\n').map(|line| match display_width(line.trim_end()) > width {
        true => wrap("", line.trim_end(), line.len() - line.trim_start_matches(' ').len() + 2, width),
        false => line.into(),
    });
    fitted.collect()
}

fn wrap(lead: &str, text: &str, indent: usize, width: usize) -> String {
    let indent = " ".repeat(indent.min(width - NARROWEST));
    let options = Options::new(width)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .wrap_algorithm(WrapAlgorithm::FirstFit)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(text, options).trim_end().to_owned() + "\n"
}

/// A command in backticks counts as one word, so that it can be copied.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut words, mut start, mut end) = (Vec::new(), 0, 0);
    for word in WordSeparator::AsciiSpace.find_words(line) {
        end += word.len() + word.whitespace.len();
        let is_open = line[start..end].matches('`').count() % 2 == 1;
        if !is_open || line[end..].find('`').is_none_or(|rest| end - start + rest > 80) {
            words.push(Word::from(&line[std::mem::replace(&mut start, end)..end]));
        }
    }
    Box::new(words.into_iter())
}

/// Cut in the middle, since long names often differ only at their ends.
pub fn shortened(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.into();
    }
    let within = |room: usize, letters: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        Vec::from_iter(letters.take_while(|letter| {
            used += display_width(letter.encode_utf8(&mut [0; 4]));
            used <= room
        }))
    };
    let room = width.saturating_sub(2);
    let (head, tail) = (within(room - room / 2, &mut text.chars()), within(room / 2, &mut text.chars().rev()));
    head.iter().chain(&['.', '.']).chain(tail.iter().rev()).collect()
}

/// Columns as kubectl lays them out, without those that are empty.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter(rows);
    let is_used = |column: &usize| rows.is_empty() || rows.iter().any(|row| !row[*column].is_empty());
    let used = Vec::from_iter((0..N).filter(is_used));
    let all = [head.map(String::from)].into_iter().chain(rows.iter().cloned());
    columns(width(), all.map(|row| used.iter().map(|column| row[*column].clone()).collect())).concat()
}

/// The text of each row, for rows of one length. The last column is wrapped, and if that is not enough, the widest of the
/// others are cut short.
pub fn columns(width: usize, rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let all = Vec::from_iter(rows.map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))));
    let widest = |column: usize| all.iter().map(|row| display_width(&row[column])).fold(0, usize::max);
    let mut widths = Vec::from_iter((0..all.first().map_or(0, Vec::len)).map(widest));
    let last = widths.pop().unwrap_or_default().min(NARROWEST);
    while widths.iter().map(|own| own + GAP).sum::<usize>() + last > width
        && let Some(widest) = widths.iter_mut().max().filter(|widest| **widest > 2)
    {
        *widest -= 1;
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| (shortened(cell, *width), width + GAP));
        let lead = String::from_iter(cells.map(|(cell, room)| cell.clone() + &" ".repeat(room - display_width(&cell))));
        wrap(&lead, row.last().map_or("", |cell| cell), display_width(&lead), width)
    };
    all.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_command_stays_on_one_line() {
        let wrapped = wrap("Next: ", "remove the cause and run `windlass retry a`, or don`t do a thing at all", 6, 40);
        assert_eq!(
            wrapped,
            "Next: remove the cause and run\n      `windlass retry a`, or don`t do a\n      thing at all\n"
        );
    }

    #[test]
    fn a_long_name_keeps_both_its_ends() {
        assert_eq!(shortened("platform-team-eu-west-001", 12), "platf..t-001");
    }

    proptest! {
        #[test]
        fn a_table_fits_and_keeps_its_last_column(cells in ["[a 日`]{0,150}", "[a 日`]{0,150}", "[b 月`]{0,300}"]) {
            let text = columns(100, [cells.to_vec()].into_iter()).concat();
            prop_assert!(text.lines().all(|line| display_width(line) <= 100), "{text}");
            prop_assert_eq!(text.matches(['b', '月']).count(), cells[2].matches(['b', '月']).count());
        }
    }
}
