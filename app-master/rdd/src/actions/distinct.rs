//! Estimates how many distinct records there are, with a HyperLogLog sketch.
//!
//! The estimator is the one of Ertl, "New cardinality estimation algorithms for HyperLogLog
//! sketches" (2017), which needs no table of biases.

use bobbin_engine::{Error, Grain, Site};

use crate::step::Args;
use crate::{Bytes, Key, Rdd, hash};

/// Counting distinct records.
impl<T: Key> Rdd<T> {
    /// About how many distinct records there are, with no shuffle. `relative_error` is the standard
    /// deviation, from 0.001 up. Spark's default is 0.05.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let estimate = ctx.range(0..100_000, 4).map(|n| n % 5000).count_approx_distinct(0.01)?;
    /// assert!((4800..5200).contains(&estimate));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn count_approx_distinct(&self, relative_error: f64) -> Result<u64, Error> {
        let site = Site::of("count_approx_distinct");
        if !(0.001..).contains(&relative_error) {
            return Err(Error::new(format_args!(
                "{site}: the relative error is at least 0.001; `distinct().count()` is exact"
            )));
        }
        let bits = ((2.0 * (1.054 / relative_error).log2()).ceil() as u32).max(4);
        let sketches = self.helper(site, Grain::Record, &Args::new(&bits), |bits, _, records| {
            let mut ranks = vec![0u8; 1 << *bits];
            crate::Records::new(records).for_each_ref(|record| {
                // Not a shuffle's hash, of which a partition may hold only a narrow range.
                let hash = hash::hash(record, u64::MAX);
                let rank = &mut ranks[(hash >> (64 - *bits)) as usize];
                *rank = (*rank).max((hash << *bits).leading_zeros().min(64 - *bits) as u8 + 1);
            });
            crate::stream::of([Bytes::from(ranks)])
        });
        if self.partitions == 0 {
            return Ok(0);
        }
        let depth = if self.partitions << bits > 16 << 20 { 2 } else { 1 };
        let ranks = sketches.reduction(site, depth, |mut ranks, others| {
            ranks.iter_mut().zip(others.iter()).for_each(|(own, other)| *own = *other.max(own));
            ranks
        })?;
        Ok(estimate(&ranks).round() as u64)
    }
}

/// The paper's term for full registers is left out: with 64 bits none fills.
fn estimate(ranks: &[u8]) -> f64 {
    let size = ranks.len() as f64;
    let empty = ranks.iter().filter(|rank| **rank == 0).count() as f64 / size;
    if empty == 1.0 {
        return 0.0;
    }
    let used = ranks.iter().filter(|rank| **rank > 0).map(|rank| (-f64::from(*rank)).exp2());
    let sigma = empty + (1..64).map(|k| empty.powf(2f64.powi(k)) * 2f64.powi(k - 1)).sum::<f64>();
    size * size / (2.0 * 2f64.ln()) / (size * sigma + used.sum::<f64>())
}
