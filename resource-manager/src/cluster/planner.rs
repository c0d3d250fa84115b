//! Planning a preemption: where a claimant's containers will go, and what must end for that.
//!
//! A container is evicted only if that makes one of the claimant's fit on its node, and a gang or
//! a master with its workers is planned as a whole or not at all.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use bobbin_protocol::{AppId, ContainerId, Cores};
use foldhash::HashMap;

use super::app::{App, Container, Phase};
use super::fit::{Lot, Need, hardest_first};
use super::forecast::{Change, ChangeKind, Forecast};
use super::node::Node;
use super::sizes::{amounts, resources, shrunk};
use super::victims::Worth;
use crate::limits::{CLAIM_CONTAINERS, NODES_COMPARED, NODES_SEARCHED, REQUESTS_REVIEWED};
use crate::queue::{Amounts, Resource};

/// The steps in which a container may grow from its least to all that there is room for.
const GROWTH_STEPS: u64 = 1024;

pub(super) struct Planner<'a, 'f> {
    pub(super) forecast: &'f mut Forecast<'a>,
    pub(super) app: &'a App,
    /// Where its own changes begin.
    pub(super) start: usize,
    /// Those who might have to give, the richest first.
    donors: Vec<&'a App>,
    pub(super) ranks: HashMap<AppId, usize>,
    /// The only containers that may be evicted, if there is such a limit.
    pub(super) only: Option<&'a BTreeSet<ContainerId>>,
    pub(super) grain: Amounts,
    /// How much more work the review may do.
    pub(super) budget: &'f mut usize,
}

impl<'a, 'f> Planner<'a, 'f> {
    /// Plans as much as `app` is entitled to of what it waits for, and leaves it in the forecast.
    pub(super) fn plan(
        forecast: &'f mut Forecast<'a>,
        app: &'a App,
        only: Option<&'a BTreeSet<ContainerId>>,
        budget: &'f mut usize,
    ) -> Vec<Change> {
        let others = forecast.cluster.apps.values().filter(|it| {
            it.account.app != app.account.app && !it.is_ending() && !it.usage.is_empty()
        });
        let (start, donors, (ranks, grain)) =
            (forecast.mark(), others.collect(), Default::default());
        let mut planner = Self { forecast, app, start, donors, ranks, only, grain, budget };
        planner.rank_donors();
        if planner.donors.is_empty() {
            return Vec::new();
        }
        match app.phase {
            Phase::Queued(size) => planner.seat_application(&Need::plain(size)),
            _ => planner.seat_requests(),
        }
        planner.add_refunds();
        planner.forecast.since(start).to_vec()
    }

    /// Keeps those who may still have to give, in the order in which they are to.
    fn rank_donors(&mut self) {
        *self.budget = self.budget.saturating_sub(self.donors.len());
        let wanted = self.app.all_wanted();
        let donors = self.donors.iter();
        let donors =
            donors.filter_map(|&it| Some((self.forecast.excess(self.app, &wanted, it)?, it)));
        let mut donors: Vec<_> = donors.collect();
        donors.sort_by_key(|(excess, it)| Reverse((excess.map(f64::to_bits), it.arrival)));
        self.donors = donors.into_iter().map(|(_, donor)| donor).collect();
        self.ranks =
            self.donors.iter().enumerate().map(|(rank, it)| (it.account.app, rank)).collect();
    }

    fn seat_requests(&mut self) {
        let (mut seats, mut refused) = (0, BTreeSet::new());
        for request in self.app.asks.iter().take(REQUESTS_REVIEWED) {
            if request.gang.is_some() {
                self.seat_all(&request.lots());
                continue;
            }
            let ask = &request.asks[0];
            for _ in ask.numbers() {
                if seats == CLAIM_CONTAINERS
                    || refused.contains(&ask.need)
                    || !self.seat(&ask.need, None)
                {
                    refused.insert(&ask.need);
                    break;
                }
                self.grow(Some(&ask.most));
                self.rank_donors();
                seats += 1;
            }
        }
    }

    /// A master is of no use without its workers. It goes beside the first of them or apart,
    /// whichever costs less.
    fn seat_application(&mut self, master: &Need) {
        let mut lots = self.app.crew.lots.to_vec();
        let lone_worker = matches!(&lots[..], [Lot { count: 1, .. }]);
        let mut apart = self.seat_all(&lots) && self.seat(master, None);
        let mut best = self.forecast.undo(self.start);
        if let Some(&first) = hardest_first(&lots).first() {
            lots[first].count -= 1;
            if self.seat(&lots[first].need, Some(master)) && self.seat_all(&lots) {
                let together = self.forecast.undo(self.start);
                if !apart || self.cost(&together) <= self.cost(&best) {
                    (best, apart) = (together, true);
                }
            }
            self.forecast.undo(self.start);
        }
        if !apart {
            return;
        }
        // The worker's seat goes last, to be grown: what its master will ask for is not yet known.
        let worker = best.iter().position(|it| matches!(it.kind, ChangeKind::Seat(_)));
        let worker = worker.filter(|_| lone_worker).map(|at| best.remove(at));
        best.into_iter().chain(worker).for_each(|change| self.forecast.apply(change));
        if lone_worker {
            self.grow(None);
        }
    }

    fn seat_all(&mut self, lots: &[Lot]) -> bool {
        let mark = self.forecast.mark();
        let mut each = hardest_first(lots).into_iter().map(|at| &lots[at]);
        let seated = each.all(|lot| (0..lot.count).all(|_| self.seat(&lot.need, None)));
        if !seated {
            self.forecast.undo(mark);
        }
        seated
    }

    /// Seats one container, and a master `beside` it if given, where that costs least.
    fn seat(&mut self, need: &Need, beside: Option<&Need>) -> bool {
        let (cluster, app) = (self.forecast.cluster, self.app);
        if *self.budget == 0
            || cluster.hosts_when_empty(need, &app.submission.queue).next().is_none()
        {
            return false;
        }
        self.grain = self.grain.at_least(&need.least);
        let size = beside.iter().fold(need.least.clone(), |size, it| size.plus(&it.least));
        let suits = |node: &&Node| {
            let shared =
                |it: &Change| it.kind == ChangeKind::Seat(need.spread) && it.node == node.info.name;
            [need].into_iter().chain(beside).all(|it| cluster.may_use(app, it, node))
                && (need.spread.is_none() || !self.forecast.since(self.start).iter().any(shared))
        };
        let roomy = |node: &&Node| self.forecast.room(&app.account, node, &size) == size;
        let looked_at = Cell::new(0);
        let look = || looked_at.set(looked_at.get() + 1);
        let free = self.forecast.loosened().chain(cluster.nodes.candidates(need));
        let free = free.inspect(|_| look());
        let allowed = self.forecast.allowance(&app.account, &size) == size;
        let free = free.take_while(|_| allowed).filter(suits).filter(roomy).take(NODES_COMPARED);
        let mut seen = BTreeSet::new();
        let held = self.donors.iter().flat_map(|&donor| self.open_to_eviction(donor));
        let held = held.inspect(|_| look());
        let held = held.filter(|it| self.is_evictable(it)).map(|it| &it.report.node);
        let held = held.filter(|&name| seen.insert(name)).filter_map(|it| cluster.nodes.get(it));
        let nodes: Vec<_> = free.chain(held.filter(suits).take(NODES_SEARCHED)).collect();
        // Not from the budget: each seat of a large gang passes the same ones, and all must be had.
        self.forecast.looked_at += looked_at.get();

        let (mark, mut best) = (self.forecast.mark(), None);
        for node in nodes {
            *self.budget = self.budget.saturating_sub(node.containers.len());
            self.forecast.give(
                app.account.app,
                ChangeKind::Seat(need.spread),
                &node.info.name,
                size.clone(),
            );
            let made = self.make_room(node, &size);
            let mut changes = self.forecast.undo(mark);
            let cost = self.cost(&changes);
            if made && best.as_ref().is_none_or(|(least, _)| cost < *least) {
                // The seat goes last, where `grow` finds it.
                changes.rotate_left(1);
                best = Some((cost, changes));
                if cost <= (Worth::Ordinary, 1) {
                    break;
                }
            }
        }
        let Some((_, changes)) = best else { return false };
        changes.into_iter().for_each(|change| self.forecast.apply(change));
        true
    }

    /// A donor's containers in order, less those that `only` rules out.
    fn open_to_eviction(&self, donor: &'a App) -> impl Iterator<Item = &'a Container> + use<'a> {
        let all = self.only.is_none().then(|| donor.containers.values());
        let ids = donor.attempt.container(0)..=donor.attempt.container(u32::MAX);
        let named = self.only.map(|only| only.range(ids).filter_map(|&id| donor.container(id)));
        all.into_iter().flatten().chain(named.into_iter().flatten())
    }

    /// Grows the latest seat towards `most`, or else towards its whole node, as far as there is
    /// room and that is just.
    fn grow(&mut self, most: Option<&Amounts>) {
        let (cluster, mark) = (self.forecast.cluster, self.forecast.mark());
        let seat = self.forecast.since(mark - 1)[0].clone();
        let Some(node) = cluster.nodes.get(&seat.node) else { return };
        let (least, most) = (&seat.size, most.unwrap_or(&node.offers));
        let most = amounts(resources(most)).at_least(least);
        let within = |more: Amounts| shrunk(least, &most, &more.plus(least)).minus(least);
        let spare = within(self.forecast.room(&self.app.account, node, &most.clone().minus(least)));
        let part = |steps: u64| {
            within(spare.map(|resource, all| match (resource, all / GROWTH_STEPS * steps) {
                _ if steps == GROWTH_STEPS => all,
                // Whole cores, so that what is left to the victim is as many slots as it can be.
                (Resource::Cores, _) => {
                    let (cores, core) = (all * steps / GROWTH_STEPS, Cores::whole(1).0);
                    cores - cores % core
                }
                (_, part) => part,
            }))
        };
        let id = self.app.account.app;
        let (mut just, mut unjust, mut steps) = (0, GROWTH_STEPS + 1, GROWTH_STEPS);
        while unjust - just > 1 && !spare.is_empty() {
            self.forecast.give(id, seat.kind, &seat.node, part(steps));
            *if self.is_just() { &mut just } else { &mut unjust } = steps;
            self.forecast.undo(mark);
            steps = just.midpoint(unjust);
        }
        self.forecast.give(id, seat.kind, &seat.node, part(just));
    }
}
