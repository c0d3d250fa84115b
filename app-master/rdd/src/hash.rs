//! Hashes and random numbers. Every seed is fixed, so every process and every rerun agrees.

use std::hash::{BuildHasher, Hash};

use foldhash::quality;

/// A hash for which the keys that agree under one `round` are spread out again under another.
/// Shuffles use round 0, and each level of spilling the next.
#[inline]
pub(crate) fn hash<K: Hash>(key: &K, round: u64) -> u64 {
    quality::FixedState::with_seed(Random(round).next()).hash_one(key)
}

/// Scales a hash to below `count`.
#[inline]
pub(crate) fn below(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

/// 2^64 over the golden ratio. Its multiples are spread as evenly as any sequence's.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64. It is ours so that a seed gives the same sample in every release.
pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn new(seed: u64, partition: usize) -> Self {
        Self(Self(Self(seed).next() ^ partition as u64).next())
    }

    #[inline]
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// At least 0 and below 1.
    #[inline]
    pub(crate) fn unit(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }
}
