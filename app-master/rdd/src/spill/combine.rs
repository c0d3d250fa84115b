//! Combines values on the map side. It never spills: a full table is passed on, and another begun.

use bobbin_engine::Task;

use super::{Budget, entries_of, table_for};
use crate::stream::{self, Stream};
use crate::{Data, Key};

/// Folds the values of one key.
pub(crate) trait Combiner<V>: Clone + 'static {
    type Sum: 'static;

    fn first(&self, value: V) -> Self::Sum;
    fn add(&self, sum: Self::Sum, value: V) -> Self::Sum;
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

/// A key may come out more than once.
pub(crate) fn combine<K: Key, V: Data, C: Combiner<V>>(
    task: &Task,
    pairs: Stream<(K, V)>,
    combiner: C,
) -> Stream<(K, C::Sum)> {
    let (task, mut pairs) = (task.clone(), pairs.fuse().peekable());
    let tables = std::iter::from_fn(move || {
        pairs.peek()?;
        let (mut table, mut budget) = (table_for::<(K, V, C), _, _>(&task), Budget::new(&task));
        for batch in &mut pairs {
            let size = batch.len();
            table.reserve(size);
            table.visit(batch.into_vec(), |table, found, key, value| match found {
                Ok(at) => table.update(at, |sum| combiner.add(sum, value)),
                Err(vacancy) => drop(table.insert(vacancy, key, combiner.first(value))),
            });
            if !table.is_empty() && budget.is_spent(table.growth(size)) {
                break;
            }
        }
        Some(entries_of::<(K, V, C), _, _>(table))
    });
    Box::new(tables.flat_map(stream::of))
}
