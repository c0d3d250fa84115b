//! A stable sort by key: in memory, or by merging sorted runs from disk.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::marker::PhantomData;

use bobbin_engine::{Run, SpillFile, Task};

use super::Budget;
use crate::data::Code;
use crate::limits::MERGE_FANIN;
use crate::stream::{self, Stream};
use crate::{Data, Records, codec};

pub(crate) fn sort<T: Data>(
    task: &Task,
    records: Stream<T>,
    compare: impl Fn(&T, &T) -> Ordering + Code,
) -> Stream<T> {
    let (mut held, mut budget) = (Vec::new(), Budget::new(task));
    let mut runs = Runs::new(task);
    for batch in records {
        if budget.is_spent(growth(&held, batch.len())) && !held.is_empty() {
            held.sort_by(compare);
            runs.push(std::mem::take(&mut held));
            budget.reset();
        }
        held.append(&mut batch.into_vec());
    }
    held.sort_by(compare);
    if runs.is_empty() {
        return stream::of(held);
    }
    // The last goes to disk too: a merge needs the room, and so does whatever reads it.
    runs.push(held);
    stream::of(runs.merge(compare))
}

/// What taking `more` records would allocate, or else sorting, which borrows room for half of them.
pub(super) fn growth<T>(held: &Vec<T>, more: usize) -> usize {
    let doubling = if held.len() + more > held.capacity() { 2 * held.len() } else { 0 };
    doubling.max(held.len() / 2) * size_of::<T>()
}

/// Sorted runs on disk.
pub(super) struct Runs<T> {
    task: Task,
    file: Option<SpillFile>,
    runs: Vec<Run>,
    marker: PhantomData<T>,
}

impl<T: Data> Runs<T> {
    pub(super) fn new(task: &Task) -> Self {
        Self { task: task.clone(), file: None, runs: Vec::new(), marker: PhantomData }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn push(&mut self, records: impl IntoIterator<Item = T>) {
        self.push_with(|emit| records.into_iter().for_each(emit));
    }

    /// Adds the run that `fill` emits.
    pub(super) fn push_with(&mut self, fill: impl FnOnce(&mut dyn FnMut(T))) {
        let mut run = self.file.get_or_insert_with(|| SpillFile::new(&self.task)).run();
        fill(&mut |record| codec::encode(&record, run.record()));
        run.close();
        self.runs.push(run);
    }

    /// All of the records in order. Of equal ones, those of the earlier run come first.
    pub(super) fn merge<F>(mut self, compare: F) -> impl Iterator<Item = T> + use<T, F>
    where
        F: Fn(&T, &T) -> Ordering + Copy,
    {
        while self.runs.len() > MERGE_FANIN {
            let (mut rest, task) = (self.runs.into_iter(), self.task);
            self = Self::new(&task);
            while rest.len() > 0 {
                self.push(Merge::new(rest.by_ref().take(MERGE_FANIN), compare));
            }
        }
        Merge::new(self.runs.into_iter(), compare)
    }
}

struct Merge<T, F> {
    runs: Vec<Records<T>>,
    heads: BinaryHeap<Head<T, F>>,
}

/// A run's next record. The greatest head is the least record, of the earliest run.
struct Head<T, F> {
    record: T,
    run: usize,
    compare: F,
}

impl<T: Data, F: Fn(&T, &T) -> Ordering + Copy> Merge<T, F> {
    fn new(runs: impl Iterator<Item = Run>, compare: F) -> Self {
        let mut runs: Vec<_> = runs.map(|run| Records::new(stream::decoded(run))).collect();
        let heads = runs.iter_mut().enumerate();
        let heads = heads.filter_map(|(run, at)| Some(Head { record: at.next()?, run, compare }));
        Self { heads: heads.collect(), runs }
    }
}

impl<T: Data, F: Fn(&T, &T) -> Ordering> Iterator for Merge<T, F> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut head = self.heads.peek_mut()?;
        Some(match self.runs[head.run].next() {
            Some(next) => std::mem::replace(&mut head.record, next),
            None => PeekMut::pop(head).record,
        })
    }
}

impl<T, F: Fn(&T, &T) -> Ordering> Ord for Head<T, F> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.compare)(&other.record, &self.record).then(other.run.cmp(&self.run))
    }
}

impl<T, F: Fn(&T, &T) -> Ordering> PartialOrd for Head<T, F> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T, F: Fn(&T, &T) -> Ordering> PartialEq for Head<T, F> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T, F: Fn(&T, &T) -> Ordering> Eq for Head<T, F> {}
