//! Moves records between partitions.

use std::cmp::Ordering;
use std::sync::Arc;

use bobbin_engine::{Grain, Link, Scope, ShuffleWriter, Site};

use crate::data::Code;
use crate::partitioner::{Layout, Router};
use crate::step::{Args, Handle, Step};
use crate::stream::{self, Stream};
use crate::{Context, Data, Key, Rdd, Records, codec, spill};

/// The output of a map stage: records of type `T` for each of so many reducers.
pub(crate) struct Shuffle<T> {
    context: Context,
    site: Site,
    sink: Handle,
    reducers: usize,
    marker: std::marker::PhantomData<T>,
}

impl<T: Data> Shuffle<T> {
    /// The one that `write` makes of each partition of `step`. It is told the number of reducers.
    fn new(
        context: &Context,
        (site, step): (Site, Step),
        reducers: usize,
        write: impl Fn(&Scope, usize, &mut ShuffleWriter) + Code,
    ) -> Self {
        let step = step.ensure(reducers > 0, "a shuffle needs at least one partition");
        let sink = step.sink(&Args::new(&reducers), move |&reducers, scope| {
            let mut writer = scope.shuffle_writer(reducers);
            write(&scope, reducers, &mut writer);
            writer.finish()
        });
        let (context, marker) = (context.clone(), std::marker::PhantomData);
        Self { context, site, sink, reducers: reducers.max(1), marker }
    }

    fn reader(&self) -> Step {
        Step::new(&self.context, self.site, self.reducers).parent(&self.sink, Link::Shuffle)
    }

    /// Its records, in map order.
    pub(crate) fn read(&self) -> Rdd<T> {
        Self::read_by(self.reader())
    }

    fn read_by(step: Step) -> Rdd<T> {
        step.grain(Grain::Record).rdd(&Args::none(), |_, scope| stream::decoded(scope.shuffled()))
    }

    /// What `reduce` makes of them.
    pub(crate) fn reduce<A: Data, U: Data>(
        &self,
        args: &Args<A>,
        reduce: impl Fn(Arc<A>, &Scope, Stream<T>) -> Stream<U> + Code,
    ) -> Rdd<U> {
        let open = move |args, scope: Scope| {
            let records = stream::decoded(scope.shuffled());
            reduce(args, &scope, records)
        };
        self.reader().rdd(args, open)
    }
}

impl<T: Data> Rdd<T> {
    /// Sends each record to the reducer that a task's `route` gives. That is made from the task's
    /// partition, its count of partitions and the count of reducers.
    pub(crate) fn scatter<R: FnMut(&T) -> usize>(
        &self,
        site: Site,
        reducers: usize,
        route: impl Fn(usize, usize, usize) -> R + Code,
    ) -> Rdd<T> {
        let write = move |scope: &Scope, reducers, writer: &mut ShuffleWriter| {
            let mut route = route(scope.partition(), scope.partitions(), reducers);
            Records::new(stream::parent(scope, 0))
                .for_each_ref(|record| codec::encode(record, writer.record(route(record))));
        };
        Shuffle::new(self.context(), (site, Step::after(self, site)), reducers, write).read()
    }

    /// All of it in one partition, in order.
    pub(crate) fn gather(&self, site: Site) -> Rdd<T> {
        self.scatter(site, 1, |_, _, _| |_: &T| 0)
    }
}

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Sends each pair to its key's partition.
    pub(crate) fn shuffle(&self, site: Site, layout: &Layout) -> Shuffle<(K, V)> {
        self.shuffle_as(site, layout, codec::encode)
    }

    fn shuffle_as(
        &self,
        site: Site,
        layout: &Layout,
        encode: impl Fn(&(K, V), &mut Vec<u8>) + Code,
    ) -> Shuffle<(K, V)> {
        let step = Step::after(self, site).grain(Grain::Record);
        let step = layout.attach(step, self.context(), site);
        let write = move |scope: &Scope, reducers, writer: &mut ShuffleWriter| {
            let router = Router::<K>::open(scope, 1, reducers);
            Records::<(K, V)>::new(stream::parent(scope, 0))
                .for_each_ref(|pair| encode(pair, writer.record(router.route(&pair.0))));
        };
        Shuffle::new(self.context(), (site, step), layout.partitions, write)
    }

    /// Each partition under `layout`, in the order of its keys.
    pub(crate) fn ordered(
        &self,
        site: Site,
        layout: &Layout,
        compare: impl Fn(&K, &K) -> Ordering + Code,
    ) -> Self {
        if const { spill::is_worth_packing::<V>() } && !self.has_layout(layout) {
            let packed = self.shuffle_as(site, layout, |pair, out| spill::pack(pair, out));
            let sorted = packed.reader().rdd(&Args::none(), move |_, scope| {
                spill::sort_packed(scope.task(), scope.shuffled(), compare)
            });
            return sorted.laid_out(Some(layout.clone()));
        }
        self.by_key(site, layout, move |scope, pairs| {
            spill::sort(scope.task(), pairs, move |a, b| compare(&a.0, &b.0))
        })
    }

    pub(crate) fn has_layout(&self, layout: &Layout) -> bool {
        self.layout.as_ref() == Some(layout)
    }

    /// Itself if it has that layout, and otherwise its shuffle.
    pub(crate) fn placed(&self, site: Site, layout: &Layout) -> Self {
        let mut placed =
            if self.has_layout(layout) { self.clone() } else { self.shuffle(site, layout).read() };
        (placed.layout, placed.target) = (Some(layout.clone()), None);
        placed
    }

    /// The same as one side of a join, which is all that the lineage's description shows.
    pub(crate) fn side(&self, site: Site, layout: &Layout) -> Self {
        match self.has_layout(layout) {
            true => self.clone(),
            false => Shuffle::read_by(self.shuffle(site, layout).reader().hidden()),
        }
    }

    /// What `reduce` makes of each partition under `layout`. It must keep the keys.
    pub(crate) fn by_key<U: Data>(
        &self,
        site: Site,
        layout: &Layout,
        reduce: impl Fn(&Scope, Stream<(K, V)>) -> Stream<(K, U)> + Code,
    ) -> Rdd<(K, U)> {
        let (none, reduce) = (Args::none(), move |_, scope: &Scope, pairs| reduce(scope, pairs));
        let mut reduced = match self.has_layout(layout) {
            true => self.derive(site, Grain::Partition, &none, reduce),
            false => self.shuffle(site, layout).reduce(&none, reduce),
        };
        (reduced.layout, reduced.target) = (Some(layout.clone()), None);
        reduced
    }
}
