//! Actions that find the least or the greatest records.

use std::cmp::Ordering;

use bobbin_engine::{Error, Grain, Site};

use crate::data::{Code, ship};
use crate::step::Args;
use crate::{Closure, Data, Rdd};

/// The least `count` records seen. Of equal ones, the earlier stay.
struct Least<T, F> {
    count: usize,
    /// Once it has been trimmed, its record at `count - 1` is the one to beat.
    records: Vec<T>,
    trimmed: bool,
    compare: F,
}

impl<T: Clone, F: Fn(&T, &T) -> Ordering + Copy> Least<T, F> {
    fn new(count: usize, compare: F) -> Self {
        Self { count, records: Vec::new(), trimmed: false, compare }
    }

    #[inline]
    fn offer(&mut self, record: &T) {
        if self.trimmed && (self.compare)(record, &self.records[self.count - 1]).is_ge() {
            return;
        }
        self.records.push(record.clone());
        if self.records.len() / 2 >= self.count {
            self.trim();
            self.trimmed = true;
        }
    }

    fn trim(&mut self) {
        self.records.sort_by(self.compare);
        self.records.truncate(self.count);
    }

    fn finish(mut self) -> Vec<T> {
        self.trim();
        self.records
    }
}

/// Ranking by a comparison, as floats need.
impl<T: Data> Rdd<T> {
    /// The `count` least records by `compare`, the least first.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let scores = ctx.parallelize([0.5, 2.5, 1.5], 2);
    /// assert_eq!(scores.take_ordered_by(2, |a: &f64, b| b.total_cmp(a))?, [2.5, 1.5]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn take_ordered_by<F>(&self, count: usize, compare: F) -> Result<Vec<T>, Error>
    where
        F: Fn(&T, &T) -> Ordering + Closure,
    {
        ship!(compare: F);
        self.least(Site::of("take_ordered_by"), count, move |a, b| compare()(a, b))
    }

    pub(crate) fn least(
        &self,
        site: Site,
        count: usize,
        compare: impl Fn(&T, &T) -> Ordering + Code,
    ) -> Result<Vec<T>, Error> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let parts = self.each(site, Grain::Record, &Args::new(&count), move |&count, all| {
            let mut least = Least::new(count, compare);
            all.for_each_ref(|record| least.offer(record));
            least.finish()
        })?;
        let mut least = Least::new(count, compare);
        parts.iter().flatten().for_each(|record| least.offer(record));
        Ok(least.finish())
    }
}

/// Ranking.
impl<T: Data + Ord> Rdd<T> {
    /// The `count` least records, the least first.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([5, 1, 4], 2).take_ordered(2)?, [1, 4]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn take_ordered(&self, count: usize) -> Result<Vec<T>, Error> {
        self.least(Site::of("take_ordered"), count, T::cmp)
    }

    /// The `count` greatest records, the greatest first.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([5, 1, 4], 2).top(2)?, [5, 4]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn top(&self, count: usize) -> Result<Vec<T>, Error> {
        self.least(Site::of("top"), count, |a, b| b.cmp(a))
    }

    /// The least record. It is an error if there is none. For floats, see [`stats`](Rdd::stats).
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([5, 1, 4], 2).min()?, 1);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn min(&self) -> Result<T, Error> {
        self.reduction(Site::of("min"), 1, T::min)
    }

    /// The greatest record. It is an error if there is none.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([5, 1, 4], 2).max()?, 5);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn max(&self) -> Result<T, Error> {
        self.reduction(Site::of("max"), 1, T::max)
    }
}
