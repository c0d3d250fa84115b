//! Combines values on the map side. It never spills: a full table is passed on, and another begun.

use bobbin_engine::Task;
use indexmap::map::Entry;

use super::{Budget, growth};
use crate::stream::{self, Stream};
use crate::{Data, Key, hash};

/// Folds the values of one key.
pub(crate) trait Combiner<V>: Clone + 'static {
    type Sum: 'static;

    fn first(&self, value: V) -> Self::Sum;
    fn add(&self, sum: Self::Sum, value: V) -> Self::Sum;

    /// The sum is out of its slot while the user's function has it.
    #[inline]
    fn add_to(&self, slot: &mut Option<Self::Sum>, value: V) {
        *slot = slot.take().map(|sum| self.add(sum, value));
    }
}

impl<V, C: 'static, F, G> Combiner<V> for (F, G)
where
    F: Fn(V) -> C + Clone + 'static,
    G: Fn(C, V) -> C + Clone + 'static,
{
    type Sum = C;

    #[inline]
    fn first(&self, value: V) -> C {
        self.0(value)
    }

    #[inline]
    fn add(&self, sum: C, value: V) -> C {
        self.1(sum, value)
    }
}

pub(super) type Sums<K, C> = hash::Table<K, Option<C>>;

pub(super) fn drain<K: 'static, C: 'static>(table: Sums<K, C>) -> Stream<(K, C)> {
    stream::of(drain_each(table))
}

pub(super) fn drain_each<K, C>(
    sums: impl IntoIterator<Item = (K, Option<C>)>,
) -> impl Iterator<Item = (K, C)> {
    sums.into_iter().map(|(key, sum)| (key, sum.expect("each sum is put back")))
}

/// A key may come out more than once.
pub(crate) fn combine<K: Key, V: Data, C: Combiner<V>>(
    task: &Task,
    pairs: Stream<(K, V)>,
    combiner: C,
) -> Stream<(K, C::Sum)> {
    let (task, mut pairs) = (task.clone(), pairs.fuse());
    let tables = std::iter::from_fn(move || {
        let (mut table, mut budget) = (hash::table(), Budget::new(&task));
        for batch in &mut pairs {
            let size = batch.len();
            for (key, value) in batch {
                match table.entry(key) {
                    Entry::Occupied(mut slot) => combiner.add_to(slot.get_mut(), value),
                    Entry::Vacant(slot) => drop(slot.insert(Some(combiner.first(value)))),
                }
            }
            if !table.is_empty() && budget.is_spent(growth(&table, size)) {
                break;
            }
        }
        (!table.is_empty()).then_some(table)
    });
    Box::new(tables.flat_map(drain))
}
