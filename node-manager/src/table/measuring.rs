//! When the containers are measured, and which are killed for what that shows.

use std::time::Duration;

use bobbin_protocol::{ContainerId, Memory};

use super::{Effect, Table};
use crate::excess::Excess;
use crate::limits::{CONFIRM_AFTER, MEASURE_EVERY};

/// What a container's processes take at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) memory: Memory,
    /// Each thread counts as one, as it does in a cgroup.
    pub(crate) processes: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Measuring {
    #[default]
    Idle,
    Due(Duration),
    UnderWay,
}

impl Table {
    pub(super) fn measure_if_due(&mut self, now: Duration) {
        if matches!(self.measuring, Measuring::Due(at) if at <= now) {
            let measured = self.containers.values().filter(|it| it.is_measured());
            let limits = measured.map(|it| (it.held.id, it.held.resources.memory)).collect();
            self.effects.push(Effect::Measure(limits));
            self.measuring = Measuring::UnderWay;
        }
    }

    pub(super) fn judge(&mut self, usage: Vec<(ContainerId, Usage)>, now: Duration) {
        self.measuring = Measuring::Idle;
        for (id, Usage { memory, processes }) in usage {
            let Some(container) = self.containers.get_mut(&id) else { continue };
            let limit = container.held.resources.memory;
            let over = Some(memory).filter(|memory| *memory > limit);
            let before = std::mem::replace(&mut container.suspect, over);
            if let Some(peak) = before.zip(over).map(|(before, over)| before.max(over)) {
                self.kill(id, Excess::Memory { peak, limit }.into(), now);
            } else if processes > self.max_processes {
                self.kill(id, Excess::Processes { limit: self.max_processes }.into(), now);
            }
        }
    }

    pub(super) fn plan_measuring(&mut self, now: Duration) {
        let measured = self.containers.values().filter(|it| it.is_measured());
        self.measuring = match (self.measuring, measured.map(|it| it.suspect.is_some()).max()) {
            (Measuring::Idle, Some(true)) => Measuring::Due(now + CONFIRM_AFTER),
            (Measuring::Idle, Some(false)) => Measuring::Due(now + MEASURE_EVERY),
            (Measuring::Due(_), None) => Measuring::Idle,
            (unchanged, _) => unchanged,
        };
    }
}
