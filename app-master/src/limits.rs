//! Every bound of `app-master`, named once.

use std::time::Duration;

use bobbin_protocol::{Cores, Memory};

/// How long an RM that has answered before is given to come back.
pub(crate) const RM_PATIENCE: Duration = Duration::from_secs(120);
/// The rest between two tries of a request that failed.
pub(crate) const PAUSE: Duration = Duration::from_millis(200);
/// How long output may be out of reach before it is given up. A node that has died is declared
/// lost well within it.
pub(crate) const OUTPUT_PATIENCE: Duration = Duration::from_secs(30);
/// How long a submitter that is leaving waits for its application to be killed.
pub(crate) const KILL_PATIENCE: Duration = Duration::from_secs(15);

/// How many programs' hashes are remembered at most.
pub(crate) const HASHES_REMEMBERED: u64 = 251;
/// How much is read of the entry for one.
pub(crate) const HASH_ENTRY_BYTES: u64 = 512;
/// How long a program must have been unchanged for that. File times are as coarse as 2 s.
pub(crate) const SETTLED_AFTER: Duration = Duration::from_secs(3);

/// How often the display catches up with the clock. Nothing but the display waits for this.
pub(crate) const REFRESH: Duration = Duration::from_millis(200);
/// How long an activity runs before it earns a line, where there are no bars.
pub(crate) const SLOW: Duration = Duration::from_secs(5);
/// How long an application waits before the reason is worth a line.
pub(crate) const LASTING_WAIT: Duration = Duration::from_millis(500);
/// How many reasons for waiting are remembered, so as not to be said again.
pub(crate) const REASONS_REMEMBERED: usize = 32;

/// How long a local cluster's daemon has to start.
pub(crate) const START_PATIENCE: Duration = Duration::from_secs(60);
/// How long it has to stop.
pub(crate) const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// The part of this machine's memory that a local cluster's nodes share. The rest is the system's.
pub(crate) const MEMORY_PERCENT: u64 = 80;

/// A container's cores, unless told.
pub(crate) const CONTAINER_CORES: Cores = Cores::whole(1);
/// Its memory, unless told.
pub(crate) const CONTAINER_MEMORY: Memory = Memory::mib(512);
/// The memory of the master of `run`, apart from output on its way through.
pub(crate) const MASTER_MEMORY: Memory = Memory::mib(64);
/// What it takes for each container's output.
pub(crate) const MEMORY_PER_OUTPUT: Memory = Memory(256 << 10);
/// For how many containers it takes that. Only so many are ever in full flow at once.
pub(crate) const OUTPUTS_PROVIDED_FOR: u64 = 512;
/// The longest piece of a plan in one argument. Linux allows 128 KiB.
pub(crate) const ARGUMENT_BYTES: usize = 64 << 10;
/// The longest spec.
pub(crate) const SPEC_BYTES: u64 = 1 << 20;
/// The longest name of a role.
pub(crate) const ROLE_NAME_BYTES: usize = 63;
/// The largest gang. Its members' addresses must fit in one variable, which holds 128 KiB.
pub(crate) const GANG_MEMBERS: u64 = 2500;
/// How long a member of a gang tries to reach its master.
pub(crate) const RENDEZVOUS_PATIENCE: Duration = Duration::from_secs(30);
/// How many independent containers wait at the RM at once. The others are asked for as those start.
pub(crate) const WAITING_CONTAINERS: usize = 256;
/// The most that the commands of those may take together.
pub(crate) const WAITING_BYTES: usize = 16 << 20;
/// How often the cluster may end a container or a gang before that counts as its failure.
pub(crate) const INTERRUPTIONS: u32 = 1000;
/// How often the master reports when nothing happens, so that `status` has the time that has passed.
pub(crate) const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// How many other nodes a retry names as preferred.
pub(crate) const NODES_PREFERRED: usize = 64;
/// How many characters of a failed container's last line on stderr are quoted.
pub(crate) const LAST_WORDS: usize = 200;
/// How many failed ranks the closing error lists.
pub(crate) const RANKS_LISTED: usize = 20;
/// How long after its grant a container's output is first asked for, unless it has ended by then.
/// A short container's is then read in one go.
pub(crate) const FOLLOW_AFTER: Duration = Duration::from_millis(50);
/// How much of an unfinished line is kept in memory. The rest waits in a file.
pub(crate) const LINE_BYTES: usize = 64 << 10;

/// How long a submitter whose driver died of SIGINT or SIGTERM waits to get the same signal.
pub(crate) const SIGNAL_LAG: Duration = Duration::from_secs(1);
