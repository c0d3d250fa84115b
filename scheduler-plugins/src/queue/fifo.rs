//! First come, first served.

use std::cmp::Reverse;

use super::{QueuePolicy, QueueView};

/// Serves whoever is short of a guarantee; else the highest priority, and within it the oldest,
/// until that wants no more.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fifo;

impl QueuePolicy for Fifo {
    fn name(&self) -> &str {
        "fifo"
    }

    fn pick(&mut self, view: &QueueView<'_>) -> usize {
        view.least_by(|it| (it.guarantee_held(), Reverse(it.priority), it.arrival))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::{Amounts, Candidate};

    #[test]
    fn the_oldest_of_the_highest_priority_is_served_whatever_it_holds() {
        let candidates = [(1, 0, 0), (2, 5, 9), (3, 5, 0)].map(|(arrival, priority, held)| {
            Candidate::new(arrival, "ann".into(), priority)
                .holding(Amounts::new(held, held), &Amounts::new(10, 10))
        });
        assert_eq!(Fifo.pick(&QueueView::new(&Amounts::new(10, 10), &candidates)), 1);
    }
}
