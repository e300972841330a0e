//! What a watch cache holds, and which of a list, a watch event and a request's answer has the last word on an object.
//!
//! resourceVersions are only compared since the last list began, because they go back when etcd is restored.

use crate::manifest::Name;
use std::{collections::HashMap, sync::Arc};

pub(super) struct Entries<T> {
    entries: HashMap<Name, CacheEntry<T>>,
    /// The newest version that the list or the watch has delivered.
    newest: u64,
    /// How many lists have begun.
    lists: u32,
}

pub(super) struct CacheEntry<T> {
    version: u64,
    origin: EntryOrigin,
    /// `None` marks a deletion.
    item: Option<Arc<T>>,
}

#[derive(Clone, Copy, PartialEq)]
enum EntryOrigin {
    /// A list or the watch, with the object's fingerprint.
    Feed(u64),
    /// An answer that the watch has yet to confirm, with the number of the last list that had begun.
    Answer(u32),
}

pub(super) struct Difference<T> {
    pub key: Name,
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T> CacheEntry<T> {
    pub fn fed(version: u64, fingerprint: u64, item: Option<T>) -> Self {
        Self { version, origin: EntryOrigin::Feed(fingerprint), item: item.map(Arc::new) }
    }
}

impl<T> Entries<T> {
    pub fn new() -> Self {
        Self { entries: HashMap::new(), newest: 0, lists: 0 }
    }

    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        self.entries.get(&key.into())?.item.clone()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.entries.iter().filter_map(|(key, entry)| Some((&**key, entry.item.as_ref()?)))
    }

    pub fn put(&mut self, key: &str, version: u64, item: T) {
        let origin = match self.entries.get(&key.into()) {
            Some(known) if version < known.version => return,
            Some(known) if version == known.version => known.origin,
            // The watch is past this version and lacks the object, so it was deleted since.
            None if version <= self.newest => return,
            _ => EntryOrigin::Answer(self.lists),
        };
        self.entries.insert(key.into(), CacheEntry { version, origin, item: Some(Arc::new(item)) });
    }

    pub fn amend(&mut self, key: &str, version: u64, item: T) {
        if let Some(known) =
            self.entries.get_mut(&key.into()).filter(|known| known.version == version && known.item.is_some())
        {
            known.item = Some(Arc::new(item));
        }
    }

    pub fn forget(&mut self, key: &str, version: u64) {
        if let Some(known) = self.entries.get_mut(&key.into()).filter(|known| known.version <= version) {
            known.item = None;
        }
    }

    pub fn begin_list(&mut self) {
        (self.lists, self.newest) = (self.lists.wrapping_add(1), 0);
    }

    /// The list replaces all but the answers that came since it began and are newer.
    pub fn end_list(&mut self, mut listed: HashMap<Name, CacheEntry<T>>, version: u64) -> Vec<Difference<T>> {
        let (mut known, mut differences) = (std::mem::take(&mut self.entries), Vec::new());
        let answered = EntryOrigin::Answer(self.lists);
        known.retain(|_, entry| entry.item.is_some());
        for (key, entry) in &mut listed {
            match known.remove(key) {
                Some(old) if (old.version, old.origin) == (entry.version, entry.origin) => entry.item = old.item,
                Some(old) if old.origin == answered && old.version == entry.version => entry.item = old.item,
                Some(old) if old.origin == answered && old.version > entry.version => *entry = old,
                old => {
                    let old = old.and_then(|old| old.item);
                    differences.push(Difference { key: key.clone(), old, new: entry.item.clone() });
                }
            }
        }
        for (key, old) in known {
            if old.origin == answered && old.version > version {
                listed.insert(key, old);
            } else {
                differences.push(Difference { key, old: old.item, new: None });
            }
        }
        (self.entries, self.newest) = (listed, version);
        differences
    }

    /// Takes in a watch event, unless an answer has told as much already.
    pub fn record(&mut self, key: Name, entry: CacheEntry<T>) -> Option<Difference<T>> {
        self.newest = self.newest.max(entry.version);
        // An aggregated API's versions need not be numbers.
        if let Some(known) = self.entries.get_mut(&key).filter(|_| entry.version > 0) {
            if entry.version < known.version {
                return None;
            }
            if entry.version == known.version && entry.item.is_some() {
                known.origin = entry.origin;
                return None;
            }
        }
        let new = entry.item.clone();
        let old = if new.is_some() { self.entries.insert(key.clone(), entry) } else { self.entries.remove(&key) };
        Some(Difference { key, old: old.and_then(|old| old.item), new })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Happening::*;

    #[test]
    fn the_last_word_on_an_object() {
        let listed = |version| vec![Begin, End(version, Some((version, 1, "listed")))];
        for (case, rest, expected, differences) in [
            ("an unchanged list", listed(10), Some("listed"), 0),
            ("an amendment outlives it", [vec![Amend(10, "noted")], listed(10)].concat(), Some("noted"), 0),
            ("the echo of an answer", vec![Put(12, "put"), Event(11, "old"), Event(12, "echo")], Some("put"), 0),
            ("and a list after it", [vec![Put(12, "put"), Event(12, "echo")], listed(12)].concat(), Some("put"), 0),
            ("a write during a list", vec![Begin, Put(12, "put"), End(11, Some((10, 1, "old")))], Some("put"), 0),
            ("a creation during a list", vec![Begin, Put(12, "put"), End(11, None)], Some("put"), 0),
            ("a deletion before a list", vec![Begin, Put(11, "put"), End(12, None)], None, 1),
            ("a late answer", vec![Begin, End(12, None), Put(11, "put")], None, 1),
            ("a restore", vec![Put(12, "put"), Begin, End(5, Some((5, 1, "older")))], Some("older"), 1),
            ("a restore to before it", vec![Put(12, "put"), Begin, End(5, None)], None, 1),
            ("a restore that undeletes", [vec![Forget], listed(10)].concat(), Some("listed"), 1),
            ("a version that is used again", vec![Begin, End(20, Some((10, 2, "other")))], Some("other"), 1),
            ("a write after a restore", [listed(5), vec![Event(6, "new")]].concat(), Some("new"), 2),
            ("an amendment from before it", [listed(5), vec![Amend(10, "lost")]].concat(), Some("listed"), 1),
        ] {
            let mut entries = Entries::new();
            play(&mut entries, listed(10));
            let found = play(&mut entries, rest);
            assert_eq!((entries.get("a").as_deref().copied(), found), (expected, differences), "{case}");
        }
    }

    /// Returns how many differences were reported.
    fn play(entries: &mut Entries<&'static str>, steps: Vec<Happening>) -> usize {
        let mut differences = Vec::new();
        for step in steps {
            match step {
                Begin => entries.begin_list(),
                End(version, object) => {
                    let listed =
                        object.map(|(version, print, item)| ("a".into(), CacheEntry::fed(version, print, Some(item))));
                    differences.extend(entries.end_list(listed.into_iter().collect(), version));
                }
                Event(version, item) => {
                    differences.extend(entries.record("a".into(), CacheEntry::fed(version, 1, Some(item))))
                }
                Put(version, item) => entries.put("a", version, item),
                Amend(version, item) => entries.amend("a", version, item),
                Forget => entries.forget("a", u64::MAX),
            }
        }
        differences.len()
    }

    #[derive(Clone, Copy)]
    enum Happening {
        Begin,
        /// The list's version, and the object's version, fingerprint and content.
        End(u64, Option<(u64, u64, &'static str)>),
        Event(u64, &'static str),
        Put(u64, &'static str),
        Amend(u64, &'static str),
        Forget,
    }
}
