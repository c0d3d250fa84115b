//! The pending tasks of one stage, indexed by where they would rather run.

use std::collections::{BTreeMap, BTreeSet};

use super::runs::Runs;
use super::{Executor, Pool};

/// How near a task is to its data on some executor. Nearer sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Locality {
    /// The executor holds the data in its cache.
    Executor,
    /// The data is on the executor's node.
    Node,
    /// The task runs equally well anywhere.
    NoPreference,
    /// The data is in the executor's rack.
    Rack,
    /// The data is further away.
    Any,
}

/// Somewhere that a task's data is, by the numbers of [`Executor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Place {
    /// In this executor's cache.
    Executor(u32),
    /// On this node.
    Node(u32),
    /// In this rack.
    Rack(u32),
}

/// A ready stage's tasks. A scheduler reads it; only its host can change it.
#[derive(Clone, Debug)]
pub struct TaskSet {
    stage: u32,
    job: u32,
    pool: Pool,
    running: u32,
    anywhere: Runs,
    preferring: BTreeMap<u32, Vec<Place>>,
    by_place: BTreeSet<(Place, u32)>,
    /// The nodes on which some pending tasks may not run.
    bars: BTreeMap<u32, Vec<u32>>,
}

impl TaskSet {
    /// Its stage's number.
    pub fn stage(&self) -> u32 {
        self.stage
    }

    /// The number of the oldest job that needs it.
    pub fn job(&self) -> u32 {
        self.job
    }

    /// That job's pool.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// How many slots it holds.
    pub fn running(&self) -> u32 {
        self.running
    }

    /// How many of its tasks wait for a slot.
    pub fn pending(&self) -> usize {
        self.anywhere.len() + self.preferring.len()
    }

    /// Each pending task, with the places of its data. Those that have any come first.
    pub fn tasks(&self) -> impl Iterator<Item = (u32, &[Place])> {
        let preferring = self.preferring.iter().map(|(task, places)| (*task, &places[..]));
        preferring.chain(self.anywhere.iter().map(|task| (task, &[][..])))
    }

    pub(super) fn has_preferences(&self) -> bool {
        !self.preferring.is_empty()
    }

    pub(super) fn first_without_preference(&self, executor: &Executor) -> Option<u32> {
        self.anywhere.iter().find(|task| self.allows(*task, executor))
    }

    fn allows(&self, task: u32, executor: &Executor) -> bool {
        self.bars.get(&task).is_none_or(|nodes| !nodes.contains(&executor.node))
    }

    /// The first of the pending tasks that are nearest to `executor`. There may be none though some
    /// are pending: a task is kept from the nodes on which it has failed.
    pub fn nearest(&self, executor: &Executor) -> Option<(u32, Locality)> {
        let allowed = |task: &u32| self.allows(*task, executor);
        let at = |place, locality| {
            let there = self.by_place.range((place, 0)..=(place, u32::MAX));
            Some((there.map(|(_, task)| *task).find(allowed)?, locality))
        };
        at(Place::Executor(executor.id), Locality::Executor)
            .or_else(|| at(Place::Node(executor.node), Locality::Node))
            .or_else(|| Some((self.first_without_preference(executor)?, Locality::NoPreference)))
            .or_else(|| at(Place::Rack(executor.rack), Locality::Rack))
            .or_else(|| Some((self.preferring.keys().copied().find(allowed)?, Locality::Any)))
    }

    /// How near `task` is to `executor`, or nothing if it is not pending or may not run there.
    pub fn locality(&self, task: u32, executor: &Executor) -> Option<Locality> {
        if !self.allows(task, executor) {
            return None;
        }
        let Some(places) = self.preferring.get(&task) else {
            return self.anywhere.contains(task).then_some(Locality::NoPreference);
        };
        let level = |place: &Place| match *place {
            Place::Executor(id) if id == executor.id => Locality::Executor,
            Place::Node(node) if node == executor.node => Locality::Node,
            Place::Rack(rack) if rack == executor.rack => Locality::Rack,
            _ => Locality::Any,
        };
        places.iter().map(level).min()
    }
}

/// For hosts, and for tests of a scheduler.
impl TaskSet {
    /// A set with no tasks.
    pub fn new(stage: u32, job: u32) -> Self {
        let (pool, anywhere, preferring, by_place, bars) = Default::default();
        Self { stage, job, pool, running: 0, anywhere, preferring, by_place, bars }
    }

    /// Makes a task pending. `places` lists every level: an executor, its node and its rack.
    pub fn insert(&mut self, task: u32, places: Vec<Place>) {
        self.remove(task);
        if places.is_empty() {
            self.anywhere.insert(task);
        } else {
            self.by_place.extend(places.iter().map(|&place| (place, task)));
            self.preferring.insert(task, places);
        }
    }

    /// Keeps a pending task from these nodes. Some executor must be on another.
    pub fn bar(&mut self, task: u32, nodes: Vec<u32>) {
        if !nodes.is_empty() {
            self.bars.insert(task, nodes);
        }
    }

    /// The pending tasks that are kept from some node.
    pub fn barred(&self) -> impl Iterator<Item = u32> {
        self.bars.keys().copied()
    }

    /// Makes a task no longer pending.
    pub fn remove(&mut self, task: u32) {
        self.bars.remove(&task);
        self.anywhere.remove(task);
        for place in self.preferring.remove(&task).into_iter().flatten() {
            self.by_place.remove(&(place, task));
        }
    }

    /// Says how many slots it holds.
    pub fn set_running(&mut self, running: u32) {
        self.running = running;
    }

    /// Says which job is now the oldest that needs it.
    pub fn set_job(&mut self, job: u32) {
        self.job = job;
    }

    /// Says which pool that job is in.
    pub fn set_pool(&mut self, pool: Pool) {
        self.pool = pool;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_are_offered_from_the_nearest_to_the_furthest() {
        let executor = Executor::new(1, 10, 100, 1);
        let mut set = TaskSet::new(0, 0);
        set.insert(0, vec![Place::Node(11), Place::Rack(101)]);
        set.insert(1, vec![Place::Node(12), Place::Rack(100)]);
        set.insert(2, vec![]);
        set.insert(3, vec![Place::Executor(2), Place::Node(10), Place::Rack(100)]);
        set.insert(4, vec![Place::Executor(1), Place::Node(10), Place::Rack(100)]);
        let mut order = Vec::new();
        while let Some((task, locality)) = set.nearest(&executor) {
            assert_eq!(set.locality(task, &executor), Some(locality));
            set.remove(task);
            assert_eq!(set.locality(task, &executor), None);
            order.push((task, locality));
        }
        use Locality::{Any, NoPreference, Node, Rack};
        let nearest = (4, Locality::Executor);
        assert_eq!(order, [nearest, (3, Node), (2, NoPreference), (1, Rack), (0, Any)]);
    }
}
