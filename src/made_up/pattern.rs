//! How a text is put together from made-up values.

use crate::manifest::rendered::made_up::{Encoding, Piece, decoded};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

/// What Go escapes in a query.
const QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A shorter value occurs in other texts by chance, so only a whole text counts as its copy.
const SHORTEST: usize = 5;

/// Values by their numbers.
pub type Found = BTreeMap<usize, String>;

fn encode(encoding: &Encoding, text: &str) -> String {
    match encoding {
        Encoding::Base64 => STANDARD.encode(text),
        Encoding::Sha256 => hex::encode(Sha256::digest(text)),
        Encoding::UrlQuery => utf8_percent_encode(text, QUERY).to_string().replace("%20", "+"),
        Encoding::Lines(separator) => text.trim_end().replace('\n', separator),
    }
}

fn decode(encoding: &Encoding, text: &str) -> Option<String> {
    match encoding {
        Encoding::Base64 => decoded(text),
        Encoding::Sha256 => None,
        Encoding::UrlQuery => Some(percent_decode_str(&text.replace('+', " ")).decode_utf8().ok()?.into()),
        Encoding::Lines(separator) => Some(text.replace(separator, "\n") + "\n"),
    }
}

pub fn fill(pattern: &[Piece], values: &[String]) -> String {
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Value(number) => values.get(*number).cloned().unwrap_or_default(),
        Piece::Encoded(encoding, inner) => encode(encoding, &fill(inner, values)),
    };
    pattern.iter().map(text).collect()
}

/// The numbers of the values in a pattern.
pub fn numbers(pattern: &[Piece]) -> BTreeSet<usize> {
    let of_piece = |piece: &Piece| match piece {
        Piece::Text(_) => BTreeSet::new(),
        Piece::Value(number) => [*number].into(),
        Piece::Encoded(_, inner) => numbers(inner),
    };
    pattern.iter().flat_map(of_piece).collect()
}

/// Whether it is one value and nothing else.
pub fn is_whole(pattern: &[Piece]) -> bool {
    match pattern {
        [Piece::Value(_)] => true,
        [Piece::Encoded(Encoding::Base64, inner)] => is_whole(inner),
        _ => false,
    }
}

/// The values that give `text`, if any do. `like` has a sample of each.
pub fn extract(pattern: &[Piece], text: &str, like: &[String]) -> Option<Found> {
    let (mut rest, mut found) = (text, Found::new());
    for (index, piece) in pattern.iter().enumerate() {
        let sample = fill(std::slice::from_ref(piece), like);
        let end = match (piece, &pattern[index + 1..]) {
            (Piece::Text(text), _) => rest.starts_with(text).then_some(text.len())?,
            (_, []) => rest.len(),
            (_, [Piece::Text(last)]) => rest.strip_suffix(last)?.len(),
            _ if sample.starts_with("-----BEGIN ") => pem_end(rest)? + usize::from(sample.ends_with('\n')),
            // A value may have the very sign that ends it.
            (_, [Piece::Text(next), ..]) if rest.get(sample.len()..).is_some_and(|after| after.starts_with(next)) => {
                sample.len()
            }
            (_, [Piece::Text(next), ..]) => rest.find(next)?,
            _ => sample.len(),
        };
        let part;
        (part, rest) = rest.split_at_checked(end)?;
        match piece {
            Piece::Text(_) | Piece::Encoded(Encoding::Sha256, _) => {}
            _ if part.is_empty() || pattern.len() > 1 && part.contains('\n') && !sample.contains('\n') => return None,
            Piece::Value(number) => _ = found.entry(*number).or_insert_with(|| part.into()),
            Piece::Encoded(encoding, inner) => {
                let mut within = extract(inner, &decode(encoding, part)?, like)?;
                within.append(&mut found);
                found = within;
            }
        }
    }
    rest.is_empty().then_some(found)
}

/// Where the first PEM block of a text ends.
pub fn pem_end(text: &str) -> Option<usize> {
    let label = text.find("-----END ")? + "-----END ".len();
    Some(label + text[label..].find("-----")? + "-----".len())
}

/// Describes a text by the values that occur in it, plainly or encoded.
pub fn explain(text: &str, values: &[String]) -> Vec<Piece> {
    let forms = values.iter().enumerate().flat_map(|(number, value)| forms(number, value, text));
    let spelt = forms.map(|piece| (fill(std::slice::from_ref(&piece), values), piece));
    let spelt = Vec::from_iter(spelt.filter(|(form, _)| form == text || form.len() >= SHORTEST && text.contains(form)));
    let (mut pattern, mut rest) = (Vec::new(), text);
    loop {
        let occurrences = spelt.iter().filter_map(|(form, piece)| Some((rest.find(form)?, form.len(), piece)));
        let Some((start, length, piece)) = occurrences.min_by_key(|(start, length, _)| (*start, usize::MAX - length))
        else {
            explain_base64(rest, values, &mut pattern);
            return pattern;
        };
        explain_base64(&rest[..start], values, &mut pattern);
        pattern.push(piece.clone());
        rest = &rest[start + length..];
    }
}

/// The ways in which charts spell a value.
fn forms(number: usize, value: &str, text: &str) -> Vec<Piece> {
    let encoded = |encoding, inner| Piece::Encoded(encoding, vec![inner]);
    let plain = || Piece::Value(number);
    let mut forms = vec![plain(), encoded(Encoding::UrlQuery, plain()), encoded(Encoding::Sha256, plain())];
    forms.push(encoded(Encoding::Sha256, encoded(Encoding::Base64, plain())));
    let mut lines = value.lines();
    if let Some((first, second)) = lines.next().zip(lines.next()) {
        let separator = |(at, _)| Some(text[..at].rsplit_once(first)?.1.to_owned());
        forms.extend(text.match_indices(second).filter_map(separator).map(|by| encoded(Encoding::Lines(by), plain())));
    }
    forms.retain(|_| !value.is_empty());
    forms
}

/// Adds a text in which no value shows, though a word of it may hold some in base64.
fn explain_base64(text: &str, values: &[String], pattern: &mut Vec<Piece>) {
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || "+/".contains(letter);
    let mut rest = text;
    while !rest.is_empty() {
        let letters = rest.find(|letter| !is_letter(letter)).unwrap_or(rest.len());
        let padded = (letters + rest[letters..].bytes().take_while(|byte| *byte == b'=').count())
            .min(letters.next_multiple_of(4));
        let word;
        (word, rest) = rest.split_at(if letters == 0 { rest.find(is_letter).unwrap_or(rest.len()) } else { padded });
        let inner = decoded(word).map(|text| explain(&text, values)).filter(|inner| !numbers(inner).is_empty());
        match inner {
            Some(inner) => pattern.push(Piece::Encoded(Encoding::Base64, inner)),
            None => push_text(pattern, word),
        }
    }
}

pub fn push_text(pattern: &mut Vec<Piece>, text: &str) {
    match pattern.last_mut() {
        _ if text.is_empty() => {}
        Some(Piece::Text(last)) => last.push_str(text),
        _ => pattern.push(Piece::Text(text.into())),
    }
}
