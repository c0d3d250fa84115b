//! A map that is looked into far more often than its keys change.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Index;

use foldhash::HashMap;

/// It finds by hash, and iterates in the order of its keys, so that a history replays.
pub(super) struct Register<K, V> {
    values: HashMap<K, Box<V>>,
    order: BTreeSet<K>,
}

impl<K, V> Default for Register<K, V> {
    fn default() -> Self {
        Self { values: HashMap::default(), order: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord, V> Register<K, V> {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn contains_key(&self, key: &K) -> bool {
        self.values.contains_key(key)
    }

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.values.get(key).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.values.get_mut(key).map(Box::as_mut)
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        self.order.insert(key.clone());
        self.values.insert(key, Box::new(value));
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        self.order.remove(key);
        self.values.remove(key).map(|value| *value)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.order.iter()
    }

    pub(super) fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.order.iter().map(|key| &self[key])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.order.iter().map(|key| (key, &self[key]))
    }
}

impl<K: Hash + Eq, V> Index<&K> for Register<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        &self.values[key]
    }
}
