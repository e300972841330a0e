//! A plan as a comment on a pull request. Users' text only ever stands in code, where it marks up and mentions nothing.

use super::summary::Section;
use crate::cli::shell::layout::{self, printable};

/// GitHub takes 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 100;

pub fn of(sections: &[Section], errors: &[String], warnings: &[String]) -> String {
    let mut page = String::from("| | Name | Version | Plan |\n|---|---|---|---|\n");
    for Section { effect, name, versions, outcome, .. } in sections.iter().take(MOST_ROWS) {
        page += &format!("| `{}` | {} | {} | {outcome} |\n", effect.sign().1, span(name), span(versions));
    }
    if sections.len() > MOST_ROWS {
        page += &format!("| | and {} more | | |\n", sections.len() - MOST_ROWS);
    }
    for (title, lines) in
        [("Errors", errors), ("Warnings", warnings)].into_iter().filter(|(_, lines)| !lines.is_empty())
    {
        let text = String::from_iter(lines.iter().map(|line| layout::hang("! ", &printable(line))));
        page += &format!("\n**{title}**\n\n{}", block(&text, MOST_BYTES / 8));
    }
    let mut detailed = Vec::from_iter(sections.iter().take(MOST_ROWS).filter(|section| !section.text.is_empty()));
    detailed.reverse();
    while let Some(Section { name, text, .. }) = detailed.pop() {
        // What a short plan leaves of its share goes to those after it.
        let room = (MOST_BYTES.saturating_sub(page.len()) / (detailed.len() + 1)).saturating_sub(200);
        let title = maud::html! { code { (printable(name)) } }.into_string();
        page += &format!("\n<details><summary>{title}</summary>\n\n{}\n</details>\n", block(text, room));
    }
    page
}

fn span(text: &str) -> String {
    let text = layout::shortened(&printable(text), 80).replace(['`', '|'], "?");
    if text.is_empty() { text } else { format!("`{text}`") }
}

/// Whole lines of at most `most` bytes, with each sign moved to the front, where it colours its line.
fn block(text: &str, most: usize) -> String {
    let text = layout::fit(text);
    let (mut kept, mut lines) = (String::new(), text.lines().peekable());
    while let Some(line) = lines.next_if(|line| kept.len() + line.len() < most) {
        // Only Windlass's own signs have a style. A dash without one is part of a value.
        let (is_styled, line) =
            (line.trim_start().starts_with('\u{1b}'), anstream::adapter::strip_str(line).to_string());
        let (indent, rest) = line.split_at(line.len() - line.trim_start_matches(' ').len());
        kept += &match rest.split_once(' ').filter(|_| is_styled) {
            Some((sign @ ("+" | "-" | "!" | "~"), rest)) => format!("{}{indent} {rest}\n", sign.replace('~', "!")),
            _ => format!("{line}\n"),
        };
    }
    if lines.peek().is_some() {
        kept += &format!("... and {} more lines, which a comment has no room for\n", lines.count());
    }
    let longest = kept.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{kept}{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::{super::summary::Effect, *};

    fn section(name: &str, text: String) -> Section {
        Section {
            effect: Effect::Change,
            name: name.into(),
            versions: "`|@a".into(),
            outcome: "1 to update".into(),
            text,
        }
    }

    #[test]
    fn users_text_stays_text() {
        let page =
            of(&[section("<b>", "  \u{1b}[32m+\u{1b}[0m a: ````\n    - item\n```\n</details>\n".into())], &[], &[]);
        assert!(page.contains("| `<b>` | `??@a` |") && page.contains("<code>&lt;b&gt;</code>"), "{page}");
        assert!(page.contains("\n`````diff\n+   a: ````\n    - item\n```\n</details>\n`````\n"), "{page}");
    }

    #[test]
    fn any_plan_fits_a_comment_and_says_what_it_leaves_out() {
        let long = |count| Vec::from_iter((0..count).map(|_| section(&"n".repeat(63), "  + a line\n".repeat(9000))));
        for count in [1, 300] {
            let page = of(&long(count), &vec!["x".repeat(500); 100], &vec!["y".repeat(500); 100]);
            assert!(page.len() < 65_536 && page.ends_with("has no room for\n```\n\n</details>\n"), "{}", page.len());
        }
    }
}
