//! Where a revision has values that its chart made up. This is a stored format.

use crate::{
    api::names,
    manifest::{Digest, Json, ObjectId},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MadeUp {
    /// Each value as a render gave it whose `lookup` found nothing. No object has these until one is regenerated.
    pub fresh: Vec<String>,
    pub places: Vec<Place>,
    /// What the values that are bcrypt hashes were made from, by their numbers.
    pub hashed: BTreeMap<usize, Vec<Piece>>,
    /// The digests of the values of Secrets that have some of the user's own text.
    pub given: BTreeSet<Digest>,
}

/// A text in an object that differs from render to render.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub object: ObjectId,
    pub pointer: String,
    /// Empty if the made-up values do not explain it, as with the checksum of a whole file.
    pub pattern: Vec<Piece>,
    /// Its text in the render that is kept, until the place has been found in the revision.
    #[serde(skip)]
    pub rendered: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    /// The made-up value with this number.
    Value(usize),
    Encoded(Encoding, Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Encoding {
    Base64,
    Sha256,
    UrlQuery,
    /// Its lines, joined with this.
    Lines(String),
}

impl Place {
    /// Its key, if it is a value of a Secret.
    pub fn key(&self) -> Option<&str> {
        self.pointer.strip_prefix("/data/").filter(|_| self.object.kind == "Secret")
    }

    pub fn text_in<'o>(&self, object: &'o Value) -> Option<&'o str> {
        object.pointer(&self.pointer)?.as_str().filter(|text| !text.is_empty())
    }
}

/// The keys that a Secret's annotation names as made up.
pub fn keys(secret: &Value) -> impl Iterator<Item = &str> {
    secret["metadata"]["annotations"][names::MADE_UP].text().split(',').filter(|key| !key.is_empty())
}

/// Where no record tells, the keys that may be made up: those with a PEM block, bytes that are no text, or one long word.
pub fn likely_keys(secret: &Value) -> impl Iterator<Item = &str> {
    let is_likely = |value: &Value| match decoded(value.text()) {
        Some(text) => text.contains("-----BEGIN ") || text.len() >= 8 && !text.trim().contains(char::is_whitespace),
        None => true,
    };
    secret["data"].fields().filter(move |(_, value)| is_likely(value)).map(|(key, _)| key.as_str())
}

/// The text that is encoded in base64.
pub fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(crate::manifest::encoded_bytes(base64)?).ok()
}
