//! Which container has which GPU.

use std::collections::BTreeMap;

use bobbin_protocol::ContainerId;

/// The countable resource whose units the node tells apart.
pub(crate) const GPU: &str = "gpu";

/// A GPU is known by what `CUDA_VISIBLE_DEVICES` calls it: an index or a UUID.
#[derive(Default)]
pub(crate) struct Gpus {
    offered: Vec<String>,
    /// An adopted container may hold one that is no longer offered.
    holders: BTreeMap<String, ContainerId>,
}

impl Gpus {
    pub(crate) fn new(offered: Vec<String>) -> Self {
        Self { offered, holders: BTreeMap::new() }
    }

    pub(crate) fn hold(&mut self, id: ContainerId, gpus: &[String]) {
        self.holders.extend(gpus.iter().map(|gpu| (gpu.clone(), id)));
    }

    /// Gives a container the first `count` that are free, or says why it cannot.
    pub(super) fn take(&mut self, id: ContainerId, count: u32) -> Result<Vec<String>, String> {
        let free = self.offered.iter().filter(|gpu| !self.holders.contains_key(*gpu));
        let taken: Vec<_> = free.take(count as usize).cloned().collect();
        if taken.len() < count as usize {
            return Err(format!(
                "it was granted {count} gpu, and its node has {} free",
                taken.len()
            ));
        }
        self.hold(id, &taken);
        Ok(taken)
    }

    pub(super) fn release(&mut self, id: ContainerId) {
        self.holders.retain(|_, holder| *holder != id);
    }
}
