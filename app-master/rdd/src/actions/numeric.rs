//! Actions on floats.

use bobbin_engine::{Error, Grain, Site};
use serde::{Deserialize, Serialize};

use crate::Rdd;
use crate::step::Args;

/// The count, mean, spread and extremes of some numbers; see [`Rdd::stats`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    count: u64,
    mean: f64,
    /// The sum of the squared distances from the mean. Raw squares would cancel.
    squares: f64,
    min: f64,
    max: f64,
}

impl Stats {
    const NONE: Self =
        Self { count: 0, mean: 0.0, squares: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    fn add(self, number: f64) -> Self {
        self.merge(Self { count: 1, mean: number, squares: 0.0, min: number, max: number })
    }

    fn merge(self, other: Self) -> Self {
        if self.count == 0 || other.count == 0 {
            return if self.count == 0 { other } else { self };
        }
        let (count, distance) = (self.count + other.count, other.mean - self.mean);
        let pull = distance * other.count as f64 / count as f64;
        // `f64::min` would pass over a NaN.
        let unordered = self.min.is_nan() || other.min.is_nan();
        Self {
            count,
            mean: self.mean + pull,
            squares: self.squares + other.squares + distance * pull * self.count as f64,
            min: if unordered { f64::NAN } else { self.min.min(other.min) },
            max: if unordered { f64::NAN } else { self.max.max(other.max) },
        }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean, or 0 if there are none.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// Their sum.
    pub fn sum(&self) -> f64 {
        self.mean * self.count as f64
    }

    /// The least, or infinity if there are none.
    pub fn min(&self) -> f64 {
        self.min
    }

    /// The greatest, or negative infinity if there are none.
    pub fn max(&self) -> f64 {
        self.max
    }

    /// Their variance as a population, or NaN if there are none.
    pub fn variance(&self) -> f64 {
        self.squares / self.count as f64
    }

    /// Their variance as a sample, or NaN if there are fewer than two.
    pub fn sample_variance(&self) -> f64 {
        self.squares / self.count.saturating_sub(1) as f64
    }

    /// The square root of the [`variance`](Self::variance).
    pub fn stdev(&self) -> f64 {
        self.variance().sqrt()
    }

    /// The square root of the [`sample_variance`](Self::sample_variance).
    pub fn sample_stdev(&self) -> f64 {
        self.sample_variance().sqrt()
    }
}

/// Statistics. `map` other numbers to `f64` first.
impl Rdd<f64> {
    /// The count, mean, variance and extremes, in one pass.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let stats = ctx.parallelize([1.0, 2.0, 3.0, 4.0], 2).stats()?;
    /// assert_eq!((stats.mean(), stats.variance(), stats.max()), (2.5, 1.25, 4.0));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn stats(&self) -> Result<Stats, Error> {
        self.summary(Site::of("stats"))
    }

    fn summary(&self, site: Site) -> Result<Stats, Error> {
        let parts = self.each(site, Grain::Partition, &Args::none(), |(), numbers| {
            numbers.fold(Stats::NONE, Stats::add)
        });
        Ok(parts?.into_iter().fold(Stats::NONE, Stats::merge))
    }

    /// The edges of so many even buckets from the least number to the greatest, and the count in
    /// each. If all numbers are equal there is one bucket. It is an error if there is no number,
    /// or one that is not finite.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (edges, counts) = ctx.parallelize([0.0, 1.0, 4.0], 2).histogram(2)?;
    /// assert_eq!((edges, counts), (vec![0.0, 2.0, 4.0], vec![2, 1]));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn histogram(&self, buckets: usize) -> Result<(Vec<f64>, Vec<u64>), Error> {
        let site = Site::of("histogram");
        let Stats { min, max, .. } = self.summary(site)?;
        if buckets == 0 || !(max - min).is_finite() {
            let needs = "it needs a bucket, a number, and none that is infinite or NaN";
            return Err(Error::new(format_args!("{site}: {needs}")));
        }
        let buckets = if min == max { 1 } else { buckets };
        let edges = (0..buckets).map(|at| min + at as f64 * (max - min) / buckets as f64);
        let edges: Vec<_> = edges.chain([max]).collect();
        self.counts_between(site, edges.clone()).map(|counts| (edges, counts))
    }

    /// How many numbers lie from each edge up to the next. The last bucket holds its end too, and
    /// numbers outside of all are not counted.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let numbers = ctx.parallelize([0.5, 5.0, 10.0, 99.0], 2);
    /// assert_eq!(numbers.histogram_between(&[0.0, 1.0, 10.0])?, [1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn histogram_between(&self, edges: &[f64]) -> Result<Vec<u64>, Error> {
        self.counts_between(Site::of("histogram_between"), edges.to_vec())
    }

    fn counts_between(&self, site: Site, edges: Vec<f64>) -> Result<Vec<u64>, Error> {
        if edges.len() < 2 || !edges.is_sorted() {
            return Err(Error::new(format_args!("{site}: it needs two or more edges, ascending")));
        }
        let parts = self.each(site, Grain::Record, &Args::new(&edges), |edges, numbers| {
            let (last, mut counts) = (edges.len() - 1, vec![0u64; edges.len() - 1]);
            for number in numbers.filter(|number| (edges[0]..=edges[last]).contains(number)) {
                counts[edges[..last].partition_point(|edge| *edge <= number) - 1] += 1;
            }
            counts
        })?;
        Ok((0..edges.len() - 1).map(|at| parts.iter().map(|counts| counts[at]).sum()).collect())
    }
}
