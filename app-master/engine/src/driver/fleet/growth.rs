//! Which executors to ask for next.

use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_protocol::messages::NodeInfo;
use bobbin_protocol::{NodeName, Resources};

use super::{Container, Fleet, State};
use crate::limits::{FIRST_EXECUTORS, START_FAILURES};

/// Executors of one kind to ask for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Order {
    pub(crate) count: u32,
    pub(crate) most: Resources,
    /// The node that pending tasks would rather have.
    pub(crate) near: Option<NodeName>,
}

/// A node that the executors do not fill.
struct Opening<'a> {
    node: &'a NodeName,
    /// The slots that are the application's, and those that it holds in all.
    taken: usize,
    slots: usize,
    most: Resources,
}

impl Fleet {
    /// Asks for the executors that are missing, given work for `demand` slots.
    ///
    /// `preferred` gives how many tasks would rather run on each node. `request` places the orders,
    /// which no node among the second argument is to fill, and gives the containers' numbers.
    pub(crate) fn grow(
        &mut self,
        demand: usize,
        now: Duration,
        preferred: impl FnOnce() -> BTreeMap<String, usize>,
        request: impl FnOnce(&[Order], Vec<NodeName>) -> Vec<u32>,
    ) {
        self.note_demand(demand, now);
        let plan = match self.sizing.settings.executors {
            _ if self.refusal.is_some() => return,
            Some(count) => self.fixed(count.get()),
            None if demand > self.slots() && self.allowance() > 0 => {
                self.dynamic(demand - self.slots(), &preferred())
            }
            None => return,
        };
        if plan.is_empty() {
            return;
        }
        let (orders, nodes): (Vec<_>, Vec<_>) = plan.into_iter().unzip();
        let failed = self.failures.keys().filter(|node| self.has_failed(node));
        let mut numbers = request(&orders, failed.cloned().collect()).into_iter();
        self.unconsidered += 1;
        for (order, node) in orders.iter().zip(nodes) {
            let slots = self.sizing.slots(order.most.cores);
            let container = || Container { node: node.clone(), slots, state: State::Wanted };
            let own = numbers.by_ref().take(order.count as usize);
            self.containers.extend(own.map(|number| (number, container())));
        }
    }

    /// The demand past which [`grow`](Self::grow) would ask for more.
    pub(crate) fn covered(&self) -> usize {
        if self.can_grow() { self.slots() } else { usize::MAX }
    }

    pub(super) fn can_grow(&self) -> bool {
        self.sizing.settings.executors.is_none()
            && self.refusal.is_none()
            && self.allowance() > 0
            && !self.openings().is_empty()
    }

    fn fixed(&self, count: u32) -> Vec<(Order, Option<NodeName>)> {
        let missing = count.saturating_sub(self.containers.len() as u32);
        let most = (missing > 0).then(|| self.sizing.dividing(&self.usable(), count)).flatten();
        Vec::from_iter(most.map(|most| (Order { count: missing, most, near: None }, None)))
    }

    /// Orders for `missing` slots, each with the node that it is sized for.
    fn dynamic(
        &self,
        mut missing: usize,
        preferred: &BTreeMap<String, usize>,
    ) -> Vec<(Order, Option<NodeName>)> {
        let (mut openings, mut plan) = (self.openings(), Vec::new());
        let unserved = |at: &Opening| {
            preferred.get(at.node.as_str()).map_or(0, |tasks| tasks.saturating_sub(at.taken))
        };
        for _ in 0..self.allowance() {
            let open = openings.iter_mut().filter(|at| missing > 0 && at.taken < at.slots);
            let Some(at) = open.rev().max_by_key(|at| (unserved(at), at.slots - at.taken)) else {
                break;
            };
            // Otherwise the RM chooses, since it knows where there is room.
            let near = (unserved(at) > 0).then(|| at.node.clone());
            plan.push((Order { count: 1, most: at.most, near }, Some(at.node.clone())));
            let slots = self.sizing.slots(at.most.cores) as usize;
            (at.taken, missing) = (at.taken + slots, missing.saturating_sub(slots));
        }
        plan
    }

    /// How many more may be asked for before some have registered. So the fleet at most doubles in
    /// a step, and a burst of tiny tasks is over before it has taken a large cluster.
    fn allowance(&self) -> usize {
        let registered = |at: &&Container| matches!(at.state, State::Registered(_));
        let running = self.containers.values().filter(registered).count();
        running.max(FIRST_EXECUTORS).saturating_sub(self.containers.len() - running)
    }

    fn openings(&self) -> Vec<Opening<'_>> {
        let mut taken = BTreeMap::<_, usize>::new();
        for container in self.containers.values() {
            *taken.entry(container.node.as_ref()).or_default() += container.slots as usize;
        }
        let all = self.usable().into_iter().map(|node| {
            let (slots, most) = self.sizing.filling(node);
            let taken = taken.get(&Some(&node.name)).copied().unwrap_or(0);
            Opening { node: &node.name, taken, slots, most }
        });
        let all: Vec<_> = all.collect();
        // One that waits may have been sized for a node that another has been granted since.
        let full = self.slots() >= all.iter().map(|at| at.slots).sum();
        all.into_iter().filter(|at| !full && at.taken < at.slots).collect()
    }

    fn usable(&self) -> Vec<&NodeInfo> {
        let usable = |node: &&NodeInfo| self.sizing.suits(node) && !self.has_failed(&node.name);
        self.nodes.iter().filter(usable).collect()
    }

    fn has_failed(&self, node: &NodeName) -> bool {
        self.failures.get(node).is_some_and(|(count, _)| *count >= START_FAILURES)
    }
}
