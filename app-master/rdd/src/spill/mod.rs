//! The operators that hold records, and what each does when they outgrow its memory.

mod combine;
mod join;
mod merge;
mod packed;
mod replay;
mod sort;

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::BTreeMap;

use bobbin_engine::{Gauge, Run, SpillFile, Task};

use crate::limits::{GUESSED_TABLE_BYTES, GUESSED_TABLE_PARTS, SPILL_FANOUT};
use crate::stream::{self, Stream};
use crate::table::Table;
use crate::{Data, Key, codec, hash};
pub(crate) use combine::combine;
pub(crate) use join::{Keep, join};
pub(crate) use merge::{Grouping, Reducing, cogroup, merge};
pub(crate) use packed::{is_worth_packing, pack, sort_packed};
pub(crate) use replay::Replay;
pub(crate) use sort::sort;

/// Watches what one operator holds.
struct Budget {
    task: Task,
    gauge: Option<Gauge>,
}

impl Budget {
    fn new(task: &Task) -> Self {
        Self { task: task.clone(), gauge: None }
    }

    /// Counting starts with the first look, after the first batch. By then the operators before
    /// this one have built what they hold, which spilling here would not free.
    fn held(&mut self) -> isize {
        self.gauge.get_or_insert_with(Gauge::start).grown()
    }

    /// Whether it must spill before it takes `more` bytes.
    fn is_spent(&mut self, more: usize) -> bool {
        let held = self.held();
        self.task.must_spill(held, more)
    }

    /// Starts again, having spilled everything.
    fn reset(&mut self) {
        self.gauge = Some(Gauge::start());
    }
}

thread_local! {
    /// How many keys this slot's last table had, for each operator and side of a shuffle.
    static LAST_KEYS: RefCell<BTreeMap<TypeId, usize>> = RefCell::default();
}

/// A table of the size that the operator `O` last needed, which spares it most of its growing. One
/// that is too large costs time for one task, and little of that task's memory.
fn table_for<O: 'static, K: Key, V>(task: &Task) -> Table<K, V> {
    let keys = LAST_KEYS.with_borrow(|all| all.get(&TypeId::of::<O>()).copied().unwrap_or(0));
    let room = (task.memory_share() / GUESSED_TABLE_PARTS).min(GUESSED_TABLE_BYTES);
    Table::with_capacity((keys + keys / 8).min(room / Table::<K, V>::KEY_BYTES))
}

/// The entries of a table that [`table_for`] gave.
fn entries_of<O: 'static, K, V>(table: Table<K, V>) -> Vec<(K, V)> {
    if !table.is_empty() {
        LAST_KEYS.with_borrow_mut(|all| all.insert(TypeId::of::<O>(), table.len()));
    }
    table.into_entries()
}

/// Pairs on disk, divided by a hash of their keys.
struct Buckets {
    runs: Vec<Run>,
    level: u64,
}

impl Buckets {
    fn new(task: &Task, level: u64) -> Self {
        let file = SpillFile::new(task);
        Self { runs: (0..SPILL_FANOUT).map(|_| file.run()).collect(), level }
    }

    fn add<K: Key>(&mut self, key: &K, value: &impl serde::Serialize) {
        let run = &mut self.runs[hash::below(hash::hash(key, self.level + 1), SPILL_FANOUT)];
        codec::encode(&(key, value), run.record());
    }

    fn into_streams<T: Data>(mut self) -> impl Iterator<Item = Stream<T>> {
        self.runs.iter_mut().for_each(Run::close);
        self.runs.into_iter().map(stream::decoded)
    }
}
