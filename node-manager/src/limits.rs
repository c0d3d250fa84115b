//! Every bound of the node manager, named once.

use std::time::Duration;

use bobbin_protocol::Memory;
pub(crate) use bobbin_protocol::limits::{LOG_HEAD_BYTES, LOG_TAIL_BYTES};

/// The most threads that serve connections.
pub(crate) const THREADS: usize = 8;
/// How long a thread for blocking work is kept with none. The periodic checks come less often, so
/// an idle node has no such thread.
pub(crate) const IDLE_THREAD: Duration = Duration::from_millis(200);
/// How long a shim whose container has ended is kept for another.
pub(crate) const IDLE_SHIM: Duration = Duration::from_secs(1);
/// How many such shims are kept.
pub(crate) const IDLE_SHIMS: usize = 32;
/// The part of the machine's memory that a node offers unless told. The rest is the system's.
pub(crate) const MEMORY_PERCENT: u64 = 80;
/// The most GPUs that a node offers.
pub(crate) const GPUS: u32 = 1024;
/// How many processes and threads a container may have, unless the node is told.
pub(crate) const DEFAULT_PROCESSES: u32 = 8192;
/// The highest such limit that the kernel takes.
pub(crate) const MOST_PROCESSES: i64 = 1 << 22;
/// A smaller container gets no huge pages: they round a small heap up by tens of mebibytes.
pub(crate) const HUGE_PAGES_FROM: Memory = Memory::mib(256);
/// How far below its limit a cgroup can be when it runs out: the request that fails is not counted.
pub(crate) const LARGEST_CHARGE: u64 = 4 << 20;

/// The size past which the cache evicts files that no container has.
pub(crate) const CACHE_BYTES: u64 = 10 << 30;
/// How often a download is tried while the RM is in touch and yet does not deliver the file.
pub(crate) const DOWNLOAD_TRIES: u32 = 3;

/// The most that one archive unpacks to, and that the unpacked copies take together.
pub(crate) const UNPACKED_BYTES: u64 = 32 << 30;
/// What each entry adds to that, beside its content.
pub(crate) const ARCHIVE_ENTRY_BYTES: u64 = 4096;
/// The memory for one archive's paths, which is enough for about a million.
pub(crate) const ARCHIVE_NAME_BYTES: usize = 192 << 20;
/// The most that a tar has between two files' contents.
pub(crate) const ARCHIVE_HEADER_BYTES: u64 = 16 << 20;
/// The longest path in an archive, as in Linux.
pub(crate) const PATH_BYTES: usize = 4095;

/// How long the logs of a container that has ended wait for others, before they go to the RM.
pub(crate) const HANDOVER_DELAY: Duration = Duration::from_millis(200);
/// How many containers' logs go there together.
pub(crate) const HANDOVER_CONTAINERS: usize = 1024;
/// How many bytes of logs are enough to go together. With one more container's, they fit a frame.
pub(crate) const HANDOVER_BYTES: usize = 4 << 20;
/// The pause before another try, when the RM has not taken them.
pub(crate) const HANDOVER_RETRY: Duration = Duration::from_secs(5);
/// How long a node that has left goes on handing them over.
pub(crate) const HANDOVER_TIMEOUT: Duration = Duration::from_secs(5);
/// How many ended applications keep their logs.
pub(crate) const KEPT_LOGS: usize = 1000;
/// How much those logs may take together.
pub(crate) const KEPT_LOG_BYTES: u64 = 10 << 30;
/// How much of the end of its stderr goes with a container's exit.
pub(crate) const EXIT_STDERR_BYTES: usize = 4096;
/// The longest reason for a stop. With its framing it must fit one atomic write to a pipe.
pub(crate) const REASON_BYTES: usize = 2048;
/// The disk that is set aside for a container's exit record. Bytes that are not text grow threefold.
pub(crate) const EXIT_ROOM_BYTES: usize = 4 * EXIT_STDERR_BYTES;

/// How much of its disk a node needs free, unless it is told.
pub(crate) const FREE_DISK: Memory = Memory::mib(256);
/// The part of a disk that is needed instead, where that is less.
pub(crate) const FREE_DISK_PERCENT: u64 = 5;
/// How much of that a node needs to return to service.
pub(crate) const RETURN_PERCENT: u64 = 125;
/// How often the disk is checked.
pub(crate) const CHECK_DISK_EVERY: Duration = Duration::from_secs(2);
/// How much that writes: more than a file system keeps in an inode.
pub(crate) const PROBE_BYTES: usize = 4096;
/// How long it may take.
pub(crate) const DISK_TIMEOUT: Duration = Duration::from_secs(30);
/// How much of the end of a health script's output is kept.
pub(crate) const SCRIPT_OUTPUT_BYTES: usize = 4096;
/// How many characters of its last line are shown.
pub(crate) const SCRIPT_WORDS: usize = 200;
/// How long a killed container may take to die before its node is out of service.
pub(crate) const DEATH_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a container is asked whether it has outlived its first process.
pub(crate) const CHECK_ROOT_EVERY: Duration = Duration::from_secs(5);

/// How many bytes of ranges one trip to a blocking thread reads.
pub(crate) const BATCH_BYTES: usize = 1 << 20;
/// Shorter pieces are sent joined, since quinn searches all that it holds for each one that it sends.
pub(crate) const JOINED_BYTES: usize = 8 << 10;
/// How many files and ranges one such trip takes on.
pub(crate) const BATCH_PIECES: usize = 1024;

/// How often a container is measured, or its cgroup asked whether it has passed a limit.
pub(crate) const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// How soon an excess is measured again. A process that is starting another counts twice for a
/// moment, so one sample proves nothing.
pub(crate) const CONFIRM_AFTER: Duration = Duration::from_millis(50);
/// The pause before another look at processes that were killed and cannot be waited for.
pub(crate) const DEATH_PAUSE: Duration = Duration::from_millis(2);
/// The pause before another try to open a file, when too many are open.
pub(crate) const FILES_PAUSE: Duration = Duration::from_millis(20);
/// How often making a cgroup is tried.
pub(crate) const MAKE_CGROUP_TRIES: u32 = 8;
/// How long a cgroup that is to be removed may take to empty.
pub(crate) const REMOVE_CGROUP_TIMEOUT: Duration = Duration::from_secs(2);
/// The least time between heartbeats, whatever the RM asks.
pub(crate) const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(10);
/// The pause before another try to find a profile or reach the RM.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long a node that is leaving waits for its containers to die.
pub(crate) const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long it then waits for the RM to take note.
pub(crate) const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// The largest page of metrics that is served for a master.
pub(crate) const MASTER_PAGE_BYTES: u64 = 2 << 20;
/// The lowest uid that a user's container may have, unless a flag says otherwise. Those below it
/// are by custom the system's.
pub(crate) const DEFAULT_MIN_UID: u32 = 1000;
