//! How records pass between operators: in bounded batches, with one dynamic call for each.

use std::ops::Deref;
use std::sync::Arc;

use bobbin_engine::{Block, Gauge, Scope, Task};

use crate::limits::{BATCH_BYTES, BATCH_RECORDS, BATCH_STEP};
use crate::{Data, cache, codec};

/// Some records of a partition, in order.
pub(crate) enum Batch<T> {
    Owned(Vec<T>),
    /// Part of a cached partition.
    Shared(Arc<Vec<T>>),
}

/// The records of one partition.
pub(crate) type Stream<T> = Box<dyn Iterator<Item = Batch<T>>>;

/// What the operator of an `Rdd<T>` loads as.
pub(crate) struct Open<T>(pub(crate) Box<dyn Fn(Scope) -> Stream<T> + Send + Sync>);

impl<T> Deref for Batch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Owned(records) => records,
            Self::Shared(records) => records,
        }
    }
}

impl<T: Clone> Batch<T> {
    pub(crate) fn into_vec(self) -> Vec<T> {
        match self {
            Self::Owned(records) => records,
            Self::Shared(records) => Arc::unwrap_or_clone(records),
        }
    }

    /// Those that `keep` passes. Of a shared batch, only they are cloned.
    pub(crate) fn filter(self, mut keep: impl FnMut(&T) -> bool) -> Self {
        Self::Owned(match self {
            Self::Owned(mut records) => {
                records.retain(keep);
                records
            }
            Self::Shared(records) => records.iter().filter(|at| keep(at)).cloned().collect(),
        })
    }
}

impl<T> Batch<T> {
    pub(crate) fn into_shared(self) -> Arc<Vec<T>> {
        match self {
            Self::Owned(mut records) => {
                records.shrink_to_fit();
                Arc::new(records)
            }
            Self::Shared(records) => records,
        }
    }
}

impl<T: Clone> IntoIterator for Batch<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.into_vec().into_iter()
    }
}

/// The partition that `scope` names, from the cache if it is there.
pub(crate) fn open<T: Data>(scope: Scope) -> Stream<T> {
    match scope.storage() {
        Some(storage) => cache::open(scope, storage),
        None => compute(scope),
    }
}

pub(crate) fn compute<T: 'static>(scope: Scope) -> Stream<T> {
    let Open(open) = scope.operator().downcast_ref().expect("an RDD has one record type");
    open(scope.clone())
}

/// The one partition that `scope` reads of its parent of that index.
pub(crate) fn parent<T: Data>(scope: &Scope, index: usize) -> Stream<T> {
    open(scope.parents(index).next().expect("this link leads to one partition"))
}

/// The records of some blocks.
pub(crate) fn decoded<T: Data>(blocks: impl Iterator<Item = Block> + 'static) -> Stream<T> {
    Box::new(blocks.map(|block| Batch::Owned(codec::decode_block(&block))))
}

/// A stream of these records.
pub(crate) fn of<T: 'static>(records: impl IntoIterator<Item = T, IntoIter: 'static>) -> Stream<T> {
    Box::new(Batched(Some(records.into_iter())))
}

/// A stream of what `each` makes of each batch, which may be much more.
pub(crate) fn expand<T: 'static, I: Iterator + 'static>(
    input: Stream<T>,
    mut each: impl FnMut(Batch<T>) -> I + 'static,
) -> Stream<I::Item> {
    Box::new(input.flat_map(move |batch| Batched(Some(each(batch)))))
}

/// Cuts an iterator into batches, and drops it as soon as it is spent.
struct Batched<I>(Option<I>);

impl<I: Iterator> Iterator for Batched<I> {
    type Item = Batch<I::Item>;

    fn next(&mut self) -> Option<Self::Item> {
        let records = self.0.as_mut()?;
        stop_if_cancelled();
        let most = most_in_batch::<I::Item>();
        let mut batch = Vec::with_capacity(records.size_hint().1.map_or(most, |all| all.min(most)));
        let gauge = Gauge::start();
        while batch.len() < most && gauge.grown() < BATCH_BYTES {
            let step = batch.len().clamp(1, BATCH_STEP).min(most - batch.len());
            let wanted = batch.len() + step;
            // Unlike `extend`, this lets a `flat_map` run each inner iterator as a plain loop.
            records.by_ref().take(step).for_each(|record| batch.push(record));
            if batch.len() < wanted || records.size_hint().1 == Some(0) {
                self.0 = None;
                break;
            }
        }
        (!batch.is_empty()).then_some(Batch::Owned(batch))
    }
}

pub(crate) fn most_in_batch<T>() -> usize {
    (BATCH_BYTES as usize / size_of::<T>().max(1)).clamp(1, BATCH_RECORDS)
}

pub(crate) fn stop_if_cancelled() {
    if let Some(task) = Task::current() {
        task.stop_if_cancelled();
    }
}
