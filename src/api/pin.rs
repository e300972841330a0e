//! What status says of a pin, on an installation or a fleet.

use super::PinStatus;
use std::fmt;

impl PinStatus {
    /// `pinned` is the spec's field, and `content` a digest of the rest of the spec, if that could be taken.
    pub fn of(pinned: &str, content: Option<String>, old: Option<&Self>) -> Option<Self> {
        let first = old.and_then(|old| old.content.clone()).or(content.clone());
        let holds_back_change =
            if content.is_some() { content != first } else { old.is_some_and(|old| old.holds_back_change) };
        (!pinned.is_empty()).then(|| Self { revision: pinned.into(), content: first, holds_back_change })
    }
}

impl fmt::Display for PinStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.revision, if self.holds_back_change { ", which holds back a changed spec" } else { "" })
    }
}
