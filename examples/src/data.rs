//! Generated input. It depends only on a record's number, so any engine can make the same.

use bobbin::{Bytes, Context, Rdd};

/// SplitMix64's output for a counter.
pub(crate) fn mix(counter: u64) -> u64 {
    let z = counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Uniform from 0 to below 1.
pub(crate) fn unit(counter: u64) -> f64 {
    (mix(counter) >> 11) as f64 / (1u64 << 53) as f64
}

/// `size` incompressible bytes that belong to record `id`.
pub(crate) fn payload(id: u64, size: u64) -> Bytes {
    let words = size.div_ceil(8);
    let all = (0..words).map(|word| mix(!(id * words + word)).to_le_bytes());
    let mut bytes = all.collect::<Vec<_>>().into_flattened();
    bytes.truncate(size as usize);
    bytes.into()
}

/// The numbers from 0, `each` in every one of `partitions`.
#[track_caller]
pub(crate) fn ids(ctx: &Context, partitions: u64, each: u64) -> Rdd<u64> {
    ctx.range(0..partitions.saturating_mul(each), partitions as usize)
}
