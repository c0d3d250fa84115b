//! Queue policies: whom the resource manager serves next when there is room.
//!
//! For each container that it hands out, the host asks the policy of each queue from the root down,
//! and offers only candidates that are waiting for one. Where the container goes is the host's decision.

mod amounts;
mod fair;
mod fifo;

use std::sync::Arc;

pub use amounts::{Amounts, Resource, WHOLE};
pub use fair::Fair;
pub use fifo::Fifo;

/// Decides which of a queue's waiting applications, or of the queues beneath it, is served next.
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

    /// Whether it aims at equal weighted shares, so that the host may preempt towards them.
    /// Otherwise the host preempts among its candidates only for guarantees.
    fn evens_shares(&self) -> bool {
        false
    }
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
    pub capacity: &'a Amounts,
    /// Who is waiting. It is never empty.
    pub candidates: &'a [Candidate],
}

impl<'a> QueueView<'a> {
    /// A view of these parts.
    pub fn new(capacity: &'a Amounts, candidates: &'a [Candidate]) -> Self {
        Self { capacity, candidates }
    }

    /// The index of the first candidate with the least key.
    pub fn least_by<K: Ord>(&self, mut key: impl FnMut(&Candidate) -> K) -> usize {
        (0..self.candidates.len()).min_by_key(|&index| key(&self.candidates[index])).unwrap_or(0)
    }
}

/// An application that waits for a container, or a queue that has such applications.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// Its place in the order of submission; for a queue, that of its oldest waiting application.
    pub arrival: u64,
    /// Who submitted that application.
    pub user: Arc<str>,
    /// Higher asks to be served first.
    pub priority: i32,
    /// A queue's weight. An application's is 1.
    pub weight: f64,
    /// What a queue is guaranteed of the resources that it waits for.
    pub guarantee: Amounts,
    /// What its containers hold now.
    pub usage: Amounts,
    /// Its dominant share of the cluster, in units of [`WHOLE`]. That of a queue is hierarchical:
    /// it leaves out what its children hold beyond the least among them, and resources that have
    /// run out.
    pub share: u64,
}

impl Candidate {
    /// A candidate of weight 1 that holds nothing and is guaranteed nothing.
    pub fn new(arrival: u64, user: Arc<str>, priority: i32) -> Self {
        let (guarantee, usage) = Default::default();
        Self { arrival, user, priority, weight: 1.0, guarantee, usage, share: 0 }
    }

    /// The same, holding `usage` of `capacity`.
    #[must_use]
    pub fn holding(self, usage: Amounts, capacity: &Amounts) -> Self {
        Self { share: usage.dominant_share(capacity), usage, ..self }
    }

    /// Its share over its weight.
    #[inline]
    pub fn weighted_share(&self) -> u64 {
        (self.share as f64 / self.weight) as u64
    }

    /// How much of its guarantee it holds, in units of [`WHOLE`], and no more than that. One with
    /// no guarantee holds all of it.
    #[inline]
    pub fn guarantee_held(&self) -> u64 {
        match self.guarantee.is_empty() {
            true => WHOLE,
            false => self.usage.dominant_share(&self.guarantee).min(WHOLE),
        }
    }
}
