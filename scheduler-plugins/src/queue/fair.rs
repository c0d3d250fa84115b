//! Dominant resource fairness (Ghodsi et al., 2011).

use std::cmp::Reverse;

use super::{QueuePolicy, QueueView};

/// Serves the highest priority, and within it whoever holds the least of the resource that it
/// holds most of. Ties go to the oldest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fair;

impl QueuePolicy for Fair {
    fn name(&self) -> &str {
        "fair"
    }

    fn pick(&mut self, view: &QueueView<'_>) -> usize {
        view.least_by(|candidate| {
            let share = candidate.usage.dominant_share(view.capacity);
            (Reverse(candidate.priority), share, candidate.arrival)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::{Amounts, Candidate};

    fn pick(priorities_and_usage: [(i32, u64, u64); 2]) -> usize {
        let candidates = priorities_and_usage.map(|(priority, cores, memory)| {
            Candidate::new(0, "ann".into(), priority, Amounts::new(cores, memory))
        });
        Fair.pick(&QueueView::new(Amounts::new(9, 18), &candidates))
    }

    #[test]
    fn each_is_judged_by_the_resource_that_it_holds_most_of() {
        assert_eq!(pick([(0, 2, 8), (0, 3, 1)]), 1);
        assert_eq!(pick([(0, 2, 8), (0, 6, 2)]), 0);
    }

    #[test]
    fn priority_comes_before_shares() {
        assert_eq!(pick([(0, 0, 0), (1, 8, 8)]), 1);
    }
}
