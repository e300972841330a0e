//! Finding the values in which two renders of the same inputs differ, and every place that has them.

use super::{
    pattern::{explain, extract, fill, is_whole, numbers, pem_end, push_text},
    x509,
};
use crate::{
    api::names,
    manifest::{
        Class, Declared, Digest, Json, ObjectId, Revision, leaves,
        rendered::made_up::{Encoding, MadeUp, Piece, Place, decoded},
    },
};
use jiff::Timestamp;
use serde_json::Value;
use std::{collections::BTreeSet, ops::Range};

const BCRYPT: &str = "$2a$";
const BCRYPT_LENGTH: usize = 60;
/// Trying a text against a hash takes a tenth of a second.
const MOST_TRIES: usize = 12;
/// Fewer equal letters than this between two differences are chance, or the dashes of a UUID.
const LONGEST_COINCIDENCE: usize = 4;
/// No real chart comes near it, and each place is tried with each value.
const MOST_VALUES: usize = 200;

/// A place with its text in each of two renders whose `lookup` found nothing.
pub struct Varying {
    pub place: Place,
    pub texts: [String; 2],
}

/// `passwords` are the user's texts that a hash may have been made from. `None` if there are too many values to follow.
pub fn trace(mut varying: Vec<Varying>, passwords: &[String]) -> Option<MadeUp> {
    // A value that stands alone explains the longer texts that have it.
    varying.sort_by_key(|Varying { place, texts }| (place.key().is_none(), texts[0].len()));
    let (mut tracer, mut places) = (Tracer::default(), Vec::new());
    for Varying { mut place, texts: [one, other] } in varying {
        place.pattern = match (place.key(), decoded(&one).zip(decoded(&other))) {
            (Some(_), Some((one, other))) => vec![Piece::Encoded(Encoding::Base64, tracer.describe(&one, &other))],
            (Some(_), None) => vec![tracer.value(&one, &other)],
            (None, _) => tracer.copy(&one, &other),
        };
        if tracer.fresh.len() > MOST_VALUES {
            return None;
        }
        if place.key().is_none() || !numbers(&place.pattern).is_empty() {
            places.push(place);
        }
    }
    let is_hash = |(_, value): &(usize, &String)| value.starts_with(BCRYPT);
    let hashes = tracer.fresh.iter().enumerate().filter(is_hash).take(MOST_TRIES);
    let hashed = hashes.filter_map(|(number, hash)| Some((number, tracer.source_of(hash, passwords)?))).collect();
    Some(MadeUp { hashed, fresh: tracer.fresh, places, given: BTreeSet::new() })
}

/// The values so far, as each of the two renders has them.
#[derive(Default)]
struct Tracer {
    fresh: Vec<String>,
    other: Vec<String>,
}

impl Tracer {
    fn explained(&self, one: &str, other: &str) -> Option<Vec<Piece>> {
        Some(explain(one, &self.fresh)).filter(|pattern| fill(pattern, &self.other) == other)
    }

    fn value(&mut self, one: &str, other: &str) -> Piece {
        if let Some([known @ (Piece::Value(_) | Piece::Encoded(..))]) = self.explained(one, other).as_deref() {
            return known.clone();
        }
        self.fresh.push(one.into());
        self.other.push(other.into());
        Piece::Value(self.fresh.len() - 1)
    }

    /// The pattern of a Secret's value. What no known value explains is a new one.
    fn describe(&mut self, one: &str, other: &str) -> Vec<Piece> {
        if let Some(pattern) = self.explained(one, other) {
            return pattern;
        }
        let (mut pattern, mut done) = (Vec::new(), 0);
        for (here, there) in differences(one, other) {
            push_text(&mut pattern, &one[done..here.start]);
            done = here.end;
            pattern.push(self.value(&one[here], &other[there]));
        }
        push_text(&mut pattern, &one[done..]);
        pattern
    }

    /// The pattern of a text outside the Secrets. Only the authority of a Secret's certificate is a new value there.
    fn copy(&mut self, one: &str, other: &str) -> Vec<Piece> {
        let (pem, twin) = decoded(one).zip(decoded(other)).unwrap_or((one.into(), other.into()));
        if !self.fresh.contains(&pem) && self.fresh.iter().any(|leaf| x509::is_signed_by(leaf, &pem)) {
            self.value(&pem, &twin);
        }
        self.explained(one, other).unwrap_or_default()
    }

    fn source_of(&self, hash: &str, passwords: &[String]) -> Option<Vec<Piece>> {
        let is_word = |number: &usize| !self.fresh[*number].starts_with(BCRYPT) && !self.fresh[*number].contains('\n');
        let made_up = (0..self.fresh.len()).filter(is_word).take(MOST_TRIES).map(Piece::Value);
        let given = passwords.iter().take(MOST_TRIES).cloned().map(Piece::Text);
        let mut sources = made_up.chain(given).map(|piece| vec![piece]);
        sources.find(|source| bcrypt::verify(fill(source, &self.fresh), hash).unwrap_or(false))
    }
}

type Difference = (Range<usize>, Range<usize>);

/// The made-up parts of two texts, in order.
fn differences(one: &str, other: &str) -> Vec<Difference> {
    let (here, there) = (parts(one), parts(other));
    let mut found = Vec::new();
    if here.len() != there.len() {
        return vec![(0..one.len(), 0..other.len())];
    }
    for ((here, is_atom), (there, _)) in here.into_iter().zip(there) {
        let (a, b) = (&one[here.clone()], &other[there.clone()]);
        let within = match a == b || is_accident(a, b) {
            true => Vec::new(),
            false if is_atom => vec![(0..a.len(), 0..b.len())],
            false => words(a, b),
        };
        let shifted = |range: Range<usize>, by: usize| range.start + by..range.end + by;
        found.extend(within.into_iter().map(|(a, b)| (shifted(a, here.start), shifted(b, there.start))));
    }
    // What little is left is padding, a line break or chance.
    match &found[..] {
        [(only, _)] if one.len() - only.len() <= 2 => vec![(0..one.len(), 0..other.len())],
        _ => found,
    }
}

/// The lines of a text, with each PEM block and bcrypt hash as an atom of its own.
fn parts(text: &str) -> Vec<(Range<usize>, bool)> {
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(rest) = text.get(start..).filter(|rest| !rest.is_empty()) {
        let line = rest.split_inclusive('\n').next().unwrap_or(rest);
        let atom = match line.find("-----BEGIN ").into_iter().chain(line.find(BCRYPT)).min() {
            Some(0) if rest.starts_with(BCRYPT) => rest.get(..BCRYPT_LENGTH).map(str::len),
            Some(0) => pem_end(rest),
            _ => None,
        };
        let before_atom =
            [line.find("-----BEGIN "), line.find(BCRYPT)].into_iter().flatten().filter(|at| *at > 0).min();
        let length = atom.or(before_atom).unwrap_or(line.len());
        parts.push((start..start + length, atom.is_some()));
        start += length;
    }
    parts
}

/// Whether two lines differ in the time of their render, or in the order of a map's keys. Neither is worth keeping.
fn is_accident(one: &str, other: &str) -> bool {
    let now = Timestamp::now();
    let sorted = |text: &str| {
        let mut words = Vec::from_iter(text.split(|letter: char| !letter.is_alphanumeric()).map(String::from));
        words.sort_unstable();
        words
    };
    let has_time = |text: &str| {
        let is_now = |digits: &str| {
            digits
                .get(..10)
                .and_then(|seconds| seconds.parse::<i64>().ok())
                .is_some_and(|seconds| (seconds - now.as_second()).abs() < 3600)
        };
        text.contains(&now.strftime("%Y").to_string())
            || text.split(|letter: char| !letter.is_ascii_digit()).any(is_now)
    };
    let but_digits = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "");
    one.len() > 8 && sorted(one) == sorted(other)
        || has_time(one) && has_time(other) && but_digits(one) == but_digits(other)
}

/// The words in which two lines differ.
fn words(one: &str, other: &str) -> Vec<Difference> {
    let (a, b) = (one.as_bytes(), other.as_bytes());
    let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let start_of_word = |at: usize| at - a[..at].iter().rev().take_while(is_letter).count();
    let end_of_word = |at: usize| at + a[at..].iter().take_while(is_letter).count();
    if a.len() != b.len() || !one.is_ascii() || !other.is_ascii() {
        let start = start_of_word(a.iter().zip(b).take_while(|(a, b)| a == b).count());
        let equal = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        let end = end_of_word(a.len() - equal);
        return vec![(start..end, start..b.len() - (a.len() - end))];
    }
    let mut words: Vec<Range<usize>> = Vec::new();
    for at in (0..a.len()).filter(|at| a[*at] != b[*at]) {
        match words.last_mut() {
            Some(last) if at < last.end => {}
            Some(last)
                if start_of_word(at) < last.end + LONGEST_COINCIDENCE && !one[last.end..at].contains([' ', '"']) =>
            {
                last.end = end_of_word(at + 1)
            }
            _ => words.push(start_of_word(at)..end_of_word(at + 1)),
        }
    }
    words.into_iter().map(|word| (word.clone(), word)).collect()
}

/// Finds the places in the revision, which patches have changed. `texts` are all that the user has written.
pub fn locate(made_up: &mut MadeUp, revision: &Revision, texts: &BTreeSet<String>) {
    for mut place in std::mem::take(&mut made_up.places) {
        let Some(found) = revision.objects_and_hooks().find_map(|declared| find(&place, declared)) else { continue };
        (place.object, place.pointer) = found;
        // A `lookup` has given it another form.
        if !place.pattern.is_empty() && extract(&place.pattern, &place.rendered, &made_up.fresh).is_none() {
            if place.key().is_none() {
                continue;
            }
            made_up.fresh.push(fill(&place.pattern, &made_up.fresh));
            place.pattern = vec![Piece::Value(made_up.fresh.len() - 1)];
        }
        made_up.places.push(place);
    }
    keep_authorities_with_their_certificates(made_up);
    for secret in revision.objects_and_hooks().filter(|object| object.id.class() == Class::Secret) {
        let is_given = |value: &&str| {
            let plain = decoded(value).unwrap_or_default();
            texts.contains(*value) || texts.iter().any(|text| plain == *text || text.len() >= 4 && plain.contains(text))
        };
        let body = secret.body();
        made_up.given.extend(
            body["data"].fields().map(|(_, value)| value.text()).filter(is_given).map(|value| Digest::of(&value)),
        );
    }
}

fn find(place: &Place, declared: &Declared) -> Option<(ObjectId, String)> {
    let (id, rendered) = (&declared.id, &place.object);
    let is_it = (&id.kind, &id.name) == (&rendered.kind, &rendered.name)
        && (rendered.namespace.is_empty()
            || id.namespace == rendered.namespace
            || id.built_in_cluster_scoped() == Some(true));
    let body = is_it.then(|| declared.body())?;
    let (field, mut moved) = (place.pointer.rsplit('/').next(), None);
    if place.text_in(&body) == Some(&place.rendered) {
        return Some((id.clone(), place.pointer.clone()));
    }
    leaves::each(&body, &mut |leaf| {
        if *leaf.value == place.rendered && leaf.pointer.rsplit('/').next() == field {
            moved.get_or_insert_with(|| (id.clone(), leaf.pointer.to_owned()));
        }
    });
    moved
}

/// An authority that only a `caBundle` has would be lost with that object, so the certificate's Secret gets it too.
fn keep_authorities_with_their_certificates(MadeUp { fresh, places, .. }: &mut MadeUp) {
    let in_secrets = Vec::from_iter(places.iter().filter(|place| place.key().is_some()).cloned());
    let stored = BTreeSet::from_iter(in_secrets.iter().flat_map(|place| numbers(&place.pattern)));
    for authority in (0..fresh.len()).filter(|number| !stored.contains(number)) {
        let is_issued = |leaf: &usize| x509::is_signed_by(&fresh[*leaf], &fresh[authority]);
        let holder =
            in_secrets.iter().find(|place| is_whole(&place.pattern) && numbers(&place.pattern).iter().any(is_issued));
        places.extend(holder.map(|holder| Place {
            pointer: leaves::annotation(names::ISSUER),
            pattern: vec![Piece::Encoded(Encoding::Base64, vec![Piece::Value(authority)])],
            ..holder.clone()
        }));
    }
}

/// The trace of a revision that has none, given the keys of each Secret that are made up.
pub(super) fn assume(revision: &Revision, keys: impl Fn(&ObjectId, &Value) -> Vec<String>) -> MadeUp {
    let (mut tracer, mut places) = (Tracer::default(), Vec::new());
    let place = |id: &ObjectId, pointer: String, pattern| Place {
        object: id.clone(),
        pointer,
        pattern,
        rendered: String::new(),
    };
    let (secrets, others): (Vec<_>, Vec<_>) =
        revision.objects_and_hooks().partition(|object| object.id.class() == Class::Secret);
    for (id, body) in secrets.into_iter().map(|secret| (&secret.id, secret.body())) {
        for key in keys(id, &body) {
            let Some(value) = body["data"][&key].as_str().filter(|value| !value.is_empty()) else { continue };
            let pattern = match decoded(value) {
                Some(text) => Piece::Encoded(Encoding::Base64, vec![tracer.value(&text, &text)]),
                None => tracer.value(value, value),
            };
            places.push(place(id, format!("/data/{key}"), vec![pattern]));
        }
    }
    // With no second render to confirm it, only a long text is taken for a copy.
    let is_copy = |pattern: &[Piece], fresh: &[String]| {
        numbers(pattern).iter().map(|number| fresh[*number].len()).min() >= Some(16)
    };
    for object in others.into_iter().filter(|_| !places.is_empty()).collect::<Vec<_>>() {
        leaves::each(&object.body(), &mut |leaf| {
            let pattern = if leaf.value.text().len() < 16 {
                Vec::new()
            } else {
                tracer.copy(leaf.value.text(), leaf.value.text())
            };
            if is_copy(&pattern, &tracer.fresh) {
                places.push(place(&object.id, leaf.pointer.into(), pattern));
            }
        });
    }
    MadeUp { fresh: tracer.fresh, places, ..MadeUp::default() }
}
