//! What a master and its executors say to each other. Both are one binary, so nothing is versioned.

use std::net::SocketAddr;
use std::sync::Arc;

use bobbin_history::TaskMetrics;
use bobbin_protocol::{BlobHash, Cores, NodeName};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::ids::{BlockId, ExecutorId, NodeId, PlanId, RddId, TaskId};
use crate::{Link, Storage};

/// The request that opens an executor's stream. The reply is a [`Seat`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Register {
    pub(crate) executor: ExecutorId,
    pub(crate) binary: BlobHash,
    pub(crate) node: NodeName,
    pub(crate) cores: Cores,
}

/// An executor's place in its application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub(crate) node: NodeId,
    pub(crate) slots: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToExecutor {
    /// The NMs that are not lost.
    Nodes(Vec<(NodeId, SocketAddr)>),
    /// A plan, before its first launch here.
    Plan(PlanId, Arc<Plan>),
    /// No further launch will name this plan.
    DropPlan(PlanId),
    Launch(Launch),
    /// Stops the launch that begins with this task.
    Cancel(TaskId),
    /// Deletes what is kept of these: cached blocks, shuffle files or broadcast values.
    Forget(Vec<RddId>),
    /// Writes a cached block where another executor can read it.
    Export(Ticket, BlockId),
    /// Answers the [`ToMaster::Ask`] of this number.
    Answer(u64, Answer),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToMaster {
    /// A launch has ended. Its tasks that have no report were not begun.
    Finished {
        launch: TaskId,
        reports: Vec<Report>,
        blocks: Vec<(BlockId, Held)>,
    },
    Ask(u64, Question),
    /// Answers a [`ToExecutor::Export`].
    Exported(Ticket, Option<Stored>),
}

/// Who asked, and the number that it gave its question.
pub(crate) type Ticket = (ExecutorId, u64);

/// Whether an executor now has a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Held {
    /// As before.
    Yes,
    /// It is new, or has moved, and takes so many bytes.
    Anew {
        memory: u64,
        disk: u64,
    },
    No,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Where can this executor's cached block be read?
    Block(BlockId, ExecutorId),
    /// What is this broadcast's value?
    Value(RddId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Block(Stored),
    Value(Code),
    Gone,
}

/// One stage: the recipes between its sink and the shuffles, sources and cached RDDs that it reads.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// By id, so parents come first and the sink is last.
    pub(crate) steps: Vec<Step>,
    /// The longest chain of steps.
    pub(crate) depth: u32,
    /// The most shuffle output that a task may give the master to carry, in place of a file.
    pub(crate) carried_bytes: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) rdd: RddId,
    pub(crate) partitions: u32,
    pub(crate) storage: Option<Storage>,
    /// Nothing if every partition was cached when the plan was made. It has no parents then.
    pub(crate) code: Option<Code>,
    pub(crate) parents: Vec<Parent>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Parent {
    /// An earlier step, by its index.
    Step(u32, Link),
    /// The output of this sink.
    Shuffle(RddId),
}

/// Tasks that take one slot, in turn. It is known by the id of its first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) plan: PlanId,
    pub(crate) tasks: Vec<Task>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: TaskId,
    pub(crate) partition: u32,
    pub(crate) attempt: u32,
    /// In order. A shuffle is named by its sink and the partition that reads it.
    pub(crate) inputs: Vec<(BlockId, Input)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Input {
    Split(Bytes),
    /// In map order.
    Shuffle(Vec<Stored>),
    Cached(ExecutorId),
}

/// Blocks in one file of the application's folder on some node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) node: NodeId,
    pub(crate) file: FileName,
    /// Each block's offset and length.
    pub(crate) ranges: Vec<(u64, u32)>,
    /// The one block itself, if the master has carried it. There is then no such file.
    pub(crate) carried: Option<Bytes>,
}

impl Stored {
    pub(crate) fn bytes(&self) -> u64 {
        self.ranges.iter().map(|&(_, len)| u64::from(len)).sum()
    }
}

/// A file is named for what it holds and for the task that computed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FileName {
    pub(crate) block: BlockId,
    pub(crate) task: TaskId,
}

impl FileName {
    /// Its path below the attempt's folder. All of an RDD's files can be removed at once.
    pub(crate) fn path(self) -> String {
        format!("{}/{}-{}", self.block.rdd, self.block.partition, self.task)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) outcome: Result<Output, Failure>,
    pub(crate) metrics: TaskMetrics,
    /// What it added to each accumulator.
    pub(crate) updates: Vec<(RddId, Bytes)>,
}

/// What a task gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Output {
    /// Its share of an action's result.
    Value(Bytes),
    /// The index of its shuffle file, by partition and then by offset, and a digest of the records
    /// that does not depend on where the blocks were cut.
    Shuffle(Vec<Extent>, u32),
    /// Output too small to be worth a file and a fetch: the one block of each partition that has
    /// any, by partition, and the same digest. The master hands each to its reducer.
    Carried(Vec<(u32, Bytes)>, u32),
}

/// One block of a shuffle file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    pub(crate) partition: u32,
    pub(crate) offset: u64,
    pub(crate) len: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// It panicked, or met an error. The text is for the user.
    Error(String),
    /// Its input is such that no other try would do better.
    Hopeless(String),
    /// A map output is gone or damaged, for this reason.
    Fetch(FileName, String),
    /// A node that is not lost has long served nothing, for this reason.
    Unreachable(NodeId, String),
    /// A cached block is not where the master thought.
    BlockMissing(BlockId, ExecutorId),
    Cancelled,
}
