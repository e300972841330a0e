//! One changed field as lines of text. However long the values are, what differs between them is shown.

use crate::{
    apply::diff::{FieldChange, Segment},
    cli::shell::{
        layout::{self, printable},
        output::{GREEN, RED, YELLOW},
    },
    problem::clip,
};
use similar::{ChangeTag, TextDiff};
use std::time::Duration;

/// How much of a value, and how many lines of a text, a short plan shows.
pub const WIDTH: usize = 160;
const LINES: usize = 40;
/// How much of what two values have in common stays beside their difference.
const CONTEXT: usize = 30;
/// How many of the places where two long values differ are shown.
const PLACES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Short,
    Whole,
}

impl Length {
    pub fn of(is_verbose: bool) -> Self {
        if is_verbose { Self::Whole } else { Self::Short }
    }
}

/// The text of each changed value of a chart.
pub fn of_values(changes: &[FieldChange], length: Length) -> Vec<String> {
    paired(changes).iter().map(|change| lines(change, "  ", length)).collect()
}

/// A list that loses one item and gains one has that item changed.
pub fn paired(changes: &[FieldChange]) -> Vec<FieldChange> {
    let of_path = changes.chunk_by(|a, b| a.path == b.path && a.path.0.last() == Some(&Segment::Item));
    let pair = |alike: &[FieldChange]| match alike {
        [gone @ FieldChange { new: None, .. }, FieldChange { old: None, new, .. }] => {
            vec![FieldChange { new: new.clone(), ..gone.clone() }]
        }
        _ => alike.to_vec(),
    };
    of_path.flat_map(pair).collect()
}

pub fn lines(FieldChange { path, old, new }: &FieldChange, indent: &str, length: Length) -> String {
    let (style, sign) = match (old, new) {
        (None, Some(_)) => (GREEN, '+'),
        (Some(_), None) => (RED, '-'),
        _ => (YELLOW, '~'),
    };
    let (lead, name) = (format!("{indent}{style}{sign}{style:#} "), printable(&format!("{path}:")));
    let as_text = |value: &Option<String>| match value {
        Some(json) => serde_json::from_str::<String>(json).ok(),
        None => Some(String::new()),
    };
    if let (Some(old), Some(new)) = (as_text(old), as_text(new))
        && [&old, &new].iter().any(|text| text.trim_end().contains('\n'))
    {
        let lines = by_line(&old, &new, length).into_iter().map(|line| format!("{indent}    {line}\n"));
        return format!("{lead}{name}\n{}", String::from_iter(lines));
    }
    let values = match (old, new) {
        (Some(old), Some(new)) => contrast(old, new, length).join(" -> "),
        (Some(value), None) | (None, Some(value)) if length == Length::Short => clip(value, WIDTH),
        (Some(value), None) | (None, Some(value)) => value.clone(),
        (None, None) => "see the rights below".into(),
    };
    let (values, below) = (printable(&values), format!("{indent}    "));
    let beside = layout::hang(&lead, &format!("{name} {values}"));
    if beside.lines().count() == 1 { beside } else { layout::hang(&lead, &name) + &layout::hang(&below, &values) }
}

/// Both values, without most of what they have in common if they are long.
fn contrast(old: &str, new: &str, length: Length) -> [String; 2] {
    if length == Length::Whole || old.len().max(new.len()) <= WIDTH {
        return [old.into(), new.into()];
    }
    let [olds, news] = [old, new].map(|text| Vec::from_iter(text.split_inclusive(|c: char| !c.is_alphanumeric())));
    let places = TextDiff::configure().timeout(Duration::from_secs(2)).diff_slices(&olds, &news).grouped_ops(8);
    if places.len() < 2 {
        return around_difference(old, new);
    }
    let shown = Vec::from_iter(places.iter().take(PLACES).map(|place| {
        let old: String = place.iter().flat_map(|operation| &olds[operation.old_range()]).copied().collect();
        let new: String = place.iter().flat_map(|operation| &news[operation.new_range()]).copied().collect();
        around_difference(&old, &new)
    }));
    let more =
        if places.len() > PLACES { format!(" ({} more differences)", places.len() - PLACES) } else { String::new() };
    [0, 1].map(|side| format!("{}...{more}", String::from_iter(shown.iter().map(|pair| format!("...{}", pair[side])))))
}

fn around_difference(old: &str, new: &str) -> [String; 2] {
    let same = |(a, b): &(u8, u8)| a == b;
    let prefix = old.bytes().zip(new.bytes()).take_while(same).count();
    let suffix = old.bytes().skip(prefix).rev().zip(new.bytes().skip(prefix).rev()).take_while(same).count();
    [old, new].map(|text| {
        let start = text.floor_char_boundary(prefix.saturating_sub(CONTEXT));
        let end = text.ceil_char_boundary(text.len() - suffix.saturating_sub(CONTEXT));
        let dots = |is_cut: bool| if is_cut { "..." } else { "" };
        clip(&format!("{}{}{}", dots(start > 0), &text[start..end], dots(end < text.len())), WIDTH)
    })
}

fn by_line(old: &str, new: &str, length: Length) -> Vec<String> {
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(2) {
        lines.extend(group.first().map(|first| format!("@@ line {}", first.new_range().start + 1)));
        for operation in &group {
            let changed = Vec::from_iter(diff.iter_changes(operation));
            let [gone, added] = [ChangeTag::Delete, ChangeTag::Insert]
                .map(|tag| Vec::from_iter(changed.iter().filter(|line| line.tag() == tag).map(|line| line.value())));
            // A long line is cut around where it differs from the one that takes its place.
            let against = |line: &str, twin: Option<&&str>| {
                let [shown, _] = contrast(line, twin.copied().unwrap_or_default(), length);
                let lacks_newline = twin.is_some_and(|twin| twin.strip_suffix('\n') == Some(line));
                printable(shown.strip_suffix('\n').unwrap_or(&shown)) + if lacks_newline { " (no newline)" } else { "" }
            };
            let kept = changed.iter().filter(|line| line.tag() == ChangeTag::Equal);
            lines.extend(kept.map(|line| format!("  {}", against(line.value(), None))));
            for (style, sign, these, those) in [(RED, '-', &gone, &added), (GREEN, '+', &added, &gone)] {
                let shown = these.iter().enumerate().map(|(index, line)| against(line, those.get(index)));
                lines.extend(shown.map(|line| format!("{style}{sign} {line}{style:#}")));
            }
        }
    }
    if length == Length::Short && lines.len() > LINES {
        let rest = lines.split_off(LINES).len();
        lines.push(format!("... and {rest} more lines, which --verbose shows"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::diff::FieldPath;
    use proptest::prelude::*;
    use serde_json::json;

    fn shown(old: &str, new: &str) -> String {
        let [old, new] = [old, new].map(|text| Some(json!(text).to_string()));
        let change = FieldChange { path: FieldPath::of_keys(&["p"]), old, new };
        anstream::adapter::strip_str(&lines(&change, "", Length::Short)).to_string()
    }

    #[test]
    fn a_text_is_compared_by_line() {
        let text = |fifth: &str| format!("1\n2\n3\n4\n{fifth}\n6\n7\n8\n");
        let expected = "~ p:\n    @@ line 3\n      3\n      4\n    - old\n    + new\\u{1b}\n      6\n      7\n";
        assert_eq!(shown(&text("old"), &text("new\u{1b}")), expected);
    }

    #[test]
    fn differences_that_are_far_apart_or_hard_to_see_all_show() {
        let text = |a: &str, b: &str| format!("{a}{}{b}", ",same".repeat(200));
        let both = shown(&text("x=1", ",y=1"), &text("x=2", ",y=2"));
        assert!(["x=1", "x=2", "y=1", "y=2"].iter().all(|part| both.contains(part)) && both.len() < 400, "{both}");
        assert!(shown("a\nb\n", "a\nb").ends_with("- b\n    + b (no newline)\n"));
    }

    proptest! {
        #[test]
        fn a_difference_shows_wherever_it_is(before in "[é \n]{0,300}|é{0,300}", after in "[é \n]{0,300}|é{0,300}") {
            let shown = shown(&format!("{before}OLD{after}"), &format!("{before}NEW{after}"));
            let shown = shown.replace("\n    ", "");
            prop_assert!(shown.contains("OLD") && shown.contains("NEW") && shown.len() < 1500, "{shown}");
        }
    }
}
