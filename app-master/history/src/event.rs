//! The events.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Something that happened to a job, a stage, a task or an executor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// An action began.
    JobStarted {
        /// The job's number.
        job: u32,
        /// The user's name for it, or else its action and source line.
        name: String,
    },
    /// An action ended.
    JobEnded {
        /// The job's number.
        job: u32,
        /// Why it failed, if it did.
        error: Option<String>,
    },
    /// A stage's tasks were handed to the task scheduler, for the first time or after a loss.
    StageStarted {
        /// The stage's number.
        stage: u32,
        /// How many times this had happened to it before.
        attempt: u32,
        /// Its last operator and that one's source line.
        name: String,
        /// How many tasks it has.
        tasks: u32,
        /// How many of them were done already.
        done: u32,
    },
    /// A stage finished, went back to wait for lost input, or is no longer needed.
    StageStopped {
        /// The stage's number.
        stage: u32,
    },
    /// A task took a slot. Very short tasks share one.
    SlotTaken {
        /// The task's stage.
        stage: u32,
    },
    /// A slot became free, or was lost with its executor.
    SlotFreed {
        /// The stage that held it.
        stage: u32,
    },
    /// An attempt at a task ended.
    TaskEnded {
        /// Its stage.
        stage: u32,
        /// Its partition.
        partition: u32,
        /// Where it ran.
        executor: u32,
        /// How it ended.
        outcome: TaskOutcome,
        /// What it did.
        metrics: TaskMetrics,
    },
    /// An executor registered.
    ExecutorAdded {
        /// Its number, which is its container's.
        executor: u32,
        /// Its node's name.
        node: String,
        /// How many tasks it runs at once.
        slots: u32,
    },
    /// An executor was lost.
    ExecutorLost {
        /// Its number.
        executor: u32,
        /// The rest of a sentence that begins with its name.
        reason: String,
    },
    /// An executor was given back: it had been idle, was about to be preempted, or was unfit.
    ExecutorReleased {
        /// Its number.
        executor: u32,
    },
    /// A task that straggles got a second attempt beside its first.
    TaskCopied {
        /// Its stage.
        stage: u32,
        /// Its partition.
        partition: u32,
    },
}

/// How an attempt at a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TaskOutcome {
    /// It gave its output.
    Succeeded,
    /// It panicked or returned an error, or its executor died.
    Failed,
    /// Its input had gone, or its output was no longer wanted. That is not held against it.
    Interrupted,
}

/// What an attempt at a task did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskMetrics {
    /// How long it ran.
    pub duration: Duration,
    /// Shuffle bytes that it wrote.
    pub shuffle_bytes_written: u64,
    /// Shuffle bytes that it read on its own node.
    pub shuffle_bytes_local: u64,
    /// Shuffle bytes that it fetched from other nodes.
    pub shuffle_bytes_remote: u64,
    /// Bytes that it wrote to disk for want of memory.
    pub spilled_bytes: u64,
    /// Broadcast bytes that it fetched for its node.
    pub broadcast_bytes: u64,
    /// Partitions that it put in the cache.
    pub blocks_cached: u64,
    /// Partitions that it found in its executor's cache.
    pub cache_hits_local: u64,
    /// Partitions that it fetched from another executor's.
    pub cache_hits_remote: u64,
}
