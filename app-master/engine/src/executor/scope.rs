//! One partition of one step of a plan, and what it can read.

use std::sync::Arc;

use bytes::Bytes;

use super::{Cached, Task, fail};
use crate::ids::{BlockId, RddId};
use crate::memory::{self, Gauge};
use crate::wire::{Answer, FileName, Input, Output, Parent, Question, Step};
use crate::{BlockFile, Blocks, Loaded, ShuffleWriter, Storage};

/// What the last operator of a stage loads as.
pub struct Sink(pub Box<dyn Fn(Scope) -> Output + Send + Sync>);

/// A partition that an operator is to compute.
#[derive(Clone)]
pub struct Scope {
    task: Task,
    step: u32,
    partition: u32,
}

/// A partition that need not be computed.
pub enum Found {
    /// It is in this executor's memory.
    Memory(Arc<dyn Cached>),
    /// It is on this node's disk, or another's.
    Blocks(Blocks),
}

impl Scope {
    pub(super) fn run_sink(task: &Task) -> Output {
        let step = task.0.program.plan.steps.len() as u32 - 1;
        let scope = Self { task: task.clone(), step, partition: task.partition() };
        let Sink(sink) = scope.operator().downcast_ref().expect("a stage ends in a sink");
        sink(scope.clone())
    }

    fn step(&self) -> &Step {
        &self.task.0.program.plan.steps[self.step as usize]
    }

    fn block(&self) -> BlockId {
        BlockId { rdd: self.step().rdd, partition: self.partition }
    }

    fn file(&self) -> FileName {
        FileName { block: self.block(), task: self.task.0.given.id }
    }

    fn input(&self, rdd: RddId) -> Option<&Input> {
        let (inputs, wanted) =
            (&self.task.0.given.inputs, BlockId { rdd, partition: self.partition });
        inputs.binary_search_by_key(&wanted, |(block, _)| *block).ok().map(|at| &inputs[at].1)
    }

    /// The task that it is part of.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Its number.
    pub fn partition(&self) -> usize {
        self.partition as usize
    }

    /// How many partitions its RDD has.
    pub fn partitions(&self) -> usize {
        self.step().partitions as usize
    }

    /// Its operator, which is loaded once for all of the stage's tasks on this executor.
    pub fn operator(&self) -> &Loaded {
        self.task.0.program.loaded[self.step as usize].get_or_init(|| {
            let gauge = Gauge::start();
            let loaded = self.step().code.as_ref().expect("an uncached step has code").load();
            memory::adopt(-gauge.grown());
            loaded
        })
    }

    /// How many parents its recipe has.
    pub fn parent_count(&self) -> usize {
        self.step().parents.len()
    }

    /// The partitions that it reads of its recipe's parent of that index.
    pub fn parents(&self, index: usize) -> impl ExactSizeIterator<Item = Self> + use<> {
        let Parent::Step(step, link) = self.step().parents[index] else {
            unreachable!("a shuffle is read as blocks");
        };
        let (task, own) = (self.task.clone(), self.step().partitions);
        let theirs = task.0.program.plan.steps[step as usize].partitions;
        let read = link.partitions(self.partition, own, theirs);
        read.map(move |partition| Self { task: task.clone(), step, partition })
    }

    /// What its source's listing gave it.
    pub fn split(&self) -> Bytes {
        match self.input(self.step().rdd) {
            Some(Input::Split(data)) => data.clone(),
            _ => unreachable!("a source's task is given its split"),
        }
    }

    /// Its share of the shuffle that is its first parent, in map order.
    pub fn shuffled(&self) -> Blocks {
        if let Parent::Shuffle(sink) = self.step().parents[0]
            && let Some(Input::Shuffle(files)) = self.input(sink)
        {
            return Blocks::new(self.task.clone(), files, None);
        }
        unreachable!("a reducer is told where its input is")
    }

    /// Begins its output, as a sink that writes a shuffle of so many partitions.
    pub fn shuffle_writer(&self, partitions: usize) -> ShuffleWriter {
        let path = self.task.folder().join(self.file().path());
        let carried_bytes = self.task.0.program.plan.carried_bytes;
        ShuffleWriter::new(self.task.clone(), path, partitions, carried_bytes as usize)
    }
}

/// The cache.
impl Scope {
    /// Where it is to be kept, if its RDD is persisted.
    pub fn storage(&self) -> Option<Storage> {
        self.step().storage
    }

    /// Looks for it here, and then wherever the master said that it is.
    pub fn find(&self) -> Option<Found> {
        let (running, block) = (&self.task.0, self.block());
        let (executor, pinned) = (&running.executor, running.pinned.borrow_mut().remove(&block));
        let blocks =
            |stored, holder| Found::Blocks(Blocks::new(self.task.clone(), &[stored], Some(holder)));
        if let Some(here) = pinned.map(Ok).or_else(|| executor.store.get(block)) {
            self.task.measure(|metrics| metrics.cache_hits_local += 1);
            return Some(
                here.map_or_else(|stored| blocks(stored, executor.setup.id), Found::Memory),
            );
        }
        let &Input::Cached(holder) = self.input(block.rdd)? else { return None };
        let Answer::Block(stored) =
            self.task.fetching(|| executor.ask(Question::Block(block, holder)))
        else {
            self.task.miss(block, holder);
        };
        self.task.measure(|metrics| metrics.cache_hits_remote += 1);
        Some(blocks(stored, holder))
    }

    /// Whether the `bytes` gathered so far can stay in memory, if need be by evicting others.
    pub fn fits_in_cache(&self, bytes: usize) -> bool {
        self.task.0.executor.store.make_room_for_block(self.step().rdd, bytes)
    }

    /// Caches records that take `bytes` of the heap.
    pub fn keep_in_memory(&self, records: Arc<dyn Cached>, bytes: usize) {
        let to_disk = self.storage() == Some(Storage::MemoryAndDisk);
        self.task.0.executor.store.put(self.file(), records, bytes, to_disk);
        self.task.measure(|metrics| metrics.blocks_cached += 1);
    }

    /// Caches on disk what `write` writes, and reads it back.
    pub fn keep_on_disk(&self, write: impl FnOnce(&mut BlockFile)) -> Blocks {
        let stored = self.task.0.executor.store.put_on_disk(self.file(), write);
        let spilled = if self.storage() == Some(Storage::Disk) { 0 } else { stored.bytes() };
        self.task.measure(|metrics| {
            metrics.blocks_cached += 1;
            metrics.spilled_bytes += spilled;
        });
        // A disk that loses what it has just been given would do so every time.
        if !self.task.folder().join(stored.file.path()).exists() {
            fail("a cached partition's file was removed while it was written");
        }
        Blocks::new(self.task.clone(), &[stored], Some(self.task.0.executor.setup.id))
    }
}
