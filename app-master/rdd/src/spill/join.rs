//! A hash join. The side with fewer records is indexed and the other streams past it. If not even
//! that fits, both are divided into buckets on disk, and each pair of buckets is joined. Their rows
//! are then merged into the order that they would have had with enough memory.

use std::cell::RefCell;
use std::rc::Rc;

use bobbin_engine::{Task, prefetch};

use super::sort::Runs;
use super::{Buckets, Budget, cogroup, sort};
use crate::data::Code;
use crate::limits::JOIN_LEVELS;
use crate::stream::{self, Batch, Stream};
use crate::table::Table;
use crate::{Data, Key};

/// Whether the records of the left and of the right side that match nothing are kept.
pub(crate) type Keep = [bool; 2];

/// `row` makes the value of a match, or of a record that is kept without one.
///
/// The rows come in the order of the larger side, and then the other's that match nothing.
pub(crate) fn join<K: Key, V: Data, W: Data, R: Data>(
    task: &Task,
    left: Stream<(K, V)>,
    right: Stream<(K, W)>,
    keep: Keep,
    row: impl Fn(Option<V>, Option<W>) -> R + Code,
) -> Stream<(K, R)> {
    let task = task.clone();
    let joined = std::iter::once_with(move || {
        let (mut left, mut right) = (Side::new(left), Side::new(right));
        match smaller(&task, &mut left, &mut right) {
            Some(smaller) => in_memory(left, right, smaller, keep, row),
            None => on_disk(&task, left, right, keep, row),
        }
    });
    Box::new(joined.flatten())
}

fn in_memory<K: Key, V: Data, W: Data, R: 'static>(
    left: Side<(K, V)>,
    right: Side<(K, W)>,
    smaller: Smaller,
    keep: Keep,
    row: impl Fn(Option<V>, Option<W>) -> R + Code,
) -> Stream<(K, R)> {
    match smaller {
        Smaller::Right => probe(left.all(), right, keep, row),
        Smaller::Left => probe(right.all(), left, [keep[1], keep[0]], move |w, v| row(v, w)),
    }
}

fn on_disk<K: Key, V: Data, W: Data, R: Data>(
    task: &Task,
    left: Side<(K, V)>,
    right: Side<(K, W)>,
    keep: Keep,
    row: impl Fn(Option<V>, Option<W>) -> R + Code,
) -> Stream<(K, R)> {
    let ((lefts, left), (rights, right)) = (left.number(task), right.number(task));
    let overall = if rights <= lefts { Smaller::Right } else { Smaller::Left };
    let ranked = move |left: Option<(u64, V)>, right: Option<(u64, W)>| {
        let ((at_left, left), (at_right, right)) = (left.unzip(), right.unzip());
        let rank =
            if overall == Smaller::Right { [at_left, at_right] } else { [at_right, at_left] };
        (rank.map(|at| at.unwrap_or(u64::MAX)), row(left, right))
    };
    let by_rank = |a: &(K, ([u64; 2], R)), b: &(K, ([u64; 2], R))| a.1.0.cmp(&b.1.0);
    let mut pairs = Vec::from_iter(left.into_streams().zip(right.into_streams()).map(|at| (at, 1)));
    let mut runs = Runs::new(task);
    while let Some(((left, right), level)) = pairs.pop() {
        let (mut left, mut right) = (Side::new(left), Side::new(right));
        let chosen = smaller(task, &mut left, &mut right);
        let rows = match chosen {
            Some(smaller) => in_memory(left, right, smaller, keep, ranked),
            None if level == JOIN_LEVELS => by_groups(task, left.all(), right.all(), keep, ranked),
            None => {
                let buckets = left.divide(task, level).zip(right.divide(task, level));
                pairs.extend(buckets.map(|sides| (sides, level + 1)));
                continue;
            }
        };
        let rows = if chosen == Some(overall) { rows } else { sort(task, rows, by_rank) };
        runs.push(rows.flatten());
    }
    stream::of(runs.merge(by_rank).map(|(key, (_, row))| (key, row)))
}

/// One side: what has been read of it, and the rest.
struct Side<T> {
    read: Vec<Batch<T>>,
    count: usize,
    rest: Option<Stream<T>>,
}

impl<K: Key, V: Data> Side<(K, V)> {
    fn new(pairs: Stream<(K, V)>) -> Self {
        Self { read: Vec::new(), count: 0, rest: Some(pairs) }
    }

    fn pull(&mut self) {
        match self.rest.as_mut().and_then(Iterator::next) {
            Some(batch) => {
                self.count += batch.len();
                self.read.push(batch);
            }
            None => self.rest = None,
        }
    }

    fn all(self) -> Stream<(K, V)> {
        Box::new(self.read.into_iter().chain(self.rest.into_iter().flatten()))
    }

    fn divide(self, task: &Task, level: u64) -> impl Iterator<Item = Stream<(K, V)>> + use<K, V> {
        let mut buckets = Buckets::new(task, level);
        self.all().for_each(|batch| batch.iter().for_each(|(key, value)| buckets.add(key, value)));
        buckets.into_streams()
    }

    /// Its count of records, and its buckets, in which each value comes after its position.
    fn number(self, task: &Task) -> (u64, Buckets) {
        let (mut count, mut buckets) = (0, Buckets::new(task, 0));
        crate::Records::new(self.all()).for_each_ref(|(key, value)| {
            buckets.add(key, &(count, value));
            count += 1;
        });
        (count, buckets)
    }

    /// What indexing it would take.
    fn index_bytes(&self) -> usize {
        self.count * (size_of::<(K, V)>() + 48)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Smaller {
    Left,
    Right,
}

/// Reads both sides in step until one ends, unless memory does first. The choice depends on the
/// counts alone, so that a rerun gives its rows in the same order.
fn smaller<K: Key, V: Data, W: Data>(
    task: &Task,
    left: &mut Side<(K, V)>,
    right: &mut Side<(K, W)>,
) -> Option<Smaller> {
    let mut budget = Budget::new(task);
    left.pull();
    loop {
        match (right.count <= left.count, &left.rest, &right.rest) {
            (true, _, None) => return Some(Smaller::Right),
            (false, None, _) => return Some(Smaller::Left),
            (true, ..) => right.pull(),
            (false, ..) => left.pull(),
        }
        if budget.is_spent(left.index_bytes().max(right.index_bytes())) {
            return None;
        }
    }
}

/// The values of each key are a chain through one vector, so a key costs no allocation.
struct Index<K, W> {
    chains: Table<K, Chain>,
    values: Vec<(W, Option<usize>)>,
}

struct Chain {
    first: usize,
    last: usize,
    matched: bool,
}

impl<K: Key, W: Data> Index<K, W> {
    fn new(side: Side<(K, W)>) -> Self {
        let mut chains = Table::<K, Chain>::with_capacity(side.count);
        let mut values = Vec::with_capacity(side.count);
        for batch in side.all() {
            chains.visit(batch.into_vec(), |chains, found, key, value| {
                let at = values.len();
                values.push((value, None));
                match found {
                    Ok(key) => {
                        values[std::mem::replace(&mut chains.value_mut(key).last, at)].1 = Some(at);
                    }
                    Err(vacancy) => {
                        chains.insert(vacancy, key, Chain { first: at, last: at, matched: false });
                    }
                }
            });
        }
        Self { chains, values }
    }

    fn into_unmatched(self) -> impl Iterator<Item = (K, W)> {
        let Self { chains, values } = self;
        let mut unmatched = Vec::new();
        for (key, (_, chain)) in chains.entries().iter().enumerate().filter(|it| !it.1.1.matched) {
            let own = std::iter::successors(Some(chain.first), |at| values[*at].1);
            unmatched.extend(own.map(|at| (at, key)));
        }
        unmatched.sort_unstable();
        unmatched
            .into_iter()
            .map(move |(at, key)| (chains.entries()[key].0.clone(), values[at].0.clone()))
    }
}

fn probe<K: Key, V: Data, W: Data, R: 'static>(
    pairs: Stream<(K, V)>,
    indexed: Side<(K, W)>,
    [keep_pairs, keep_indexed]: Keep,
    row: impl Fn(Option<V>, Option<W>) -> R + Code,
) -> Stream<(K, R)> {
    let shared = Rc::new(RefCell::new(Some(Index::new(indexed))));
    let index = shared.clone();
    let matches = stream::expand(pairs, move |batch| {
        let mut found = Vec::with_capacity(batch.len());
        let mut held = index.borrow_mut();
        let Index { chains, values } = held.as_mut().expect("it is taken after the last pair");
        chains.visit(batch.into_vec(), |chains, at, key, value| match at {
            Ok(at) => {
                let chain = chains.value_mut(at);
                chain.matched = true;
                prefetch(&values[chain.first]);
                found.push((key, value, Some(chain.first)));
            }
            Err(_) if keep_pairs => found.push((key, value, None)),
            Err(_) => {}
        });
        let (mut found, mut pending, index) = (found.into_iter(), None, index.clone());
        std::iter::from_fn(move || {
            let (key, value, at): (K, V, _) = pending.take().or_else(|| found.next())?;
            let Some(at) = at else { return Some((key, row(Some(value), None))) };
            let index = index.borrow();
            let (other, next): &(W, Option<usize>) = &index.as_ref()?.values[at];
            pending = next.map(|next| (key.clone(), value.clone(), Some(next)));
            Some((key, row(Some(value), Some(other.clone()))))
        })
    });
    let unmatched = std::iter::once_with(move || shared.take().filter(|_| keep_indexed))
        .flatten()
        .flat_map(move |index| {
            stream::of(index.into_unmatched().map(move |(key, own)| (key, row(None, Some(own)))))
        });
    Box::new(matches.chain(unmatched))
}

/// For keys that hashing does not part. Grouping makes headway whatever the hashes are.
fn by_groups<K: Key, V: Data, W: Data, R: 'static>(
    task: &Task,
    left: Stream<(K, V)>,
    right: Stream<(K, W)>,
    keep: Keep,
    row: impl Fn(Option<V>, Option<W>) -> R + Code,
) -> Stream<(K, R)> {
    stream::expand(cogroup(task, left, right), move |groups| {
        groups.into_iter().flat_map(move |(key, (left, right))| {
            let height = left.len().max(usize::from(keep[1]));
            let width = right.len().max(usize::from(keep[0]));
            (0..height * width).map(move |at| {
                (key.clone(), row(left.get(at / width).cloned(), right.get(at % width).cloned()))
            })
        })
    })
}
