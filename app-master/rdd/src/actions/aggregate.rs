//! Actions that fold the records into one value.

use std::collections::HashMap;
use std::iter::Sum;

use bobbin_engine::{Error, Grain, Site};

use crate::data::{Code, ship};
use crate::partitioner::Layout;
use crate::step::Args;
use crate::{Closure, Data, Key, Rdd, Records, stream};

/// Actions that fold. Partitions' results are merged in order, so a float sum repeats exactly.
impl<T: Data> Rdd<T> {
    /// How many records there are.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..9, 2).count()?, 9);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn count(&self) -> Result<u64, Error> {
        let count = |(): &(), all: Records<T>| all.count() as u64;
        Ok(self.each(Site::of("count"), Grain::Record, &Args::none(), count)?.into_iter().sum())
    }

    /// Their sum.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([0.5, 1.0], 2).sum()?, 1.5);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sum(&self) -> Result<T, Error>
    where
        T: Sum,
    {
        let sum = |(): &(), all: Records<T>| all.sum::<T>();
        Ok(self.each(Site::of("sum"), Grain::Partition, &Args::none(), sum)?.into_iter().sum())
    }

    /// The records merged by `f`, which must be associative. It is an error if there is none.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(1..5, 2).reduce(|a, b| a * b)?, 24);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce<F: Fn(T, T) -> T + Closure>(&self, f: F) -> Result<T, Error> {
        ship!(f: F);
        self.reduction(Site::of("reduce"), 1, move |a, b| f()(a, b))
    }

    /// The same, starting from `zero` in each partition and once more on the driver.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(1..5, 2).fold(0, |a, b| a + b)?, 10);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn fold<F: Fn(T, T) -> T + Closure>(&self, zero: T, f: F) -> Result<T, Error> {
        ship!(f: F);
        let f = move |a, b| f()(a, b);
        Ok(self.folds(Site::of("fold"), &zero, f).tree(Site::of("fold"), 1, f)?.fold(zero, f))
    }

    /// Folds each partition into `zero` with `add`, and their sums into `zero` with `merge`.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let words = ctx.parallelize(["one", "three"].map(String::from), 2);
    /// assert_eq!(words.aggregate(0, |sum, word| sum + word.len(), |a, b| a + b)?, 8);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<U, F, G>(&self, zero: U, add: F, merge: G) -> Result<U, Error>
    where
        U: Data,
        F: Fn(U, T) -> U + Closure,
        G: Fn(U, U) -> U + Closure,
    {
        ship!(add: F, merge: G);
        let (site, merge) = (Site::of("aggregate"), move |a, b| merge()(a, b));
        let sums = self.folds(site, &zero, move |sum, record| add()(sum, record));
        Ok(sums.tree(site, 1, merge)?.fold(zero, merge))
    }

    /// As [`reduce`](Self::reduce), but executors merge most of the partitions' results, in a tree
    /// of `depth` levels. That spares the driver when they are many and large. Spark's default is 2.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..100, 20).tree_reduce(|a, b| a + b, 2)?, 4950);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn tree_reduce<F: Fn(T, T) -> T + Closure>(&self, f: F, depth: u32) -> Result<T, Error> {
        ship!(f: F);
        self.reduction(Site::of("tree_reduce"), depth, move |a, b| f()(a, b))
    }

    /// As [`aggregate`](Self::aggregate), in such a tree. `zero` starts each partition, and nothing
    /// else.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..100, 20).tree_aggregate(0, |sum, _| sum + 1, |a, b| a + b, 2)?, 100);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn tree_aggregate<U, F, G>(&self, zero: U, add: F, merge: G, depth: u32) -> Result<U, Error>
    where
        U: Data,
        F: Fn(U, T) -> U + Closure,
        G: Fn(U, U) -> U + Closure,
    {
        ship!(add: F, merge: G);
        let (site, merge) = (Site::of("tree_aggregate"), move |a, b| merge()(a, b));
        let sums = self.folds(site, &zero, move |sum, record| add()(sum, record));
        Ok(sums.tree(site, depth, merge)?.reduce(merge).unwrap_or(zero))
    }

    /// Each partition's fold.
    fn folds<U: Data>(&self, site: Site, zero: &U, add: impl Fn(U, T) -> U + Code) -> Rdd<U> {
        self.helper(site, Grain::Partition, &Args::new(zero), move |zero, _, all| {
            stream::of([Records::new(all).fold(U::clone(&zero), add)])
        })
    }

    pub(super) fn reduction(
        &self,
        site: Site,
        depth: u32,
        f: impl Fn(T, T) -> T + Code,
    ) -> Result<T, Error> {
        self.tree(site, depth, f)?.reduce(f).ok_or_else(|| super::empty(site))
    }

    /// What is left for the driver to merge, in order.
    fn tree<F: Fn(T, T) -> T + Code>(
        &self,
        site: Site,
        depth: u32,
        f: F,
    ) -> Result<impl Iterator<Item = T> + use<T, F>, Error> {
        if depth == 0 {
            return Err(Error::new(format_args!("{site}: a tree's depth is at least 1")));
        }
        let scale = ((self.partitions as f64).powf(1.0 / f64::from(depth)).ceil() as usize).max(2);
        let mut level = self.clone();
        while level.partitions > scale + level.partitions.div_ceil(scale) {
            let sums = level.helper(site, Grain::Partition, &Args::none(), move |_, _, all| {
                stream::of(Records::new(all).reduce(f))
            });
            level = sums.scatter(site, level.partitions / scale, |own, maps, reducers| {
                move |_: &T| own * reducers / maps
            });
        }
        let sums = level.each(site, Grain::Partition, &Args::none(), move |(), all| all.reduce(f));
        Ok(sums?.into_iter().flatten())
    }

    fn tally<K: Key>(
        &self,
        site: Site,
        key: impl Fn(T) -> K + Code,
    ) -> Result<HashMap<K, u64>, Error> {
        let ones = self.mapped(site, &Args::none(), move |(), record| (key(record), 1));
        let counts = ones.reduced(site, &Layout::choose(&ones, &ones), |a, b| a + b);
        let parts = counts.each(site, Grain::Record, &Args::none(), |(), all| Vec::from_iter(all));
        Ok(parts?.into_iter().flatten().collect())
    }

    /// How often each record occurs.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let counts = ctx.parallelize(['a', 'b', 'a'], 2).count_by_value()?;
    /// assert_eq!(counts, [('a', 2), ('b', 1)].into());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn count_by_value(&self) -> Result<HashMap<T, u64>, Error>
    where
        T: Key,
    {
        self.tally(Site::of("count_by_value"), |record| record)
    }
}

/// Counting pairs.
impl<K: Key, V: Data> Rdd<(K, V)> {
    /// How often each key occurs.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([('a', 1), ('a', 2)], 2).count_by_key()?, [('a', 2)].into());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn count_by_key(&self) -> Result<HashMap<K, u64>, Error> {
        self.tally(Site::of("count_by_key"), |(key, _)| key)
    }
}
