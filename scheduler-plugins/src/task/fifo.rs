//! First in, first out.

use super::{Decision, TaskScheduler, View};

/// Serves the oldest job first. It prefers a task whose data is near, but never waits for one.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Fifo;

impl TaskScheduler for Fifo {
    fn decide(&mut self, view: &View<'_>) -> Decision {
        let first = view.sets.iter().find_map(|set| view.nearest(set));
        first.map_or(Decision::Wait, |(launch, _)| launch)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{Executor, Place, TaskSet};
    use super::*;

    #[test]
    fn the_oldest_job_goes_first_even_where_a_later_one_is_local() {
        let executors = [Executor::new(1, 1, 0, 1)];
        let mut sets = [TaskSet::new(0, 0), TaskSet::new(1, 1)];
        sets[0].insert(7, vec![Place::Node(2)]);
        sets[1].insert(0, vec![Place::Node(1)]);
        let decision = Fifo.decide(&View::new(Duration::ZERO, &sets, &executors));
        assert_eq!(decision, Decision::launch(&sets[0], 7, &executors[0]));
    }

    #[test]
    fn of_two_free_slots_the_local_one_is_used() {
        let executors = [Executor::new(1, 1, 0, 4), Executor::new(2, 2, 0, 1)];
        let mut sets = [TaskSet::new(0, 0)];
        sets[0].insert(0, vec![Place::Node(2)]);
        let decision = Fifo.decide(&View::new(Duration::ZERO, &sets, &executors));
        assert_eq!(decision, Decision::launch(&sets[0], 0, &executors[1]));
    }
}
