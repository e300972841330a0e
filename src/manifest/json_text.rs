//! Parsing JSON within the limits.

use super::{
    Json,
    bounded::Bounded,
    limits::{Excess, MAX_DOCUMENT_BYTES, Meter},
    yaml::Document,
};
use crate::problem::{Problem, Result};
use serde_json::{Value, json, value::RawValue};
use std::collections::BTreeMap;

pub const EXCESS: &str = "excess";
const MAX_OUTLINED_BYTES: usize = 64 << 10;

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
    type Fields<'t> = BTreeMap<String, &'t RawValue>;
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

/// The values of a stream, up to the first error.
pub(super) fn documents<'a>(mut text: &'a str, meter: &'a Meter) -> impl Iterator<Item = Result<Document>> + 'a {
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
                return Some(Err(Problem::invalid(format!("{} at line {line}", Excess::DocumentBytes))));
            }
            Err(error) => return Some(Err(located(&error, line))),
        };
        let document = Document { line, value };
        let (read, unread) = rest.split_at(stream.byte_offset());
        (line, text) = (line + lines(read), unread);
        Some(meter.count_values(size.values).map(|()| document))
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
