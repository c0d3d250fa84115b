//! Every bound of the engine, named once.

use std::time::Duration;

/// How often a task may fail before its job does.
pub(crate) const TASK_FAILURES: u8 = 4;
/// How often in a row a stage may stop for input that it could not fetch before its job fails.
pub(crate) const STAGE_FAILURES: u8 = 4;

/// When so many of a node's map outputs prove gone or damaged together, all are computed again.
pub(crate) const DAMAGED_FILES: u32 = 3;
/// How many tasks in a row may fail on a node and succeed on another before it is excluded,
pub(crate) const NODE_STRIKES: u32 = 3;
/// and for how long.
pub(crate) const EXCLUSION: Duration = Duration::from_secs(600);
/// How long a task that has failed wherever the job has an executor waits for one elsewhere.
pub(crate) const LAST_TRY_PATIENCE: Duration = Duration::from_secs(5);
/// How long a cancelled task may run on before its executor is replaced.
pub(crate) const CANCEL_PATIENCE: Duration = Duration::from_secs(30);
/// A task gets a second copy once this share of its stage is done, rounded down,
pub(crate) const SPECULATION_DONE: f64 = 0.9;
/// and it has run this many times as long as the median
pub(crate) const SPECULATION_FACTOR: u32 = 3;
/// of the latest so many,
pub(crate) const SPECULATION_SAMPLES: usize = 101;
/// and at least this long.
pub(crate) const SPECULATION_LEAST: Duration = Duration::from_secs(2);
/// How many executors in a row may die on a node, none having registered, before it is given up.
pub(crate) const START_FAILURES: u32 = 3;
/// How long a master waits for a node that could run an executor, when there is none, and for
/// room before it tries again the nodes where none could start.
pub(crate) const NODE_PATIENCE: Duration = Duration::from_secs(30);
/// The most slots of an executor, unless they are set. Preemption takes an executor whole.
pub(crate) const EXECUTOR_SLOTS: u32 = 4;
/// How many executors a fleet that grows with its backlog asks for before any has registered.
pub(crate) const FIRST_EXECUTORS: usize = 4;
/// How long an executor with no task and no cached block is kept, unless that is set.
pub(crate) const EXECUTOR_IDLE: Duration = Duration::from_secs(10);
/// How long a backlog counts after it has gone, so that requests outlast the gaps between jobs.
pub(crate) const DEMAND_MEMORY: Duration = Duration::from_secs(1);
/// The most nodes that one request names as good places.
pub(crate) const NEAR_NODES: usize = 32;
/// How many pending tasks have a say in where executors are asked for.
pub(crate) const STEERING_TASKS: usize = 10_000;
/// The share of the master's memory that one job's encoded results may take.
pub(crate) const RESULT_SHARE: f64 = 0.25;
/// How many times that the indexes of its shuffles may take.
pub(crate) const INDEX_TO_RESULTS: u64 = 2;
/// The most that one task may return, or one value hold: a frame's length has 32 bits.
pub const VALUE_BYTES: usize = 1 << 30;
/// The most partitions that an RDD may have.
pub const PARTITIONS: usize = 1 << 24;
/// The longest message kept of a task's failure.
pub(crate) const MESSAGE_BYTES: usize = 16 << 10;
/// How much of that the history keeps.
pub(crate) const PUBLISHED_REASON_BYTES: usize = 300;
/// How many of a stage's operators the history keeps.
pub(crate) const PUBLISHED_OPERATORS: usize = 40;
/// How often a master tells the RM of its progress.
pub(crate) const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// How long to wait before dialling again a daemon that has failed to answer.
pub(crate) const REDIAL_PAUSE: Duration = Duration::from_millis(200);
/// The most that an exiting driver waits for its session to end. The session gives up sooner on an
/// RM that is away.
pub(crate) const FAREWELL: Duration = Duration::from_secs(20);

/// The most messages in one frame between a master and an executor.
pub(crate) const FRAME_MESSAGES: usize = 64;
/// How long a message that only frees memory waits for another to share its packet.
pub(crate) const LINGER: Duration = Duration::from_millis(20);
/// How often the I/O thread looks whether waiting threads are still doing its work. The network
/// goes unattended for twice this at most.
pub(crate) const STANDBY: Duration = Duration::from_millis(2);
/// How long a job's caller stays awake for the next report, if the last came as soon.
pub(crate) const DRIVER_POLL: Duration = Duration::from_micros(400);
/// How long the very short tasks that share a slot should take together.
pub(crate) const LAUNCH_TARGET: Duration = Duration::from_millis(10);
/// After this long, an executor hands back the tasks of a launch that it has not begun.
pub(crate) const LAUNCH_SLICE: Duration = Duration::from_millis(40);
/// The most tasks that share a slot.
pub(crate) const LAUNCH_TASKS: usize = 1024;
/// No task joins a launch whose inputs, or whose results, have passed this.
pub(crate) const LAUNCH_BYTES: u64 = 1 << 20;

/// A reducer with less input than this runs equally well anywhere.
pub(crate) const PLACED_INPUT_BYTES: u64 = 1 << 20;
/// A reducer prefers each node that has at least this share of its input.
pub(crate) const PLACED_INPUT_SHARE: f64 = 0.2;
/// A join's partition is skewed if it has this many times the median's bytes,
pub(crate) const SKEW_FACTOR: u64 = 4;
/// and more than this.
pub(crate) const SKEW_BYTES: u64 = 4 << 20;

/// A map task's output up to this size travels through the master, unless that is set,
pub(crate) const CARRIED_BYTES: u32 = 16 << 10;
/// if its stage has at most so many tasks,
pub(crate) const CARRIED_MAPS: u32 = 128;
/// and the master has used less than this share of its room for the indexes of shuffles.
pub(crate) const CARRIED_SHARE: f64 = 0.125;

/// The size at which a block of records is written out.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
/// The share of a slot's memory that a map task buffers over all of its partitions,
pub(crate) const WRITE_BUFFER_SHARE: f64 = 0.1;
/// unless its blocks would be smaller than this.
pub(crate) const LEAST_BLOCK_BYTES: usize = 2 << 10;
/// A buffer that has filled one of so many parts of its block gets all of its room at once.
pub(crate) const TRIAL_BLOCK_PARTS: usize = 16;
/// The size of a spill's blocks. A merge holds one of each run.
pub(crate) const SPILL_BLOCK_BYTES: usize = 64 << 10;
/// Blocks smaller than this are gathered into one write.
pub(crate) const FILE_BUFFER_BYTES: usize = 32 << 10;
/// How much of a block is compressed to see whether the rest should be.
pub(crate) const COMPRESSION_SAMPLE_BYTES: usize = 2 << 10;
/// How much a reducer asks for at once. It keeps two such windows in flight.
pub(crate) const FETCH_WINDOW_BYTES: u64 = 4 << 20;
/// The most ranges in such a window.
pub(crate) const FETCH_WINDOW_RANGES: usize = 8192;
/// How long a fetch may bring nothing before it is tried afresh.
pub(crate) const FETCH_STALL: Duration = Duration::from_secs(10);
/// How long a node that is not lost may fail to serve before the job does without it.
pub(crate) const FETCH_PATIENCE: Duration = Duration::from_secs(30);

/// What an executor takes before it holds any record: code, stacks and the allocator's first pages,
pub(crate) const EXECUTOR_BASE_BYTES: u64 = 24 << 20;
/// and this for each slot.
pub(crate) const SLOT_BASE_BYTES: u64 = 8 << 20;
/// The share of the rest of its memory that its heap may fill before it evicts or spills. The
/// remainder is for the allocator's slack, and what a task takes between two checks.
pub(crate) const HEAP_SHARE: f64 = 0.6;
/// The share of that heap which the cache may fill,
pub(crate) const CACHE_MOST_SHARE: f64 = 0.8;
/// and the share that it keeps however much operators want.
pub(crate) const CACHE_KEPT_SHARE: f64 = 0.4;
/// An operator that holds less than this share of a slot's memory does not spill.
pub(crate) const SPILL_LEAST_SHARE: f64 = 0.1;
/// The share of the machine's memory that a job takes as its own when it runs in one process.
pub(crate) const LOCAL_MEMORY_SHARE: f64 = 0.5;
/// A slot's stack.
pub(crate) const STACK_BYTES: usize = 8 << 20;
/// The stack that each level of a plan may take, in a debug build too.
pub(crate) const STACK_LEVEL_BYTES: usize = 16 << 10;
