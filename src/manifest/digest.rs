//! The first 128 bits of a SHA-256, with a type for each kind of thing that is digested.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::{fmt, io, str::FromStr};

/// The digest of anything that has no kind of its own.
pub type Digest = Tagged<0>;
/// Names a revision by the spec and the sources' content that it is rendered from.
pub type RevisionId = Tagged<1>;
/// The digest of one object as it is declared.
pub type ContentDigest = Tagged<2>;
/// The digest of an object's metadata, and of all that it was applied from, at a moment when it was right.
pub type Seal = Tagged<3>;

/// A digest that cannot be confused with one of another kind.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(into = "String", try_from = "String")]
#[display("{}", hex::encode(_0))]
pub struct Tagged<const KIND: u8>([u8; 16]);

impl<const KIND: u8> Tagged<KIND> {
    /// The digest of a value's JSON, in which maps are sorted by key.
    pub fn of(value: &impl Serialize) -> Self {
        let mut hasher = Hasher(Sha256::new());
        // Neither the writer nor any value that is hashed can fail.
        let _ = serde_json::to_writer(&mut hasher, value);
        Self::cut(&hasher.0.finalize())
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::cut(&Sha256::digest(bytes))
    }

    fn cut(hash: &[u8]) -> Self {
        Self(std::array::from_fn(|index| hash[index]))
    }

    pub fn head(&self) -> [u8; 5] {
        std::array::from_fn(|index| self.0[index])
    }

    /// Its first ten digits, for names and for people.
    pub fn short(&self) -> String {
        hex::encode(self.head())
    }

    /// Whether `typed` is the whole of it, or a prefix that is long enough.
    pub fn is_named_by(&self, typed: &str) -> bool {
        typed.parse().is_ok_and(|prefix: Prefix| prefix.names(*self))
    }
}

/// A digest as a spec names it: by ten or more of its first digits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(into = "String", try_from = "String")]
#[display("{}", &padded.to_string()[..usize::from(*digits)])]
pub struct Prefix {
    padded: Digest,
    digits: u8,
}

impl Prefix {
    pub fn names<const KIND: u8>(self, digest: Tagged<KIND>) -> bool {
        digest.to_string().starts_with(&self.to_string())
    }

    /// The one of `known` that it names. A whole digest need not be known.
    pub fn among<const KIND: u8>(self, known: impl IntoIterator<Item = Tagged<KIND>>) -> Option<Tagged<KIND>> {
        known.into_iter().find(|digest| self.names(*digest)).or_else(|| self.to_string().parse().ok())
    }
}

impl FromStr for Prefix {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = u8::try_from(text.len()).ok().filter(|_| text.len() >= 10);
        let digits = digits.ok_or(hex::FromHexError::InvalidStringLength)?;
        Ok(Self { padded: format!("{text:0<32}").parse()?, digits })
    }
}

impl TryFrom<String> for Prefix {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Prefix> for String {
    fn from(prefix: Prefix) -> Self {
        prefix.to_string()
    }
}

struct Hasher(Sha256);

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<const KIND: u8> fmt::Debug for Tagged<KIND> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const KIND: u8> FromStr for Tagged<KIND> {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl<const KIND: u8> TryFrom<String> for Tagged<KIND> {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl<const KIND: u8> From<Tagged<KIND>> for String {
    fn from(digest: Tagged<KIND>) -> Self {
        digest.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Digests are stored. This fails if a dependency turns on serde_json's `preserve_order`.
    #[test]
    fn a_digest_is_that_of_the_sorted_json() {
        let value = serde_json::json!({"b": 1, "a": [true]});
        assert_eq!(Digest::of(&value), Digest::of_bytes(br#"{"a":[true],"b":1}"#));
        assert_eq!(Digest::of_bytes(b"abc").to_string(), "ba7816bf8f01cfea414140de5dae2223");
    }

    #[test]
    fn ten_digits_or_more_name_a_digest() {
        let digest = Digest::of_bytes(b"abc");
        for (typed, expected) in [
            ("", false),
            ("ba7816bf8", false),
            ("ba7816bf8f", true),
            ("ba7816bf8f0", true),
            ("ba7816bf8f00", false),
            ("ba7816bf8f01cfea414140de5dae2223", true),
            ("ba7816bf8f01cfea414140de5dae22230", false),
        ] {
            assert_eq!(digest.is_named_by(typed), expected, "{typed}");
        }
        let among_none = |typed: &str| typed.parse::<Prefix>().unwrap().among::<0>([]);
        assert_eq!((among_none(&digest.short()), among_none(&digest.to_string())), (None, Some(digest)));
    }
}
