//! What a master asks for.

use crate::messages::{Command, Needs, Want};
use crate::{NodeName, Resources};

/// Containers of one kind to ask for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Request {
    pub(super) count: u32,
    /// Without numbers.
    pub(super) want: Want,
}

impl Request {
    /// One container of this size, on whichever node has the most room. Its command may ship only
    /// files that the submission shipped.
    pub fn new(command: Command, size: Resources) -> Self {
        Self { count: 1, want: Want::new(Vec::new(), size, command) }
    }

    /// That many of them.
    pub fn count(mut self, count: u32) -> Self {
        self.count = count;
        self
    }

    /// Lets each grow beyond its size, up to `most`, into what its node has free when it is placed.
    pub fn up_to(mut self, most: Resources) -> Self {
        self.want.most = most;
        self
    }

    /// Only this node will do. If it is lost while they wait, they are refused.
    pub fn on(mut self, node: NodeName) -> Self {
        self.want.node = Some(node);
        self
    }

    /// Tries these nodes first, and then their racks, but never waits for them.
    pub fn near(mut self, nodes: impl IntoIterator<Item = NodeName>) -> Self {
        self.want.near = nodes.into_iter().collect();
        self
    }

    /// These nodes will not do. If no other will, they wait for one to join.
    pub fn avoid(mut self, nodes: impl IntoIterator<Item = NodeName>) -> Self {
        self.want.avoid = nodes.into_iter().collect();
        self
    }

    /// The labels that the node must have, and the countable resources that each takes of it.
    pub fn needs(mut self, needs: Needs) -> Self {
        self.want.needs = needs;
        self
    }

    /// No two live containers of the same `group`, a number of your choice, share a node.
    pub fn spread(mut self, group: u32) -> Self {
        self.want.spread = Some(group);
        self
    }
}
