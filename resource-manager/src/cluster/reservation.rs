//! Reserving room for a request that smaller ones keep overtaking.
//!
//! A reservation covers all of a request or none, and never binds an earlier one, so no two wait
//! for each other. What it waits for may itself wait for the reserved room, so it lapses, and lasts
//! twice as long the next time.

use std::collections::BTreeSet;

use bobbin_protocol::{AppId, ContainerId, NodeName};

use super::Cluster;
use super::admission::Bar;
use super::app::App;
use super::claims::{Claim, Kind};
use super::fit::{Lot, Need, pack, total};
use super::node::Node;
use super::queues::{Party, ROOT};
use super::sizes::amounts;
use crate::limits::{
    NODES_PER_RESERVATION, NODES_SORTED, REQUESTS_REVIEWED, RESERVATION, RESERVATION_DOUBLINGS,
};
use crate::queue::Amounts;

pub(super) struct Reservation {
    /// The container that it is for, or the first of a gang.
    pub(super) number: u32,
    pub(super) bulk: Bulk,
    pub(super) hold: Hold,
}

/// What a request lacks, and so what is held for it.
#[derive(PartialEq)]
pub(super) enum Hold {
    /// Room on nodes, which are the claim's seats.
    Seats,
    /// This much room under its caps, of which this party's is full.
    Cap(Party, Amounts),
    /// That no other master starts within this party before its own.
    Door(Party),
}

/// How hard a request is to fit.
#[derive(PartialEq)]
pub(super) struct Bulk {
    largest: Amounts,
    /// For a master this includes its workers.
    all: Amounts,
}

impl Bulk {
    pub(super) fn of(app: &App, number: u32) -> Option<Self> {
        let lots = app.lots_of(number)?;
        let largest = lots.iter().fold(Amounts::default(), |it, lot| it.at_least(&lot.need.least));
        let workers = if number == ContainerId::MASTER { &app.crew.lots[..] } else { &[] };
        Some(Self { largest, all: total(&lots).plus(&total(workers)) })
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        other.largest.fits_in(&self.largest) && other.all.fits_in(&self.all)
    }
}

type Seats = Vec<(NodeName, Amounts)>;

impl Cluster {
    /// Reserves for the first of an application's requests that has been overtaken.
    pub(super) fn reserve(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let Some((reservation, seats)) = self.reservation_for(app) else { return };
        let life = RESERVATION * (1 << app.lapses.min(RESERVATION_DOUBLINGS));
        self.open_claim(id, Kind::Reservation(reservation), life);
        seats.iter().for_each(|(node, size)| self.add_seat(id, node, size));
    }

    fn reservation_for(&self, app: &App) -> Option<(Reservation, Seats)> {
        let mut tried = BTreeSet::new();
        let master = app.waiting_master().map(|_| (ContainerId::MASTER, app.since));
        let requests = app.asks.iter().take(REQUESTS_REVIEWED).map(|it| (it.head(), it.since));
        let mut overtaken =
            requests.chain(master).filter(|&(_, since)| since < self.totals.granted);
        overtaken.find_map(|(number, _)| {
            let lots = app.lots_of(number).filter(|lots| tried.insert(lots.clone()))?;
            let (hold, seats) = self.hold_for(app, number, &lots)?;
            let reservation = Reservation { number, bulk: Bulk::of(app, number)?, hold };
            self.may_reserve(app, &reservation).then_some((reservation, seats))
        })
    }

    /// Reserved room is idle, so only a few of a kind are made. Those that would not stand in this
    /// one's way do not count.
    fn may_reserve(&self, app: &App, new: &Reservation) -> bool {
        let rivals = self.claims.iter().filter_map(|(id, claim)| Some((id, claim.reservation()?)));
        let rivals = rivals.filter(|(id, old)| {
            let alike = match (&old.hold, &new.hold) {
                (Hold::Cap(one, _), Hold::Cap(other, _)) => one == other,
                (one, other) => one == other,
            };
            alike
                && (old.bulk == new.bulk || !new.bulk.covers(&old.bulk))
                && !self.is_owed_more(app, &self.apps[id])
        });
        let most = match new.hold {
            Hold::Seats => self.nodes.len().div_ceil(NODES_PER_RESERVATION),
            Hold::Cap(..) | Hold::Door(_) => 1,
        };
        rivals.count() < most
    }

    fn hold_for(&self, app: &App, number: u32, lots: &[Lot]) -> Option<(Hold, Seats)> {
        let need = &lots[0].need;
        if number == ContainerId::MASTER && !self.could_run_alone(app, need) {
            return None;
        }
        match self.obstacle(app, number, lots)? {
            Hold::Seats if number == ContainerId::MASTER => Some(match self.home(app, need) {
                Some(node) => (Hold::Seats, vec![(node.info.name.clone(), need.least.clone())]),
                None => (Hold::Door(Party::Queue(ROOT)), Vec::new()),
            }),
            Hold::Seats => {
                let hosts = |at: usize, need| self.reservable(app, number, need, lots[at].count);
                let places = pack(lots, hosts, |node| eventual_room(app, node))?.into_iter();
                let seat =
                    |(at, it): (usize, &Node)| (it.info.name.clone(), lots[at].need.least.clone());
                Some((Hold::Seats, places.map(seat).collect()))
            }
            hold => Some((hold, Vec::new())),
        }
    }

    /// What a request lacks first, unless waiting for others to end would not help it.
    fn obstacle(&self, app: &App, number: u32, lots: &[Lot]) -> Option<Hold> {
        let (wanted, own) = (total(lots), &app.usage);
        let all = Bulk::of(app, number)?.all;
        if self.queues.caps(&app.account).any(|(_, cap)| cap.passed(&all, own).is_some()) {
            return None;
        }
        match self.bar(app, app.waiting_master()) {
            None => {}
            Some(Bar::MasterShare) => return Some(Hold::Door(Party::Queue(app.account.queue))),
            Some(Bar::Crowding(party)) => return Some(Hold::Door(party)),
            Some(_) => return None,
        }
        let mut caps = self.queues.caps(&app.account);
        let full = caps.find(|(party, cap)| {
            cap.passed(&wanted, &self.committed(party, app, number)).is_some()
        });
        Some(full.map_or(Hold::Seats, |(party, _)| Hold::Cap(party, wanted)))
    }

    /// Drops each reservation that no longer holds what its request lacks.
    pub(super) fn drop_vain_reservations(&mut self) {
        let vain = self.claims.iter().filter(|(id, claim)| {
            claim.reservation().is_some_and(|it| !self.is_of_use(&self.apps[id], claim, it))
        });
        for id in vain.map(|(id, _)| id).collect::<Vec<_>>() {
            self.drop_claim(id);
        }
    }

    fn is_of_use(&self, app: &App, claim: &Claim, reservation: &Reservation) -> bool {
        let (number, hold) = (reservation.number, &reservation.hold);
        let Some(lots) = app.lots_of(number) else { return false };
        if *hold != Hold::Seats {
            return self.hold_for(app, number, &lots).is_some_and(|(now, _)| now == *hold);
        }
        let stands = |node: &Node, seat: &Amounts| {
            seat.fits_in(&eventual_room(app, node))
                && (number != ContainerId::MASTER
                    || self.first_to_admit(app, &lots[0].need, [node].into_iter()).is_some())
        };
        self.obstacle(app, number, &lots) == Some(Hold::Seats)
            && claim
                .seats
                .iter()
                .all(|(name, seat)| self.nodes.get(name).is_some_and(|it| stands(it, seat)))
    }

    /// A node on which `app`'s master would be let in, once there was room.
    fn home<'a>(&'a self, app: &'a App, need: &'a Need) -> Option<&'a Node> {
        self.first_to_admit(app, need, self.reservable(app, ContainerId::MASTER, need, 1))
    }

    /// Enough nodes for `count` containers on which nothing is held against them, the least loaded
    /// first.
    fn reservable<'a>(
        &'a self,
        app: &'a App,
        number: u32,
        need: &'a Need,
        count: usize,
    ) -> impl Iterator<Item = &'a Node> {
        let nodes = self.hosts_beside_masters(need, &app.submission.queue).filter(|it| {
            self.may_use(app, need, it) && self.held_against(app, number, it).next().is_none()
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

    /// Ends a reservation. It is made again only once somebody else has had a turn.
    pub(super) fn lapse(&mut self, id: AppId, number: u32) {
        self.drop_claim(id);
        let granted = self.totals.granted;
        let app = self.app_mut(id);
        app.asks.renew(number, granted);
        app.since = granted;
        app.lapses = app.lapses.saturating_add(1);
    }
}

/// What `node` would have free once the other applications' workers had ended.
fn eventual_room(app: &App, node: &Node) -> Amounts {
    let own = node.containers_of(app.account.app).filter(|id| !id.is_master());
    let room = node.offers.clone().minus(&amounts(node.masters));
    own.fold(room, |room, id| room.minus(&node.containers[&id].size))
}
