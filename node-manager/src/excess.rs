//! Why a container is killed, in the same words whether a cgroup or a measurement showed it.

use bobbin_protocol::Memory;
use bobbin_protocol::messages::Exit;

#[derive(Debug, PartialEq)]
pub(crate) enum Excess {
    Memory {
        peak: Memory,
        limit: Memory,
    },
    /// The kernel chose it when the machine, or the NM's own cgroup, had no more.
    NodesMemory {
        peak: Memory,
        limit: Memory,
    },
    Processes {
        limit: u32,
    },
}

impl From<Excess> for Exit {
    fn from(excess: Excess) -> Self {
        Self::OverLimit(match excess {
            Excess::Memory { peak, limit } => format!(
                "it used {peak} of memory at its peak, and its limit is {limit}: ask for a larger \
                 container"
            ),
            Excess::NodesMemory { peak, limit } => format!(
                "its node ran out of memory, though it used {peak} at its peak and its limit is \
                 {limit}: the node manager's --memory is more than the machine can spare"
            ),
            Excess::Processes { limit } => format!(
                "it went for more processes and threads than its limit of {limit}: start fewer, or \
                 raise the node manager's --max-processes"
            ),
        })
    }
}
