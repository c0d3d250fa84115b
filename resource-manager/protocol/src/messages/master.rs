//! A master's session with the RM. The master states what it wants; repeating that is harmless.

use serde::{Deserialize, Serialize};

use super::{Command, Exit, NodeInfo, Progress};
use crate::{NodeName, Resources};

/// The RM's answer to a master that opens its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Welcome {
    /// The command that was submitted, from which a master can derive its containers'.
    pub command: Command,
    /// The nodes that are not lost.
    pub nodes: Vec<NodeInfo>,
}

/// Containers of one shape that a master wants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    /// A number for each, chosen by the master, above its own and never used for another.
    pub containers: Vec<u32>,
    /// The smallest that will do.
    pub least: Resources,
    /// The most that is of use. A container gets as much of it as its node has free.
    pub most: Resources,
    /// The one node that will do, or nothing for whichever has the most room.
    pub node: Option<NodeName>,
    /// What each runs. It may ship only files that the submission shipped.
    pub command: Command,
}

/// What a master says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MasterToRm {
    /// Asks for containers. Numbers that the RM already knows are passed over. The RM answers with
    /// what it can decide at once, then [`RmToMaster::Considered`].
    Want(Vec<Want>),
    /// Withdraws these containers: those that wait are forgotten, and those that run are stopped.
    Release(Vec<u32>),
    /// Says that these containers' ends have been acted on, so they need not be told again.
    Acknowledge(Vec<u32>),
    /// Says how the application is doing.
    Progress(Progress),
}

/// What the RM tells a master. A new session is told again of every live container, and of every
/// end that was not acknowledged. A restarted RM knows only what the nodes hold, so a master that
/// opens a new session states again every want whose end it has not heard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RmToMaster {
    /// The nodes that are not lost, whenever that changes. A lost node's files count as gone.
    Nodes(Vec<NodeInfo>),
    /// A container has been placed, and is being started.
    Granted {
        /// Its number.
        container: u32,
        /// Where.
        node: NodeName,
        /// With how much.
        resources: Resources,
    },
    /// A container that was granted has ended.
    Ended {
        /// Its number.
        container: u32,
        /// How.
        exit: Exit,
    },
    /// These containers will never be granted, and are forgotten.
    Refused {
        /// Their numbers.
        containers: Vec<u32>,
        /// Why, and what to do about it.
        reason: String,
    },
    /// One [`MasterToRm::Want`] has been weighed: the rest of it waits for room.
    Considered,
    /// The attempt is over, for this reason, and its master must exit.
    Stop(String),
}
