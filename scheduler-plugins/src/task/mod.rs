//! Which task takes a free slot, or how long the slot waits. This runs in each job's master.

mod conformance;
mod fair;
mod fifo;
mod locality;
mod pool;
mod runs;
mod set;

use std::time::Duration;

pub use conformance::{Violation, check_conformance};
pub use fair::Fair;
pub use fifo::Fifo;
pub use locality::Delay;
pub use pool::Pool;
pub use set::{Locality, Place, TaskSet};

/// Matches the tasks of ready stages to executors' slots.
///
/// The host asks whenever a task is pending and a slot is free, and asks again after each launch.
/// A decision with a [flaw](View::flaw) fails the application, as a panic does.
/// [`check_conformance`] tests a scheduler without a cluster.
pub trait TaskScheduler: Send {
    /// The next thing to do.
    fn decide(&mut self, view: &View<'_>) -> Decision;
}

/// The built-in scheduler of that name. One that [waits](Delay::with_wait) does so for `wait`, if
/// that is given.
pub fn built_in(name: &str, wait: Option<Duration>) -> Option<Box<dyn TaskScheduler>> {
    let wait = wait.unwrap_or(Delay::WAIT);
    match name {
        "locality" => Some(Box::new(Delay::fifo().with_wait(wait))),
        "locality-fair" => Some(Box::new(Delay::fair().with_wait(wait))),
        "fifo" => Some(Box::new(Fifo)),
        "fair" => Some(Box::new(Fair)),
        _ => None,
    }
}

/// The names that [`built_in`] knows. The first is the default.
pub const BUILT_IN: &[&str] = &["locality", "locality-fair", "fifo", "fair"];

/// What a scheduler may see.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View<'a> {
    /// The time since the master started.
    pub now: Duration,
    /// The stages that are ready, by job and then by stage. Some may have no task pending.
    pub sets: &'a [TaskSet],
    /// Every executor, busy or not, by id.
    pub executors: &'a [Executor],
}

impl<'a> View<'a> {
    /// A view of these parts.
    pub fn new(now: Duration, sets: &'a [TaskSet], executors: &'a [Executor]) -> Self {
        Self { now, sets, executors }
    }

    /// The pending task of `set` and the free slot that are nearest to each other. Of equally near
    /// executors it takes the one with the most free slots, so that a small stage spreads out.
    pub fn nearest(&self, set: &TaskSet) -> Option<(Decision, Locality)> {
        let free = self.executors.iter().filter(|executor| executor.free > 0);
        let (executor, (task, locality)) = free
            .filter_map(|executor| Some((executor, set.nearest(executor)?)))
            .min_by_key(|(executor, (_, locality))| (*locality, u32::MAX - executor.free))?;
        Some((Decision::launch(set, task, executor), locality))
    }

    /// Whether a task is pending and a slot is free. A scheduler is asked only then.
    pub fn has_choice(&self) -> bool {
        self.sets.iter().any(|set| set.pending() > 0)
            && self.executors.iter().any(|executor| executor.free > 0)
    }

    /// What is wrong with a decision, as the rest of a sentence that begins with its scheduler.
    pub fn flaw(&self, decision: &Decision) -> Option<&'static str> {
        match *decision {
            Decision::Launch { stage, task, executor } => {
                let set = self.sets.iter().find(|set| set.stage() == stage);
                let on = self.executors.iter().find(|on| on.id == executor && on.free > 0);
                let near = set.zip(on).and_then(|(set, on)| set.locality(task, on));
                near.is_none()
                    .then_some("chose a task that is not pending, or a slot that it can't have")
            }
            Decision::WaitUntil(time) => {
                (time <= self.now).then_some("chose to wait until a time that has passed")
            }
            Decision::Wait => (self.executors.iter().all(|on| on.free == on.slots))
                .then_some("chose to wait for ever, with no task running"),
        }
    }
}

/// A process that runs tasks, one a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executor {
    /// Its number.
    pub id: u32,
    /// The number of its node.
    pub node: u32,
    /// The number of its node's rack.
    pub rack: u32,
    /// How many slots it has.
    pub slots: u32,
    /// How many of them are free.
    pub free: u32,
}

impl Executor {
    /// An executor with every slot free.
    pub fn new(id: u32, node: u32, rack: u32, slots: u32) -> Self {
        Self { id, node, rack, slots, free: slots }
    }
}

/// A scheduler's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Runs a task; see [`Decision::launch`]. When a stage's tasks are very short, the host sends
    /// more of them along that are as near to the executor, to share the slot for some
    /// milliseconds.
    #[non_exhaustive]
    Launch {
        /// The task's stage.
        stage: u32,
        /// The task.
        task: u32,
        /// The executor's id.
        executor: u32,
    },
    /// Leaves the free slots empty until something changes, or until [`View::now`] reaches this.
    WaitUntil(Duration),
    /// Leaves the free slots empty until something changes. Some task must be running.
    Wait,
}

impl Decision {
    /// Runs a pending task of `set` in a free slot of `executor`.
    pub fn launch(set: &TaskSet, task: u32, executor: &Executor) -> Self {
        Self::Launch { stage: set.stage(), task, executor: executor.id }
    }
}
