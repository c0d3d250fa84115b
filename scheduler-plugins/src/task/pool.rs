//! The pools among which a fair scheduler divides the slots.

use std::sync::Arc;

/// Jobs that share a claim on their application's slots. Only the fair schedulers heed it.
///
/// Pools of one name are one pool, with the settings of its oldest running job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    name: Arc<str>,
    weight: u32,
    min_share: u32,
}

impl Pool {
    /// A pool of weight 1, with no minimum share.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), weight: 1, min_share: 0 }
    }

    /// Sets its share of the slots against other pools'. With 0 it gets only what they leave.
    #[must_use]
    pub fn with_weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// Sets how many slots it gets before weights count.
    #[must_use]
    pub fn with_min_share(self, min_share: u32) -> Self {
        Self { min_share, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// See [`with_weight`](Self::with_weight).
    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// See [`with_min_share`](Self::with_min_share).
    pub fn min_share(&self) -> u32 {
        self.min_share
    }
}

/// The pool of the jobs that name none. It is called `default`.
impl Default for Pool {
    fn default() -> Self {
        Self::new("default")
    }
}
