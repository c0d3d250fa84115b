//! What a master hears.

use std::time::Duration;

use tokio::sync::mpsc;

use crate::messages::{Exit, NodeInfo};
use crate::{NodeName, Resources};

/// News for a master.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The nodes that are not lost, whenever that changes. A node is told of before any grant on
    /// it, and its loss before the ends of its containers.
    Nodes(Vec<NodeInfo>),
    /// A container has been placed, and is being started.
    #[non_exhaustive]
    Granted {
        /// Its number.
        container: u32,
        /// Where.
        node: NodeName,
        /// With how much.
        resources: Resources,
    },
    /// A container has ended, or was released while it waited.
    #[non_exhaustive]
    Ended {
        /// Its number.
        container: u32,
        /// How.
        exit: Exit,
        /// Whether it was the master's release that ended it, and nothing that came first.
        released: bool,
    },
    /// These containers will never be granted.
    #[non_exhaustive]
    Refused {
        /// Their numbers.
        containers: Vec<u32>,
        /// Why, and what to do about it.
        reason: String,
    },
    /// The oldest call for containers that had not been weighed now has. What there was room for
    /// has been granted, and the rest waits.
    #[non_exhaustive]
    Considered {
        /// How much more the application could be granted now.
        headroom: Resources,
    },
    /// These containers will be killed to make room for others, unless they are released first or
    /// the need passes. It replaces the last such warning, so an empty one withdraws it.
    #[non_exhaustive]
    Preempting {
        /// Their numbers.
        containers: Vec<u32>,
        /// How long the first of them has left.
        wait: Duration,
    },
}

/// The attempt is over: it was killed, timed out, was preempted or has finished. Its master must
/// exit, and change nothing more outside the cluster.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Stopped(pub(super) String);

/// A master's events, in order. They queue until they are read.
pub struct Events {
    receiver: mpsc::UnboundedReceiver<Result<Event, Stopped>>,
    stopped: Option<Stopped>,
}

impl Events {
    pub(super) fn new(receiver: mpsc::UnboundedReceiver<Result<Event, Stopped>>) -> Self {
        Self { receiver, stopped: None }
    }

    /// The next event. After an error it gives the same again. Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Stopped> {
        if let Some(stopped) = &self.stopped {
            return Err(stopped.clone());
        }
        let next = self.receiver.recv().await;
        let next = next.unwrap_or_else(|| Err(Stopped("its runtime has shut down".to_owned())));
        next.inspect_err(|stopped| self.stopped = Some(stopped.clone()))
    }
}
