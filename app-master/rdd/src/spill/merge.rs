//! Gathers everything of each key, in the order in which it came.
//!
//! When memory is short, the later keys move to buckets on disk and no new key is admitted. Each
//! bucket then gets a pass of its own. A pass finishes at least one key, whatever the hashes are.
//! The passes' results are merged by when each key first came, so the order does not depend on how
//! much memory there was.

use bobbin_engine::{Memory, Task, fail};
use serde::{Deserialize, Serialize};

use super::combine::Combiner;
use super::sort::Runs;
use super::{Buckets, Budget, entries_of, table_for};
use crate::stream::{self, Stream};
use crate::{Data, Key};

/// A combiner whose sum can be turned back into values.
pub(crate) trait Merger<V>: Combiner<V> {
    fn split(sum: Self::Sum, emit: impl FnMut(V));
}

/// Merges values with a function of two.
#[derive(Clone)]
pub(crate) struct Reducing<F>(pub(crate) F);

impl<V: 'static, F: Fn(V, V) -> V + Clone + 'static> Combiner<V> for Reducing<F> {
    type Sum = V;

    #[inline]
    fn first(&self, value: V) -> V {
        value
    }

    #[inline]
    fn add(&self, sum: V, value: V) -> V {
        self.0(sum, value)
    }
}

impl<V: 'static, F: Fn(V, V) -> V + Clone + 'static> Merger<V> for Reducing<F> {
    fn split(sum: V, mut emit: impl FnMut(V)) {
        emit(sum);
    }
}

/// Lists the values.
#[derive(Clone)]
pub(crate) struct Grouping;

impl<V: 'static> Combiner<V> for Grouping {
    type Sum = Vec<V>;

    #[inline]
    fn first(&self, value: V) -> Vec<V> {
        vec![value]
    }

    #[inline]
    fn add(&self, mut group: Vec<V>, value: V) -> Vec<V> {
        group.push(value);
        group
    }
}

impl<V: 'static> Merger<V> for Grouping {
    fn split(group: Vec<V>, emit: impl FnMut(V)) {
        group.into_iter().for_each(emit);
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Side<V, W> {
    Left(V),
    Right(W),
}

/// Lists the values of each side.
#[derive(Clone)]
struct Cogrouping;

impl<V: 'static, W: 'static> Combiner<Side<V, W>> for Cogrouping {
    type Sum = (Vec<V>, Vec<W>);

    fn first(&self, value: Side<V, W>) -> Self::Sum {
        match value {
            Side::Left(value) => (vec![value], Vec::new()),
            Side::Right(value) => (Vec::new(), vec![value]),
        }
    }

    fn add(&self, mut groups: Self::Sum, value: Side<V, W>) -> Self::Sum {
        match value {
            Side::Left(value) => groups.0.push(value),
            Side::Right(value) => groups.1.push(value),
        }
        groups
    }
}

impl<V: 'static, W: 'static> Merger<Side<V, W>> for Cogrouping {
    fn split((left, right): Self::Sum, emit: impl FnMut(Side<V, W>)) {
        left.into_iter().map(Side::Left).chain(right.into_iter().map(Side::Right)).for_each(emit);
    }
}

/// A key, with its values of each side.
pub(crate) type Groups<K, V, W> = (K, (Vec<V>, Vec<W>));

pub(crate) fn cogroup<K: Key, V: Data, W: Data>(
    task: &Task,
    left: Stream<(K, V)>,
    right: Stream<(K, W)>,
) -> Stream<Groups<K, V, W>> {
    let left = stream::expand(left, |pairs| pairs.into_iter().map(|(k, v)| (k, Side::Left(v))));
    let right = stream::expand(right, |pairs| pairs.into_iter().map(|(k, w)| (k, Side::Right(w))));
    merge(task, Box::new(left.chain(right)), Cogrouping)
}

/// Keeps the rank of a key's first value beside its sum.
#[derive(Clone)]
struct Ranked<M>(M);

impl<V, M: Merger<V>> Combiner<(u64, V)> for Ranked<M> {
    type Sum = (u64, M::Sum);

    fn first(&self, (rank, value): (u64, V)) -> Self::Sum {
        (rank, self.0.first(value))
    }

    fn add(&self, (rank, sum): Self::Sum, (_, value): (u64, V)) -> Self::Sum {
        (rank, self.0.add(sum, value))
    }
}

impl<V, M: Merger<V>> Merger<(u64, V)> for Ranked<M> {
    fn split((rank, sum): Self::Sum, mut emit: impl FnMut((u64, V))) {
        M::split(sum, |value| emit((rank, value)));
    }
}

/// Each key comes out once, in the order in which they first came.
pub(crate) fn merge<K: Key, V: Data, M: Merger<V>>(
    task: &Task,
    pairs: Stream<(K, V)>,
    merger: M,
) -> Stream<(K, M::Sum)> {
    let task = task.clone();
    let merged = std::iter::once_with(move || {
        let (table, rest) = pass(&task, pairs, 0, &merger, |rank, value| (rank, value));
        stream::of(table)
            .chain(rest.into_iter().flat_map(move |rest| spilled(&task, rest, &merger)))
    });
    Box::new(merged.flatten())
}

/// The keys that the first pass had no room for.
fn spilled<K: Key, V: Data, M: Merger<V>>(
    task: &Task,
    buckets: Buckets,
    merger: &M,
) -> Stream<(K, M::Sum)> {
    let (mut runs, ranked) = (Runs::new(task), Ranked(merger.clone()));
    let mut passes = Vec::from_iter(buckets.into_streams::<(K, (u64, V))>().map(|at| (at, 1)));
    while let Some((pairs, level)) = passes.pop() {
        let (mut table, rest) = pass(task, pairs, level, &ranked, |_, value| value);
        passes.extend(rest.into_iter().flat_map(Buckets::into_streams).map(|at| (at, level + 1)));
        table.sort_unstable_by_key(|(_, (rank, _))| *rank);
        // Value by value, since the merge holds a record of each run, and groups may be large.
        runs.push_with(|emit| {
            for (key, (rank, sum)) in table {
                let mut key = Some(key);
                M::split(sum, |value| emit((rank, key.take(), value)));
            }
        });
    }
    let mut values = runs.merge(|a, b| a.0.cmp(&b.0)).peekable();
    stream::of(std::iter::from_fn(move || {
        let (_, key, first) = values.next()?;
        let mut sum = ranked.0.first(first);
        while let Some((.., value)) = values.next_if(|(_, key, _)| key.is_none()) {
            sum = ranked.0.add(sum, value);
        }
        Some((key.expect("a key comes with its first value"), sum))
    }))
}

/// `stored` gives what a bucket keeps of a value, from a number that orders the keys that spill.
fn pass<K: Key, V: Data, M: Merger<V>, S: Data>(
    task: &Task,
    pairs: Stream<(K, V)>,
    level: u64,
    merger: &M,
    stored: impl Fn(u64, V) -> S,
) -> (Vec<(K, M::Sum)>, Option<Buckets>) {
    // By the first batch, the operators before this one have done with their own tables.
    let mut pairs = pairs.peekable();
    if pairs.peek().is_none() {
        return (Vec::new(), None);
    }
    let (mut table, mut budget) = (table_for::<(K, M), _, _>(task), Budget::new(task));
    let (mut rest, mut seen) = (None::<Buckets>, 0);
    for batch in pairs {
        let size = batch.len();
        table.reserve(if rest.is_none() { size } else { 0 });
        table.visit(batch.into_vec(), |table, found, key, value| {
            match (found, &mut rest) {
                (Ok(at), _) => table.update(at, |sum| merger.add(sum, value)),
                (Err(vacancy), None) => drop(table.insert(vacancy, key, merger.first(value))),
                (Err(_), Some(rest)) => rest.add(&key, &stored(seen, value)),
            }
            seen += 1;
        });
        // Admitting no more keys spares the table its next doubling.
        if rest.is_none() && !table.is_empty() && budget.is_spent(table.growth(size)) {
            rest = Some(Buckets::new(task, level));
        }
        while let Some(rest) = rest.as_mut().filter(|_| table.len() > 1 && budget.is_spent(0)) {
            let kept = table.len() - table.len().div_ceil(4);
            table.shed(kept, |shed| {
                for ((key, sum), rank) in shed.zip(kept as u64..) {
                    M::split(sum, |value| rest.add(&key, &stored(rank, value)));
                }
            });
        }
        if table.len() == 1 && budget.is_spent(0) {
            refuse_giant(task, budget.held());
        }
    }
    (entries_of::<(K, M), _, _>(table), rest)
}

/// A group is a `Vec`, so it can't spill. It is stopped short of being killed as it doubles.
fn refuse_giant(task: &Task, held: isize) {
    const BUFFERS: usize = 16 << 20;
    if held as usize > task.memory_share().max(BUFFERS) {
        fail(format_args!(
            "the values of one key take more than {}, which is all of a task's memory: use \
             `reduce_by_key`, `aggregate_by_key` or a sort, which need not hold them, or raise \
             --executor-memory",
            Memory::mib((task.memory_share() >> 20) as u32)
        ));
    }
}
