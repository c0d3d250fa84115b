//! What the claims keep from a request: room on a node, room under a cap, or entry.

use bobbin_protocol::{AppId, ContainerId, Resources};

use super::Cluster;
use super::app::App;
use super::claims::Claim;
use super::node::Node;
use super::queues::{Party, ROOT};
use super::reservation::{Bulk, Hold};
use crate::queue::Amounts;

/// In place of a container's number: a request that has yet to be made.
pub(super) const UNASKED: u32 = 0;

impl Cluster {
    /// Whether some node may have room for an application that waits for no less than `least`.
    pub(super) fn may_have_room(&self, id: AppId, least: Resources) -> bool {
        let index = self.nodes.index();
        index.with_spare(least).next().is_some()
            || (self.step.held_looks.get() > 0 || self.claims.get(id).is_some())
                && index.withheld.holding(least).next().is_some()
    }

    /// Counts a look at held room that is not the asker's own, unless there have been enough.
    /// Whom a reservation binds differs for each pair, so all who wait cannot each try all of them.
    pub(super) fn may_look_at_held(&self) -> bool {
        let left = self.step.held_looks.get();
        self.step.held_looks.set(left.saturating_sub(1));
        left > 0
    }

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
        let name = &node.info.name;
        let binding = self.claims.on(name).filter(move |&(holder, claim)| {
            self.binds(holder, claim, app, number, |own| own.seats.contains_key(name))
        });
        binding.map(move |(holder, claim)| (holder, &claim.seats[name]))
    }

    /// What is held under a party's cap against `app`'s container `number`.
    pub(super) fn held_under(&self, party: &Party, app: &App, number: u32) -> Amounts {
        let (Party::Queue(queue) | Party::User(queue, _)) = party else {
            return Amounts::default();
        };
        let binding = self.claims.within(*queue).filter(|&(holder, claim)| {
            let account = &self.apps[&holder].account;
            self.queues.counts_against(account.queue, &account.user, party)
                && self.binds(holder, claim, app, number, |own| !under_caps(own).is_empty())
        });
        binding.fold(Amounts::default(), |sum, (_, claim)| sum.plus(&under_caps(claim)))
    }

    /// An application whose master must start before that of `app`.
    pub(super) fn next_to_be_let_in(&self, app: &App) -> Option<AppId> {
        let shuts = |claim: &Claim| match claim.reservation().map(|it| &it.hold) {
            Some(Hold::Door(party)) => {
                self.queues.counts_against(app.account.queue, &app.user, party)
            }
            _ => false,
        };
        let mut doors = self.claims.within(ROOT).filter(|(_, claim)| shuts(claim));
        let door = doors.find(|&(id, it)| self.binds(id, it, app, ContainerId::MASTER, |_| true));
        door.map(|(id, _)| id)
    }

    /// Whether `holder`'s claim comes before `app`'s container `number`. `contests` says whether a
    /// claim of `app`'s own is on the same room.
    fn binds(
        &self,
        holder: AppId,
        claim: &Claim,
        app: &App,
        number: u32,
        contests: impl Fn(&Claim) -> bool,
    ) -> bool {
        let is_for_it = |own: &&Claim| own.reservation().is_none_or(|it| it.number == number);
        let own = self.claims.get(app.account.app).filter(is_for_it);
        if own.is_some_and(|own| {
            own.rank() <= claim.rank() && (holder == app.account.app || contests(own))
        }) {
            return false;
        }
        let Some(reservation) = claim.reservation() else { return true };
        // Room for a request that is no smaller is room for both, so the policy can choose.
        !Bulk::of(app, number).is_some_and(|it| it.covers(&reservation.bulk))
            && (holder == app.account.app || !self.is_owed_more(app, &self.apps[&holder]))
    }
}

fn under_caps(claim: &Claim) -> Amounts {
    match claim.reservation().map(|it| &it.hold) {
        Some(Hold::Cap(_, wanted)) => wanted.clone(),
        _ => claim.seats.values().fold(Amounts::default(), Amounts::plus),
    }
}
