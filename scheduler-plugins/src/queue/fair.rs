//! Dominant resource fairness (Ghodsi et al., 2011).

use std::cmp::Reverse;

use super::{QueuePolicy, QueueView};

/// Serves whoever is furthest short of a guarantee; else the highest priority, and within it
/// whoever holds the least, for its weight, of the resource that it holds most of. Ties go to the
/// oldest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fair;

impl QueuePolicy for Fair {
    fn name(&self) -> &str {
        "fair"
    }

    fn pick(&mut self, view: &QueueView<'_>) -> usize {
        view.least_by(|it| {
            (it.guarantee_held(), Reverse(it.priority), it.weighted_share(), it.arrival)
        })
    }

    fn evens_shares(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::{Amounts, Candidate};

    fn pick(priorities_and_usage: [(i32, u64, u64); 2]) -> usize {
        let candidates = priorities_and_usage.map(|(priority, cores, memory)| {
            Candidate::new(0, "ann".into(), priority)
                .holding(Amounts::new(cores, memory), &Amounts::new(9, 18))
        });
        Fair.pick(&QueueView::new(&Amounts::new(9, 18), &candidates))
    }

    #[test]
    fn each_is_judged_by_the_resource_that_it_holds_most_of() {
        assert_eq!(pick([(0, 2, 8), (0, 3, 1)]), 1);
        assert_eq!(pick([(0, 2, 8), (0, 6, 2)]), 0);
    }

    /// The example in the paper.
    #[test]
    fn nine_cores_and_eighteen_gigabytes_hold_three_of_1_4_and_two_of_3_1() {
        let (capacity, asks) = (Amounts::new(9, 18), [(1, 4), (3, 1)]);
        let mut granted = [0, 0];
        loop {
            let held =
                |app: usize| Amounts::new(asks[app].0 * granted[app], asks[app].1 * granted[app]);
            let fits = |&app: &usize| {
                held(0).millicores + held(1).millicores + asks[app].0 <= capacity.millicores
                    && held(0).memory_bytes + held(1).memory_bytes + asks[app].1
                        <= capacity.memory_bytes
            };
            let candidate =
                |app| Candidate::new(app as u64, "ann".into(), 0).holding(held(app), &capacity);
            let waiting: Vec<_> = (0..2).filter(fits).map(candidate).collect();
            if waiting.is_empty() {
                break;
            }
            let picked = Fair.pick(&QueueView::new(&capacity, &waiting));
            granted[waiting[picked].arrival as usize] += 1;
        }
        assert_eq!(granted, [3, 2]);
    }

    #[test]
    fn equal_shares_of_different_resources_go_to_the_oldest() {
        assert_eq!(pick([(0, 3, 0), (0, 0, 6)]), 0);
        assert_eq!(pick([(0, 0, 6), (0, 3, 0)]), 0);
    }

    #[test]
    fn a_resource_that_the_cluster_lacks_is_left_out_of_a_share() {
        assert_eq!(Amounts::new(1, 5).dominant_share(&Amounts::new(4, 0)), 250_000_000);
    }

    #[test]
    fn priority_comes_before_shares() {
        assert_eq!(pick([(0, 0, 0), (1, 8, 8)]), 1);
    }
}
