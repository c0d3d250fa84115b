//! A stable sort by key: in memory, or by merging sorted runs from disk.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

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
    let (mut file, mut runs) = (None, Vec::new());
    for batch in records {
        let doubling = if held.len() + batch.len() > held.capacity() { 2 * held.len() } else { 0 };
        // Sorting borrows room for half of them.
        if budget.is_spent(doubling.max(held.len() / 2) * size_of::<T>()) && !held.is_empty() {
            held.sort_by(compare);
            let file = file.get_or_insert_with(|| SpillFile::new(task));
            runs.push(write(file, std::mem::take(&mut held).into_iter()));
            budget.reset();
        }
        held.append(&mut batch.into_vec());
    }
    held.sort_by(compare);
    let Some(file) = file else { return stream::of(held) };
    // The last goes to disk too: a merge needs the room, and so does whatever reads it.
    runs.push(write(&file, held.into_iter()));
    while runs.len() > MERGE_FANIN {
        let (file, mut rest) = (SpillFile::new(task), std::mem::take(&mut runs).into_iter());
        while rest.len() > 0 {
            runs.push(write(&file, Merge::new(rest.by_ref().take(MERGE_FANIN), compare)));
        }
    }
    stream::of(Merge::new(runs.into_iter(), compare))
}

fn write<T: Data>(file: &SpillFile, records: impl Iterator<Item = T>) -> Run {
    let mut run = file.run();
    records.for_each(|record| codec::encode(&record, run.record()));
    run.close();
    run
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
