//! A reason and a message, in the words that status will use: what has gone wrong or is being waited for, and in a
//! condition also that all is well. The reason decides whether, and how soon, a step is tried again.

use crate::api::Reason;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

pub type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Reason::InvalidManifest, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Reason::SourceUnavailable, message)
    }

    /// A wait that ends without anyone's help, or a step that is simply taken again.
    pub fn progressing(message: impl Into<String>) -> Self {
        Self::new(Reason::Progressing, message)
    }

    /// Names the object or file that the problem is about.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{subject}: {}", self.message))
    }
}

/// Joins the first `most` items and counts the rest.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(separator),
        rest => format!("{}{separator}and {rest} more", shown.join(separator)),
    }
}

/// Cuts text to at most `most` bytes.
pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(most - 3)])
}

/// An error with its causes, which HTTP clients keep out of their own message.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
