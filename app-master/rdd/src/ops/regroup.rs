//! Transformations that change the partitions, or number the records across them.

use bobbin_engine::{Grain, Link, Scope, Site};

use crate::hash::{GOLDEN, below};
use crate::step::{Args, Step};
use crate::stream::{self, Stream};
use crate::{Data, Rdd, Records};

/// Every partition that `scope` reads of every parent, end to end.
pub(super) fn concatenated<T: Data>(scope: Scope) -> Stream<T> {
    Box::new((0..scope.parent_count()).flat_map(move |at| scope.parents(at)).flat_map(stream::open))
}

/// Partitions and positions.
impl<T: Data> Rdd<T> {
    /// At most this many partitions, each made of neighbours, with no shuffle. The operators
    /// before it then run in as few tasks.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..4, 4).coalesce(2).glom().collect()?, [[0, 1], [2, 3]]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Self {
        let fewer =
            Step::new(self.context(), Site::of("coalesce"), partitions.min(self.partitions))
                .parent(&self.handle, Link::Run)
                .ensure(partitions > 0, "an RDD can't be put in no partitions")
                .rdd(&Args::none(), |_, scope| concatenated(scope));
        fewer.following(self)
    }

    /// This many partitions of about equal size, by a shuffle.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let sizes = ctx.range(0..9, 1).repartition(3).map_partitions(|all| [all.count()]);
    /// assert_eq!(sizes.collect()?, [3, 3, 3]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn repartition(&self, partitions: usize) -> Self {
        self.scatter(Site::of("repartition"), partitions, |own, _, reducers| {
            // Small partitions must not all begin at the same reducer.
            let mut next = below((own as u64).wrapping_mul(GOLDEN), reducers);
            move |_: &T| {
                let after = if next + 1 == reducers { 0 } else { next + 1 };
                std::mem::replace(&mut next, after)
            }
        })
    }

    /// Each record with its position. The job reads its input twice, first to count it.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let letters = ctx.parallelize(['a', 'b', 'c'], 2);
    /// assert_eq!(letters.zip_with_index().collect()?, [('a', 0), ('b', 1), ('c', 2)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn zip_with_index(&self) -> Rdd<(T, u64)> {
        let site = Site::of("zip_with_index");
        let mut step = Step::after(self, site);
        if self.partitions > 1 {
            step = step.parent(&self.first_positions(site).handle, Link::Same);
        }
        let numbered = step.rdd(&Args::none(), |_, scope| {
            let first = (scope.parent_count() > 1).then(|| stream::parent::<u64>(&scope, 1));
            let first = first.into_iter().flatten().flatten().next().unwrap_or(0);
            stream::of(Records::new(stream::parent(&scope, 0)).zip(first..))
        });
        numbered.following(self)
    }

    /// Each partition holds how many records come before this RDD's of the same number.
    fn first_positions(&self, site: Site) -> Rdd<u64> {
        let sizes = self.helper(site, Grain::Partition, &Args::none(), |_, _, records| {
            stream::of([Records::new(records).count() as u64])
        });
        let firsts =
            sizes.gather(site).helper(site, Grain::Partition, &Args::none(), |_, _, all| {
                let sizes = Records::new(all);
                stream::of(sizes.scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size))))
            });
        firsts.scatter(site, self.partitions, |_, _, _| {
            let mut reducers = 0..;
            move |_: &u64| reducers.next().unwrap_or_default()
        })
    }

    /// Each record with a number that no other has, with no count first. Partition `k` of `n` gives
    /// out `k`, `n + k`, `2n + k` and so on.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let letters = ctx.parallelize(['a', 'b', 'c'], 2);
    /// assert_eq!(letters.zip_with_unique_id().collect()?, [('a', 0), ('b', 1), ('c', 3)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn zip_with_unique_id(&self) -> Rdd<(T, u64)> {
        let site = Site::of("zip_with_unique_id");
        self.derive(site, Grain::Partition, &Args::none(), |_, scope, records| {
            let ids = (scope.partition() as u64..).step_by(scope.partitions());
            stream::of(Records::new(records).zip(ids))
        })
    }
}
