//! Things that fall due.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::time::Duration;

use bobbin_protocol::{AppId, NodeName};
use foldhash::HashMap;

use super::Cluster;
use crate::limits::{HEARTBEATS_PER_TIMEOUT, LEAST_REJOIN_WAIT, LONG_PAUSE, LONGEST_SLEEP};

/// A wait for a peer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
///
/// Every message from a node puts its timer off. So a key stays filed under its earlier time, and
/// is moved only when it comes first.
pub(super) struct Timers<K> {
    by_key: HashMap<K, Times>,
    by_time: BTreeSet<(u64, K)>,
}

#[derive(Clone, Copy)]
struct Times {
    due: u64,
    /// Its place in `by_time`, which is no later.
    filed: u64,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: HashMap::default(), by_time: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord> Timers<K> {
    pub(super) fn set(&mut self, key: K, due: u64) {
        if let Some(times) = self.by_key.get_mut(&key).filter(|times| times.filed <= due) {
            times.due = due;
        } else {
            self.cancel(&key);
            self.by_key.insert(key.clone(), Times { due, filed: due });
            self.by_time.insert((due, key));
        }
    }

    /// Has `key` fall due no sooner than `due`.
    fn put_off(&mut self, key: &K, due: u64) {
        if let Some(times) = self.by_key.get_mut(key) {
            times.due = times.due.max(due);
        }
    }

    pub(super) fn cancel(&mut self, key: &K) {
        if let Some((key, times)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(times.filed, key));
        }
    }

    pub(super) fn is_set(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.by_time.iter().map(|(_, key)| key)
    }

    /// Nothing is due before this.
    pub(super) fn next(&self) -> Option<u64> {
        self.by_time.first().map(|&(filed, _)| filed)
    }

    pub(super) fn pop_due(&mut self, now: u64) -> Option<K> {
        loop {
            let times = self.by_key.get_mut(&self.by_time.first()?.1)?;
            if times.filed == times.due {
                break;
            }
            times.filed = times.due;
            let (_, key) = self.by_time.pop_first()?;
            self.by_time.insert((times.due, key));
        }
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
                self.timers.put_off(&Timer::Silence(node.info.name.clone()), rejoined);
            }
        }
    }
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_fall_due_in_the_order_of_their_latest_times() {
        let mut timers = Timers::default();
        for (key, due) in [('a', 1), ('b', 2), ('c', 9), ('d', 3), ('a', 8), ('a', 5), ('c', 4)] {
            timers.set(key, due);
        }
        timers.set('d', 6);
        timers.cancel(&'d');
        assert_eq!((timers.pop_due(1), timers.next()), (None, Some(2)));
        assert_eq!(std::iter::from_fn(|| timers.pop_due(5)).collect::<String>(), "bca");
        assert_eq!(timers.next(), None);
    }
}
