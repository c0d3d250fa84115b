//! Queue policies: whom the resource manager serves next when there is room.
//!
//! The host asks once for each container that it hands out, and offers only candidates that are
//! waiting for one. Where the container goes is the host's decision.

mod fair;
mod fifo;

use std::sync::Arc;

pub use fair::Fair;
pub use fifo::Fifo;

/// Decides which of a queue's waiting applications is served next.
///
/// ```
/// use bobbin_scheduler_plugins::queue::{QueuePolicy, QueueView};
///
/// struct NewestFirst;
///
/// impl QueuePolicy for NewestFirst {
///     fn name(&self) -> &str {
///         "newest-first"
///     }
///
///     fn pick(&mut self, view: &QueueView<'_>) -> usize {
///         view.least_by(|candidate| std::cmp::Reverse(candidate.arrival))
///     }
/// }
/// ```
pub trait QueuePolicy: Send {
    /// The name by which the configuration file selects it.
    fn name(&self) -> &str;

    /// The index in [`QueueView::candidates`] of the one to serve. If there is no such index, the
    /// host serves the oldest. It must be quick: nothing else is decided meanwhile.
    fn pick(&mut self, view: &QueueView<'_>) -> usize;
}

/// The policies that are built in.
pub fn built_in() -> Vec<Box<dyn QueuePolicy>> {
    vec![Box::new(Fair), Box::new(Fifo)]
}

/// What a policy sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct QueueView<'a> {
    /// What the cluster's nodes offer in all.
    pub capacity: Amounts,
    /// Who is waiting, oldest first. It is never empty.
    pub candidates: &'a [Candidate],
}

impl<'a> QueueView<'a> {
    /// A view of these parts.
    pub fn new(capacity: Amounts, candidates: &'a [Candidate]) -> Self {
        Self { capacity, candidates }
    }

    /// The index of the first candidate with the least key.
    pub fn least_by<K: Ord>(&self, mut key: impl FnMut(&Candidate) -> K) -> usize {
        (0..self.candidates.len()).min_by_key(|&index| key(&self.candidates[index])).unwrap_or(0)
    }
}

/// An application that waits for a container.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// Its place in the order of submission. No other has the same.
    pub arrival: u64,
    /// Who submitted it.
    pub user: Arc<str>,
    /// The priority that it was submitted with. Higher asks to be served first.
    pub priority: i32,
    /// What its containers hold now.
    pub usage: Amounts,
}

impl Candidate {
    /// A candidate of these parts.
    pub fn new(arrival: u64, user: Arc<str>, priority: i32, usage: Amounts) -> Self {
        Self { arrival, user, priority, usage }
    }
}

/// A quantity of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amounts {
    /// Thousandths of a core.
    pub millicores: u64,
    /// Bytes of memory.
    pub memory_bytes: u64,
}

impl Amounts {
    /// That much of each.
    pub const fn new(millicores: u64, memory_bytes: u64) -> Self {
        Self { millicores, memory_bytes }
    }

    /// The largest part that this is of any one resource in `whole`, in billionths. It is a whole
    /// number so that equal shares compare as equal. A resource that `whole` lacks is left out.
    pub fn dominant_share(self, whole: Self) -> u128 {
        let share = |part: u64, whole: u64| {
            (u128::from(part) * 1_000_000_000).checked_div(whole.into()).unwrap_or(0)
        };
        share(self.millicores, whole.millicores).max(share(self.memory_bytes, whole.memory_bytes))
    }
}
