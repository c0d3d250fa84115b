//! Room that is held for an application: promised to it by a preemption, or reserved.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bobbin_protocol::{AppId, ContainerId, NodeName};

use super::Cluster;
use super::app::{App, Phase};
use super::asks::Request;
use super::nodes::Node;
use super::queues::Party;
use super::timers::Timer;
use crate::queue::Amounts;

pub(super) struct Claim {
    pub(super) kind: Kind,
    /// What is held on each node, as it comes free.
    pub(super) seats: BTreeMap<NodeName, Amounts>,
    /// The containers that have been warned for its sake, and not yet stopped for it.
    pub(super) victims: BTreeSet<ContainerId>,
    order: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It binds everybody. An `unasked` one is for what a master has yet to ask for.
    Promise { unasked: bool },
    /// It is for the container of this number, or its gang, and binds all that are not owed more.
    /// One without seats is for a master, and holds other masters back.
    Reservation(u32),
}

impl Claim {
    pub(super) fn is_promise(&self) -> bool {
        matches!(self.kind, Kind::Promise { .. })
    }

    /// Of two claims on the same room the lower is served first, so neither waits for the other.
    fn rank(&self) -> (bool, u64) {
        (!self.is_promise(), self.order)
    }
}

/// At most one claim for each application.
#[derive(Default)]
pub(super) struct Claims {
    by_app: BTreeMap<AppId, Claim>,
    by_node: BTreeMap<NodeName, BTreeSet<AppId>>,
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
        self.get(app.account.app).is_some_and(|it| it.kind == Kind::Reservation(request.head()))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (AppId, &Claim)> {
        self.by_app.iter().map(|(&id, claim)| (id, claim))
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.by_node.keys()
    }

    pub(super) fn on(&self, node: &NodeName) -> impl Iterator<Item = (AppId, &Claim)> + use<'_> {
        self.by_node.get(node).into_iter().flatten().map(|&id| (id, &self.by_app[&id]))
    }

    pub(super) fn add_seat(&mut self, id: AppId, node: &NodeName, size: &Amounts) {
        let claim = self.by_app.get_mut(&id).expect("a claim is opened before it is given seats");
        *claim.seats.entry(node.clone()).or_default() += size;
        self.by_node.entry(node.clone()).or_default().insert(id);
    }

    fn remove_seat(&mut self, id: AppId, node: &NodeName) -> Option<Amounts> {
        let apps = self.by_node.get_mut(node)?;
        apps.remove(&id);
        if apps.is_empty() {
            self.by_node.remove(node);
        }
        self.by_app.get_mut(&id)?.seats.remove(node)
    }
}

impl Cluster {
    /// What is free on `node` and not held against `app`'s container `number`.
    pub(super) fn room(&self, app: &App, number: u32, node: &Node) -> Amounts {
        let free = node.offers.clone().minus(&node.used);
        self.held_against(app, number, node).fold(free, |room, (_, seat)| room.minus(seat))
    }

    pub(super) fn held_against<'a>(
        &'a self,
        app: &'a App,
        number: u32,
        node: &'a Node,
    ) -> impl Iterator<Item = (AppId, &'a Amounts)> {
        let (id, name) = (app.account.app, &node.info.name);
        let binding = self.claims.on(name).filter(move |&(other, claim)| {
            let own = self.claims.get(id).filter(|own| own.seats.contains_key(name));
            match claim.kind {
                Kind::Reservation(reserved) if other == id => reserved != number,
                _ if own.is_some_and(|own| own.rank() <= claim.rank()) => false,
                Kind::Promise { .. } => true,
                Kind::Reservation(_) => !self.is_owed_more(app, &self.apps[&other]),
            }
        });
        binding.map(move |(other, claim)| (other, &claim.seats[name]))
    }

    /// What has been promised under a party's cap to those that come before `app`.
    pub(super) fn promised_ahead_of(&self, app: &App, party: &Party) -> Amounts {
        let own = self.claims.promise(app.account.app).filter(|own| !own.seats.is_empty());
        let ahead = self.claims.iter().filter(|&(id, claim)| {
            let other = &self.apps[&id].account;
            claim.is_promise()
                && own.is_none_or(|own| claim.rank() < own.rank())
                && self.queues.counts_against(other.queue, &other.user, party)
        });
        ahead.flat_map(|(_, claim)| claim.seats.values()).fold(Amounts::default(), Amounts::plus)
    }

    /// Gives an application an empty claim that is due after `life`, in place of any that it had.
    pub(super) fn open_claim(&mut self, id: AppId, kind: Kind, life: Duration) {
        self.drop_claim(id);
        self.claims.made += 1;
        let (seats, victims) = Default::default();
        self.claims.by_app.insert(id, Claim { kind, seats, victims, order: self.claims.made });
        self.start_timer(Timer::Claim(id), life);
        self.step.asking.insert(id);
    }

    /// Frees what is held for an application, and spares those who were warned for it.
    pub(super) fn drop_claim(&mut self, id: AppId) {
        let Some(Claim { seats, victims, .. }) = self.claims.by_app.remove(&id) else { return };
        seats.keys().for_each(|node| drop(self.claims.remove_seat(id, node)));
        victims.into_iter().for_each(|victim| self.spare(victim));
        self.timers.cancel(&Timer::Claim(id));
        self.step.roomier = true;
    }

    pub(super) fn drop_claim_if_needless(&mut self, id: AppId) {
        let (Some(claim), app) = (self.claims.get(id), &self.apps[&id]) else { return };
        let needed = match claim.kind {
            Kind::Promise { unasked } => !claim.seats.is_empty() && (unasked || app.is_waiting()),
            Kind::Reservation(ContainerId::MASTER) => matches!(app.phase, Phase::Queued(_)),
            Kind::Reservation(number) => app.asks.contains(number),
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
        match self.claims.get(app).map(|claim| claim.kind) {
            Some(Kind::Reservation(number)) if number == id.number => {
                self.app_mut(app).lapses = 0;
                self.drop_claim(app);
            }
            Some(Kind::Promise { .. }) => {
                let Some(seat) = self.claims.remove_seat(app, node) else { return };
                let left = seat.minus(size);
                if least.fits_in(&left) || id.is_master() && !left.is_empty() {
                    self.claims.add_seat(app, node, &left);
                } else {
                    self.step.roomier = true;
                }
            }
            _ => {}
        }
    }
}
