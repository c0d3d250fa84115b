//! The operators that hold records, and what each does when they outgrow its memory.

mod combine;
mod join;
mod merge;
mod replay;
mod sort;

use bobbin_engine::{Gauge, Run, SpillFile, Task};

use crate::limits::SPILL_FANOUT;
use crate::stream::{self, Stream};
use crate::{Data, Key, codec, hash};
pub(crate) use combine::combine;
pub(crate) use join::{Keep, join};
pub(crate) use merge::{Grouping, Reducing, cogroup, merge};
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

/// What a table must allocate, beside what it has, to take `more` entries.
fn growth<K, V>(table: &hash::Table<K, V>, more: usize) -> usize {
    const INDEX_BYTES: usize = 24;
    let doubled = 2 * table.capacity() * (size_of::<(K, V)>() + INDEX_BYTES);
    if table.len() + more > table.capacity() { doubled } else { 0 }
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
