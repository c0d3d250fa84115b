//! How two applications stand to each other: they are compared where their queues part.

use super::Cluster;
use super::app::App;
use super::queues::{Party, QueueId};
use crate::queue::{Amounts, Resource, WHOLE};

/// The child of the lowest common queue that an application is, or is in.
pub(super) struct Branch {
    pub(super) party: Party,
    /// The queues from the application's own up to that child.
    pub(super) queues: Vec<QueueId>,
    pub(super) priority: i32,
    weight: f64,
}

impl Branch {
    /// The weighted dominant share that `usage` would give it.
    pub(super) fn level(&self, usage: &Amounts, capacity: &Amounts) -> f64 {
        capacity.iter().map(|(it, _)| self.level_in(it, usage, capacity)).fold(0.0, f64::max)
    }

    pub(super) fn level_in(&self, it: Resource<'_>, usage: &Amounts, capacity: &Amounts) -> f64 {
        usage.get(it) as f64 / capacity.get(it).max(1) as f64 / self.weight
    }
}

/// Whether one level is lower than another by more than rounding.
pub(super) fn is_below(level: f64, other: f64) -> bool {
    level < other * (1.0 - 1e-9)
}

impl Cluster {
    /// The lowest queue that holds both, and the branch of it that each is in.
    pub(super) fn fork(&self, one: &App, other: &App) -> (QueueId, Branch, Branch) {
        let holds_other = |id: &QueueId| self.queues.path(other.account.queue).any(|it| it == *id);
        let common = self.queues.path(one.account.queue).find(holds_other);
        let common = common.expect("the root holds every queue");
        let branch = |app: &App| {
            let path = self.queues.path(app.account.queue);
            let queues: Vec<_> = path.take_while(|&id| id != common).collect();
            let (party, priority, weight) = match queues.last() {
                Some(&id) => {
                    let settings = &self.queues[id].settings;
                    (Party::Queue(id), settings.priority, settings.weight)
                }
                None => (Party::App(app.account.app), app.submission.priority, 1.0),
            };
            Branch { party, queues, priority, weight }
        };
        (common, branch(one), branch(other))
    }

    /// Whether a party that holds `usage` is guaranteed some of what is `wanted`, and is short of
    /// its guarantee in all of that.
    pub(super) fn is_short(&self, party: &Party, usage: &Amounts, wanted: &Amounts) -> bool {
        let Party::Queue(id) = party else { return false };
        let guarantee = self.queues[*id].guarantee.only(wanted);
        !guarantee.is_empty() && usage.dominant_share(&guarantee) < WHOLE
    }

    /// Whether `app` may use room that `reserver` has reserved.
    pub(super) fn is_owed_more(&self, app: &App, reserver: &App) -> bool {
        let (common, ours, theirs) = self.fork(app, reserver);
        let (we_hold, they_hold) = (self.usage(&ours.party), self.usage(&theirs.party));
        let we_are_short = self.is_short(&ours.party, &we_hold, &app.next_wanted());
        if we_are_short != self.is_short(&theirs.party, &they_hold, &reserver.next_wanted()) {
            return we_are_short;
        }
        if ours.priority != theirs.priority {
            return ours.priority > theirs.priority;
        }
        if !self.queues[common].shares {
            return app.arrival < reserver.arrival;
        }
        // There may always be somebody poorer, so a request that has waited out one reservation is
        // no longer overtaken by smaller ones.
        if reserver.lapses > 0 {
            return false;
        }
        // Its master is left out, or every new application would be poorer than it.
        let master = reserver.master().map(|master| master.size.clone()).unwrap_or_default();
        let capacity = &self.nodes.index().capacity;
        is_below(ours.level(&we_hold, capacity), theirs.level(&they_hold.minus(&master), capacity))
    }
}
