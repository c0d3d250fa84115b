//! Taking a node out of service, for maintenance or for its health, and putting it back.

use std::time::Duration;

use bobbin_protocol::{NodeName, Refusal, RefusalKind};

use super::input::cut;
use super::timers::millis;
use super::{Cluster, Message, NodeRecord, Write};
use crate::limits::TROUBLE_BYTES;

/// A node's way out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Drain {
    /// In Unix milliseconds, so that it holds across restarts.
    pub(super) deadline: u64,
    /// Whether that has passed. Masters then count the node's files as gone.
    pub(super) overdue: bool,
}

impl Cluster {
    /// Drains a node `within` that time from now, or with nothing puts it back in service.
    pub(super) fn drain(
        &mut self,
        name: &NodeName,
        within: Option<Duration>,
    ) -> Result<Message, Refusal> {
        let Some(node) = self.nodes.get(name) else {
            let message = format!(
                "node {name} is lost or has never joined: `resource-manager nodes` lists them"
            );
            return Err(Refusal::new(RefusalKind::NotFound, message));
        };
        let was_overdue = node.is_given_up();
        if was_overdue && within.is_some() {
            return Ok(Message::Done);
        }
        let deadline = within.map(|within| self.now.saturating_add(millis(within)));
        let record = NodeRecord {
            info: node.info.clone(),
            instance: node.instance,
            drain_deadline: deadline,
        };
        self.step.effects.writes.push(Write::Node(Box::new(record)));
        self.nodes.set_drain(name, deadline.map(|deadline| Drain { deadline, overdue: false }));
        match deadline {
            Some(deadline) => {
                tracing::info!("node {name} is draining");
                self.drains.set(name.clone(), deadline);
                self.drop_claims_on(name);
            }
            None => {
                tracing::info!("node {name} is in service");
                self.drains.cancel(name);
            }
        }
        self.contests.clear();
        self.step.nodes_changed |= was_overdue;
        self.step.roomier = true;
        Ok(Message::Done)
    }

    pub(super) fn hear_health(&mut self, name: &NodeName, trouble: Option<String>) {
        let trouble = trouble.map(|mut why| {
            cut(&mut why, TROUBLE_BYTES);
            why.replace(char::is_control, " ")
        });
        if self.nodes.get(name).is_none_or(|node| node.trouble == trouble) {
            return;
        }
        match &trouble {
            Some(why) => {
                tracing::warn!("node {name} is unavailable: {why}");
                self.drop_claims_on(name);
            }
            None => tracing::info!("node {name} is well again"),
        }
        self.nodes.set_trouble(name, trouble);
        self.contests.clear();
        self.step.roomier = true;
    }

    pub(super) fn end_drain(&mut self, name: &NodeName) {
        let drain = self.nodes.get(name).and_then(|node| node.drain);
        self.nodes.set_drain(name, drain.map(|drain| Drain { overdue: true, ..drain }));
        self.step.nodes_changed = true;
        self.clear_if_given_up(name);
    }

    /// Stops what a node runs, if the deadline of its drain has passed.
    pub(super) fn clear_if_given_up(&mut self, name: &NodeName) {
        let Some(node) = self.nodes.get(name).filter(|node| node.is_given_up()) else { return };
        let reason = format!("node {name} was drained");
        for id in node.containers.keys().copied().collect::<Vec<_>>() {
            self.stop_container(id, &reason);
        }
    }
}
