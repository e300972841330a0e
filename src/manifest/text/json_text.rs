//! Parsing JSON within the limits.

use super::{
    document::{Bounded, Cause, Document, Stop},
    limits::{Excess, MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH, Meter, Size},
};
use crate::{
    manifest::Json,
    problem::{Problem, Result},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json, value::RawValue};
use std::collections::BTreeMap;

pub const EXCESS: &str = "excess";
const MAX_OUTLINED_BYTES: usize = 64 << 10;
const MAX_ANSWER_DEPTH: usize = MAX_STORED_DEPTH + 4;

type Fields<'t> = BTreeMap<String, &'t RawValue>;

/// Parses one value, and stops at the limits for one document.
pub fn parse(text: &str) -> Result<Value> {
    let parsed = serde_json::from_str::<Bounded>(text);
    parsed.map(|bounded| bounded.value).map_err(|error| Problem::invalid(error.to_string()))
}

/// About how many bytes a text takes once it is parsed. Most of that is for maps, however small they are.
pub fn parsed_size(text: &str) -> usize {
    let cost = |byte| match byte {
        b'{' => 650,
        b',' | b'[' => 64,
        _ => 1,
    };
    text.bytes().map(cost).sum()
}

/// Parses a Kubernetes object. Of one past the limits, it keeps the small fields of the metadata, spec and status, and
/// names the limit under the key `EXCESS`.
pub fn parse_object(text: &str) -> Value {
    parse(text).unwrap_or_else(|excess| {
        let mut outline = json!({EXCESS: excess.message});
        let sections: Fields = serde_json::from_str(text).unwrap_or_default();
        for section in ["metadata", "spec", "status"] {
            let fields: Option<Fields> = sections.get(section).and_then(|raw| serde_json::from_str(raw.get()).ok());
            for (key, raw) in fields.into_iter().flatten().filter(|(_, raw)| raw.get().len() <= MAX_OUTLINED_BYTES) {
                if let Ok(value) = parse(raw.get()) {
                    outline.put(&[section, &key], value);
                }
            }
        }
        outline
    })
}

/// Parses an API server's answer, which may be nested deeper than serde_json goes. What lies below `MAX_ANSWER_DEPTH`
/// is left out, so `is_whole` must hold for whatever is judged or written back.
pub fn parse_answer(body: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(body).or_else(|_| down_to(MAX_ANSWER_DEPTH, serde_json::from_slice(body)?))
}

fn down_to(depth: usize, raw: &RawValue) -> serde_json::Result<Value> {
    let (text, below) = (raw.get(), depth.saturating_sub(1));
    match text.as_bytes().first() {
        Some(b'{' | b'[') if depth == 0 => Ok(json!({})),
        Some(b'[') => {
            serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(|item| down_to(below, item)).collect()
        }
        Some(b'{') => {
            // A field set that is cut short only holds its fields more coarsely, so it can still be written back.
            let below = |key: &str| if key == "fieldsV1" { below.min(MAX_DEPTH) } else { below };
            let fields = serde_json::from_str::<Fields>(text)?.into_iter();
            fields.map(|(key, raw)| down_to(below(&key), raw).map(|value| (key, value))).collect()
        }
        _ => serde_json::from_str(text),
    }
}

/// Whether an object is too shallow to have lost anything in `parse_answer`, even as an item of a list.
pub fn is_whole(object: &Value) -> bool {
    Size::of(object).depth <= MAX_STORED_DEPTH
}

/// Whether a text is several JSON objects in a row, which kubectl reads and YAML does not.
pub(super) fn is_stream(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let starts_object = |text: &str| text.trim_start().starts_with('{');
    starts_object(text)
        && values.next().is_some_and(|first| first.is_ok())
        && starts_object(&text[values.byte_offset()..])
}

/// The values of a stream, up to the first error.
pub(super) fn documents<'a>(mut text: &'a str, meter: &'a Meter) -> impl Iterator<Item = Result<Document, Stop>> + 'a {
    let mut line = 1;
    std::iter::from_fn(move || {
        let whole = std::mem::take(&mut text);
        let rest = whole.trim_start_matches([' ', '\t', '\r', '\n']);
        line += lines(&whole[..whole.len() - rest.len()]);
        // The parser copies a string before it can be counted, so it sees no more than one document may hold.
        let window = &rest[..rest.floor_char_boundary(MAX_DOCUMENT_BYTES)];
        let mut stream = serde_json::Deserializer::from_str(window).into_iter::<Bounded>();
        let Bounded { value, size, .. } = match stream.next()? {
            Ok(bounded) => bounded,
            Err(error) if error.is_eof() && window.len() < rest.len() => {
                let problem = Problem::invalid(format!("{} at line {line}", Excess::DocumentBytes));
                return Some(Err(Cause::Oversized.because(problem)));
            }
            // `Bounded` takes any data but what is past a limit.
            Err(error) if error.is_data() => return Some(Err(Cause::Oversized.because(located(&error, line)))),
            Err(error) => return Some(Err(Cause::Malformed.because(located(&error, line)))),
        };
        let document = Document { line, value };
        let (read, unread) = rest.split_at(stream.byte_offset());
        (line, text) = (line + lines(read), unread);
        Some(meter.count_values(size.values).map(|()| document).map_err(|problem| Cause::Exhausted.because(problem)))
    })
}

fn lines(text: &str) -> u64 {
    text.matches('\n').count() as u64
}

/// The parser counts lines from the start of its document, which is at line `first` of the file.
fn located(error: &serde_json::Error, first: u64) -> Problem {
    let text = error.to_string();
    let message = text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message);
    let line = first + (error.line() as u64).saturating_sub(1);
    Problem::invalid(format!("{message} at line {line} column {}", error.column()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_of_any_depth_is_read_and_says_whether_it_is_whole() {
        for (depth, whole) in [(100, true), (MAX_STORED_DEPTH, true), (MAX_STORED_DEPTH + 1, false), (10_000, false)] {
            let object = format!(r#"{{"a":{}1{},"z":"kept"}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
            let item = &parse_answer(format!(r#"{{"items":[{object}]}}"#).as_bytes()).unwrap()["items"][0];
            assert_eq!((is_whole(item), item["z"].text()), (whole, "kept"), "{depth}");
            assert!(!whole || serde_json::to_string(item).unwrap() == object);
        }
        assert!(parse_answer(b"<html>").is_err());
    }
}
