//! Parsing YAML within the limits.
//!
//! The text is cut at its document markers, as kubectl does, and each piece gets a parser of its own. Only a parser
//! that has finished reports how much it did, and aliases can make it do much that never shows in the result.

use super::{
    document::{Bounded, Cause, Document, Stop},
    limits::{Excess, MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_DOCUMENT_VALUES, MAX_MERGED_VALUES, Meter},
};
use crate::problem::{Problem, Result};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, MergeKeyPolicy, Options, Spanned,
    budget::{BudgetBreach, BudgetReport},
    granit_parser::{Event, Parser, ScalarStyle},
};
use std::{borrow::Cow, cell::Cell, rc::Rc};

/// What starting a parser costs, in values. Without it, empty documents would be free.
const PARSER_COST: usize = 20;
/// The bytes of text that cost as much as one value. Without it, aliases of long strings would be free.
const BYTES_PER_VALUE: usize = 256;

/// The documents of a stream, without the empty ones.
pub(super) fn documents<'a>(text: &'a str, meter: &'a Meter) -> impl Iterator<Item = Result<Document, Stop>> + 'a {
    let mut lines_before = 0;
    let pieces = pieces(text).map(move |piece| {
        let parsed = parse(piece, lines_before, meter);
        lines_before += piece.matches('\n').count() as u64;
        parsed
    });
    pieces.flat_map(|parsed| match parsed {
        Ok(documents) => documents.into_iter().map(Ok).collect(),
        Err(stop) => vec![Err(stop)],
    })
}

/// The text of each document, with its marker and its comments.
pub fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(first_document(text));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// The length of the first document. YAML allows no marker at the start of a line inside one, even in quotes.
fn first_document(text: &str) -> usize {
    let (mut length, mut after_directive) = (0, false);
    for line in text.as_bytes().split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        match line {
            _ if length > MAX_DOCUMENT_BYTES => break,
            [b'-', b'-', b'-'] | [b'-', b'-', b'-', b' ' | b'\t' | b'\r' | b'\n', ..] => {
                if length > 0 && !after_directive {
                    break;
                }
                after_directive = false;
            }
            [b'.', b'.', b'.', b' ' | b'\t' | b'\r' | b'\n', ..] => return length + line.len(),
            // A directive belongs to the document whose marker follows it.
            [b'%', ..] => after_directive = true,
            _ => {}
        }
        length += line.len();
    }
    length
}

fn parse(piece: &str, lines_before: u64, meter: &Meter) -> Result<Vec<Document>, Stop> {
    let exceeded =
        |excess: Excess| Cause::Oversized.because(Problem::invalid(format!("{excess} at line {}", lines_before + 1)));
    let count = |values: usize| meter.count_values(values).map_err(|problem| Cause::Exhausted.because(problem));
    if piece.len() > MAX_DOCUMENT_BYTES {
        return Err(exceeded(Excess::DocumentBytes));
    }
    let piece = &*quote_overflowing_numbers(piece);
    let run = |merge_keys: MergeKeyPolicy| {
        count(PARSER_COST)?;
        let (left, work) = (meter.values_left(), Rc::new(Cell::new(0)));
        let reported = work.clone();
        let options = options(left, merge_keys).with_budget_report(move |report| reported.set(cost(&report)));
        let error = match serde_saphyr::from_str_multiple_with_options::<Spanned<Bounded>, Vec<_>>(piece, options) {
            Ok(parsed) => return count(work.get()).map(|()| parsed),
            Err(error) => error,
        };
        let Some(excess) = excess(&error) else {
            let located = error.render_with_options(serde_saphyr::render_options! { line_offset: lines_before });
            return Err(Cause::Malformed.because(Problem::invalid(located)));
        };
        // The parser was given the smaller of the limit for one document and what the meter has left.
        if excess == Excess::DocumentValues && left < MAX_DOCUMENT_VALUES
            || excess == Excess::DocumentBytes && left * BYTES_PER_VALUE < MAX_DOCUMENT_BYTES
        {
            count(left + 1)?;
        }
        Err(exceeded(excess))
    };
    // The parser has no limit on the work of merging, so a first run without it measures what there is to merge.
    let mut parsed = run(MergeKeyPolicy::AsOrdinary)?;
    let merged: usize = parsed.iter().map(|spanned| spanned.value.merged).sum();
    if merged > MAX_MERGED_VALUES {
        return Err(exceeded(Excess::MergedValues));
    }
    if merged > 0 {
        parsed.clear();
        count(merged)?;
        parsed = run(MergeKeyPolicy::Merge)?;
    }
    let documents = parsed.into_iter().filter(|spanned| !spanned.value.value.is_null());
    Ok(documents
        .map(|spanned| Document { line: lines_before + spanned.referenced.line(), value: spanned.value.value })
        .collect())
}

/// To kubectl, a number too large for a float is a string, such as the commit `12e345678`. The parser would refuse it.
fn quote_overflowing_numbers(piece: &str) -> Cow<'_, str> {
    let overflows =
        |word: &str| word.ends_with(|last: char| last.is_ascii_digit()) && word.parse().is_ok_and(f64::is_infinite);
    if !piece.split(|letter: char| letter.is_ascii_whitespace() || ",:[]{}".contains(letter)).any(overflows) {
        return piece.into();
    }
    let (mut quoted, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(piece).map_while(Result::ok).take(2 * MAX_DOCUMENT_VALUES) {
        if let Event::Scalar(word, ScalarStyle::Plain, _, None) = event
            && let Some(place) = span.byte_range().filter(|_| overflows(&word))
        {
            quoted += &format!("{}'{word}'", &piece[copied..place.start]);
            copied = place.end;
        }
    }
    (quoted + &piece[copied..]).into()
}

fn options(values_left: usize, merge_keys: MergeKeyPolicy) -> Options {
    let values = values_left.min(MAX_DOCUMENT_VALUES);
    let bytes = (values_left * BYTES_PER_VALUE).min(MAX_DOCUMENT_BYTES);
    serde_saphyr::options! {
        // Without this, `defaultMode: 0644` reads as 644.0.
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        merge_keys: merge_keys,
        emit_comments: false,
        // A snippet could quote a Secret.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: values,
            max_recorded_anchor_events: values,
            max_depth: MAX_DEPTH,
            flow_nesting_limit: usize::MAX,
            max_total_scalar_bytes: bytes,
            max_recorded_anchor_bytes: bytes,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// A parser's work, in values.
fn cost(report: &BudgetReport) -> usize {
    let bytes = report.total_scalar_bytes + report.recorded_anchor_bytes;
    report.nodes.max(report.recorded_anchor_events) + bytes / BYTES_PER_VALUE
}

/// The limit that an error is about, in our words rather than the parser's.
fn excess(error: &Error) -> Option<Excess> {
    match error {
        Error::AliasError { error, .. } => excess(error),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => Some(Excess::Depth),
            BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. } => Some(Excess::DocumentValues),
            BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => Some(Excess::DocumentBytes),
            _ => None,
        },
        _ => None,
    }
}
