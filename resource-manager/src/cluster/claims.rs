//! Room that is held for an application: promised to it by a preemption, or reserved.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::{AppId, ContainerId, NodeName, Resources};
use foldhash::HashMap;

use super::Cluster;
use super::app::App;
use super::asks::Request;
use super::queues::QueueId;
use super::register::Register;
use super::reservation::Reservation;
use super::sizes::resources;
use super::timers::Timer;
use crate::queue::Amounts;

pub(super) struct Claim {
    pub(super) kind: Kind,
    /// What is held on each node, as it comes free.
    pub(super) seats: BTreeMap<NodeName, Amounts>,
    /// The containers that have been warned for its sake, and not yet stopped for it.
    pub(super) victims: BTreeSet<ContainerId>,
    /// Its application's queue, and each above.
    queues: Vec<QueueId>,
    order: u64,
}

pub(super) enum Kind {
    /// It binds everybody. An `unasked` one is for what a master has yet to ask for.
    Promise { unasked: bool },
    /// It binds the smaller requests of those who are not owed more.
    Reservation(Reservation),
}

impl Claim {
    pub(super) fn is_promise(&self) -> bool {
        matches!(self.kind, Kind::Promise { .. })
    }

    pub(super) fn reservation(&self) -> Option<&Reservation> {
        match &self.kind {
            Kind::Reservation(reservation) => Some(reservation),
            Kind::Promise { .. } => None,
        }
    }

    /// Of two claims on the same room the lower is served first, so neither waits for the other.
    pub(super) fn rank(&self) -> (bool, u64) {
        (!self.is_promise(), self.order)
    }
}

/// At most one claim for each application.
#[derive(Default)]
pub(super) struct Claims {
    by_app: Register<AppId, Claim>,
    by_node: HashMap<NodeName, BTreeSet<AppId>>,
    by_queue: BTreeMap<QueueId, BTreeSet<AppId>>,
    made: u64,
}

impl Claims {
    pub(super) fn get(&self, id: AppId) -> Option<&Claim> {
        self.by_app.get(&id)
    }

    pub(super) fn get_mut(&mut self, id: AppId) -> Option<&mut Claim> {
        self.by_app.get_mut(&id)
    }

    pub(super) fn promise(&self, id: AppId) -> Option<&Claim> {
        self.get(id).filter(|claim| claim.is_promise())
    }

    /// Whether there is a reservation for just this request.
    pub(super) fn is_for(&self, app: &App, request: &Request) -> bool {
        let reservation = self.get(app.account.app).and_then(Claim::reservation);
        reservation.is_some_and(|it| it.number == request.head())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (AppId, &Claim)> {
        self.by_app.iter().map(|(&id, claim)| (id, claim))
    }

    pub(super) fn on(&self, node: &NodeName) -> impl Iterator<Item = (AppId, &Claim)> + use<'_> {
        self.by_node.get(node).into_iter().flatten().map(|&id| (id, &self.by_app[&id]))
    }

    /// Those of the applications in a queue or beneath it.
    pub(super) fn within(&self, queue: QueueId) -> impl Iterator<Item = (AppId, &Claim)> {
        self.by_queue.get(&queue).into_iter().flatten().map(|&id| (id, &self.by_app[&id]))
    }

    /// The sum of the seats on a node.
    pub(super) fn held_on(&self, node: &NodeName) -> Resources {
        self.on(node).map(|(_, claim)| resources(&claim.seats[node])).sum()
    }
}

impl Cluster {
    pub(super) fn add_seat(&mut self, id: AppId, node: &NodeName, size: &Amounts) {
        let claim = self.claims.get_mut(id).expect("a claim is opened before it is given seats");
        *claim.seats.entry(node.clone()).or_default() += size;
        self.claims.by_node.entry(node.clone()).or_default().insert(id);
        self.nodes.set_held(node, self.claims.held_on(node));
    }

    fn remove_seat(&mut self, id: AppId, node: &NodeName) -> Option<Amounts> {
        let apps = self.claims.by_node.get_mut(node)?;
        apps.remove(&id);
        if apps.is_empty() {
            self.claims.by_node.remove(node);
        }
        self.nodes.set_held(node, self.claims.held_on(node));
        self.claims.get_mut(id)?.seats.remove(node)
    }

    /// Gives an application an empty claim that is due after `life`, in place of any that it had.
    pub(super) fn open_claim(&mut self, id: AppId, kind: Kind, life: Duration) {
        self.drop_claim(id);
        self.claims.made += 1;
        let (seats, victims) = Default::default();
        let queues: Vec<_> = self.queues.path(self.apps[&id].account.queue).collect();
        queues.iter().for_each(|&it| _ = self.claims.by_queue.entry(it).or_default().insert(id));
        self.claims
            .by_app
            .insert(id, Claim { kind, seats, victims, queues, order: self.claims.made });
        self.start_timer(Timer::Claim(id), life);
        self.step.asking.insert(id);
    }

    /// Frees what is held for an application, and spares those who were warned for it.
    pub(super) fn drop_claim(&mut self, id: AppId) {
        let Some(Claim { seats, victims, queues, .. }) = self.claims.by_app.remove(&id) else {
            return;
        };
        queues
            .into_iter()
            .for_each(|it| _ = self.claims.by_queue.entry(it).or_default().remove(&id));
        seats.keys().for_each(|node| drop(self.remove_seat(id, node)));
        victims.into_iter().for_each(|victim| self.spare(victim));
        self.timers.cancel(&Timer::Claim(id));
        self.step.roomier = true;
    }

    pub(super) fn drop_claim_if_needless(&mut self, id: AppId) {
        let (Some(claim), app) = (self.claims.get(id), &self.apps[&id]) else { return };
        let needed = match claim.kind {
            Kind::Promise { unasked } => !claim.seats.is_empty() && (unasked || app.is_waiting()),
            Kind::Reservation(Reservation { number, .. }) => app.lots_of(number).is_some(),
        };
        if !needed {
            self.drop_claim(id);
        }
    }

    pub(super) fn drop_claims_on(&mut self, node: &NodeName) {
        for id in self.claims.on(node).map(|(id, _)| id).collect::<Vec<_>>() {
            self.drop_claim(id);
        }
    }

    /// Counts a new container against what was held for it. What is left stays held only if
    /// another like it would fit there, or for the workers of a master.
    pub(super) fn take_seat(
        &mut self,
        id: ContainerId,
        node: &NodeName,
        size: &Amounts,
        least: &Amounts,
    ) {
        let app = id.app();
        match self.claims.get(app).map(|claim| &claim.kind) {
            Some(Kind::Reservation(it)) if it.number == id.number => {
                self.app_mut(app).lapses = 0;
                self.drop_claim(app);
            }
            Some(Kind::Promise { .. }) => {
                let Some(seat) = self.remove_seat(app, node) else { return };
                let left = seat.minus(size);
                if least.fits_in(&left) || id.is_master() && !left.is_empty() {
                    self.add_seat(app, node, &left);
                } else {
                    self.step.roomier = true;
                }
            }
            _ => {}
        }
    }
}
