//! The RDD itself: its partitions, its lineage and where it is kept.

use std::fmt::{self, Debug, Formatter};
use std::marker::PhantomData;
use std::sync::Arc;

use bobbin_engine::{Grain, Scope, Site, Storage};

use crate::data::Code;
use crate::partitioner::{Layout, Target};
use crate::step::{Args, Handle, Step};
use crate::stream::{self, Stream};
use crate::{Context, Data};

/// A resilient distributed dataset: records of type `T` in partitions, and how to compute them.
///
/// Transformations are lazy and can't fail. An action runs a job, and reports whatever was wrong.
/// A clone is the same RDD. Its shuffle files and cached blocks are deleted once no RDD that
/// depends on it is left.
#[must_use = "an RDD computes nothing until an action is called on it"]
pub struct Rdd<T> {
    pub(crate) handle: Handle,
    pub(crate) partitions: usize,
    /// How its records are placed by their keys, if they are.
    pub(crate) layout: Option<Layout>,
    /// What [`shuffle_into`](Self::shuffle_into) has asked of the next shuffle.
    pub(crate) target: Option<Target>,
    marker: PhantomData<fn() -> T>,
}

impl<T> Clone for Rdd<T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone(), self.partitions).keyed_as(self)
    }
}

impl<T> Debug for Rdd<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Rdd({}, {} partitions)", self.handle.id, self.partitions)
    }
}

impl<T> Rdd<T> {
    pub(crate) fn new(handle: Handle, partitions: usize) -> Self {
        Self { handle, partitions, layout: None, target: None, marker: PhantomData }
    }

    /// Says that each key is in the partition in which `parent` has it.
    pub(crate) fn keyed_as<P>(self, parent: &Rdd<P>) -> Self {
        Self { layout: parent.layout.clone(), target: parent.target.clone(), ..self }
    }

    /// Passes on the partition count that was asked of `parent`'s next shuffle.
    pub(crate) fn following<P>(mut self, parent: &Rdd<P>) -> Self {
        self.target = parent.target.as_ref().map(|target| Target::Count(target.partitions()));
        self
    }

    pub(crate) fn laid_out(self, layout: Option<Layout>) -> Self {
        Self { layout, ..self }
    }

    /// The context that made it.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let numbers = ctx.range(0..2, 1);
    /// assert_eq!(numbers.union(&numbers.context().range(7..8, 1)).collect()?, [0, 1, 7]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn context(&self) -> &Context {
        &self.handle.context
    }

    /// How many partitions it has.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..100, 4).num_partitions(), 4);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn num_partitions(&self) -> usize {
        self.partitions
    }

    /// Its lineage: a line for each RDD, with its partitions and source line, indented once more
    /// at each shuffle.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let sums = ctx.range(0..9, 2).map(|n| (n % 3, n)).reduce_by_key(|a, b| a + b);
    /// let lineage = sums.to_debug_string();
    /// assert!(lineage.starts_with("(2) reduce_by_key at "));
    /// assert!(lineage.contains("+- (2) map at "));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn to_debug_string(&self) -> String {
        self.context().driver().describe(self.handle.id)
    }

    /// Keeps its partitions in memory once they are computed, as far as they fit.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let runs = ctx.accumulator::<u64>();
    /// let numbers = ctx.range(0..10, 2).with(runs.clone()).map(|runs, _| runs.add(1)).cache();
    /// assert_eq!(numbers.count()? + numbers.count()?, 20);
    /// assert_eq!(runs.value(), 10);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn cache(&self) -> Self {
        self.persist(Storage::Memory)
    }

    /// Keeps its partitions there once they are computed. When memory runs short, the least
    /// recently used leave it first.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let numbers = ctx.range(0..10, 2).persist(bobbin::Storage::MemoryAndDisk);
    /// assert_eq!(numbers.sum()?, 45);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn persist(&self, storage: Storage) -> Self {
        self.context().driver().persist(self.handle.id, Some(storage));
        self.clone()
    }

    /// Drops the partitions that were kept, and keeps no more.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let numbers = ctx.range(0..10, 2).cache();
    /// assert_eq!(numbers.count()?, 10);
    /// numbers.unpersist();
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn unpersist(&self) {
        self.context().driver().persist(self.handle.id, None);
    }
}

impl<T: Data> Rdd<T> {
    /// The RDD that `each` makes, partition by partition.
    pub(crate) fn derive<A: Data, U: Data>(
        &self,
        site: Site,
        grain: Grain,
        args: &Args<A>,
        each: impl Fn(Arc<A>, &Scope, Stream<T>) -> Stream<U> + Code,
    ) -> Rdd<U> {
        self.through(Step::after(self, site).grain(grain), args, each)
    }

    /// The same, for a part of an operator, which the lineage's description leaves out.
    pub(crate) fn helper<A: Data, U: Data>(
        &self,
        site: Site,
        grain: Grain,
        args: &Args<A>,
        each: impl Fn(Arc<A>, &Scope, Stream<T>) -> Stream<U> + Code,
    ) -> Rdd<U> {
        self.through(Step::after(self, site).grain(grain).hidden(), args, each)
    }

    fn through<A: Data, U: Data>(
        &self,
        step: Step,
        args: &Args<A>,
        each: impl Fn(Arc<A>, &Scope, Stream<T>) -> Stream<U> + Code,
    ) -> Rdd<U> {
        let open = move |args, scope| each(args, &scope, stream::parent(&scope, 0));
        step.rdd(args, open).following(self)
    }
}
