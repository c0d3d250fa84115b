//! Choosing what to evict from one node, and checking that the claimant may cause that.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bobbin_protocol::{AppId, ContainerId};

use super::app::Container;
use super::entitlement::{Gain, Loss};
use super::forecast::{Change, ChangeKind};
use super::node::Node;
use super::planner::Planner;
use super::queues::Party;
use super::sizes::shrunk;
use crate::queue::Amounts;

/// What is lost with a container, the cheapest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Ordinary,
    Precious,
    Master,
}

impl<'a> Planner<'a, '_> {
    /// Evicts from `node` until the seat of that size, which was just put there, fits.
    pub(super) fn make_room(&mut self, node: &'a Node, size: &Amounts) -> bool {
        let cluster = self.forecast.cluster;
        let here = node.containers.keys().filter(|id| self.ranks.contains_key(&id.app()));
        let here = here.filter_map(|&id| cluster.container(id));
        let mut here: Vec<_> = here.filter(|it| self.is_evictable(it)).collect();
        here.sort_by_key(|it| {
            let id = it.report.id;
            (self.worth(id), self.ranks[&id.app()], Reverse(id.number))
        });
        let (mark, mut evicted) = (self.forecast.mark(), Vec::new());
        for container in here {
            let overflows = self.overflows(node, size);
            if overflows.is_empty() {
                break;
            }
            let donor = &cluster.apps[&container.report.id.app()].account;
            let helps = overflows.iter().any(|(party, over)| {
                !over.only(&container.size).is_empty()
                    && party.as_ref().is_none_or(|it| {
                        cluster.queues.counts_against(donor.queue, &donor.user, it)
                    })
            });
            if helps && self.is_evictable(container) {
                let before = self.forecast.mark();
                self.evict(container);
                if self.is_just() {
                    evicted.push(container);
                } else {
                    self.forecast.undo(before);
                }
            }
        }
        if !self.overflows(node, size).is_empty() {
            return false;
        }
        // A late, large victim may have made earlier ones needless.
        for at in (0..evicted.len().saturating_sub(1)).rev() {
            let (all, spared) = (self.forecast.undo(mark), evicted.remove(at));
            evicted.iter().for_each(|container| self.evict(container));
            if !self.overflows(node, size).is_empty() || !self.is_just() {
                self.forecast.undo(mark);
                all.into_iter().for_each(|change| self.forecast.apply(change));
                evicted.insert(at, spared);
            }
        }
        self.is_just()
    }

    /// By how much the node, and each party that caps the claimant, is over in what `size` takes.
    fn overflows(&self, node: &Node, size: &Amounts) -> Vec<(Option<Party>, Amounts)> {
        let caps = self.forecast.cluster.queues.caps(&self.app.account).map(|(party, cap)| {
            let usage = self.forecast.usage(&party);
            let allowed = cap.clip(&usage, &Amounts::default());
            (Some(party), usage.minus(&allowed))
        });
        let all = [(None, self.forecast.load(node).minus(&node.offers))].into_iter().chain(caps);
        all.filter(|(_, over)| !over.only(size).is_empty()).collect()
    }

    pub(super) fn is_evictable(&self, container: &Container) -> bool {
        let id = container.report.id;
        container.is_staying()
            && self.ranks.contains_key(&id.app())
            && !self.forecast.is_evicted(id)
            && self.only.is_none_or(|only| only.contains(&id))
    }

    /// Evicts a container with the rest of its gang, or a master with all of its workers.
    fn evict(&mut self, container: &Container) {
        let (cluster, id) = (self.forecast.cluster, container.report.id);
        let (all, gang) = (&cluster.apps[&id.app()].containers, container.terms.gang);
        let alone = !id.is_master() && gang.is_none();
        let others = all.range(if alone { id.number..=id.number } else { 0..=u32::MAX });
        for (_, it) in others.filter(|(_, it)| id.is_master() || it.terms.gang == gang) {
            if let Some(node) = cluster.nodes.get(&it.report.node).filter(|_| it.is_staying()) {
                self.forecast.evict(it.report.id, node);
            }
        }
    }

    fn worth(&self, id: ContainerId) -> Worth {
        match self.forecast.cluster.apps[&id.app()].precious.contains(&id.number) {
            _ if id.is_master() => Worth::Master,
            true => Worth::Precious,
            false => Worth::Ordinary,
        }
    }

    pub(super) fn cost(&self, changes: &[Change]) -> (Worth, usize) {
        let worths = evictions(changes).map(|id| self.worth(id));
        (worths.max().unwrap_or(Worth::Ordinary), evictions(changes).count())
    }

    /// A container that could have been smaller is really shrunk: its master will ask again, and
    /// gets what the claimant leaves of it.
    pub(super) fn add_refunds(&mut self) {
        let cluster = self.forecast.cluster;
        let evicted: Vec<_> = evictions(self.forecast.since(self.start)).collect();
        for container in evicted.into_iter().filter_map(|id| cluster.container(id)) {
            let (id, donor) = (container.report.id, &cluster.apps[&container.report.id.app()]);
            let goes_whole = container.terms.gang.is_some()
                || self.forecast.is_evicted(donor.attempt.container(ContainerId::MASTER));
            let node = cluster.nodes.get(&container.report.node);
            let Some(node) = node.filter(|_| !goes_whole) else { continue };
            let left = self.forecast.room(&donor.account, node, &container.size);
            if container.terms.least.fits_in(&left) {
                let size = shrunk(&container.terms.least, &container.size, &left);
                self.forecast.give(id.app(), ChangeKind::Refund(id), &node.info.name, size);
            }
        }
    }

    /// Whether every loss in the plan so far is one that the claimant may cause.
    pub(super) fn is_just(&mut self) -> bool {
        let mark = self.forecast.mark();
        let Some(left) = self.budget.checked_sub(mark - self.start) else { return false };
        *self.budget = left;
        self.add_refunds();
        let (mut gained, mut losses) = (Amounts::default(), BTreeMap::<AppId, Loss>::new());
        for Change { kind, size, .. } in self.forecast.since(self.start) {
            match kind {
                ChangeKind::Seat(_) => gained += size,
                ChangeKind::Refund(id) => losses.entry(id.app()).or_default().size -= size,
                ChangeKind::Eviction(id) => {
                    let loss = losses.entry(id.app()).or_default();
                    loss.size += size;
                    loss.master |= id.is_master();
                }
            }
        }
        let (gain, apps) =
            (Gain { size: &gained, grain: &self.grain }, &self.forecast.cluster.apps);
        let just =
            losses.iter().all(|(id, it)| self.forecast.is_just(self.app, &gain, &apps[id], it));
        self.forecast.undo(mark);
        just
    }
}

pub(super) fn evictions(changes: &[Change]) -> impl Iterator<Item = ContainerId> {
    changes.iter().filter_map(|change| match change.kind {
        ChangeKind::Eviction(id) => Some(id),
        ChangeKind::Seat(_) | ChangeKind::Refund(_) => None,
    })
}
