//! One stage, and the state of each of its tasks.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::ids::{BlockId, ExecutorId, JobId, NodeId, PlanId, RddId, TaskId};
use crate::wire::{Extent, FileName, Output, Plan, Stored};

/// How far past its bookmark an index is read before it is searched.
const EXTENTS_SCANNED: usize = 16;

pub(super) struct Stage {
    /// The recipe that its tasks run.
    pub(super) sink: RddId,
    /// The job whose result it gives. A stage without one writes a shuffle.
    pub(super) result_of: Option<JobId>,
    pub(super) state: StageState,
    /// The jobs that need it now.
    pub(super) jobs: BTreeSet<JobId>,
    /// Its tasks. They are fixed when it first starts.
    pub(super) parts: Vec<Part>,
    /// How many of them are not done.
    pub(super) missing: usize,
    pub(super) starts: u32,
    /// Whether the history has been told what it is made of.
    pub(super) published: bool,
    /// How many slots it holds.
    pub(super) slots: u32,
    /// How often it has stopped for a failed fetch since it last finished.
    pub(super) fetch_failures: u8,
    /// A moving average of its tasks' times.
    pub(super) pace: Option<Duration>,
    /// The latest of those times.
    pub(super) durations: VecDeque<Duration>,
    /// The nodes on which each of its undone tasks has reported an error.
    pub(super) failed_on: BTreeMap<u32, Vec<NodeId>>,
}

pub(super) enum StageState {
    /// No job needs it: it is finished, or its jobs have ended.
    Idle,
    /// Some shuffle that it reads is incomplete.
    Waiting,
    /// Its tasks are on offer to the task scheduler.
    Running { id: PlanId, plan: Arc<Plan>, caches: Arc<[RddId]>, sent_to: BTreeSet<ExecutorId> },
}

/// One task: a partition, or a piece of a skewed one.
pub(super) struct Part {
    pub(super) partition: u32,
    pub(super) piece: Option<Box<Piece>>,
    pub(super) state: PartState,
    pub(super) attempts: u32,
    /// Since it last succeeded.
    pub(super) failures: u8,
    /// Whether its accumulator updates have been taken.
    pub(super) counted: bool,
    /// Whether it has had its speculative copy.
    pub(super) copied: bool,
    /// Of the last shuffle file that it wrote.
    pub(super) digest: Option<u32>,
    /// Where its index was last read. Reducers mostly start in order, and a wide shuffle's indexes
    /// fit no processor's cache.
    bookmark: Cell<u32>,
}

/// Of this shuffle, a task reads only the output of these map tasks.
pub(super) struct Piece {
    pub(super) shuffle: RddId,
    pub(super) maps: Range<usize>,
}

pub(super) enum PartState {
    Todo,
    /// With its speculative copy, if that runs too.
    Running(TaskId, Option<TaskId>),
    Done {
        task: TaskId,
        node: NodeId,
        output: Output,
    },
}

impl PartState {
    /// What the master holds of its shuffle output.
    pub(super) fn index_bytes(&self) -> u64 {
        match self {
            Self::Done { output: Output::Shuffle(extents, _), .. } => {
                size_of_val(&extents[..]) as u64
            }
            Self::Done { output: Output::Carried(blocks, _), .. } => {
                blocks.iter().map(|block| (size_of_val(block) + block.1.len()) as u64).sum()
            }
            _ => 0,
        }
    }
}

impl Part {
    pub(super) fn new(partition: u32, piece: Option<Box<Piece>>) -> Self {
        let (attempts, failures, counted, copied, digest, bookmark) = Default::default();
        Self {
            partition,
            piece,
            state: PartState::Todo,
            attempts,
            failures,
            counted,
            copied,
            digest,
            bookmark,
        }
    }

    /// The blocks that this map task wrote for one reducer.
    fn extents(&self, reducer: u32) -> &[Extent] {
        let PartState::Done { output: Output::Shuffle(all, _), .. } = &self.state else {
            return &[];
        };
        let is_earlier = |extent: &Extent| extent.partition < reducer;
        let (passed, ahead) = all.split_at(all.len().min(self.bookmark.get() as usize));
        let start = match ahead.iter().take(EXTENTS_SCANNED).position(|it| !is_earlier(it)) {
            Some(skipped) if passed.last().is_none_or(is_earlier) => passed.len() + skipped,
            _ => all.partition_point(is_earlier),
        };
        self.bookmark.set(start as u32);
        let rest = &all[start..];
        &rest[..rest.iter().take_while(|extent| extent.partition == reducer).count()]
    }

    /// The block that the master carries from this map task to one reducer.
    fn carried(&self, reducer: u32) -> Option<&Bytes> {
        let PartState::Done { output: Output::Carried(all, _), .. } = &self.state else {
            return None;
        };
        Some(&all[all.binary_search_by_key(&reducer, |block| block.0).ok()?].1)
    }

    /// How much it has in a file for one reducer. What is carried is too little to count.
    pub(super) fn bytes_for(&self, reducer: u32) -> u64 {
        self.extents(reducer).iter().map(|extent| u64::from(extent.len)).sum()
    }

    /// The node that has its output, if one does.
    pub(super) fn node(&self) -> Option<NodeId> {
        match self.state {
            PartState::Done { output: Output::Carried(..), .. } => None,
            PartState::Done { node, .. } => Some(node),
            _ => None,
        }
    }
}

impl Stage {
    pub(super) fn new(
        sink: RddId,
        result_of: Option<JobId>,
        partitions: impl Iterator<Item = u32>,
    ) -> Self {
        let parts: Vec<_> = partitions.map(|partition| Part::new(partition, None)).collect();
        Self {
            sink,
            result_of,
            state: StageState::Idle,
            jobs: BTreeSet::new(),
            missing: parts.len(),
            parts,
            starts: 0,
            published: false,
            slots: 0,
            fetch_failures: 0,
            pace: None,
            durations: VecDeque::new(),
            failed_on: BTreeMap::new(),
        }
    }

    pub(super) fn plan(&self) -> Option<&Arc<Plan>> {
        match &self.state {
            StageState::Running { plan, .. } => Some(plan),
            _ => None,
        }
    }

    /// Where the map tasks in `maps` put their output for one reducer, in map order.
    pub(super) fn outputs_for(&self, reducer: u32, maps: Range<usize>) -> Vec<Stored> {
        let stored = |part: &Part| {
            let PartState::Done { task, node, .. } = part.state else { return None };
            let carried = part.carried(reducer).cloned();
            let ranges = match &carried {
                Some(block) => vec![(0, block.len() as u32)],
                None => part.extents(reducer).iter().map(|at| (at.offset, at.len)).collect(),
            };
            let block = BlockId { rdd: self.sink, partition: part.partition };
            let file = FileName { block, task };
            (!ranges.is_empty()).then_some(Stored { node, file, ranges, carried })
        };
        self.parts[maps].iter().filter_map(stored).collect()
    }

    /// The size of the whole shuffle.
    pub(super) fn bytes_by_reducer(&self, reducers: u32) -> Vec<u64> {
        let mut sizes = vec![0; reducers as usize];
        for part in &self.parts {
            if let PartState::Done { output: Output::Shuffle(extents, _), .. } = &part.state {
                extents.iter().for_each(|at| sizes[at.partition as usize] += u64::from(at.len));
            }
        }
        sizes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_gives_the_same_blocks_whichever_reducer_asked_last() {
        let blocks =
            |partition| (0..partition % 3).map(move |len| Extent { partition, offset: 0, len });
        let output = Output::Shuffle((0..40).flat_map(blocks).collect(), 0);
        let mut part = Part::new(0, None);
        part.state = PartState::Done { task: TaskId(0), node: NodeId(0), output };
        for (last, next) in (0..=40).flat_map(|last| (0..40).map(move |next| (last, next))) {
            part.extents(last);
            assert_eq!(part.extents(next), Vec::from_iter(blocks(next)), "{next} after {last}");
        }
    }
}
