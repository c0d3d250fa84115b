//! Who may take from whom.
//!
//! A claimant takes only while its branch is short of its guarantee, or would still have no larger
//! a weighted share than the branch that it takes from. Nobody is left below a guarantee. So no
//! taking entitles its victim to take back.

use super::app::App;
use super::forecast::Forecast;
use super::queues::Party;
use super::standing::{Branch, is_below};
use crate::config::Preemption;
use crate::queue::{Amounts, Resource, WHOLE};

/// What one application would lose.
#[derive(Default)]
pub(super) struct Loss {
    pub(super) size: Amounts,
    pub(super) master: bool,
}

/// What a claimant would gain.
pub(super) struct Gain<'a> {
    pub(super) size: &'a Amounts,
    /// The least of its largest container: a guarantee may be passed by less than that.
    pub(super) grain: &'a Amounts,
}

impl Forecast<'_> {
    /// How far above the claimant `donor` stands now, if anything might be taken from it: first by
    /// its branch, and then by itself.
    pub(super) fn excess(&self, claimant: &App, wanted: &Amounts, donor: &App) -> Option<[f64; 2]> {
        let (cluster, capacity) = (self.cluster, &self.cluster.nodes.index().capacity);
        let (common, ours, theirs) = cluster.fork(claimant, donor);
        if !cluster
            .queues
            .path(donor.account.queue)
            .all(|it| cluster.queues[it].settings.preemptable)
        {
            return None;
        }
        let we_hold = self.usage(&ours.party);
        let level = theirs.level(&self.usage(&theirs.party), capacity);
        let by_share = cluster.config.preemption == Preemption::Fair
            && cluster.queues[common].shares
            && ours.priority >= theirs.priority
            && is_below(ours.level(&we_hold, capacity), level);
        let own = self.usage(&Party::App(donor.account.app)).dominant_share(capacity);
        (by_share || cluster.is_short(&ours.party, &we_hold, wanted)).then_some([level, own as f64])
    }

    /// Whether the forecast, which has this gain and this loss in it, is one to bring about.
    pub(super) fn is_just(
        &self,
        claimant: &App,
        gain: &Gain<'_>,
        donor: &App,
        loss: &Loss,
    ) -> bool {
        let (cluster, capacity) = (self.cluster, &self.cluster.nodes.index().capacity);
        let (common, ours, theirs) = cluster.fork(claimant, donor);
        if !self.keeps_guarantees(&theirs, &loss.size) {
            return false;
        }
        let (we_hold, they_hold) = (self.usage(&ours.party), self.usage(&theirs.party));
        if cluster.is_short(&ours.party, &we_hold.clone().minus(gain.grain), gain.size) {
            return true;
        }
        // A branch may owe its share to one resource, and be poor in the one that it would lose.
        let poorer_in = |(it, _)| {
            is_below(
                theirs.level_in(it, &they_hold, capacity),
                ours.level_in(it, &we_hold, capacity),
            )
        };
        cluster.config.preemption == Preemption::Fair
            && cluster.queues[common].shares
            && ours.priority >= theirs.priority
            && !loss.master
            && !is_below(theirs.level(&they_hold, capacity), ours.level(&we_hold, capacity))
            && !loss.size.dominant(capacity).is_some_and(poorer_in)
    }

    /// Cores and memory come together, so a queue has its guarantee when it has that of either.
    fn keeps_guarantees(&self, branch: &Branch, loss: &Amounts) -> bool {
        branch.queues.iter().all(|&id| {
            let guarantee = self.cluster.queues[id].guarantee.only(loss);
            let usage = self.usage(&Party::Queue(id));
            let has = |(it, due)| !matches!(it, Resource::Counted(_)) || usage.get(it) >= due;
            guarantee.is_empty()
                || usage.dominant_share(&guarantee) >= WHOLE && guarantee.iter().all(has)
        })
    }
}
