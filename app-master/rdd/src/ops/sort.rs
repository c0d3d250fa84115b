//! Sorting.

use bobbin_engine::Site;

use crate::data::ship;
use crate::partitioner::Layout;
use crate::step::Args;
use crate::{Closure, Data, Key, Partitioning, Rdd};

/// Which way a sort goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

/// Sorting pairs. Those with equal keys keep their order.
impl<K: Key + Ord, V: Data> Rdd<(K, V)> {
    /// Sorted within and across partitions. The job reads its input twice, first for a sample of
    /// the keys, so cache one that is dear.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([(2, 'b'), (3, 'c'), (1, 'a')], 2);
    /// assert_eq!(pairs.sort_by_key(bobbin::Order::Descending).keys().collect()?, [3, 2, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sort_by_key(&self, order: Order) -> Self {
        self.sorted(Site::of("sort_by_key"), order)
    }

    /// As [`partition_by`](Self::partition_by), with each partition sorted by key.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([(2, 'b'), (3, 'c'), (1, 'a')], 2);
    /// assert_eq!(pairs.repartition_and_sort_within_partitions(1).keys().collect()?, [1, 2, 3]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn repartition_and_sort_within_partitions(
        &self,
        partitioning: impl Partitioning<(K, V)>,
    ) -> Self {
        let site = Site::of("repartition_and_sort_within_partitions");
        self.sorted_within(site, &partitioning.into_target().layout(), Order::Ascending)
    }

    fn sorted(&self, site: Site, order: Order) -> Self {
        self.sorted_within(site, &Layout::range(site, self.reducers(), self, order), order)
    }

    fn sorted_within(&self, site: Site, layout: &Layout, order: Order) -> Self {
        match order {
            Order::Ascending => self.ordered(site, layout, |a, b| a.cmp(b)),
            Order::Descending => self.ordered(site, layout, |a, b| b.cmp(a)),
        }
    }
}

/// Sorting whole records.
impl<T: Data> Rdd<T> {
    /// Sorted by the key that `f` gives, as [`sort_by_key`](Self::sort_by_key) sorts.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let words = ctx.parallelize(["three", "one", "four"].map(String::from), 2);
    /// let sorted = words.sort_by(|word| word.len(), bobbin::Order::Ascending);
    /// assert_eq!(sorted.collect()?, ["one", "four", "three"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sort_by<K: Key + Ord, F: Fn(&T) -> K + Closure>(&self, f: F, order: Order) -> Self {
        ship!(f: F);
        let site = Site::of("sort_by");
        let pairs = self.mapped(site, &Args::none(), move |(), record| (f()(&record), record));
        pairs.sorted(site, order).mapped(site, &Args::none(), |(), (_, record)| record)
    }
}
