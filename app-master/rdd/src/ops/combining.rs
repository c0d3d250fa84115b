//! Transformations that put RDDs together without looking at their records.

use bobbin_engine::{Link, Site, fail};

use super::regroup::concatenated;
use crate::data::{Code, ship};
use crate::spill::Replay;
use crate::step::{Args, Step};
use crate::{Closure, Context, Data, Rdd, Records, stream};

impl Context {
    /// The records of all of these, as [`Rdd::union`] gives those of two.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let parts = [ctx.range(0..1, 1), ctx.range(5..6, 1), ctx.range(9..10, 1)];
    /// assert_eq!(ctx.union(&parts).collect()?, [0, 5, 9]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn union<'a, T: Data>(&self, rdds: impl IntoIterator<Item = &'a Rdd<T>>) -> Rdd<T> {
        let rdds: Vec<_> = rdds.into_iter().filter(|rdd| rdd.partitions > 0).collect();
        let layout = rdds.first().and_then(|first| first.layout.clone());
        let layout = layout.filter(|own| rdds.iter().all(|rdd| rdd.layout.as_ref() == Some(own)));
        let all = rdds.iter().map(|rdd| rdd.partitions).sum();
        let partitions = if layout.is_some() { rdds[0].partitions } else { all };
        let (mut step, mut first) = (Step::new(self, Site::of("union"), partitions), 0);
        for rdd in &rdds {
            let link = if layout.is_some() { Link::Same } else { Link::From(first as u32) };
            (step, first) = (step.parent(&rdd.handle, link), first + rdd.partitions);
        }
        let mut union = step.rdd(&Args::none(), |_, scope| concatenated(scope)).laid_out(layout);
        union.target = rdds.iter().find_map(|rdd| rdd.target.clone());
        union
    }
}

/// Two RDDs.
impl<T: Data> Rdd<T> {
    /// These records and then `other`'s, with repeats. If both have one partitioner, so has the
    /// result; otherwise it has the partitions of both.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..2, 1).union(&ctx.range(1..3, 1)).collect()?, [0, 1, 1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        self.context().union([self, other])
    }

    /// Each record with `other`'s in the same place. Both must have as many partitions, and as
    /// many records in each.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let numbers = ctx.range(0..3, 2);
    /// assert_eq!(numbers.zip(&numbers.map(|n| n * n)).collect()?, [(0, 0), (1, 1), (2, 4)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn zip<U: Data>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        self.zipped(Site::of("zip"), other, |mut left, mut right| {
            std::iter::from_fn(move || match (left.next(), right.next()) {
                (Some(left), Some(right)) => Some((left, right)),
                (None, None) => None,
                _ => fail(
                    "zip needs as many records in each partition of both RDDs: \
                     join on `zip_with_index` instead",
                ),
            })
        })
    }

    /// What `f` makes of each partition and `other`'s of the same number.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.range(0..4, 2), ctx.range(0..6, 2));
    /// assert_eq!(left.zip_partitions(&right, |a, b| [a.count() + b.count()]).collect()?, [5, 5]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn zip_partitions<U: Data, I, F>(&self, other: &Rdd<U>, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Records<T>, Records<U>) -> I + Closure,
    {
        ship!(f: F);
        self.zipped(Site::of("zip_partitions"), other, move |left, right| f()(left, right))
    }

    fn zipped<U: Data, I: IntoIterator<Item: Data> + 'static>(
        &self,
        site: Site,
        other: &Rdd<U>,
        f: impl Fn(Records<T>, Records<U>) -> I + Code,
    ) -> Rdd<I::Item> {
        let (left, right) = (self.partitions, other.partitions);
        let unequal = format!("one RDD has {left} partitions and the other {right}");
        let step = Step::new(self.context(), site, left.max(right)).ensure(left == right, unequal);
        let step = step.parent(&self.handle, Link::Same).parent(&other.handle, Link::Same);
        let zipped = step.rdd(&Args::none(), move |_, scope| {
            let left = Records::new(stream::parent(&scope, 0));
            stream::of(f(left, Records::new(stream::parent(&scope, 1))))
        });
        zipped.following(self)
    }

    /// Each record with each of `other`'s, in a partition for each two partitions.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.range(0..2, 1).cartesian(&ctx.parallelize(['a', 'b'], 1));
    /// assert_eq!(pairs.collect()?, [(0, 'a'), (0, 'b'), (1, 'a'), (1, 'b')]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn cartesian<U: Data>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        let pairs =
            Step::new(self.context(), Site::of("cartesian"), self.partitions * other.partitions)
                .parent(&self.handle, Link::Quotient(other.partitions as u32))
                .parent(&other.handle, Link::Remainder)
                .rdd(&Args::none(), |_, scope| {
                    let mut right = Replay::<U>::new(scope.task(), stream::parent(&scope, 1));
                    stream::of(Records::<T>::new(stream::parent(&scope, 0)).flat_map(move |left| {
                        Records::new(right.read()).map(move |right| (left.clone(), right))
                    }))
                });
        pairs.following(self)
    }
}
