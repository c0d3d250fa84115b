//! Things that fall due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::{AppId, NodeName};

use super::Cluster;
use crate::limits::{HEARTBEATS_PER_TIMEOUT, LEAST_REJOIN_WAIT, LONG_PAUSE, LONGEST_SLEEP};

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
    /// For room on a node that has lost none of an application's masters.
    Elsewhere(AppId),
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

    /// Has `key` fall due no sooner than `due`.
    fn put_off(&mut self, key: K, due: u64) {
        if self.by_key.get(&key).is_some_and(|&set| set < due) {
            self.set(key, due);
        }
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

impl Cluster {
    pub(super) fn start_timer(&mut self, timer: Timer, after: Duration) {
        self.timers.set(timer, self.awake.saturating_add(millis(after)));
    }

    /// How many milliseconds the RM may sleep while it is timing a peer. It is short beside the
    /// node timeout, so that a pause can be told from a sleep before it has cost a node.
    pub(super) fn longest_sleep(&self) -> u64 {
        millis(LONGEST_SLEEP.min(self.config.node_timeout / HEARTBEATS_PER_TIMEOUT))
    }

    /// Moves the clocks on. The RM's own pause counts against no peer.
    pub(super) fn pass_time(&mut self, now: u64) {
        let gap = now.saturating_sub(self.now);
        self.now += gap;
        // With nobody being timed the RM sleeps for as long as it likes, and that is no pause.
        let timing = self.timers.next().is_some();
        self.awake += if timing { gap.min(self.longest_sleep() * 3 / 2) } else { gap };
        if gap > millis(LONG_PAUSE) {
            let rejoined = self.awake + millis(LEAST_REJOIN_WAIT);
            for node in self.nodes.iter() {
                self.timers.put_off(Timer::Silence(node.info.name.clone()), rejoined);
            }
        }
    }
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
