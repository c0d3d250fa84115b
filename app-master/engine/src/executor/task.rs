//! One attempt at a task, as the code that runs in it sees it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bobbin_history::TaskMetrics;
use bytes::Bytes;
use tokio::sync::SetOnce;

use super::store::Cached;
use super::{Executor, Program, Scope, fail, failure, interrupt};
use crate::blocks::{Fetch, Request};
use crate::ids::{BlockId, ExecutorId, NodeId, RddId};
use crate::limits::{SPILL_LEAST_SHARE, VALUE_BYTES};
use crate::wire::{self, Failure, Input, Output, Report};

thread_local! {
    static CURRENT: RefCell<Option<Task>> = const { RefCell::new(None) };
}

/// What a task has added to an accumulator.
pub trait Update: Any {
    /// Its bytes, for the driver.
    fn encode(&self) -> Bytes;
}

/// A running task. Clones are the same task.
#[derive(Clone)]
pub struct Task(pub(super) Rc<Running>);

pub(super) struct Running {
    pub(super) executor: Arc<Executor>,
    pub(super) program: Arc<Program>,
    pub(super) given: wire::Task,
    /// The cached blocks that it was promised, so that filling the cache can't evict them first.
    pub(super) pinned: RefCell<BTreeMap<BlockId, Arc<dyn Cached>>>,
    cancelled: Arc<SetOnce<()>>,
    metrics: Cell<TaskMetrics>,
    updates: RefCell<BTreeMap<RddId, Box<dyn Update>>>,
}

impl Task {
    /// The task that this thread is running.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub(super) fn run(
        executor: &Arc<Executor>,
        program: &Arc<Program>,
        given: wire::Task,
        cancelled: &Arc<SetOnce<()>>,
    ) -> Report {
        let started = Instant::now();
        let promised = given.inputs.iter().filter(|(_, input)| matches!(input, Input::Cached(_)));
        let pin = |&(block, _): &(BlockId, Input)| Some((block, executor.store.get(block)?.ok()?));
        let task = Self(Rc::new(Running {
            pinned: RefCell::new(promised.filter_map(pin).collect()),
            executor: executor.clone(),
            program: program.clone(),
            given,
            cancelled: cancelled.clone(),
            metrics: Cell::default(),
            updates: RefCell::default(),
        }));
        CURRENT.set(Some(task.clone()));
        let outcome = failure::attempt(|| {
            task.stop_if_cancelled();
            let output = Scope::run_sink(&task);
            // A closure that saw the cancel may have stopped short, and a task that was cancelled
            // for sharing a slot is still awaited.
            task.stop_if_cancelled();
            if matches!(&output, Output::Value(value) if value.len() > VALUE_BYTES) {
                fail("its result is larger than 1g: save it, or use more partitions");
            }
            let updates = task.0.updates.take().into_iter();
            (output, updates.map(|(to, update)| (to, update.encode())).collect())
        });
        CURRENT.set(None);
        let mut metrics = task.0.metrics.get();
        metrics.duration = started.elapsed();
        match outcome {
            Ok((output, updates)) => Report { outcome: Ok(output), metrics, updates },
            Err(failure) => Report { outcome: Err(failure), metrics, updates: Vec::new() },
        }
    }

    /// The partition of its stage that it computes.
    pub fn partition(&self) -> u32 {
        self.0.given.partition
    }

    /// How many attempts at that partition have ended before this one.
    pub fn attempt(&self) -> u32 {
        self.0.given.attempt
    }

    /// A number that no other task of this run of the driver has.
    pub fn number(&self) -> u64 {
        self.0.given.id.0
    }

    /// The name of its node.
    pub fn node(&self) -> &str {
        &self.0.executor.setup.node_name
    }

    /// Whether its job has no more use for it.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.initialized()
    }

    /// Unwinds if it has been cancelled.
    #[inline]
    pub fn stop_if_cancelled(&self) {
        if self.is_cancelled() {
            interrupt(Failure::Cancelled);
        }
    }

    /// One slot's share of the heap.
    pub fn memory_share(&self) -> usize {
        let executor = &self.0.executor;
        executor.store.heap() / executor.setup.seat.slots as usize
    }

    /// Whether an operator that holds `held` bytes, and is about to take `more`, must spill first.
    /// Cached blocks are evicted before it has to.
    pub fn must_spill(&self, held: isize, more: usize) -> bool {
        let least = self.memory_share() as f64 * SPILL_LEAST_SHARE;
        !self.0.executor.store.make_room_for_work(more) && held as f64 >= least
    }

    /// Changes what this task has added to an accumulator, which at first is `zero`.
    pub fn update<U: Update>(
        &self,
        to: RddId,
        zero: impl FnOnce() -> U,
        change: impl FnOnce(&mut U),
    ) {
        // Taken out meanwhile, since `change` is the user's code and may add to another.
        let taken = self.0.updates.borrow_mut().remove(&to);
        let mut update = taken.unwrap_or_else(|| Box::new(zero()));
        let any: &mut dyn Any = &mut *update;
        change(any.downcast_mut().expect("an accumulator has one type"));
        self.0.updates.borrow_mut().insert(to, update);
    }

    /// What a broadcast's operator loads as. It is loaded once in each executor.
    pub fn shared_value(&self, id: RddId) -> Arc<dyn Any + Send + Sync> {
        self.0.executor.values.get(self, id)
    }

    /// Counts the time of `write` as this task's writing. It must not compute records.
    pub fn writing<T>(&self, write: impl FnOnce() -> T) -> T {
        let (started, value) = (Instant::now(), write());
        self.measure(|metrics| metrics.writing += started.elapsed());
        value
    }

    /// Counts the time of `fetch` as this task's waiting for its input.
    pub(crate) fn fetching<T>(&self, fetch: impl FnOnce() -> T) -> T {
        let (started, value) = (Instant::now(), fetch());
        self.measure(|metrics| metrics.fetching += started.elapsed());
        value
    }

    pub(crate) fn measure(&self, change: impl FnOnce(&mut TaskMetrics)) {
        let mut metrics = self.0.metrics.get();
        change(&mut metrics);
        self.0.metrics.set(metrics);
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0.executor.setup.folder
    }

    pub(crate) fn node_id(&self) -> NodeId {
        self.0.executor.setup.seat.node
    }

    pub(crate) fn fetch(&self, node: NodeId, request: Request) -> Fetch {
        let fetcher = self.0.executor.setup.fetcher.as_ref().expect("there is another node");
        self.0.executor.need_io();
        fetcher.start(node, request, self.0.cancelled.clone())
    }

    /// Gives up for want of a cached block. The next attempt is told how to compute it.
    pub(crate) fn miss(&self, block: BlockId, holder: ExecutorId) -> ! {
        if holder == self.0.executor.setup.id {
            self.0.executor.store.discard(block);
        }
        interrupt(Failure::BlockMissing(block, holder))
    }
}
