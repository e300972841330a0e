//! A short text that many objects have, such as a kind. A hub holds each for hundreds of clusters, so it is kept once.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Deref};
use string_cache::DefaultAtom;

#[derive(Clone, Default, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(DefaultAtom);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl PartialEq<Name> for serde_json::Value {
    fn eq(&self, name: &Name) -> bool {
        *self == name.as_str()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.as_str().into()
    }
}

macro_rules! like_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Name {
            fn from(text: $text) -> Self {
                Self(DefaultAtom::from(&text[..]))
            }
        }

        impl PartialEq<$text> for Name {
            fn eq(&self, other: &$text) -> bool {
                self.as_str() == &other[..]
            }
        }

        impl PartialEq<Name> for $text {
            fn eq(&self, other: &Name) -> bool {
                other == self
            }
        }
    )*};
}

like_text!(&str, String, &String);
