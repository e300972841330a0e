//! The one YAML reader and writer. YAML means here what it means to kubectl.

pub use super::document::{Cause, Document, Stop};
pub use super::yaml_text::pieces;

use super::{
    json_text,
    limits::{Allowance, Meter},
    yaml_text,
};
use crate::{
    manifest::MAX_BYTES,
    problem::{Problem, Result},
};
use serde::Serialize;

/// At the deepest nesting that is allowed, the YAML parser overflows a thread's 2 MiB. Only what is used takes memory.
const PARSER_STACK: usize = 16 << 20;
/// Decoding UTF-16 makes a copy of the whole file.
const MAX_UTF16_BYTES: usize = 16 << 20;

/// Passes each document of a file to `visit`, skipping empty ones.
///
/// A file may also be a stream of JSON values, as kubectl and OLM's catalogs allow and YAML does not.
pub fn each(name: &str, bytes: &[u8], visit: impl FnMut(Document) -> Result<()>) -> Result<()> {
    Ok(each_within(&Meter::new(Allowance::INSTALLATION), name, bytes, visit)?)
}

/// As `each`, for one of several files that share their limits.
pub fn each_within(
    meter: &Meter,
    name: &str,
    bytes: &[u8],
    mut visit: impl FnMut(Document) -> Result<()>,
) -> Result<(), Stop> {
    let stop = |cause: Cause, message: &str| cause.because(Problem::invalid(message).about(name));
    // Follows a byte order mark to UTF-16, as Windows PowerShell writes and kubectl reads.
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    if encoding != encoding_rs::UTF_8 && bytes.len() > MAX_UTF16_BYTES {
        let limit = MAX_UTF16_BYTES >> 20;
        return Err(stop(Cause::Oversized, &format!("more than {limit} MiB, the limit for UTF-16; save it as UTF-8")));
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    let text = text.ok_or_else(|| stop(Cause::Malformed, "this is not UTF-8 text; save it as UTF-8"))?;
    let documents: &mut dyn Iterator<Item = Result<Document, Stop>> =
        if name.ends_with(".json") || json_text::is_stream(&text) {
            &mut json_text::documents(&text, meter)
        } else {
            &mut yaml_text::documents(&text, meter)
        };
    stacker::maybe_grow(PARSER_STACK, PARSER_STACK, || {
        for document in documents {
            let document = document.map_err(|stop| stop.cause.because(stop.problem.about(name)))?;
            let line = document.line;
            visit(document)
                .map_err(|problem| Cause::Refused.because(problem.about(format_args!("{name}, line {line}"))))?;
        }
        Ok(())
    })
}

/// One document, with its leading `---`.
pub fn write(value: &impl Serialize) -> Result<String> {
    // Folding long lines would make diffs of imports noisy.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: MAX_BYTES };
    let text = serde_saphyr::to_string_with_options(value, options);
    text.map(|text| format!("---\n{text}")).map_err(|error| Problem::invalid(format!("cannot write YAML: {error}")))
}

/// For the tables of tests, where YAML is the shortest way to write a value.
#[cfg(test)]
pub fn value(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn read(name: &str, bytes: &[u8]) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        each(name, bytes, |document| {
            values.push(document.value);
            Ok(())
        })?;
        Ok(values)
    }

    #[test]
    fn yaml_means_what_it_means_to_kubectl() {
        for (text, expected) in [
            ("mode: 0644", json!([{"mode": 420}])),
            ("a: yes\nb: 'yes'\nc: off", json!([{"a": true, "b": "yes", "c": false}])),
            ("enum:\n- =\n- '!='", json!([{"enum": ["=", "!="]}])),
            ("a: &x {b: 1}\nc:\n  <<: *x\n  d: 2", json!([{"a": {"b": 1}, "c": {"b": 1, "d": 2}}])),
            (
                "a: &x {b: 1}\nc:\n  !!merge <<: [*x, {b: 2, d: 2}]\n  '<<': 3",
                json!([{"a": {"b": 1}, "c": {"b": 1, "d": 2, "<<": 3}}]),
            ),
            ("---\n# nothing\n---\na: 1\n---\n---\nb: ~\n", json!([{"a": 1}, {"b": null}])),
            ("\u{feff}a: |\r\n  x\r\n  y\r\n", json!([{"a": "x\ny\n"}])),
            ("{\n\t\"a\": [1, 2]\n}", json!([{"a": [1, 2]}])),
            ("a: 1\na: 2", json!([{"a": 2}])),
            ("a: |+\n  x\n\n--- {b: 1}\n", json!([{"a": "x\n\n"}, {"b": 1}])),
            ("a: 1\n---x: 2\n...y: 3", json!([{"a": 1, "---x": 2, "...y": 3}])),
            ("%YAML 1.2\n# why\n---\na: 1\n...\n%YAML 1.2\n---\nb: 2\n...\n", json!([{"a": 1}, {"b": 2}])),
            ("a: 1\r\n---\r\nb: 2\r---\rc: 3", json!([{"a": 1}, {"b": 2}, {"c": 3}])),
            ("{\"a\": 1}\n{\"a\": 2}{\"a\": 3}", json!([{"a": 1}, {"a": 2}, {"a": 3}])),
            ("{\"a\": 1}\n---\n{a: 2}", json!([{"a": 1}, {"a": 2}])),
            (
                "é: 12e345678\nb: [&x -1e999, 1e3, *x]\nc: a 12e345678\n1e999: |\n  1e999",
                json!([{"é": "12e345678", "b": ["-1e999", 1000.0, "-1e999"], "c": "a 12e345678", "1e999": "1e999\n"}]),
            ),
            ("8080: tcp\nday: 2024-01-02", json!([{"8080": "tcp", "day": "2024-01-02"}])),
        ] {
            assert_eq!(json!(read("f.yaml", text.as_bytes()).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn utf16_with_a_mark_is_read_and_other_encodings_are_named() {
        let utf16: Vec<u8> = "\u{feff}a: é\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read("f.yaml", &utf16).unwrap(), [json!({"a": "é"})]);
        assert!(read("f.yaml", b"a: \xe9\n").unwrap_err().message.contains("not UTF-8"));
    }

    #[test]
    fn an_error_names_file_and_line_and_quotes_nothing() {
        for (name, text) in [("f.yaml", "a: 1\n---\npassword: hunter2\n  b: [\n"), ("f.json", "{}\n\n{\n\"a\" 1}")] {
            let message = read(name, text.as_bytes()).unwrap_err().message;
            assert!(message.starts_with(name) && message.contains("line 4"), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_stop_names_its_cause() {
        let deep = format!("{}{}", "[".repeat(121), "]".repeat(121));
        for (name, text, expected) in [
            ("f.yaml", "a: [", Cause::Malformed),
            ("f.json", "{\"a\" 1}", Cause::Malformed),
            ("f.yaml", "a: *x, the limit", Cause::Malformed),
            ("f.yaml", &deep, Cause::Oversized),
            ("f.json", &deep, Cause::Oversized),
            ("f.yaml", &"--- 1\n".repeat(2000), Cause::Exhausted),
            ("f.json", &"1 ".repeat(20_001), Cause::Exhausted),
            ("f.yaml", "refuse", Cause::Refused),
        ] {
            let visit =
                |document: Document| if document.value == "refuse" { Err(Problem::invalid("no")) } else { Ok(()) };
            let stop = each_within(&Meter::new(Allowance::KUSTOMIZATION), name, text.as_bytes(), visit).unwrap_err();
            assert_eq!(stop.cause, expected, "{}", stop.problem);
        }
    }

    #[test]
    fn a_json_file_may_hold_a_stream() {
        assert_eq!(read("f.json", b"{\"a\":1}\n{\"a\":2}").unwrap(), [json!({"a": 1}), json!({"a": 2})]);
    }

    #[test]
    fn nested_aliases_cannot_exhaust_memory() {
        let mut text = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            text += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
        }
        assert!(read("f.yaml", text.as_bytes()).is_err());
    }

    proptest! {
        #[test]
        fn text_survives_writing_and_reading(text in "[ \n\t\r:#'\"a0-9.=~|>é-]{0,12}|yes|0644|1e3|null") {
            let value = json!({"key": text, "list": [text], text.clone(): 1});
            prop_assert_eq!(read("f.yaml", write(&value).unwrap().as_bytes()).unwrap(), [value]);
        }
    }
}
