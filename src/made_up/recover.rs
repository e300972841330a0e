//! Reading made-up values out of a live text, also when the revision changes the text around them.

use super::pattern::{Found, extract, fill};
use crate::manifest::rendered::made_up::{Encoding, Piece, decoded};
use std::collections::BTreeSet;

/// A pattern, with a sample of each value.
#[derive(Clone, Copy)]
pub struct Form<'f> {
    pub pattern: &'f [Piece],
    pub like: &'f [String],
}

/// A value, with the text before and after it.
struct Spot {
    before: String,
    number: usize,
    after: String,
}

impl Form<'_> {
    pub fn extract(self, text: &str) -> Option<Found> {
        extract(self.pattern, text, self.like)
    }

    /// Whether both have the same text around their values.
    pub fn is_like(self, other: Form) -> bool {
        let blank = |form: Form| fill(form.pattern, &vec!["-".to_owned(); form.like.len()]);
        blank(self) == blank(other)
    }

    fn spots(self) -> Vec<Spot> {
        let pieces = match self.pattern {
            [Piece::Encoded(Encoding::Base64, inner)] => inner,
            pattern => pattern,
        };
        let text = |index: Option<usize>| match index.and_then(|index| pieces.get(index)) {
            Some(Piece::Text(text)) => text.clone(),
            _ => String::new(),
        };
        let spot = |(index, piece): (usize, &Piece)| {
            let number = super::pattern::numbers(std::slice::from_ref(piece)).pop_first()?;
            Some(Spot { before: text(index.checked_sub(1)), number, after: text(Some(index + 1)) })
        };
        pieces.iter().enumerate().filter_map(spot).collect()
    }
}

/// The values of `new` that a live text holds, beyond the `known` ones. `old` is the form that the text was made in.
///
/// `None` if it holds a made-up value that has no certain place in the new text.
pub fn recover(new: Form, old: Option<Form>, live: &str, known: &Found) -> Option<Found> {
    let as_before = old.and_then(|old| Some((old, old.extract(live)?)));
    let open = Vec::from_iter(new.spots().into_iter().filter(|spot| !known.contains_key(&spot.number)));
    if let Some((old, values)) = as_before.filter(|(old, _)| !old.is_like(new)) {
        let is_homeless =
            |spot: &Spot| values.get(&spot.number).is_some_and(|value| known.values().all(|other| other != value));
        let spots = old.spots().into_iter().filter(is_homeless);
        return assign(&open, spots.map(|spot| (values[&spot.number].clone(), spot)).collect());
    }
    let exact = new.extract(live);
    let is_as_long = |found: &Found| found.iter().all(|(number, value)| value.len() == new.like[*number].len());
    if old.is_some() && exact.is_some() || exact.as_ref().is_some_and(is_as_long) {
        return exact;
    }
    let by_shape = || {
        let found = assign(&open, lookalikes(new, &open, &decoded(live)?))?;
        let holds_known = || known.values().any(|value| decoded(live).is_some_and(|text| text.contains(value)));
        (open.iter().all(|spot| found.contains_key(&spot.number)) && (!found.is_empty() || holds_known()))
            .then_some(found)
    };
    if super::pattern::is_whole(new.pattern) { exact } else { by_shape().or(exact) }
}

/// The words of a live text that are as long as an open value, and that the new text does not have itself.
fn lookalikes(new: Form, open: &[Spot], live: &str) -> Vec<(String, Spot)> {
    let samples = Vec::from_iter(open.iter().map(|spot| &new.like[spot.number]));
    let is_letter =
        |letter: char| letter.is_ascii_alphanumeric() || samples.iter().any(|sample| sample.contains(letter));
    let fixed = decoded(&fill(new.pattern, new.like)).unwrap_or_default();
    let words = live.split(|letter| !is_letter(letter));
    let words = BTreeSet::from_iter(
        words.filter(|word| samples.iter().any(|sample| sample.len() == word.len()) && !fixed.contains(word)),
    );
    let spot = |(number, word): (usize, &str)| {
        let (before, after) = live.split_once(word)?;
        Some((word.to_owned(), Spot { before: before.into(), number, after: after.into() }))
    };
    words.into_iter().enumerate().filter_map(spot).collect()
}

/// Gives each value to the open spot whose surroundings are most like its own. `None` unless that is clear for all.
fn assign(open: &[Spot], values: Vec<(String, Spot)>) -> Option<Found> {
    let likeness = |one: &Spot, other: &Spot| {
        let before = one.before.bytes().rev().zip(other.before.bytes().rev()).take_while(|(a, b)| a == b).count();
        (before, one.after.bytes().zip(other.after.bytes()).take_while(|(a, b)| a == b).count())
    };
    let mut found = Found::new();
    for (value, from) in &values {
        if found.values().any(|placed| placed == value) {
            continue;
        }
        let best = open.iter().map(|spot| likeness(spot, from)).max()?;
        let numbers =
            BTreeSet::from_iter(open.iter().filter(|spot| likeness(spot, from) == best).map(|spot| spot.number));
        if numbers.len() > 1 || found.insert(*numbers.first()?, value.clone()).is_some() {
            return None;
        }
    }
    Some(found)
}
