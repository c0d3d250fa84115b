//! The hash table of the keyed operators.
//!
//! Its entries lie in the order of insertion, so the order of a result owes nothing to hashing, and
//! the keys that come first, which are mostly the frequent ones, lie together. A large table's time
//! goes in waiting for memory, twice for each key. So keys are looked up a batch at a time, and the
//! places of the later ones are fetched while the earlier ones are dealt with.

use std::hash::{BuildHasher, Hash};
use std::{mem, ptr};

use bobbin_engine::{fail, prefetch};
use foldhash::fast::FixedState;

use crate::limits::{CACHED_TABLE_KEYS, LOOKAHEAD_KEYS};

const HASHER: FixedState = FixedState::with_seed(0x0074_6162_6c65);

pub(crate) struct Table<K, V> {
    entries: Vec<(K, V)>,
    /// A power of two of them, at most half in use, probed in a line from a hash's high bits. One in
    /// use has its entry's position plus one within `mask`, and low bits of the hash above that.
    slots: Vec<u32>,
    mask: u32,
    /// Of the batch in hand.
    hashes: Vec<u64>,
}

/// Where a key would go.
pub(crate) struct Vacancy {
    slot: usize,
    hash: u64,
}

#[inline]
fn hash_of<K: Hash>(key: &K) -> u64 {
    HASHER.hash_one(key)
}

impl<K, V> Table<K, V> {
    /// The most that it takes for each key that it has room for.
    pub(crate) const KEY_BYTES: usize = size_of::<(K, V)>() + 4 * size_of::<u32>();

    fn new() -> Self {
        Self { entries: Vec::new(), slots: Vec::new(), mask: 0, hashes: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub(crate) fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }

    #[inline]
    pub(crate) fn value_mut(&mut self, at: usize) -> &mut V {
        &mut self.entries[at].1
    }

    /// How many more bytes it would take for a moment, if `more` keys came.
    pub(crate) fn growth(&self, more: usize) -> usize {
        let wanted = self.len() + more;
        let entries = if wanted > self.entries.capacity() { 2 * self.len() } else { 0 };
        let slots = if 2 * wanted > self.slots.len() { 2 * self.slots.len() } else { 0 };
        entries * size_of::<(K, V)>() + slots * size_of::<u32>()
    }

    /// Replaces an entry's value with what `change` makes of it. If that panics, the table is empty.
    #[inline]
    pub(crate) fn update(&mut self, at: usize, change: impl FnOnce(V) -> V) {
        struct Hole<'a, K, V>(&'a mut Table<K, V>, usize);
        impl<K, V> Drop for Hole<'_, K, V> {
            #[cold]
            fn drop(&mut self) {
                let mut entries = mem::replace(self.0, Table::new()).entries;
                let (first, len, at) = (entries.as_mut_ptr(), entries.len(), self.1);
                // SAFETY: `at` is within the entries, and all of them are whole but for that one's
                // value. The rest are dropped here, once, since the vector no longer counts them.
                unsafe {
                    entries.set_len(at);
                    ptr::drop_in_place(&raw mut (*first.add(at)).0);
                    ptr::slice_from_raw_parts_mut(first.add(at + 1), len - at - 1).drop_in_place();
                }
            }
        }
        assert!(at < self.len());
        let hole = Hole(self, at);
        // SAFETY: `at` is in bounds. The value is moved out, and nothing sees its place before it
        // is written again: `hole` holds the only reference, and passes over it if `change` panics.
        unsafe {
            let value = &raw mut (*hole.0.entries.as_mut_ptr().add(at)).1;
            value.write(change(value.read()));
        }
        mem::forget(hole);
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((hash >> 32) as u32 & self.mask) as usize
    }

    /// Adds a key that `find` has just missed, and gives its position.
    #[inline]
    pub(crate) fn insert(&mut self, vacancy: Vacancy, key: K, value: V) -> usize {
        self.entries.push((key, value));
        self.slots[vacancy.slot] = vacancy.hash as u32 & !self.mask | self.len() as u32;
        self.len() - 1
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub(crate) fn with_capacity(keys: usize) -> Self {
        let mut table = Self { entries: Vec::with_capacity(keys), ..Self::new() };
        table.reserve(keys);
        table
    }

    /// Makes the slots, but not yet the entries, for so many more keys.
    #[inline]
    pub(crate) fn reserve(&mut self, more: usize) {
        if 2 * (self.len() + more) > self.slots.len() {
            self.index(self.len() + more);
        }
    }

    /// Makes the slots afresh, for so many keys.
    #[cold]
    fn index(&mut self, keys: usize) {
        let count = (2 * keys).next_power_of_two();
        self.mask = u32::try_from(count - 1)
            .unwrap_or_else(|_| fail("a partition has over two billion keys: use more partitions"));
        self.slots = Vec::new();
        self.slots = vec![0; count];
        let mut hashes = [0; LOOKAHEAD_KEYS];
        for (chunk, first) in self.entries.chunks(LOOKAHEAD_KEYS).zip((1..).step_by(LOOKAHEAD_KEYS))
        {
            for ((key, _), hash) in chunk.iter().zip(&mut hashes) {
                *hash = hash_of(key);
                prefetch(&self.slots[self.home(*hash)]);
            }
            for (&hash, number) in hashes[..chunk.len()].iter().zip(first..) {
                let mut slot = self.home(hash);
                while self.slots[slot] != 0 {
                    slot = (slot + 1) & self.mask as usize;
                }
                self.slots[slot] = hash as u32 & !self.mask | number;
            }
        }
    }

    /// Takes out the entries from `kept` on.
    pub(crate) fn shed(&mut self, kept: usize, each: impl FnOnce(std::vec::Drain<'_, (K, V)>)) {
        each(self.entries.drain(kept..));
        // Shrinking copies it, which is only worth the room once it is mostly empty.
        if self.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to_fit();
        }
        self.index(kept);
    }

    #[inline]
    fn find(&self, hash: u64, key: &K) -> Result<usize, Vacancy> {
        let mut slot = self.home(hash);
        loop {
            let held = self.slots[slot];
            if held == 0 {
                return Err(Vacancy { slot, hash });
            }
            let at = (held & self.mask) as usize - 1;
            if held ^ hash as u32 <= self.mask && self.entries[at].0 == *key {
                return Ok(at);
            }
            slot = (slot + 1) & self.mask as usize;
        }
    }

    /// Calls `visit` on each pair in order, with its key's position or vacancy. It may insert that
    /// key, if [`reserve`](Self::reserve) has made room for all of them.
    #[inline]
    pub(crate) fn visit<W>(
        &mut self,
        pairs: Vec<(K, W)>,
        mut visit: impl FnMut(&mut Self, Result<usize, Vacancy>, K, W),
    ) {
        self.reserve(1);
        let mut hashes = mem::take(&mut self.hashes);
        hashes.clear();
        hashes.extend(pairs.iter().map(|(key, _)| hash_of(key)));
        // With these, there are always hashes to look ahead to.
        hashes.extend([0; 2 * LOOKAHEAD_KEYS]);
        let large = self.len() > CACHED_TABLE_KEYS;
        for &hash in hashes[..2 * LOOKAHEAD_KEYS].iter().filter(|_| large) {
            prefetch(self.slots.as_ptr().wrapping_add(self.home(hash)));
        }
        for ((key, value), next) in pairs.into_iter().zip(hashes.windows(2 * LOOKAHEAD_KEYS + 1)) {
            if large {
                prefetch(self.slots.as_ptr().wrapping_add(self.home(next[2 * LOOKAHEAD_KEYS])));
                let likely = self.slots[self.home(next[LOOKAHEAD_KEYS])] & self.mask;
                prefetch(self.entries.as_ptr().wrapping_add(likely as usize).wrapping_sub(1));
            }
            let found = self.find(next[0], &key);
            visit(self, found, key, value);
        }
        self.hashes = hashes;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::rc::Rc;

    use proptest::prelude::*;

    use super::*;

    fn count(table: &mut Table<u16, u32>, keys: &[u16]) {
        table.reserve(keys.len());
        table.visit(
            keys.iter().map(|&key| (key, 1)).collect(),
            |table, found, key, one| match found {
                Ok(at) => table.update(at, |count| count + one),
                Err(vacancy) => drop(table.insert(vacancy, key, one)),
            },
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn it_counts_as_a_plain_map_does_in_the_order_of_insertion(
            batches in prop::collection::vec((prop::collection::vec(any::<u16>(), 0..3000), 0..8), 0..12),
        ) {
            let (mut table, mut expected) = (Table::new(), Vec::<(u16, u32)>::new());
            let mut positions = HashMap::new();
            for (keys, dice) in batches {
                count(&mut table, &keys);
                for key in keys {
                    let at = *positions.entry(key).or_insert(expected.len());
                    expected.extend((at == expected.len()).then_some((key, 0)));
                    expected[at].1 += 1;
                }
                if dice == 0 {
                    let shed = expected.split_off(expected.len() / 2);
                    positions.retain(|_, at| *at < expected.len());
                    table.shed(expected.len(), |entries| assert!(entries.eq(shed)));
                }
            }
            prop_assert_eq!(table.into_entries(), expected);
        }
    }

    #[test]
    fn a_panic_in_an_update_drops_each_key_and_value_once() {
        let (shared, mut table) = (Rc::new(0), Table::new());
        table.reserve(5);
        let pairs = Vec::from_iter((0..5).map(|key| ((key, shared.clone()), shared.clone())));
        table.visit(pairs, |table, found, key, value| {
            table.insert(found.unwrap_err(), key, value);
        });
        let update = std::panic::AssertUnwindSafe(|| table.update(2, |_| panic!("on purpose")));
        assert!(std::panic::catch_unwind(update).is_err());
        assert_eq!((table.len(), Rc::strong_count(&shared)), (0, 1));
    }
}
