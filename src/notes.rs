//! What the admin should hear of. Passes and jobs collect notes, and the controller turns them into Events.

use crate::{api::EventReason, cluster::Warnings, problem::some_of, secrets::Secrets, unchecked::Unchecked};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Normal,
    Warning,
}

pub struct Note {
    pub level: Level,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Default)]
pub struct Notes {
    notes: Arc<Mutex<Vec<Note>>>,
    /// What the API server has warned of in its answers to applies.
    pub api_warnings: Warnings,
    /// What no note, status or plan may show.
    pub secrets: Secrets,
    pub unchecked: Unchecked,
}

impl Notes {
    pub fn of_plan(unchecked: Unchecked) -> Self {
        Self { unchecked, ..Self::default() }
    }

    pub fn add(&self, level: Level, reason: EventReason, message: String) {
        self.notes.lock().push(Note { level, reason: reason.to_string(), message: self.secrets.hide(&message) });
    }

    pub fn tell(&self, reason: EventReason, message: String) {
        self.add(Level::Normal, reason, message);
    }

    pub fn warn(&self, reason: EventReason, message: String) {
        self.add(Level::Warning, reason, message);
    }

    pub fn take(&self) -> Vec<Note> {
        let warnings = std::mem::take(&mut *self.api_warnings.lock());
        if !warnings.is_empty() {
            self.warn(EventReason::AppliedWithWarnings, some_of(warnings, 8, "; "));
        }
        std::mem::take(&mut self.notes.lock())
    }
}
