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
    /// For a node to say anything. The node's own `patience` may put it off.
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
    by_key: HashMap<K, u64>,
    by_time: BTreeSet<(u64, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: HashMap::default(), by_time: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord> Timers<K> {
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
        self.by_time.iter().map(|(_, key)| key)
    }

    /// Nothing is due before this.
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

    /// Gives a node its whole timeout again. Every message does, so its timer is left as it is.
    pub(super) fn note_heard(&mut self, name: &NodeName) {
        self.nodes.set_patience(name, self.awake.saturating_add(millis(self.config.node_timeout)));
    }

    /// A node whose timer has fallen due, unless it has been heard since that was set.
    pub(super) fn if_silent(&mut self, name: NodeName) -> Option<NodeName> {
        let Some(due) = self.nodes.get(&name).map(|it| it.patience).filter(|&it| it > self.awake)
        else {
            return Some(name);
        };
        // After a pause it has longer, but only until it next speaks.
        let left = Duration::from_millis(due - self.awake);
        self.start_timer(Timer::Silence(name), left.min(self.config.node_timeout));
        None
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
            let all = self.nodes.iter().map(|node| (node.info.name.clone(), node.patience));
            for (name, patience) in Vec::from_iter(all) {
                self.nodes.set_patience(&name, patience.max(rejoined));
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
