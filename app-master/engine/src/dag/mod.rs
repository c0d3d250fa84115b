//! The DAG scheduler: a state machine with no sockets, threads or clock.
//!
//! Each method takes one event. [`Dag::settle`] then fills the free slots and returns, in order,
//! everything that is to be done. A stage keeps one state for each of its tasks, whichever start
//! of the stage launched it, so no task is ever wanted twice and a late success still counts.

mod cache;
mod chronicle;
mod cluster;
mod completion;
mod dispatch;
mod exclusion;
mod fetches;
mod inputs;
mod jobs;
mod planning;
mod readiness;
mod revision;
mod skew;
mod staffing;
mod stage;
mod stragglers;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_history::Event;
use bobbin_scheduler_plugins::task::{TaskScheduler, TaskSet};
use bytes::Bytes;
use petgraph::graphmap::DiGraphMap;

use crate::ids::{ExecutorId, JobId, NodeId, RddId, StageId, TaskId};
use crate::lineage::Lineage;
use crate::wire::ToExecutor;
use crate::{Error, Recipe, Storage};
use cache::CacheMap;
use cluster::Cluster;
pub(crate) use cluster::Fault;
use dispatch::InFlight;
use fetches::Damage;
use jobs::Job;
pub use jobs::{JobOutput, JobReport, JobRequest};
use staffing::Unwanted;
use stage::Stage;

/// Something for the shell to do.
#[derive(Debug)]
pub(crate) enum Effect {
    Send(ExecutorId, ToExecutor),
    /// Gives a job's caller its answer.
    Finish(JobId, Result<JobOutput, Error>),
    Publish(Event),
    /// Tells the user of something that the job has survived so far.
    Warn(String),
    /// Calls [`Dag::settle`] again at this time.
    WakeAt(Duration),
}

pub(crate) struct Dag {
    lineage: Lineage,
    jobs: BTreeMap<JobId, Job>,
    /// A map stage lasts as long as its sink's recipe, and a result stage as long as its job.
    stages: BTreeMap<StageId, Stage>,
    /// The stage that writes each shuffle.
    shuffles: BTreeMap<RddId, StageId>,
    /// The stages that some job needs. An edge leads from a stage to one that waits for it.
    graph: DiGraphMap<StageId, ()>,
    /// For each sink whose tasks have been split, the RDDs of which they see only pieces.
    divided: BTreeMap<RddId, BTreeSet<RddId>>,
    /// One for each running stage, by job and then by stage.
    sets: Vec<TaskSet>,
    launches: BTreeMap<TaskId, InFlight>,
    cluster: Cluster,
    cache: CacheMap,
    /// What tasks have added to each accumulator since the driver last read it.
    updates: BTreeMap<RddId, BTreeMap<(StageId, u32), Bytes>>,
    /// How many tasks in a row have failed on each node and then succeeded on another.
    strikes: BTreeMap<NodeId, u32>,
    /// The tasks whose last try waits for an executor on a node where they have not failed, and
    /// until when.
    holds: BTreeMap<(StageId, u32), Duration>,
    /// When a node last served another nothing, by the one that serves and the one that reads.
    cuts: BTreeMap<(NodeId, NodeId), Duration>,
    damage: BTreeMap<NodeId, Damage>,
    unwanted: Unwanted,
    /// The latest time that it has been told.
    now: Duration,
    scheduler: Box<dyn TaskScheduler>,
    result_limit: u64,
    /// The most output of one map task that it carries itself.
    carried_bytes: u32,
    /// The size of the indexes of all map outputs, and of those that it carries.
    index_bytes: u64,
    /// Why no job can run any more.
    closed: Option<Error>,
    next: Counters,
    effects: Vec<Effect>,
}

#[derive(Default)]
struct Counters {
    job: u32,
    stage: u32,
    plan: u32,
    task: u64,
}

impl Dag {
    /// A scheduler whose jobs may each return up to `result_limit` bytes.
    pub(crate) fn new(scheduler: Box<dyn TaskScheduler>, result_limit: u64) -> Self {
        Self {
            lineage: Lineage::default(),
            jobs: BTreeMap::new(),
            stages: BTreeMap::new(),
            shuffles: BTreeMap::new(),
            graph: DiGraphMap::new(),
            divided: BTreeMap::new(),
            sets: Vec::new(),
            launches: BTreeMap::new(),
            cluster: Cluster::default(),
            cache: CacheMap::default(),
            updates: BTreeMap::new(),
            strikes: BTreeMap::new(),
            holds: BTreeMap::new(),
            cuts: BTreeMap::new(),
            damage: BTreeMap::new(),
            unwanted: Unwanted::default(),
            now: Duration::ZERO,
            scheduler,
            result_limit,
            carried_bytes: 0,
            index_bytes: 0,
            closed: None,
            next: Counters::default(),
            effects: Vec::new(),
        }
    }

    /// Has map outputs of up to this size sent along with the tasks that read them.
    pub(crate) fn carrying(self, carried_bytes: u32) -> Self {
        Self { carried_bytes, ..self }
    }

    /// Says what time it is for the events that follow.
    pub(crate) fn set_time(&mut self, now: Duration) {
        self.now = now;
    }

    /// Fills the free slots, and returns what the events since the last call have led to.
    pub(crate) fn settle(&mut self, now: Duration) -> std::vec::Drain<'_, Effect> {
        self.dispatch(now);
        self.effects.drain(..)
    }

    pub(crate) fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// Adds a recipe, which the caller must release.
    pub(crate) fn define(&mut self, recipe: Recipe) -> RddId {
        self.lineage.add(recipe)
    }

    /// Drops a reference, and deletes the shuffles, blocks and broadcasts that only it reached.
    pub(crate) fn release(&mut self, rdd: RddId) {
        let mut forgotten = Vec::new();
        for (rdd, recipe) in self.lineage.release(rdd) {
            self.updates.remove(&rdd);
            let shuffle = self.shuffles.remove(&rdd).and_then(|stage| self.stages.remove(&stage));
            self.divided.remove(&rdd);
            let parts = shuffle.iter().flat_map(|stage| &stage.parts);
            self.index_bytes -= parts.map(|part| part.state.index_bytes()).sum::<u64>();
            let shared = recipe.hidden && recipe.partitions == 0;
            if self.uncache(rdd) || shuffle.is_some() || shared {
                forgotten.push(rdd);
            }
        }
        if !forgotten.is_empty() {
            self.forget(forgotten);
        }
    }

    /// Deletes what the executors and the nodes hold of these RDDs.
    fn forget(&mut self, rdds: Vec<RddId>) {
        self.cluster.note_litter(&rdds);
        self.tell_all(&ToExecutor::Forget(rdds));
    }

    /// Sets where an RDD's partitions are kept from now on. With nothing, those kept are dropped.
    pub(crate) fn persist(&mut self, rdd: RddId, storage: Option<Storage>) {
        self.lineage.set_storage(rdd, storage);
        if storage.is_none() && self.uncache(rdd) {
            self.tell_all(&ToExecutor::Forget(vec![rdd]));
        }
    }

    /// What tasks have added to an accumulator since the last call, by stage and task.
    pub(crate) fn take_updates(&mut self, accumulator: RddId) -> Vec<Bytes> {
        self.updates.remove(&accumulator).unwrap_or_default().into_values().collect()
    }

    fn tell(&mut self, executor: ExecutorId, message: ToExecutor) {
        self.effects.push(Effect::Send(executor, message));
    }

    fn tell_all(&mut self, message: &ToExecutor) {
        let all = self.cluster.executors().iter();
        self.effects.extend(all.map(|to| Effect::Send(ExecutorId(to.id), message.clone())));
    }

    fn publish(&mut self, event: Event) {
        self.effects.push(Effect::Publish(event));
    }

    fn stage_mut(&mut self, id: StageId) -> &mut Stage {
        self.stages.get_mut(&id).expect("a stage outlives every mention of it")
    }

    fn set_mut(&mut self, stage: StageId) -> Option<&mut TaskSet> {
        self.sets.iter_mut().find(|set| set.stage() == stage.0)
    }
}
