//! Even shares for pools, and for the jobs within each.

use std::collections::BTreeMap;

use super::{Decision, Pool, TaskScheduler, TaskSet, View};

/// Serves the [`Pool`] that is furthest below its share, and within it the job that holds the
/// fewest slots. It prefers a task whose data is near, but never waits for one.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Fair;

impl TaskScheduler for Fair {
    fn decide(&mut self, view: &View<'_>) -> Decision {
        let first = order(view.sets).into_iter().find_map(|set| view.nearest(set));
        first.map_or(Decision::Wait, |(launch, _)| launch)
    }
}

/// The sets from the most deserving to the least.
pub(super) fn order(sets: &[TaskSet]) -> Vec<&TaskSet> {
    let mut pools = BTreeMap::<&str, (&Pool, u32)>::new();
    let mut jobs = BTreeMap::<u32, u32>::new();
    for set in sets {
        pools.entry(set.pool().name()).or_insert((set.pool(), 0)).1 += set.running();
        *jobs.entry(set.job()).or_default() += set.running();
    }
    let mut order = Vec::from_iter(sets);
    // The sort is stable, so of equals the oldest job and its first stage go first.
    order.sort_by_cached_key(|set| {
        let (pool, running) = pools[set.pool().name()];
        (standing(pool, running), pool.name(), jobs[&set.job()])
    });
    order
}

/// How well served a pool is. Those below their minimum sort first.
fn standing(pool: &Pool, running: u32) -> (bool, u64) {
    let sated = running >= pool.min_share();
    let claim = if sated { pool.weight() } else { pool.min_share() };
    (sated, (u64::from(running) << 32).checked_div(claim.into()).unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::Executor;
    use super::*;

    /// The stages of the first launches, given each stage's job, pool and number of tasks.
    fn launches(stages: &[(u32, &Pool, u32)], slots: u32) -> Vec<u32> {
        let set = |(&(job, pool, tasks), stage): (&(u32, &Pool, u32), u32)| {
            let mut set = TaskSet::new(stage, job);
            set.set_pool(pool.clone());
            (0..tasks).for_each(|task| set.insert(task, Vec::new()));
            set
        };
        let mut sets: Vec<_> = stages.iter().zip(0..).map(set).collect();
        let executors = [Executor::new(0, 0, 0, slots)];
        let launch = |_| {
            let decision = Fair.decide(&View::new(Duration::ZERO, &sets, &executors));
            let Decision::Launch { stage, task, .. } = decision else { panic!("{decision:?}") };
            let set = &mut sets[stage as usize];
            set.remove(task);
            set.set_running(set.running() + 1);
            stage
        };
        (0..slots).map(launch).collect()
    }

    #[test]
    fn pools_below_their_minimum_go_first_as_in_sparks_pool_test() {
        let (one, two) = (Pool::new("1").with_min_share(2), Pool::new("2").with_min_share(3));
        let stages = [(0, &one, 1), (0, &one, 1), (0, &one, 2), (1, &two, 2), (1, &two, 2)];
        assert_eq!(launches(&stages, 8), [0, 3, 3, 1, 4, 2, 2, 4]);
    }

    #[test]
    fn slots_divide_by_weight_and_a_weight_of_nothing_gets_the_rest() {
        let [light, heavy, idle] = [1, 3, 0].map(|n| Pool::new(&n.to_string()).with_weight(n));
        let order = launches(&[(0, &idle, 9), (1, &light, 3), (2, &heavy, 6)], 10);
        assert_eq!(order, [1, 2, 2, 2, 1, 2, 2, 2, 1, 0]);
    }

    #[test]
    fn jobs_in_one_pool_share_evenly_however_many_stages_they_have() {
        let pool = Pool::default();
        assert_eq!(launches(&[(0, &pool, 1), (0, &pool, 9), (1, &pool, 9)], 6), [0, 2, 1, 2, 1, 2]);
    }
}
