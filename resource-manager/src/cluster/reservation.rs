//! Reserving room for a request that smaller ones keep overtaking.
//!
//! A reservation covers all of a request or none, and never binds an earlier one on its node, so no
//! two wait for each other. What it waits for may itself wait for the reserved room, so it lapses,
//! and lasts twice as long the next time.

use std::collections::BTreeSet;

use bobbin_protocol::{AppId, ContainerId, NodeName};

use super::Cluster;
use super::app::{App, Phase};
use super::claims::{Claim, Kind};
use super::fit::{Lot, Need, pack, total};
use super::nodes::Node;
use super::sizes::amounts;
use crate::limits::{
    NODES_PER_RESERVATION, NODES_SORTED, REQUESTS_REVIEWED, RESERVATION, RESERVATION_DOUBLINGS,
};
use crate::queue::Amounts;

type Seats = Vec<(NodeName, Amounts)>;

impl Cluster {
    /// Reserves for the first of an application's requests that has been overtaken.
    pub(super) fn reserve(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let made = self.claims.iter().filter(|(_, claim)| !claim.is_promise());
        let ahead = made.filter(|(other, _)| !self.is_owed_more(app, &self.apps[other]));
        if ahead.count() >= self.nodes.len().div_ceil(NODES_PER_RESERVATION) {
            return;
        }
        let Some((number, seats)) = self.reservation_for(app) else { return };
        let life = RESERVATION * (1 << app.lapses.min(RESERVATION_DOUBLINGS));
        self.open_claim(id, Kind::Reservation(number), life);
        seats.iter().for_each(|(node, size)| self.claims.add_seat(id, node, size));
    }

    fn reservation_for(&self, app: &App) -> Option<(u32, Seats)> {
        let overtaken = |since| since < self.totals.granted;
        let Phase::Queued(size) = app.phase else {
            let requests = app.asks.iter().take(REQUESTS_REVIEWED).filter(|it| overtaken(it.since));
            let mut tried = BTreeSet::new();
            let mut unlike = requests.filter(|it| tried.insert(it.lots()));
            return unlike.find_map(|it| Some((it.head(), self.seats(app, &it.lots())?)));
        };
        let need = Need::plain(size);
        if !overtaken(app.since) || !self.could_run_alone(app, &need) {
            return None;
        }
        // If no node would admit it, what it needs is that no other master starts before it.
        let home = self.first_to_admit(app, &need, self.reservable(app, &need, 1));
        let seats = match home {
            Some(_) if self.allowance(app, &need.least) != need.least => return None,
            Some(node) => vec![(node.info.name.clone(), need.least.clone())],
            None => Vec::new(),
        };
        Some((ContainerId::MASTER, seats))
    }

    /// Drops each reservation whose room, once free, would be of no use to its holder.
    pub(super) fn drop_vain_reservations(&mut self) {
        let vain = self
            .claims
            .iter()
            .filter(|(id, it)| !it.is_promise() && self.is_vain(&self.apps[id], it));
        for id in vain.map(|(id, _)| id).collect::<Vec<_>>() {
            self.drop_claim(id);
        }
    }

    fn is_vain(&self, app: &App, claim: &Claim) -> bool {
        let wanted = claim.seats.values().fold(Amounts::default(), Amounts::plus);
        let seats =
            || claim.seats.iter().filter_map(|(name, it)| Some((self.nodes.get(name)?, it)));
        let misplaced = |size| {
            let need = Need::plain(size);
            match seats().next() {
                Some((node, _)) => self.first_to_admit(app, &need, [node].into_iter()).is_none(),
                None => self.first_to_admit(app, &need, self.reservable(app, &need, 1)).is_some(),
            }
        };
        self.bar(app, app.waiting_master()).is_some()
            || self.allowance(app, &wanted) != wanted
            || seats().any(|(node, seat)| !seat.fits_in(&eventual_room(app, node)))
            || app.waiting_master().is_some_and(misplaced)
    }

    /// Enough nodes for `count` containers on which nothing is held against `app`, the least loaded
    /// first.
    fn reservable<'a>(
        &'a self,
        app: &'a App,
        need: &'a Need,
        count: usize,
    ) -> impl Iterator<Item = &'a Node> {
        let nodes = self.hosts_beside_masters(need, &app.submission.queue).filter(|it| {
            self.may_use(app, need, it) && self.held_against(app, 0, it).next().is_none()
        });
        let mut nodes: Vec<_> = nodes.take(count + NODES_SORTED).collect();
        nodes.sort_by_cached_key(|node| node.rank());
        nodes.into_iter()
    }

    /// Whether an application's master and workers would fit in an empty cluster.
    pub(super) fn could_run_alone(&self, app: &App, master: &Need) -> bool {
        let lots = [&app.crew.lots[..], &[Lot { need: master.clone(), count: 1 }]].concat();
        let hosts = |at: usize, _| self.hosts_when_empty(&lots[at].need, &app.submission.queue);
        pack(&lots, hosts, |node| node.offers.clone()).is_some()
    }

    /// Where `lots` would fit once the other applications' workers had ended.
    fn seats(&self, app: &App, lots: &[Lot]) -> Option<Seats> {
        let wanted = total(lots);
        if self.allowance(app, &wanted) != wanted {
            return None;
        }
        let hosts = |at: usize, need| self.reservable(app, need, lots[at].count);
        let places = pack(lots, hosts, |node| eventual_room(app, node))?.into_iter();
        Some(places.map(|(at, it)| (it.info.name.clone(), lots[at].need.least.clone())).collect())
    }

    /// Ends a reservation. It is made again only once somebody else has had a turn.
    pub(super) fn lapse(&mut self, id: AppId, number: u32) {
        self.drop_claim(id);
        let granted = self.totals.granted;
        let app = self.app_mut(id);
        app.asks.renew(number, granted);
        app.since = granted;
        app.lapses = app.lapses.saturating_add(1);
    }

    /// An application whose master must start before that of `app`.
    pub(super) fn next_to_be_let_in(&self, app: &App) -> Option<AppId> {
        if self.claims.get(app.account.app).is_some() {
            return None;
        }
        let gates = self.claims.iter().filter(|(_, it)| !it.is_promise() && it.seats.is_empty());
        gates.map(|(id, _)| id).find(|id| !self.is_owed_more(app, &self.apps[id]))
    }
}

/// What `node` would have free once the other applications' workers had ended.
fn eventual_room(app: &App, node: &Node) -> Amounts {
    let own = node.containers_of(app.account.app).filter(|id| !id.is_master());
    let room = node.offers.clone().minus(&amounts(node.masters));
    own.fold(room, |room, id| room.minus(&node.containers[&id].size))
}
