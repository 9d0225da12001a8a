//! A map of things that live only as long as somebody uses them.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, Weak},
};

pub struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash + Clone, V> Shared<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().unwrap().get(key)?.upgrade()
    }

    /// The value under `key`, if it is still in use and `is_good`, or else a new one.
    pub fn get_or(&self, key: K, is_good: impl FnOnce(&V) -> bool, make: impl FnOnce() -> Arc<V>) -> Arc<V> {
        let mut map = self.0.lock().unwrap();
        if let Some(value) = map.get(&key).and_then(Weak::upgrade).filter(|value| is_good(value)) {
            return value;
        }
        // Sweeping only when the map would grow keeps insertion cheap.
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
        }
        let value = make();
        map.insert(key, Arc::downgrade(&value));
        value
    }

    /// Removes the entries that match, and returns their keys.
    pub fn evict(&self, matches: impl Fn(&K, &V) -> bool) -> Vec<K> {
        let mut map = self.0.lock().unwrap();
        map.extract_if(|key, value| value.upgrade().is_some_and(|value| matches(key, &value)))
            .map(|(key, _)| key)
            .collect()
    }
}
