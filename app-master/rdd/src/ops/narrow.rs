//! Transformations of one record, or one partition, at a time.

use std::sync::Arc;

use bobbin_engine::{Grain, Site};

use crate::data::{Code, ship};
use crate::step::Args;
use crate::task::or_fail;
use crate::{Closure, Data, Rdd, Records, Result, stream};

impl<T: Data> Rdd<T> {
    pub(crate) fn mapped<A: Data, U: Data>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(&A, T) -> U + Code,
    ) -> Rdd<U> {
        self.derive(site, Grain::Record, args, move |args, _, input| {
            stream::expand(input, move |batch| {
                let args = args.clone();
                batch.into_iter().map(move |record| f(&args, record))
            })
        })
    }

    pub(crate) fn flat_mapped<A: Data, I: IntoIterator<Item: Data> + 'static>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(&A, T) -> I + Code,
    ) -> Rdd<I::Item> {
        self.derive(site, Grain::Record, args, move |args, _, input| {
            stream::expand(input, move |batch| {
                let args = args.clone();
                batch.into_iter().flat_map(move |record| f(&args, record))
            })
        })
    }

    pub(crate) fn filtered<A: Data>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(&A, &T) -> bool + Code,
    ) -> Self {
        let kept = self.derive(site, Grain::Record, args, move |args, _, input| {
            Box::new(input.map(move |batch| batch.filter(|record| f(&args, record))))
        });
        kept.keyed_as(self)
    }

    pub(crate) fn partitions_mapped<A: Data, I: IntoIterator<Item: Data> + 'static>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(Arc<A>, usize, Records<T>) -> I + Code,
    ) -> Rdd<I::Item> {
        self.derive(site, Grain::Partition, args, move |args, scope, input| {
            stream::of(f(args, scope.partition(), Records::new(input)))
        })
    }
}

/// Transformations that move no record.
impl<T: Data> Rdd<T> {
    /// What `f` makes of each record.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(1..4, 2).map(|n| n * 10).collect()?, [10, 20, 30]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map<U: Data, F: Fn(T) -> U + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        self.mapped(Site::of("map"), &Args::none(), move |(), record| f()(record))
    }

    /// The records for which `f` holds.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..6, 2).filter(|n| n % 2 == 0).collect()?, [0, 2, 4]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn filter<F: Fn(&T) -> bool + Closure>(&self, f: F) -> Self {
        ship!(f: F);
        self.filtered(Site::of("filter"), &Args::none(), move |(), record| f()(record))
    }

    /// All that `f` makes of each record. What it returns can't borrow from the record: for that
    /// there is [`flat_map_into`](Self::flat_map_into).
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let lines = ctx.parallelize(["a b".to_owned(), "c".to_owned()], 2);
    /// let words = lines.flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>());
    /// assert_eq!(words.collect()?, ["a", "b", "c"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(T) -> I + Closure,
    {
        ship!(f: F);
        self.flat_mapped(Site::of("flat_map"), &Args::none(), move |(), record| f()(record))
    }

    /// What `f` makes of those records of which it makes something.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let fields = ctx.parallelize(["1", "x", "3"].map(String::from), 2);
    /// assert_eq!(fields.filter_map(|field| field.parse::<u8>().ok()).collect()?, [1, 3]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Data, F: Fn(T) -> Option<U> + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        self.flat_mapped(Site::of("filter_map"), &Args::none(), move |(), record| f()(record))
    }

    /// As [`map`](Self::map), where `?` fails the task.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let fields = ctx.parallelize(["1", "x"].map(String::from), 1);
    /// let error = fields.try_map(|field| Ok(field.parse::<u8>()?)).collect().unwrap_err();
    /// assert!(error.to_string().contains("invalid digit"));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Data, F: Fn(T) -> Result<U> + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        let site = Site::of("try_map");
        self.mapped(site, &Args::new(&site.to_string()), move |at, record| or_fail(f()(record), at))
    }

    /// As [`filter`](Self::filter), where `?` fails the task.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let fields = ctx.parallelize(["1", "7"].map(String::from), 1);
    /// assert_eq!(fields.try_filter(|field| Ok(field.parse::<u8>()? > 5)).collect()?, ["7"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_filter<F: Fn(&T) -> Result<bool> + Closure>(&self, f: F) -> Self {
        ship!(f: F);
        let site = Site::of("try_filter");
        let at = Args::new(&site.to_string());
        self.filtered(site, &at, move |at, record| or_fail(f()(record), at))
    }

    /// As [`flat_map`](Self::flat_map), where `?` fails the task.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let counts = ctx.parallelize(["2", "1"].map(String::from), 1);
    /// assert_eq!(counts.try_flat_map(|count| Ok(0..count.parse::<u8>()?)).collect()?, [0, 1, 0]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_flat_map<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(T) -> Result<I> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_flat_map");
        let at = Args::new(&site.to_string());
        self.flat_mapped(site, &at, move |at, record| or_fail(f()(record), at))
    }

    /// What `f` makes of each partition. It can [borrow](Records::for_each_ref) cached records.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let sums = ctx.range(0..6, 2).map_partitions(|numbers| [numbers.sum::<u64>()]);
    /// assert_eq!(sums.collect()?, [3, 12]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map_partitions<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Records<T>) -> I + Closure,
    {
        ship!(f: F);
        self.partitions_mapped(Site::of("map_partitions"), &Args::none(), move |_, _, all| f()(all))
    }

    /// The same, with each partition's number.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let headless = ctx.range(0..6, 2)
    ///     .map_partitions_with_index(|index, rows| rows.skip(usize::from(index == 0)));
    /// assert_eq!(headless.collect()?, [1, 2, 3, 4, 5]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map_partitions_with_index<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(usize, Records<T>) -> I + Closure,
    {
        ship!(f: F);
        let site = Site::of("map_partitions_with_index");
        self.partitions_mapped(site, &Args::none(), move |_, index, all| f()(index, all))
    }

    /// As [`map_partitions`](Self::map_partitions), where `?` fails the task.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let sums = ctx.range(0..6, 2).try_map_partitions(|all| Ok([u8::try_from(all.sum::<u64>())?]));
    /// assert_eq!(sums.collect()?, [3, 12]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map_partitions<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Records<T>) -> Result<I> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_map_partitions");
        let at = Args::new(&site.to_string());
        self.partitions_mapped(site, &at, move |at, _, all| or_fail(f()(all), &at))
    }

    /// Each partition as one record.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..4, 2).glom().collect()?, [[0, 1], [2, 3]]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn glom(&self) -> Rdd<Vec<T>> {
        self.partitions_mapped(Site::of("glom"), &Args::none(), |_, _, all| [all.collect()])
    }

    /// Each record after the key that `f` gives it.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(3..5, 1).key_by(|n| n % 2).collect()?, [(1, 3), (0, 4)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn key_by<K: Data, F: Fn(&T) -> K + Closure>(&self, f: F) -> Rdd<(K, T)> {
        ship!(f: F);
        self.mapped(Site::of("key_by"), &Args::none(), move |(), record| (f()(&record), record))
    }
}
