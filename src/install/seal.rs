//! Remembering that an object is right, so that its metadata alone can confirm it later.

use super::{Install, body::Variant};
use crate::{
    cluster::Seen,
    manifest::{Class, Digest},
    store::{Entry, Inventory},
};
use serde_json::Value;

impl Install<'_> {
    pub(super) fn seal(&self, entry: &Entry, seen: &Seen, form: Variant, inventory: &Inventory) -> Digest {
        let opened =
            (form == Variant::Interim && entry.id.class() == Class::Webhook).then(|| self.remembered().opened.clone());
        let ignored: Vec<_> = self
            .spec
            .ignore
            .iter()
            .filter(|ignore| entry.id.matches(&ignore.target))
            .map(|ignore| &ignore.paths)
            .collect();
        Digest::of(&(seen.fields, entry.digest, self.late_digest(entry, Some(seen), inventory), form, opened, ignored))
    }

    /// Whether metadata alone shows that the object is as it should be.
    pub(super) fn is_settled(&self, entry: &Entry, seen: Option<&Seen>, form: Variant, inventory: &Inventory) -> bool {
        let Some(seen) = seen.filter(|seen| seen.managed && seen.owned_by(self.name) && !seen.deleting) else {
            return entry.borrowed || entry.id.is_job() && entry.done && seen.is_none_or(|seen| seen.deleting);
        };
        let must_open = entry.id.class() == Class::Webhook && !self.remembered().opened.is_empty();
        let acceptable: &[Variant] = match form {
            Variant::Interim if must_open => &[Variant::Interim],
            Variant::Interim => &[Variant::Final, Variant::Interim],
            Variant::Final => &[Variant::Final],
        };
        acceptable.iter().map(|form| self.seal(entry, seen, *form, inventory)).any(|seal| {
            entry.seal == Some(seal)
                || self.remembered().verified.get(&entry.id) == Some(&Digest::of(&(seal, seen.stamp())))
        })
    }

    pub(super) fn sealed(&self, mut entry: Entry, object: &Value, form: Variant, inventory: &Inventory) -> Entry {
        let seen = self.record(&entry, object);
        self.remembered().verified.remove(&entry.id);
        entry.seal = Some(self.seal(&entry, &seen, form, inventory));
        entry.applied = true;
        entry
    }

    /// Remembers that the object is right until it next changes.
    pub(super) fn verified(&self, mut entry: Entry, object: &Value, form: Variant, inventory: &Inventory) -> Entry {
        let seen = self.record(&entry, object);
        let stamp = Digest::of(&(self.seal(&entry, &seen, form, inventory), seen.stamp()));
        self.remembered().verified.insert(entry.id.clone(), stamp);
        entry.applied = true;
        entry
    }
}
