//! Sharing a watch, a poll or a queue for as long as someone uses it.

use parking_lot::Mutex;
use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

/// A map that keeps none of its values alive.
pub struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut map = self.0.lock();
        map.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let value = Arc::new(make());
            map.retain(|_, other| other.strong_count() > 0);
            map.insert(key, Arc::downgrade(&value));
            value
        })
    }
}
