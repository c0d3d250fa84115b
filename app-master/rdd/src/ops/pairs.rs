//! Transformations of pairs that move none.

use bobbin_engine::Site;

use crate::data::{Code, ship};
use crate::step::Args;
use crate::{Closure, Data, Rdd};

/// Pairs.
impl<K: Data, V: Data> Rdd<(K, V)> {
    /// The keys, with repeats.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([('a', 1), ('a', 2)], 1).keys().collect()?, ['a', 'a']);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn keys(&self) -> Rdd<K> {
        self.mapped(Site::of("keys"), &Args::none(), |(), (key, _)| key)
    }

    /// The values.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([('a', 1), ('a', 2)], 1).values().collect()?, [1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn values(&self) -> Rdd<V> {
        self.mapped(Site::of("values"), &Args::none(), |(), (_, value)| value)
    }

    /// Each key with what `f` makes of its value. The partitioner stays.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([('a', 1)], 1).map_values(|n| n + 1).collect()?, [('a', 2)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map_values<U: Data, F: Fn(V) -> U + Closure>(&self, f: F) -> Rdd<(K, U)> {
        ship!(f: F);
        self.values_mapped(Site::of("map_values"), &Args::none(), move |(), value| f()(value))
    }

    /// Each key with each thing that `f` makes of its value. The partitioner stays.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 2)], 1).flat_map_values(|n| 0..n);
    /// assert_eq!(pairs.collect()?, [('a', 0), ('a', 1)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map_values<I, F>(&self, f: F) -> Rdd<(K, I::Item)>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(V) -> I + Closure,
    {
        ship!(f: F);
        let site = Site::of("flat_map_values");
        self.values_flat_mapped(site, &Args::none(), move |(), value| f()(value))
    }

    pub(crate) fn values_mapped<A: Data, U: Data>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(&A, V) -> U + Code,
    ) -> Rdd<(K, U)> {
        self.mapped(site, args, move |args, (key, value)| (key, f(args, value))).keyed_as(self)
    }

    pub(crate) fn values_flat_mapped<A: Data, I: IntoIterator<Item: Data> + 'static>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(&A, V) -> I + Code,
    ) -> Rdd<(K, I::Item)> {
        let pairs = self.flat_mapped(site, args, move |args, (key, value)| {
            f(args, value).into_iter().map(move |value| (key.clone(), value))
        });
        pairs.keyed_as(self)
    }
}
