//! Letting applications in, and keeping them within their caps.
//!
//! Workers end and masters wait for them, so masters alone must never crowd a worker out. A master
//! starts only if its own workers, and those of every application before it, would still fit on
//! the nodes and under the caps once nothing but masters ran. So two gangs cannot deadlock.

use std::collections::BTreeSet;
use std::sync::Arc;

use bobbin_protocol::{AppId, ContainerId, Resources};

use super::Cluster;
use super::app::App;
use super::fit::{Lot, Need, pack, total};
use super::index::shape;
use super::node::Node;
use super::queues::{Cap, Party, QueueId};
use super::sizes::amounts;
use crate::queue::Amounts;

/// The workers that an application must have at once. Many applications have the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Crew {
    pub(super) lots: Arc<[Lot]>,
    pub(super) queue: QueueId,
    pub(super) user: Arc<str>,
}

/// What keeps an application out, however much room there is.
pub(super) enum Bar {
    /// What it holds, or what others under its limits do, is not yet known.
    Recovery,
    /// This queue or user runs this many applications, which is its limit.
    Running(Party, usize),
    /// Its last attempt still has containers.
    Leftovers,
    MasterShare,
    /// With one more master, some application's workers would pass this party's cap.
    Crowding(Party),
    /// This application has been kept out for long, and is next.
    Behind(AppId),
}

impl Cluster {
    /// What keeps `app` from being granted anything. `master` is the size of one that waits.
    pub(super) fn bar(&self, app: &App, master: Option<Resources>) -> Option<Bar> {
        let may_be_limited = self.recovering || !app.admitted;
        for id in self.queues.path(app.account.queue).take_while(|_| may_be_limited) {
            let queue = &self.queues[id];
            let limits = [
                (Party::Queue(id), queue.settings.max_running),
                (Party::User(id, app.user.clone()), queue.settings.max_running_per_user),
            ];
            let capped = !(queue.cap.0.is_empty() && queue.user_cap.0.is_empty());
            if self.recovering && (capped || limits.iter().any(|(_, most)| most.is_some())) {
                return Some(Bar::Recovery);
            }
            for (party, most) in limits.into_iter().filter(|_| !app.admitted) {
                let running = self.queues.tally(&party).map_or(0, |tally| tally.running);
                if let Some(most) = most.filter(|&most| running >= most) {
                    return Some(Bar::Running(party, most));
                }
            }
        }
        self.bar_to_master(app, &amounts(master?))
    }

    fn bar_to_master(&self, app: &App, size: &Amounts) -> Option<Bar> {
        let mut nodes = self.nodes.numbered(&app.nodes);
        if nodes.any(|node| node.containers_of(app.account.app).next().is_some()) {
            return Some(Bar::Leftovers);
        }
        if self.recovering && app.started_at.is_some() {
            return Some(Bar::Recovery);
        }
        let queue = &self.queues[app.account.queue];
        let nothing = Amounts::default();
        let caps = self.queues.path(app.account.queue).map(|id| &self.queues[id].cap);
        let most =
            caps.fold(self.nodes.index().capacity.clone(), |it, cap| cap.clip(&it, &nothing));
        let share = most.map(|_, amount| (amount as f64 * queue.master_share).round() as u64);
        let masters = &queue.tally.masters;
        if !masters.is_empty() && !masters.clone().plus(size).fits_in(&share) {
            return Some(Bar::MasterShare);
        }
        for (party, cap) in self.queues.caps(&app.account) {
            let before = self.queues.tally(&party).map_or(&nothing, |tally| &tally.masters);
            let after = before.clone().plus(size);
            let fits = |crew: &Crew, masters| cap.passed(&total(&crew.lots), masters).is_none();
            let under = |crew: &&Crew| self.queues.counts_against(crew.queue, &crew.user, &party);
            let crowded = |crew| fits(crew, before) && !fits(crew, &after);
            if !fits(&app.crew, &after) || self.crews.keys().filter(under).any(crowded) {
                return Some(Bar::Crowding(party));
            }
        }
        self.next_to_be_let_in(app).map(Bar::Behind)
    }

    /// As much of `wanted` as the caps leave to `app`'s container `number`.
    pub(super) fn allowance(&self, app: &App, number: u32, wanted: &Amounts) -> Amounts {
        let clip = |left: Amounts, (party, cap): (Party, &Cap)| {
            cap.clip(&left, &self.committed(&party, app, number))
        };
        self.queues.caps(&app.account).fold(wanted.clone(), clip)
    }

    /// What a party holds, and what is held within it against `app`'s container `number`.
    pub(super) fn committed(&self, party: &Party, app: &App, number: u32) -> Amounts {
        self.usage(party).plus(&self.held_under(party, app, number))
    }

    pub(super) fn usage(&self, party: &Party) -> Amounts {
        let usage = match party {
            Party::App(id) => self.apps.get(id).map(|app| &app.usage),
            _ => self.queues.tally(party).map(|tally| &tally.usage),
        };
        usage.cloned().unwrap_or_default()
    }

    /// The nodes that have room for `app`'s master now, the best first.
    pub(super) fn with_room_for_master<'a>(
        &'a self,
        app: &'a App,
        need: &'a Need,
    ) -> impl Iterator<Item = &'a Node> {
        let nodes = self.favourites(app, need, &[]).chain(self.nodes.with_room(need.size()));
        self.elsewhere_first(app, need, nodes).filter(move |node| {
            self.may_use(app, need, node)
                && need.least.fits_in(&self.room(app, ContainerId::MASTER, node))
        })
    }

    pub(super) fn node_for_master<'a>(&'a self, app: &'a App, need: &'a Need) -> Option<&'a Node> {
        self.first_to_admit(app, need, self.with_room_for_master(app, need))
    }

    /// The first of `nodes` on which `app`'s master would crowd no workers out.
    pub(super) fn first_to_admit<'a>(
        &self,
        app: &App,
        need: &Need,
        nodes: impl Iterator<Item = &'a Node>,
    ) -> Option<&'a Node> {
        let mut nodes = nodes.peekable();
        nodes.peek()?;
        if !self.crew_fits(&app.crew, None) {
            return None;
        }
        // One that has been promised room for its workers can finish, and then the others fit again.
        let promised = self.claims.promise(app.account.app).is_some();
        let others = self.crews.keys().filter(|crew| !promised && self.crew_fits(crew, None));
        let crews: Vec<_> = others.chain([&app.crew]).collect();
        // Nodes that the crews cannot tell apart stand or fall together.
        let mut tried = BTreeSet::new();
        nodes.find(|node| {
            let suited = crews.iter().flat_map(|crew| {
                crew.lots.iter().map(|lot| lot.need.suits(node, &self.queues[crew.queue].name))
            });
            let suited: Vec<_> = suited.collect();
            tried.insert((shape(node.beside_masters()), &node.info.counted, suited))
                && crews.iter().all(|crew| self.crew_fits(crew, Some((node, &need.least))))
        })
    }

    /// Whether a crew would fit if only masters ran, with one more of them if that is given.
    pub(super) fn crew_fits(&self, crew: &Crew, master: Option<(&Node, &Amounts)>) -> bool {
        let queue = &self.queues[crew.queue].name;
        let room = |node: &Node| {
            let room = node.offers.clone().minus(&amounts(node.masters));
            match master.filter(|(host, _)| host.info.name == node.info.name) {
                Some((_, size)) => room.minus(size),
                None => room,
            }
        };
        pack(&crew.lots, |_, need| self.hosts_beside_masters(need, queue), room).is_some()
    }

    pub(super) fn keep_room_for(&mut self, crew: Crew) {
        *self.crews.entry(crew).or_default() += 1;
    }

    /// Counts an application as running, from its first container on.
    pub(super) fn admit(&mut self, id: AppId) {
        let app = self.app_mut(id);
        if !std::mem::replace(&mut app.admitted, true) {
            let account = app.account.clone();
            self.queues.count(&account, |tally| tally.running += 1);
        }
    }

    /// Undoes [`Cluster::admit`] and [`Cluster::keep_room_for`] for one that was running.
    pub(super) fn dismiss(&mut self, id: AppId) {
        let app = self.app_mut(id);
        let (account, crew) = (app.account.clone(), app.crew.clone());
        if std::mem::take(&mut app.admitted) {
            self.queues.count(&account, |tally| tally.running -= 1);
        }
        let count = self.crews.remove(&crew).expect("a running application's crew is counted");
        if count > 1 {
            self.crews.insert(crew, count - 1);
        }
        self.step.roomier = true;
    }
}
