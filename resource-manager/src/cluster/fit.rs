//! Which nodes suit a container, and how several are fitted in at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::{Needs, Shape};
use bobbin_protocol::{NodeName, Resources};

use super::Cluster;
use super::app::App;
use super::node::Node;
use super::sizes::{resources, times, with_counts};
use crate::config::is_within;
use crate::queue::Amounts;

/// What one container needs of its node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    /// Its countable resources included.
    pub(super) least: Amounts,
    pub(super) needs: Needs,
    pub(super) node: Option<NodeName>,
    pub(super) avoid: BTreeSet<NodeName>,
    pub(super) spread: Option<u32>,
}

impl Need {
    pub(super) fn new(least: Resources, needs: Needs) -> Self {
        let (node, avoid, spread) = Default::default();
        Self { least: with_counts(least, &needs.counted), needs, node, avoid, spread }
    }

    /// That of a container which needs only room, as a master does.
    pub(super) fn plain(size: Resources) -> Self {
        Self::new(size, Needs::default())
    }

    pub(super) fn size(&self) -> Resources {
        resources(&self.least)
    }

    /// Whether it could run on `node`, in that queue, if the node were empty.
    pub(super) fn suits(&self, node: &Node, queue: &str) -> bool {
        let kept_for = &node.info.only_queues;
        self.node.as_ref().is_none_or(|name| *name == node.info.name)
            && node.is_in_service()
            && !self.avoid.contains(&node.info.name)
            && self.size().fits_in(node.info.capacity)
            && node.info.suits(&self.needs)
            && (kept_for.is_empty() || kept_for.iter().any(|above| is_within(queue, above)))
    }
}

/// So many containers with one need.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lot {
    pub(super) need: Need,
    pub(super) count: usize,
}

/// The lots of a submission's workers.
pub(super) fn crew(workers: &[Shape]) -> Vec<Lot> {
    let lot = |(group, shape): (u32, &Shape)| {
        let spread = shape.spread.then_some(group);
        let need = Need { spread, ..Need::new(shape.least, shape.needs.clone()) };
        Lot { need, count: shape.count as usize }
    };
    (0..).zip(workers).map(lot).filter(|lot| lot.count > 0).collect()
}

pub(super) fn total(lots: &[Lot]) -> Amounts {
    lots.iter().fold(Amounts::default(), |sum, lot| sum.plus(&times(&lot.need.least, lot.count)))
}

/// The places of `lots`, the hardest to fit first.
pub(super) fn hardest_first(lots: &[Lot]) -> Vec<usize> {
    let mut order: Vec<_> = (0..lots.len()).collect();
    order.sort_by_key(|&at| {
        let Need { least, needs, node, avoid, spread } = &lots[at].need;
        let particular = needs.labels.len() + needs.counted.len() + avoid.len();
        Reverse((node.is_some(), particular, spread.is_some(), least))
    });
    order
}

/// Gives each container of `lots` a node, as its lot's place and that node, or gives none any.
/// Each lot fills the nodes that `hosts` offers it in turn, as far as `room` goes.
pub(super) fn pack<'a, 'l, Hosts: Iterator<Item = &'a Node>>(
    lots: &'l [Lot],
    hosts: impl Fn(usize, &'l Need) -> Hosts,
    room: impl Fn(&Node) -> Amounts,
) -> Option<Vec<(usize, &'a Node)>> {
    let mut left = BTreeMap::<&NodeName, Amounts>::new();
    let (mut spread, mut places) = (BTreeSet::new(), Vec::new());
    for at in hardest_first(lots) {
        let Lot { need, count } = &lots[at];
        let (mut hosts, goal) = (hosts(at, need), places.len() + count);
        while places.len() < goal {
            let node = hosts.next()?;
            let name = &node.info.name;
            let left = left.entry(name).or_insert_with(|| room(node));
            while places.len() < goal
                && need.least.fits_in(left)
                && need.spread.is_none_or(|group| spread.insert((group, name)))
            {
                *left -= &need.least;
                places.push((at, node));
            }
        }
    }
    Some(places)
}

impl Cluster {
    /// Whether one of `app`'s containers may go on `node` as things stand, given room.
    pub(super) fn may_use(&self, app: &App, need: &Need, node: &Node) -> bool {
        let shares_node = |group| {
            let mut here = node.containers_of(app.account.app).filter_map(|id| app.container(id));
            here.any(|container| container.terms.spread == Some(group))
        };
        node.takes_work()
            && need.suits(node, &app.submission.queue)
            && !need.spread.is_some_and(shares_node)
    }

    /// The nodes that `app` would rather have: where room is held for it, then those `near`, then
    /// the rest of their racks.
    pub(super) fn favourites<'a>(
        &'a self,
        app: &App,
        need: &'a Need,
        near: &'a [NodeName],
    ) -> impl Iterator<Item = &'a Node> + use<'a> {
        let seats = self.claims.get(app.account.app).into_iter().flat_map(|it| it.seats.keys());
        let near = near.iter().filter_map(|name| self.nodes.get(name));
        let racks: BTreeSet<_> = near.clone().map(|node| &node.info.rack).collect();
        let racks = racks.into_iter().flat_map(|rack| self.nodes.in_rack(rack, need.size()));
        seats.filter_map(|name| self.nodes.get(name)).chain(near).chain(racks)
    }

    /// The nodes that could hold `need` in that queue if only masters ran, the tightest first.
    pub(super) fn hosts_beside_masters<'a>(
        &'a self,
        need: &'a Need,
        queue: &'a str,
    ) -> impl Iterator<Item = &'a Node> {
        let roomy = self.nodes.holding(need, &self.nodes.index().by_room_beside_masters);
        roomy.filter(move |node| need.suits(node, queue))
    }

    /// The nodes that could hold `need` in that queue if nothing else ran.
    pub(super) fn hosts_when_empty<'a>(
        &'a self,
        need: &'a Need,
        queue: &'a str,
    ) -> impl Iterator<Item = &'a Node> {
        let large = self.nodes.holding(need, &self.nodes.index().by_capacity);
        large.filter(move |node| need.suits(node, queue))
    }
}
