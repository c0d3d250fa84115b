//! Operators whose closures are given a value from the driver.

use std::sync::Arc;

use bobbin_engine::{Error, Grain, Memory, Site};

use crate::data::ship;
use crate::limits::WITH_BYTES;
use crate::step::Args;
use crate::task::or_fail;
use crate::{Closure, Data, Emitter, Rdd, Records, Result};

/// An RDD, and a value for the closure of its next operator; see [`Rdd::with`].
///
/// Each method is the [`Rdd`]'s of that name, with the value as the closure's first argument. An
/// operator on whole partitions gets it in an `Arc`, so that the iterator it returns can keep it.
#[must_use = "call an operator on it"]
pub struct With<T, V> {
    rdd: Rdd<T>,
    /// After the caller's line, for errors.
    args: Args<(String, Arc<V>)>,
}

impl<T: Data> Rdd<T> {
    /// Gives `value` to the next operator's closure, which can capture nothing. Use a tuple for
    /// several. It is sent with each stage that needs it, so [broadcast](crate::Context::broadcast)
    /// a large one, and pass the broadcast here.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (least, step) = (2, 10);
    /// let large = ctx.range(0..4, 2).with(least).filter(|least, n| n >= least);
    /// assert_eq!(large.with(step).map(|step, n| n * step).collect()?, [20, 30]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn with<V: Data>(&self, value: V) -> With<T, V> {
        let site = Site::of("with");
        let args = Args::new(&(format!("the closure after {site}"), Arc::new(value)));
        if let Some(bytes) = args.bytes.as_ref().ok().filter(|bytes| bytes.len() > WITH_BYTES) {
            let size = Memory::mib((bytes.len() >> 20) as u32);
            let warning = format!(
                "the value of {site} takes {size}, and is sent again with every stage: \
                 `ctx.broadcast` it, and pass the broadcast instead"
            );
            self.context().warn_once(site.to_string(), &warning);
        }
        With { rdd: self.clone(), args }
    }
}

impl<T: Data, V: Data> With<T, V> {
    /// As [`Rdd::map`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..2, 1).with(5).map(|five, n| n + five).collect()?, [5, 6]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map<U: Data, F: Fn(&V, T) -> U + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        self.rdd.mapped(Site::of("map"), &self.args, move |(_, value), record| f()(value, record))
    }

    /// As [`Rdd::filter`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..9, 1).with(2).filter(|two, n| n < two).collect()?, [0, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn filter<F: Fn(&V, &T) -> bool + Closure>(&self, f: F) -> Rdd<T> {
        ship!(f: F);
        self.rdd.filtered(Site::of("filter"), &self.args, move |(_, value), at| f()(value, at))
    }

    /// As [`Rdd::flat_map`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..2, 1).with(2).flat_map(|two, n| n..*two).collect()?, [0, 1, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(&V, T) -> I + Closure,
    {
        ship!(f: F);
        self.rdd.flat_mapped(Site::of("flat_map"), &self.args, move |(_, value), at| f()(value, at))
    }

    /// As [`Rdd::flat_map_into`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let upto = ctx.range(0..2, 1).with(2).flat_map_into(|two, n, out| out.extend(*n..*two));
    /// assert_eq!(upto.collect()?, [0, 1, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map_into<U: Data, F: Fn(&V, &T, &mut Emitter<U>) + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        let site = Site::of("flat_map_into");
        self.rdd.emitting(site, &self.args, move |(_, value), at, out| f()(value, at, out))
    }

    /// As [`Rdd::try_flat_map_into`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let lines = ctx.parallelize(["1,2".to_owned()], 1).with(',');
    /// let numbers = lines.try_flat_map_into(|comma, line, out| {
    ///     line.split(*comma).try_for_each(|field| Ok(out.push(field.parse::<u8>()?)))
    /// });
    /// assert_eq!(numbers.collect()?, [1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_flat_map_into<U: Data, F>(&self, f: F) -> Rdd<U>
    where
        F: Fn(&V, &T, &mut Emitter<U>) -> Result<()> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_flat_map_into");
        self.rdd.emitting(site, &self.args, move |(at, value), record, out| {
            or_fail(f()(value, record, out), at);
        })
    }

    /// As [`Rdd::filter_map`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let less = ctx.range(0..4, 1).with(2).filter_map(|two, n| n.checked_sub(*two));
    /// assert_eq!(less.collect()?, [0, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Data, F: Fn(&V, T) -> Option<U> + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        let site = Site::of("filter_map");
        self.rdd.flat_mapped(site, &self.args, move |(_, value), record| f()(value, record))
    }

    /// As [`Rdd::try_map`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let fields = ctx.parallelize(["ff".to_owned()], 1).with(16);
    /// let bytes = fields.try_map(|radix, field| Ok(u8::from_str_radix(&field, *radix)?));
    /// assert_eq!(bytes.collect()?, [255]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Data, F: Fn(&V, T) -> Result<U> + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        let site = Site::of("try_map");
        self.rdd.mapped(site, &self.args, move |(at, value), one| or_fail(f()(value, one), at))
    }

    /// As [`Rdd::try_filter`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let fields = ctx.parallelize(["1", "7"].map(String::from), 1).with(5u8);
    /// let large = fields.try_filter(|five, field| Ok(field.parse::<u8>()? > *five));
    /// assert_eq!(large.collect()?, ["7"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_filter<F: Fn(&V, &T) -> Result<bool> + Closure>(&self, f: F) -> Rdd<T> {
        ship!(f: F);
        let site = Site::of("try_filter");
        self.rdd.filtered(site, &self.args, move |(at, value), one| or_fail(f()(value, one), at))
    }

    /// As [`Rdd::try_flat_map`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let ends = ctx.parallelize(["3".to_owned()], 1).with(1u8);
    /// assert_eq!(ends.try_flat_map(|one, end| Ok(*one..end.parse()?)).collect()?, [1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_flat_map<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(&V, T) -> Result<I> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_flat_map");
        self.rdd.flat_mapped(site, &self.args, move |(at, value), one| or_fail(f()(value, one), at))
    }

    /// As [`Rdd::map_partitions`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let scaled = ctx.range(1..3, 1).with(10).map_partitions(|ten, all| all.map(move |n| n * *ten));
    /// assert_eq!(scaled.collect()?, [10, 20]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map_partitions<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Arc<V>, Records<T>) -> I + Closure,
    {
        ship!(f: F);
        let site = Site::of("map_partitions");
        self.rdd.partitions_mapped(site, &self.args, move |args, _, all| f()(args.1.clone(), all))
    }

    /// As [`Rdd::map_partitions_with_index`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let names = ctx.range(0..4, 2).with(['a', 'b']);
    /// let sizes = names.map_partitions_with_index(|names, index, all| [(names[index], all.count())]);
    /// assert_eq!(sizes.collect()?, [('a', 2), ('b', 2)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map_partitions_with_index<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Arc<V>, usize, Records<T>) -> I + Closure,
    {
        ship!(f: F);
        let site = Site::of("map_partitions_with_index");
        self.rdd
            .partitions_mapped(site, &self.args, move |args, at, all| f()(args.1.clone(), at, all))
    }

    /// As [`Rdd::try_map_partitions`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let limit = ctx.range(0..4, 1).with("2".to_owned());
    /// let firsts = limit.try_map_partitions(|limit, all| Ok(all.take(limit.parse()?)));
    /// assert_eq!(firsts.collect()?, [0, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map_partitions<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Arc<V>, Records<T>) -> Result<I> + Closure,
    {
        ship!(f: F);
        self.rdd.partitions_mapped(
            Site::of("try_map_partitions"),
            &self.args,
            move |args, _, all| or_fail(f()(args.1.clone(), all), &args.0),
        )
    }

    /// As [`Rdd::for_each`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let total = ctx.accumulator::<u64>();
    /// ctx.range(0..4, 2).with(total.clone()).for_each(|total, n| total.add(n))?;
    /// assert_eq!(total.value(), 6);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn for_each<F: Fn(&V, T) + Closure>(&self, f: F) -> Result<(), Error> {
        ship!(f: F);
        self.rdd.visit(Site::of("for_each"), Grain::Record, &self.args, move |(_, value), all| {
            all.for_each(|record| f()(value, record));
        })
    }

    /// As [`Rdd::for_each_partition`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let total = ctx.accumulator::<usize>();
    /// ctx.range(0..4, 2).with(total.clone()).for_each_partition(|total, all| total.add(all.count()))?;
    /// assert_eq!(total.value(), 4);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn for_each_partition<F: Fn(&V, Records<T>) + Closure>(&self, f: F) -> Result<(), Error> {
        ship!(f: F);
        let site = Site::of("for_each_partition");
        self.rdd.visit(site, Grain::Partition, &self.args, move |(_, value), all| f()(value, all))
    }

    /// As [`Rdd::try_for_each_partition`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let closed = ctx.range(0..4, 2).with("closed".to_owned());
    /// assert!(closed.try_for_each_partition(|why, _| Err(why.clone().into())).is_err());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_for_each_partition<F>(&self, f: F) -> Result<(), Error>
    where
        F: Fn(&V, Records<T>) -> Result<()> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_for_each_partition");
        self.rdd.visit(site, Grain::Partition, &self.args, move |(at, value), all| {
            or_fail(f()(value, all), at);
        })
    }
}

impl<K: Data, T: Data, V: Data> With<(K, T), V> {
    /// As [`Rdd::map_values`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1)], 1).with(10);
    /// assert_eq!(pairs.map_values(|ten, n| n * ten).collect()?, [('a', 10)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn map_values<U: Data, F: Fn(&V, T) -> U + Closure>(&self, f: F) -> Rdd<(K, U)> {
        ship!(f: F);
        let site = Site::of("map_values");
        self.rdd.values_mapped(site, &self.args, move |(_, value), own| f()(value, own))
    }

    /// As [`Rdd::flat_map_values`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1)], 1).with(3);
    /// assert_eq!(pairs.flat_map_values(|end, n| n..*end).collect()?, [('a', 1), ('a', 2)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map_values<I, F>(&self, f: F) -> Rdd<(K, I::Item)>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(&V, T) -> I + Closure,
    {
        ship!(f: F);
        let site = Site::of("flat_map_values");
        self.rdd.values_flat_mapped(site, &self.args, move |(_, value), own| f()(value, own))
    }
}

impl<T, V> std::fmt::Debug for With<T, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("With").field(&self.rdd).finish_non_exhaustive()
    }
}
