//! Stand-ins for secret values. Whatever differs in a render with these depends on a secret, however it is spelt.

use crate::{
    manifest::{Json, rendered::made_up::decoded},
    secrets::{HIDDEN, SHORTEST},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

/// Punctuation stays under either, so that the chart takes the same turns and makes the same complaints.
#[derive(Clone, Copy, PartialEq)]
pub enum Mask {
    /// The length changes too.
    Thorough,
    /// For a chart that checks the length, or parses a certificate.
    Gentle,
}

impl Mask {
    pub const BOTH: [Self; 2] = [Self::Thorough, Self::Gentle];

    fn text(self, text: &str) -> String {
        let next = |letter: char| match letter {
            'z' => 'a',
            'Z' => 'A',
            '9' => '1',
            'a'..='y' | 'A'..='Y' | '0'..='8' => char::from(letter as u8 + 1),
            other if other.is_ascii() => other,
            _ => 'x',
        };
        match self {
            Self::Gentle if text.contains("-----BEGIN ") => text.into(),
            Self::Thorough if !text.is_empty() => {
                let (line, end) = text.split_at(text.trim_end().len());
                line.chars().map(next).chain(['1']).chain(end.chars()).collect()
            }
            _ => text.chars().map(next).collect(),
        }
    }

    /// Masks each text and number.
    pub fn leaves(self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Number(number) => *value = serde_json::from_str(&self.text(&number.to_string())).unwrap_or(1.into()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.leaves(item)),
            Value::Object(map) => map.values_mut().for_each(|child| self.leaves(child)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Masks the values of a Secret that a `lookup` has found.
    pub fn secret(self, secret: &mut Value) {
        for value in
            secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut())
        {
            *value = STANDARD.encode(self.text(&decoded(value.text()).unwrap_or_else(|| value.text().into()))).into();
        }
    }
}

/// The part of each line that its twin has otherwise, from the first word that differs to the last.
pub fn differing<'t>(text: &'t str, twin: &str) -> Vec<&'t str> {
    let is_letter = |letter: char| letter.is_alphanumeric();
    let part = |(line, twin): (&'t str, &str)| {
        let same = |a: &mut dyn Iterator<Item = char>, b: &mut dyn Iterator<Item = char>| -> usize {
            a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
        };
        let start = line[..same(&mut line.chars(), &mut twin.chars())].trim_end_matches(is_letter).len();
        let rest = &line[start..];
        let tail = &rest[rest.len() - same(&mut rest.chars().rev(), &mut twin[start..].chars().rev())..];
        &rest[..rest.len() - tail.trim_start_matches(is_letter).len()]
    };
    match text.lines().count() == twin.lines().count() {
        true => text.lines().zip(twin.lines()).filter(|(line, twin)| line != twin).map(part).collect(),
        false => text.lines().filter(|line| twin.lines().all(|other| other != *line)).collect(),
    }
}

/// Helm's complaint without the words that depend on a secret. `twin` is its complaint with the secrets masked.
pub fn hide_in_complaint(complaint: &str, twin: Option<&str>, secrets: &[String]) -> String {
    let words = |text| str::split_inclusive(text, |letter: char| !letter.is_alphanumeric());
    let twins = twin.map(|twin| Vec::from_iter(words(twin))).filter(|twins| twins.len() == words(complaint).count());
    let mut shown = String::new();
    for (index, spelt) in words(complaint).enumerate() {
        let word = spelt.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        let is_secret = match &twins {
            Some(twins) => twins[index] != spelt,
            // With nothing to compare it with, a piece of a secret is hidden, and so is a word that looks encoded.
            None => {
                let looks_encoded =
                    word.len() >= 8 && word.contains(char::is_alphabetic) && word.contains(char::is_numeric);
                looks_encoded || word.len() >= SHORTEST && secrets.iter().any(|secret| secret.contains(word))
            }
        };
        if !is_secret || word.is_empty() {
            shown += spelt;
            continue;
        }
        // What stands between two hidden words may be part of the secret.
        let before = shown.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        if let Some(start) = before.strip_suffix(HIDDEN.trim_end_matches(')')) {
            shown.truncate(start.len());
        }
        shown += &spelt.replacen(word, HIDDEN, 1);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_punctuation_is_hidden_with_its_words() {
        assert_eq!(
            hide_in_complaint("bad ab/Cd e\"9x, sorry", Some("bad bc/De f\"0y, sorry"), &[]),
            "bad (hidden), sorry"
        );
    }

    #[test]
    fn what_differs_from_the_twin_is_found_in_whole_words() {
        for (text, twin, expected) in [
            ("postgres://u:a&Hs61@db", "postgres://u:b&It721@db", &["a&Hs61"][..]),
            ("a: 1\nauth: cm9ib3QxOnB3\n", "a: 1\nauth: cm9ib3QxOnF4MQ==\n", &["cm9ib3QxOnB3"]),
            ("größe: ä1", "größe: x21", &["ä1"]),
            ("one\ntwo", "one", &["two"]),
        ] {
            assert_eq!(differing(text, twin), expected);
        }
    }

    #[test]
    fn a_complaint_keeps_the_words_that_no_secret_decides() {
        let secrets = ["*Lm27cRt9k".to_owned()];
        for twin in [Some("line 3: unknown anchor 'Mn38dSu1l1' referenced"), Some("another fault"), None] {
            let shown = hide_in_complaint("line 3: unknown anchor 'Lm27cRt9k' referenced", twin, &secrets);
            assert_eq!(shown, "line 3: unknown anchor '(hidden)' referenced");
        }
    }
}
