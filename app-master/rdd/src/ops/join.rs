//! Transformations of two RDDs of pairs.

use bobbin_engine::{Grain, Link, Scope, Site};

use crate::data::Code;
use crate::partitioner::Layout;
use crate::spill::{self, Keep};
use crate::step::{Args, Step};
use crate::stream::{self, Stream};
use crate::{Data, Key, Rdd};

/// Joins. A side that already has the result's partitioner is not shuffled.
impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Each key with each combination of a value here and a value in `other`.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let left = ctx.parallelize([(1, 'a'), (2, 'b')], 2);
    /// let right = ctx.parallelize([(1, 'x'), (3, 'y')], 2);
    /// assert_eq!(left.join(&right).collect()?, [(1, ('a', 'x'))]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn join<W: Data>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (V, W))> {
        let (site, layout) = (Site::of("join"), Layout::choose(self, other));
        self.joined(site, other, &layout, [false, false], |own, other| (sure(own), sure(other)))
    }

    /// The same, and also each pair here whose key `other` lacks.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([(2, 'b')], 1), ctx.parallelize([(3, 'y')], 1));
    /// assert_eq!(left.left_outer_join(&right).collect()?, [(2, ('b', None))]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn left_outer_join<W: Data>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (V, Option<W>))> {
        let (site, layout) = (Site::of("left_outer_join"), Layout::choose(self, other));
        self.joined(site, other, &layout, [true, false], |own, other| (sure(own), other))
    }

    /// As [`join`](Self::join), and also each pair of `other` whose key is not here.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([(2, 'b')], 1), ctx.parallelize([(3, 'y')], 1));
    /// assert_eq!(left.right_outer_join(&right).collect()?, [(3, (None, 'y'))]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn right_outer_join<W: Data>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (Option<V>, W))> {
        let (site, layout) = (Site::of("right_outer_join"), Layout::choose(self, other));
        self.joined(site, other, &layout, [false, true], |own, other| (own, sure(other)))
    }

    /// As [`join`](Self::join), and also each pair of either whose key the other lacks.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([(2, 'b')], 1), ctx.parallelize([(3, 'y')], 1));
    /// let rows = left.full_outer_join(&right).collect_as_map()?;
    /// assert_eq!(rows, [(2, (Some('b'), None)), (3, (None, Some('y')))].into());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias would hide it from the reader")]
    pub fn full_outer_join<W: Data>(
        &self,
        other: &Rdd<(K, W)>,
    ) -> Rdd<(K, (Option<V>, Option<W>))> {
        let (site, layout) = (Site::of("full_outer_join"), Layout::choose(self, other));
        self.joined(site, other, &layout, [true, true], |own, other| (own, other))
    }

    /// Each key of either with its values here and in `other`, which must fit in memory.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([(1, 'a'), (1, 'b')], 2), ctx.parallelize([(1, 9)], 1));
    /// assert_eq!(left.cogroup(&right).collect()?, [(1, (vec!['a', 'b'], vec![9]))]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias would hide it from the reader")]
    pub fn cogroup<W: Data>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, (Vec<V>, Vec<W>))> {
        let (site, layout) = (Site::of("cogroup"), Layout::choose(self, other));
        let groups = self.beside(site, other, &layout).rdd(&Args::none(), |_, scope| {
            spill::cogroup(scope.task(), later(&scope, 0), later(&scope, 1))
        });
        groups.laid_out(Some(layout))
    }

    /// The pairs whose keys `other` does not have.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let (left, right) = (ctx.parallelize([(1, 'a'), (2, 'b')], 2), ctx.parallelize([(1, ())], 1));
    /// assert_eq!(left.subtract_by_key(&right).collect()?, [(2, 'b')]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn subtract_by_key<W: Data>(&self, other: &Rdd<(K, W)>) -> Self {
        let site = Site::of("subtract_by_key");
        self.without(site, &other.values_mapped(site, &Args::none(), |(), _| ()))
    }

    pub(crate) fn without(&self, site: Site, keys: &Rdd<(K, ())>) -> Self {
        let layout = Layout::choose(self, self);
        let keys = keys.reduced(site, &layout, |(), ()| ());
        let rows = self.joined(site, &keys, &layout, [true, false], |own, found| match found {
            Some(()) => None,
            None => own,
        });
        let kept = rows.flat_mapped(site, &Args::none(), |(), (key, own)| Some((key, own?)));
        kept.keyed_as(&rows)
    }

    /// A step whose two parents are both sides under `layout`.
    fn beside<W: Data>(&self, site: Site, other: &Rdd<(K, W)>, layout: &Layout) -> Step {
        Step::after(&self.side(site, layout), site)
            .parent(&other.side(site, layout).handle, Link::Same)
    }

    pub(crate) fn joined<W: Data, R: Data>(
        &self,
        site: Site,
        other: &Rdd<(K, W)>,
        layout: &Layout,
        keep: Keep,
        row: impl Fn(Option<V>, Option<W>) -> R + Code,
    ) -> Rdd<(K, R)> {
        // A piece of one side can't tell which records of the other match nothing at all.
        let step = self.beside(site, other, layout).grain(Grain::Join([!keep[1], !keep[0]]));
        let rows = step.rdd(&Args::new(&keep), move |keep, scope| {
            spill::join(scope.task(), later(&scope, 0), later(&scope, 1), *keep, row)
        });
        rows.laid_out(Some(layout.clone()))
    }
}

/// A parent that is opened when it is first read.
fn later<T: Data>(scope: &Scope, index: usize) -> Stream<T> {
    Box::new(scope.parents(index).flat_map(stream::open))
}

fn sure<T>(value: Option<T>) -> T {
    value.expect("a side is absent only where the other is kept")
}
