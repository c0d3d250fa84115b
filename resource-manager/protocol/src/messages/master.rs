//! A master's session with the RM. The master states what it wants; repeating that is harmless.

use serde::{Deserialize, Serialize};

use super::{Command, Exit, Needs, NodeInfo, Progress};
use crate::{NodeName, Resources};

/// The RM's answer to a master that opens its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Welcome {
    /// The command that was submitted, from which a master can derive its containers'.
    pub command: Command,
    /// The further containers that were submitted as the least that it needs.
    pub workers: Vec<super::Shape>,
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
    /// The most that is of use. A container gets as much of it as its node has free: if that is
    /// fewer cores, then whole ones, and memory in proportion.
    pub most: Resources,
    /// The one node that will do, or nothing for whichever has the most room.
    pub node: Option<NodeName>,
    /// The nodes to try first, and after them their racks. It never waits for them.
    pub near: Vec<NodeName>,
    /// The nodes that will not do. If no other will, it waits for one to join.
    pub avoid: Vec<NodeName>,
    /// What else each needs of its node.
    pub needs: Needs,
    /// No two of the attempt's live containers with the same number here share a node.
    pub spread: Option<u32>,
    /// The wants of one message with the same number here are granted all at once, or not at all.
    pub gang: Option<u32>,
    /// What each runs. It may ship only files that the submission shipped.
    pub command: Command,
}

impl Want {
    /// Containers of just this size, on any nodes.
    pub fn new(containers: Vec<u32>, size: Resources, command: Command) -> Self {
        let (node, near, avoid, needs, spread, gang) = Default::default();
        Self {
            containers,
            least: size,
            most: size,
            node,
            near,
            avoid,
            needs,
            spread,
            gang,
            command,
        }
    }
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
    /// Says which containers are dear to lose, and so preempted after the others. It replaces the
    /// last such list. A new session states it again.
    Precious(Vec<u32>),
}

impl MasterToRm {
    /// The reason in the [`Exit::Stopped`] of a container that a release has ended.
    pub const RELEASED: &str = "its master released it";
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
    /// These containers are stopped after `wait`, unless the master releases them first or the need
    /// passes. It replaces the last such warning, so an empty one withdraws it.
    Preempting {
        /// Their numbers.
        containers: Vec<u32>,
        /// How long the first of them has left.
        wait: std::time::Duration,
    },
    /// How much more the application could be granted now. It comes before each `Considered`.
    Headroom(Resources),
}
