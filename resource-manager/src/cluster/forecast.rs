//! The books as they will be once what is leaving has left and what is promised has been granted.
//! Changes can be tried and taken back.

use std::collections::BTreeMap;

use bobbin_protocol::{AppId, ContainerId, NodeName};
use foldhash::HashMap;

use super::Cluster;
use super::node::Node;
use super::queues::{Account, Party};
use crate::queue::Amounts;

/// One container more or less.
#[derive(Clone)]
pub(super) struct Change {
    pub(super) kind: ChangeKind,
    pub(super) node: NodeName,
    pub(super) size: Amounts,
    pub(super) account: Option<Account>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChangeKind {
    /// A new container, in this spread group if any.
    Seat(Option<u32>),
    Eviction(ContainerId),
    /// What this evicted container's application will get back, as a smaller one.
    Refund(ContainerId),
}

/// What is added and what is taken away, kept apart since amounts have no sign.
#[derive(Default)]
struct Shift {
    gained: Amounts,
    lost: Amounts,
}

impl Shift {
    fn applied_to(&self, held: Amounts) -> Amounts {
        held.plus(&self.gained).minus(&self.lost)
    }
}

pub(super) struct Forecast<'a> {
    pub(super) cluster: &'a Cluster,
    /// How many nodes and containers its plans have passed in search of places.
    pub(super) looked_at: usize,
    changes: Vec<Change>,
    parties: HashMap<Party, Shift>,
    nodes: BTreeMap<NodeName, Shift>,
    evictions: HashMap<ContainerId, usize>,
}

impl<'a> Forecast<'a> {
    /// It leaves out the claim of `reconsidered`, and the ends that it has yet to cause.
    pub(super) fn new(cluster: &'a Cluster, reconsidered: Option<AppId>) -> Self {
        let (changes, parties, nodes, evictions) = Default::default();
        let mut forecast = Self { cluster, looked_at: 0, changes, parties, nodes, evictions };
        let open = reconsidered.and_then(|id| cluster.claims.get(id)).map(|claim| &claim.victims);
        for (&id, name) in &cluster.leaving {
            let container = cluster.container(id);
            if open.is_some_and(|it| it.contains(&id))
                && container.is_some_and(|it| it.is_staying())
            {
                continue;
            }
            let Some(node) = cluster.nodes.get(name) else { continue };
            forecast.evict(id, node);
            if let Some(doom) = container.and_then(|it| it.doom.as_ref()) {
                forecast.give(id.app(), ChangeKind::Refund(id), name, doom.refund.clone());
            }
        }
        let promises = cluster.claims.iter().filter(|(_, claim)| claim.is_promise());
        for (id, claim) in promises.filter(|&(id, _)| Some(id) != reconsidered) {
            for (node, size) in &claim.seats {
                forecast.give(id, ChangeKind::Seat(None), node, size.clone());
            }
        }
        forecast
    }

    pub(super) fn usage(&self, party: &Party) -> Amounts {
        let held = self.cluster.usage(party);
        self.parties.get(party).into_iter().fold(held, |held, shift| shift.applied_to(held))
    }

    /// What a node will hold. Within a trial that may be more than it offers.
    pub(super) fn load(&self, node: &Node) -> Amounts {
        let shift = self.nodes.get(&node.info.name);
        shift.into_iter().fold(node.used.clone(), |held, shift| shift.applied_to(held))
    }

    /// As much of `wanted` as will be left to `account` on `node` and under its caps.
    pub(super) fn room(&self, account: &Account, node: &Node, wanted: &Amounts) -> Amounts {
        self.allowance(account, &wanted.capped_at(&node.offers.clone().minus(&self.load(node))))
    }

    /// As much of `wanted` as its caps will leave to `account`.
    pub(super) fn allowance(&self, account: &Account, wanted: &Amounts) -> Amounts {
        let caps = self.cluster.queues.caps(account);
        caps.fold(wanted.clone(), |room, (party, cap)| cap.clip(&room, &self.usage(&party)))
    }

    /// The nodes on which something ends.
    pub(super) fn loosened(&self) -> impl Iterator<Item = &'a Node> {
        let names = self.nodes.iter().filter(|(_, shift)| !shift.lost.is_empty());
        names.filter_map(|(name, _)| self.cluster.nodes.get(name))
    }

    pub(super) fn is_evicted(&self, id: ContainerId) -> bool {
        self.evictions.get(&id).is_some_and(|&count| count > 0)
    }

    pub(super) fn evict(&mut self, id: ContainerId, node: &Node) {
        if let Some(charge) = node.containers.get(&id).filter(|_| !self.is_evicted(id)) {
            let (size, account) = (charge.size.clone(), charge.account.clone());
            let (kind, node) = (ChangeKind::Eviction(id), node.info.name.clone());
            self.apply(Change { kind, node, size, account });
        }
    }

    pub(super) fn give(&mut self, id: AppId, kind: ChangeKind, node: &NodeName, size: Amounts) {
        let account = Some(self.cluster.apps[&id].account.clone());
        self.apply(Change { kind, node: node.clone(), size, account });
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.enter(&change, |sum, size| *sum += size);
        if let ChangeKind::Eviction(id) = change.kind {
            *self.evictions.entry(id).or_default() += 1;
        }
        self.changes.push(change);
    }

    /// A point to come back to.
    pub(super) fn mark(&self) -> usize {
        self.changes.len()
    }

    pub(super) fn since(&self, mark: usize) -> &[Change] {
        &self.changes[mark..]
    }

    /// Takes back the changes since `mark`, and gives them.
    pub(super) fn undo(&mut self, mark: usize) -> Vec<Change> {
        let undone = self.changes.split_off(mark);
        for change in &undone {
            self.enter(change, |sum, size| *sum -= size);
            if let ChangeKind::Eviction(id) = change.kind {
                *self.evictions.entry(id).or_default() -= 1;
            }
        }
        undone
    }

    fn enter(&mut self, change: &Change, operation: fn(&mut Amounts, &Amounts)) {
        let enter = |shift: &mut Shift| match change.kind {
            ChangeKind::Eviction(_) => operation(&mut shift.lost, &change.size),
            ChangeKind::Seat(_) | ChangeKind::Refund(_) => {
                operation(&mut shift.gained, &change.size)
            }
        };
        enter(self.nodes.entry(change.node.clone()).or_default());
        for party in change.account.iter().flat_map(|it| self.cluster.queues.parties(it)) {
            enter(self.parties.entry(party).or_default());
        }
    }
}
