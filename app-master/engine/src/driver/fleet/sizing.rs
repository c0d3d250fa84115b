//! How large an executor should be.

use std::num::NonZero;

use bobbin_protocol::messages::{Needs, NodeInfo};
use bobbin_protocol::{Cores, Memory, Resources};

use crate::limits::EXECUTOR_SLOTS;
use crate::settings::Settings;

/// What an application's executors are like, on any node.
pub(crate) struct Sizing {
    pub(crate) settings: Settings,
    pub(crate) needs: Needs,
    /// The memory of the master's own container.
    pub(crate) master: Memory,
}

impl Sizing {
    pub(super) fn suits(&self, node: &NodeInfo) -> bool {
        self.settings.least_executor().fits_in(node.capacity) && node.suits(&self.needs)
    }

    /// The slots of an executor with that many cores.
    pub(super) fn slots(&self, cores: Cores) -> u32 {
        let granted = ((cores.0 + Cores::MASTER.0) / Cores::whole(1).0).max(1) as u32;
        self.settings.executor_cores.map_or(granted, NonZero::get)
    }

    /// How many slots an empty node holds, and the most for each of the executors that have them.
    pub(super) fn filling(&self, node: &NodeInfo) -> (usize, Resources) {
        let cores = whole_cores(node.capacity);
        let by_cores = match self.settings.executor_cores {
            Some(each) => cores / each,
            None => cores.div_ceil(EXECUTOR_SLOTS),
        };
        let by_memory = node.capacity.memory.0 / self.settings.least_executor().memory.0.max(1);
        let by_counted = (self.needs.counted.iter())
            .filter_map(|(name, each)| node.counted.get(name)?.checked_div(*each));
        let count = u64::from(by_counted.fold(by_cores, u32::min)).min(by_memory).max(1) as u32;
        let each = self.settings.executor_cores.map_or(cores.div_ceil(count), NonZero::get);
        let slots = (count * each).min(cores.max(each));
        (slots as usize, self.share(node.capacity, count, each))
    }

    /// No more of `most` than so many slots need, unless the flags have set its cores.
    pub(super) fn trimmed(&self, most: Resources, slots: usize) -> Resources {
        let (all, least) = (u64::from(whole_cores(most)), self.settings.least_executor().memory.0);
        // Fewer slots would take the same least memory, and leave too little for the other cores.
        let kept = (slots as u64).max((least * all).div_ceil(most.memory.0.max(1)));
        if self.settings.executor_cores.is_some() || kept >= all {
            return most;
        }
        Resources::new(Cores::whole(kept as u32), Memory(most.memory.0 * kept / all))
    }

    /// The most for each of `count` executors that spread evenly over `nodes`.
    pub(super) fn dividing(&self, nodes: &[&NodeInfo], count: u32) -> Option<Resources> {
        let largest = nodes.iter().map(|node| node.capacity).max_by_key(|size| size.cores)?;
        let count = count.div_ceil(nodes.len() as u32);
        let cores = (whole_cores(largest) / count).max(1);
        Some(self.share(largest, count, self.settings.executor_cores.map_or(cores, NonZero::get)))
    }

    /// The most for each of `count` executors on one node, which may hold the master too.
    fn share(&self, capacity: Resources, count: u32, cores: u32) -> Resources {
        let reserved = if count > 1 { self.master.0 } else { 0 };
        let memory = Memory(capacity.memory.0.saturating_sub(reserved) / u64::from(count));
        let memory = memory.max(self.settings.least_executor().memory);
        Resources::new(Cores::whole(cores), self.settings.executor_memory.unwrap_or(memory))
    }
}

fn whole_cores(capacity: Resources) -> u32 {
    (capacity.cores.0 / Cores::whole(1).0).clamp(1, u64::from(u16::MAX)) as u32
}
