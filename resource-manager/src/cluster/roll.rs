//! An ordered map for the few containers of one node or one application.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::mem::replace;
use std::ops::{Index, RangeInclusive};

use super::lookahead::prefetch;

/// So many are tried before a search, since most news is of what was just granted.
const LATEST_KEYS: usize = 3;

/// Its keys lie in one sorted row and its values in another, where they never move. So a lookup
/// waits for memory twice at most. It keeps its largest size until it is empty. Keys mostly come
/// last and go first, which moves no other.
pub(super) struct Roll<K, V> {
    keys: VecDeque<(K, u32)>,
    places: Vec<Place<V>>,
    /// The first of a chain of vacant places, which ends past the last place.
    vacant: u32,
}

enum Place<V> {
    Taken(V),
    Vacant { next: u32 },
}

impl<K, V> Default for Roll<K, V> {
    fn default() -> Self {
        Self { keys: VecDeque::new(), places: Vec::new(), vacant: 0 }
    }
}

impl<K: Copy + Ord, V> Roll<K, V> {
    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    fn search(&self, key: &K) -> Result<usize, usize> {
        for (at, (held, _)) in self.keys.iter().enumerate().rev().take(LATEST_KEYS) {
            match held.cmp(key) {
                Ordering::Less => return Err(at + 1),
                Ordering::Equal => return Ok(at),
                Ordering::Greater => {}
            }
        }
        self.keys.binary_search_by(|(held, _)| held.cmp(key))
    }

    fn value(&self, place: u32) -> &V {
        let Place::Taken(value) = &self.places[place as usize] else { unreachable!("a key's") };
        value
    }

    pub(super) fn contains_key(&self, key: &K) -> bool {
        self.search(key).is_ok()
    }

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        Some(self.value(self.keys[self.search(key).ok()?].1))
    }

    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let place = self.keys[self.search(key).ok()?].1;
        let Place::Taken(value) = &mut self.places[place as usize] else { unreachable!("a key's") };
        Some(value)
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        let at = match self.search(&key) {
            Ok(at) => return self.places[self.keys[at].1 as usize] = Place::Taken(value),
            Err(at) => at,
        };
        self.keys.insert(at, (key, self.vacant));
        if self.vacant as usize == self.places.len() {
            self.places.push(Place::Vacant { next: self.vacant + 1 });
        }
        if let Place::Vacant { next } =
            replace(&mut self.places[self.vacant as usize], Place::Taken(value))
        {
            self.vacant = next;
        }
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        let (_, place) = self.keys.remove(self.search(key).ok()?)?;
        let next = replace(&mut self.vacant, place);
        let Place::Taken(value) = replace(&mut self.places[place as usize], Place::Vacant { next })
        else {
            unreachable!("a key's")
        };
        if self.is_empty() {
            *self = Self::default();
        }
        Some(value)
    }

    pub(super) fn pop_last(&mut self) -> Option<V> {
        self.remove(&{ self.keys.back()?.0 })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.keys.iter().map(|(key, place)| (key, self.value(*place)))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.keys.iter().map(|(key, _)| key)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub(super) fn range(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = (&K, &V)> {
        let first = self.keys.partition_point(|(key, _)| key < keys.start());
        let within = self.keys.range(first..).take_while(move |(key, _)| key <= keys.end());
        within.map(|(key, place)| (key, self.value(*place)))
    }

    pub(super) fn prefetch_keys(&self) {
        let (front, back) = self.keys.as_slices();
        prefetch(front);
        prefetch(back);
    }

    pub(super) fn prefetch_last_key(&self) {
        self.keys.back().into_iter().for_each(prefetch);
    }

    pub(super) fn prefetch_first(&self) {
        self.keys.front().into_iter().for_each(|(_, at)| prefetch(&self.places[*at as usize]));
    }

    /// Asks for where the next key and value will go, if that key is the highest.
    pub(super) fn prefetch_vacancy(&self) {
        self.prefetch_last_key();
        self.places.get(self.vacant as usize).into_iter().for_each(prefetch);
    }

    pub(super) fn prefetch_value(&self, key: &K) {
        if let Ok(at) = self.search(key) {
            prefetch(&self.places[self.keys[at].1 as usize]);
        }
    }
}

impl<K: Copy + Ord, V> Index<&K> for Roll<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        self.get(key).expect("only a key that is there is indexed")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_behaves_as_an_ordered_map_and_reuses_its_places(
            changes in prop::collection::vec((0..12u8, any::<Option<u16>>()), 0..200),
        ) {
            let (mut roll, mut map) = (Roll::default(), BTreeMap::new());
            for (key, value) in changes {
                match value {
                    Some(value) => _ = (roll.insert(key, value), map.insert(key, value)),
                    None => prop_assert_eq!(roll.remove(&key), map.remove(&key)),
                }
                prop_assert_eq!(roll.get(&key), map.get(&key));
                prop_assert!(roll.iter().eq(&map) && roll.range(3..=7).eq(map.range(3..=7)));
                prop_assert!(roll.places.len() <= 12);
            }
            prop_assert!(std::iter::from_fn(|| roll.pop_last()).eq(map.into_values().rev()));
        }
    }
}
