//! Things that fall due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::{AppId, NodeName};

/// A wait for a peer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// For a node to say anything.
    Silence(NodeName),
    /// For a node to join that could hold what an application needs.
    Feasibility(AppId),
    /// For a client-mode application's master or submitter to come back.
    Abandoned(AppId),
    /// For the nodes to remove an application.
    Removal(AppId),
    /// For the victims of an application's claim to leave, or for it to use the room.
    Claim(AppId),
    /// For the next review to be allowed.
    Review,
}

/// At most one time for each key, in milliseconds of the owner's clock.
pub(super) struct Timers<K> {
    by_key: BTreeMap<K, u64>,
    by_time: BTreeSet<(u64, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Clone + Ord> Timers<K> {
    pub(super) fn set(&mut self, key: K, due: u64) {
        self.cancel(&key);
        self.by_key.insert(key.clone(), due);
        self.by_time.insert((due, key));
    }

    pub(super) fn cancel(&mut self, key: &K) {
        if let Some((key, due)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(due, key));
        }
    }

    pub(super) fn is_set(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.by_key.keys()
    }

    pub(super) fn next(&self) -> Option<u64> {
        self.by_time.first().map(|&(due, _)| due)
    }

    pub(super) fn pop_due(&mut self, now: u64) -> Option<K> {
        self.next().filter(|&due| due <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
