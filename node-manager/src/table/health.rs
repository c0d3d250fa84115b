//! Whether the node is fit for new containers, and if not, why.

use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_protocol::ContainerId;
use bobbin_protocol::messages::{Exit, NodeToRm};

use super::Table;
use crate::limits::DEATH_TIMEOUT;

/// What the node checks now and then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    Disk,
    Script,
}

#[derive(Default)]
pub(super) struct Health {
    failed: BTreeMap<Check, String>,
    /// The containers whose processes have been killed, and when they should have died.
    dying: BTreeMap<ContainerId, Duration>,
    /// Those that did not.
    stuck: Vec<ContainerId>,
    /// What the RM knows, or will once the node registers.
    told: Option<String>,
}

impl Health {
    pub(super) fn checked(&mut self, check: Check, trouble: Option<String>) {
        match trouble {
            Some(why) => self.failed.insert(check, why),
            None => self.failed.remove(&check),
        };
    }

    pub(super) fn dying(&mut self, id: ContainerId, now: Duration) {
        if !self.stuck.contains(&id) {
            self.dying.entry(id).or_insert(now + DEATH_TIMEOUT);
        }
    }

    pub(super) fn ended(&mut self, id: ContainerId) {
        self.dying.remove(&id);
        self.stuck.retain(|other| *other != id);
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.dying.values().copied().min()
    }

    /// A master gives up on a node where a container could not start. With a bad disk that would be
    /// wrong: the node takes itself out, and may come back.
    pub(super) fn excuse(&self, exit: Exit) -> Exit {
        match exit {
            Exit::NotStarted(why) if self.failed.contains_key(&Check::Disk) => {
                Exit::Stopped(format!("its node went out of service: {why}"))
            }
            exit => exit,
        }
    }

    fn trouble(&self) -> Option<String> {
        let stuck = self.stuck.first().map(|id| {
            format!("{id} has not died {DEATH_TIMEOUT:?} after SIGKILL, and may be stuck in I/O")
        });
        let reasons: Vec<_> = self.failed.values().cloned().chain(stuck).collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}

impl Table {
    /// Why the node is out of service, if it is.
    pub(crate) fn trouble(&self) -> Option<&str> {
        self.health.told.as_deref()
    }

    pub(super) fn review_health(&mut self, now: Duration) {
        let Health { dying, stuck, .. } = &mut self.health;
        stuck.extend(dying.extract_if(.., |_, due| *due <= now).map(|(id, _)| id));
        let trouble = self.health.trouble();
        if trouble != self.health.told {
            self.health.told.clone_from(&trouble);
            self.send(NodeToRm::Health(trouble));
        }
    }
}
