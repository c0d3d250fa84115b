//! Transformations that bring each key's values together.

use bobbin_engine::{Grain, Site};

use crate::data::{Code, ship};
use crate::partitioner::Layout;
use crate::spill::{self, Grouping, Reducing};
use crate::step::Args;
use crate::{Closure, Data, Key, Partitioning, Rdd};

/// Grouping by key. [`shuffle_into`](Self::shuffle_into) sets the partitions of each result. None
/// shuffles an RDD that already has the partitioner.
impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Moves each pair to its key's partition.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.range(0..9, 2).map(|n| (n % 3, n)).partition_by(4);
    /// assert_eq!(pairs.partitioner(), Some(bobbin::Partitioner::hash(4)));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn partition_by(&self, partitioning: impl Partitioning<(K, V)>) -> Self {
        self.placed(Site::of("partition_by"), &partitioning.into_target().layout())
    }

    /// Merges each key's values with `f`, which must be associative: first within each partition,
    /// and then in the order of the partitions.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1), ('b', 2), ('a', 3)], 2);
    /// let sums = pairs.reduce_by_key(|a, b| a + b).collect_as_map()?;
    /// assert_eq!(sums, [('a', 4), ('b', 2)].into());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce_by_key<F: Fn(V, V) -> V + Closure>(&self, f: F) -> Self {
        ship!(f: F);
        self.reduced(Site::of("reduce_by_key"), &Layout::choose(self, self), move |a, b| f()(a, b))
    }

    /// The same, starting from `zero` in each partition that has the key.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1), ('a', 3)], 2);
    /// assert_eq!(pairs.fold_by_key(0, |a, b| a + b).collect()?, [('a', 4)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn fold_by_key<F: Fn(V, V) -> V + Closure>(&self, zero: V, f: F) -> Self {
        ship!(f: F);
        let (site, f) = (Site::of("fold_by_key"), move |a, b| f()(a, b));
        self.combined(site, &Args::new(&zero), move |zero, first| f(zero.clone(), first), f, f)
    }

    /// Folds each key's values into `zero` with `add` within each partition, and merges the
    /// partitions' sums with `merge`.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1), ('a', 3)], 2);
    /// let sums = pairs.aggregate_by_key(
    ///     (0, 0),
    ///     |(sum, count), n| (sum + n, count + 1),
    ///     |a, b| (a.0 + b.0, a.1 + b.1),
    /// );
    /// assert_eq!(sums.map_values(|(sum, count)| sum / count).collect()?, [('a', 2)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate_by_key<C, F, G>(&self, zero: C, add: F, merge: G) -> Rdd<(K, C)>
    where
        C: Data,
        F: Fn(C, V) -> C + Closure,
        G: Fn(C, C) -> C + Closure,
    {
        ship!(add: F, merge: G);
        self.combined(
            Site::of("aggregate_by_key"),
            &Args::new(&zero),
            move |zero, first| add()(zero.clone(), first),
            move |sum, value| add()(sum, value),
            move |a, b| merge()(a, b),
        )
    }

    /// The same, where `first` makes a sum of a key's first value in a partition.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([(1, 'a'), (1, 'b'), (1, 'c')], 2);
    /// let texts = pairs.combine_by_key(String::from, |text, c| format!("{text}{c}"), |a, b| a + &b);
    /// assert_eq!(texts.collect()?, [(1, "abc".to_owned())]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn combine_by_key<C, E, F, G>(&self, first: E, add: F, merge: G) -> Rdd<(K, C)>
    where
        C: Data,
        E: Fn(V) -> C + Closure,
        F: Fn(C, V) -> C + Closure,
        G: Fn(C, C) -> C + Closure,
    {
        ship!(first: E, add: F, merge: G);
        self.combined(
            Site::of("combine_by_key"),
            &Args::none(),
            move |(), value| first()(value),
            move |sum, value| add()(sum, value),
            move |a, b| merge()(a, b),
        )
    }

    /// Each key with all of its values, in their order. One key's values must fit in memory.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1), ('a', 3)], 2);
    /// assert_eq!(pairs.group_by_key().collect()?, [('a', vec![1, 3])]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by_key(&self) -> Rdd<(K, Vec<V>)> {
        self.grouped(Site::of("group_by_key"))
    }

    fn grouped(&self, site: Site) -> Rdd<(K, Vec<V>)> {
        let layout = Layout::choose(self, self);
        self.by_key(site, &layout, |scope, pairs| spill::merge(scope.task(), pairs, Grouping))
    }

    pub(crate) fn reduced(
        &self,
        site: Site,
        layout: &Layout,
        f: impl Fn(V, V) -> V + Code,
    ) -> Self {
        let partial = match self.has_layout(layout) {
            true => self.clone(),
            false => self.helper(site, Grain::Record, &Args::none(), move |_, scope, pairs| {
                spill::combine(scope.task(), pairs, Reducing(f))
            }),
        };
        partial.merged(site, layout, f)
    }

    fn merged(&self, site: Site, layout: &Layout, f: impl Fn(V, V) -> V + Code) -> Self {
        self.by_key(site, layout, move |scope, pairs| {
            spill::merge(scope.task(), pairs, Reducing(f))
        })
    }

    fn combined<A: Data, C: Data>(
        &self,
        site: Site,
        args: &Args<A>,
        first: impl Fn(&A, V) -> C + Code,
        add: impl Fn(C, V) -> C + Code,
        merge: impl Fn(C, C) -> C + Code,
    ) -> Rdd<(K, C)> {
        let partial = self.helper(site, Grain::Partition, args, move |args, scope, pairs| {
            spill::combine(scope.task(), pairs, (move |value| first(&args, value), add))
        });
        partial.keyed_as(self).merged(site, &Layout::choose(self, self), merge)
    }
}

/// Grouping whole records.
impl<T: Data> Rdd<T> {
    /// Each key that `f` gives, with all of its records.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let groups = ctx.range(0..5, 2).group_by(|n| n % 2).collect_as_map()?;
    /// assert_eq!(groups, [(0, vec![0, 2, 4]), (1, vec![1, 3])].into());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by<K: Key, F: Fn(&T) -> K + Closure>(&self, f: F) -> Rdd<(K, Vec<T>)> {
        ship!(f: F);
        let site = Site::of("group_by");
        self.mapped(site, &Args::none(), move |(), record| (f()(&record), record)).grouped(site)
    }
}

/// RDDs as sets.
impl<T: Key> Rdd<T> {
    /// Each record once.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([7, 7, 7], 2).distinct().collect()?, [7]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn distinct(&self) -> Self {
        let site = Site::of("distinct");
        let layout = Layout::hash(self.reducers());
        self.as_keys(site).reduced(site, &layout, |(), ()| ()).into_keys(site)
    }

    /// Each record that both have, once.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([1, 1, 2], 2), ctx.parallelize([1, 1, 3], 2));
    /// assert_eq!(left.intersection(&right).collect()?, [1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn intersection(&self, other: &Self) -> Self {
        let site = Site::of("intersection");
        let (left, right) = (self.as_keys(site), other.as_keys(site));
        let layout = Layout::choose(&left, &right);
        let [left, right] = [left, right].map(|side| side.reduced(site, &layout, |(), ()| ()));
        left.joined(site, &right, &layout, [false; 2], |_, _| ()).into_keys(site)
    }

    /// The records that `other` does not have, with their repeats.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([1, 1, 2], 2), ctx.parallelize([2], 1));
    /// assert_eq!(left.subtract(&right).collect()?, [1, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn subtract(&self, other: &Self) -> Self {
        let site = Site::of("subtract");
        self.as_keys(site).without(site, &other.as_keys(site)).into_keys(site)
    }

    fn as_keys(&self, site: Site) -> Rdd<(T, ())> {
        self.mapped(site, &Args::none(), |(), record| (record, ()))
    }
}

impl<T: Key> Rdd<(T, ())> {
    fn into_keys(self, site: Site) -> Rdd<T> {
        self.mapped(site, &Args::none(), |(), (record, ())| record)
    }
}
