//! Reducing a catalog's file to what resolution needs, while it is being read. That is often a hundredth of it.

use super::is_bulky;
use crate::{
    manifest::{
        Json,
        text::{
            limits::{Excess, MAX_DOCUMENT_BYTES, Meter},
            yaml::{self, Cause, Stop},
        },
    },
    problem::{Problem, Result, clip},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::io::{self, Read};

/// Names the files of a catalog that are no part of it, as `.gitignore` would.
pub const IGNORE_FILE: &str = ".indexignore";
/// The schema of the blob that stands for a file which cannot be parsed. Only a later file may tell that it is ignored.
pub const UNREADABLE: &str = "windlass.dev/unreadable";

/// How much of a file is in memory at a time.
const WINDOW: usize = 2 * MAX_DOCUMENT_BYTES;

/// Passes each reduced blob to `keep`, as a line of JSON.
pub fn reduce(
    name: &str,
    mut file: impl Read,
    meter: &Meter,
    unreadable: impl Fn(io::Error) -> Problem,
    mut keep: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let (mut window, mut lines_before) = (Vec::with_capacity(WINDOW), 0);
    loop {
        let room = (WINDOW - window.len()) as u64;
        let is_last = (file.by_ref().take(room).read_to_end(&mut window).map_err(&unreadable)? as u64) < room;
        let end = if is_last { window.len() } else { whole_documents(&window) };
        let outcome = match end {
            0 if !is_last => Err(Cause::Oversized.because(Problem::from(Excess::DocumentBytes).about(name))),
            _ => yaml::each_within(meter, name, &window[..end], |document| {
                reduced(document.value).map_or(Ok(()), |blob| keep(&format!("{blob}\n")))
            }),
        };
        match outcome {
            Err(Stop { cause: Cause::Refused | Cause::Exhausted, problem }) => return Err(problem),
            Err(Stop { cause: Cause::Malformed | Cause::Oversized, problem }) => {
                let place =
                    if lines_before > 0 { format!(", counted from line {lines_before}") } else { String::new() };
                let message = clip(&problem.message, 1000) + &place;
                return keep(&format!("{}\n", json!({"schema": UNREADABLE, "message": message})));
            }
            Ok(()) if is_last => return Ok(()),
            Ok(()) => lines_before += window.drain(..end).filter(|byte| *byte == b'\n').count(),
        }
    }
}

/// The length of the documents that surely end inside `bytes`.
fn whole_documents(bytes: &[u8]) -> usize {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let json = text.trim_start_matches('\u{feff}');
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
    let is_json = json.trim_start().starts_with('{') && values.by_ref().take_while(Result::is_ok).count() > 1;
    if is_json {
        return text.len() - json.len() + values.byte_offset();
    }
    text.len() - yaml::pieces(text).last().map_or(0, str::len)
}

fn reduced(mut blob: Value) -> Option<Value> {
    let fields = ["schema", "name", "package", "defaultChannel", "image", "entries", "properties"];
    blob["schema"].text().starts_with("olm.").then_some(())?;
    blob.as_object_mut()?.retain(|key, _| fields.contains(&key.as_str()));
    if let Some(properties) = blob.get_mut("properties").and_then(Value::as_array_mut) {
        properties.retain(|property| !is_bulky(property));
    }
    Some(blob)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::limits::Allowance;

    fn lines(name: &str, text: &str) -> Vec<Value> {
        let mut lines = Vec::new();
        let keep = |line: &str| {
            lines.push(serde_json::from_str(line).unwrap());
            Ok(())
        };
        reduce(name, text.as_bytes(), &Meter::new(Allowance::CATALOG), |_| unreachable!(), keep).unwrap();
        lines
    }

    #[test]
    fn a_file_larger_than_the_window_loses_no_blob() {
        let bulky = json!({"type": "olm.bundle.object", "value": {"data": "é".repeat(1 << 19)}});
        let blob = |index: usize| json!({"schema": "olm.bundle", "name": index, "icon": 1, "properties": [bulky, {"type": "a"}]});
        let expected =
            (0..20).map(|index| json!({"schema": "olm.bundle", "name": index, "properties": [{"type": "a"}]}));
        for (name, separator) in [("a.json", ""), ("a.yaml", "\n"), ("a.yaml", "\r\n---\r\n")] {
            let text = Vec::from_iter((0..20).map(|index| blob(index).to_string())).join(separator);
            assert_eq!(lines(name, &format!("\u{feff}{text}")), Vec::from_iter(expected.clone()), "{separator:?}");
        }
    }

    #[test]
    fn a_file_that_cannot_be_parsed_leaves_a_blob_that_says_why() {
        for (text, expected) in [("a: [\n".into(), "a.yaml"), (format!("a: {}", "x".repeat(WINDOW)), "the limit")] {
            let [blob] = &lines("a.yaml", &text)[..] else { panic!("no one blob") };
            assert!(blob["schema"] == UNREADABLE && blob["message"].text().contains(expected), "{blob}");
        }
    }
}
