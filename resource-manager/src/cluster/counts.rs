//! What has happened in each queue since this RM began to lead, masters' counters included.

use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_metrics::Histogram;
use bobbin_protocol::AppId;
use bobbin_protocol::messages::Progress;

use super::timers::millis;
use super::{Cluster, Totals};
use crate::limits::{COUNTER_IDLE, COUNTER_NAME_BYTES, COUNTERS, QUEUE_COUNTERS};

/// Ends the name of a counter of time.
pub(crate) const MICROSECONDS: &str = "_microseconds";

/// One queue's counts, without those of the queues beneath it.
#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub(crate) totals: Totals,
    /// From when a container was asked for until it was placed, for masters and for the others.
    pub(crate) master_waits: Histogram,
    pub(crate) worker_waits: Histogram,
    /// The sums of its masters' counters, by name.
    pub(crate) reported: BTreeMap<String, Sum>,
    /// How often a counter has been left out of those.
    pub(crate) dropped: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Sum {
    pub(crate) total: u64,
    /// When it was last reported, in Unix milliseconds.
    heard: u64,
}

impl Cluster {
    /// Changes the totals of the cluster and of an application's queue.
    pub(super) fn count(&mut self, id: AppId, change: impl Fn(&mut Totals)) {
        change(&mut self.totals);
        if let Some(app) = self.apps.get(&id) {
            change(&mut self.counts.entry(app.account.queue).or_default().totals);
        }
    }

    /// Counts the grant of a container, which must still be waiting.
    pub(super) fn count_grant(&mut self, id: AppId, number: u32) {
        self.totals.granted += 1;
        let app = &self.apps[&id];
        let asked_at = app.asks.get(number).map(|request| request.asked_at);
        let waited = self.since(asked_at.unwrap_or(app.queued_at));
        let Counts { totals, master_waits, worker_waits, .. } =
            self.counts.entry(app.account.queue).or_default();
        totals.granted += 1;
        if asked_at.is_some() { worker_waits } else { master_waits }.record(waited);
    }

    pub(super) fn since(&self, then: u64) -> Duration {
        Duration::from_millis(self.now.saturating_sub(then))
    }

    /// Adds to its queue's sums what a master's counters have gained over their highest so far.
    pub(super) fn count_report(&mut self, id: AppId, progress: &Progress) {
        let app = self.apps.get_mut(&id).expect("only a live application reports");
        let counts = self.counts.entry(app.account.queue).or_default();
        // An earlier RM has counted an unknown part of this, so only what follows is this one's.
        let known = app.inherited && app.counted.is_none();
        let counted = app.counted.get_or_insert_default();
        for (name, &value) in &progress.counters {
            let has_room = counted.len() < COUNTERS;
            let gain = match counted.get_mut(name) {
                Some(most) => value.saturating_sub(std::mem::replace(most, value.max(*most))),
                None if has_room && is_metric_name(name) => {
                    counted.insert(name.clone(), value);
                    if known { 0 } else { value }
                }
                None => {
                    counts.dropped += 1;
                    continue;
                }
            };
            match name.strip_suffix("_seconds") {
                Some(stem) => {
                    let micros = gain.saturating_mul(1_000_000);
                    counts.add(&format!("{stem}{MICROSECONDS}"), micros, self.now);
                }
                None => counts.add(name, gain, self.now),
            }
        }
    }
}

impl Counts {
    fn add(&mut self, name: &str, gain: u64, now: u64) {
        if let Some(sum) = self.reported.get_mut(name) {
            *sum = Sum { total: sum.total.saturating_add(gain), heard: now };
            return;
        }
        if self.reported.len() == QUEUE_COUNTERS {
            self.reported.retain(|_, sum| now.saturating_sub(sum.heard) < millis(COUNTER_IDLE));
        }
        if self.reported.len() < QUEUE_COUNTERS {
            self.reported.insert(name.to_owned(), Sum { total: gain, heard: now });
        } else {
            self.dropped += 1;
        }
    }
}

fn is_metric_name(name: &str) -> bool {
    (1..=COUNTER_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}
