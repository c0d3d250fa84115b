//! Handing out room: the policies say to whom, and this says where.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem::take;
use std::sync::Arc;

use bobbin_protocol::messages::{Command, RmToMaster};
use bobbin_protocol::{AppId, ContainerId, NodeName, Resources};
use foldhash::{HashMap, HashMapExt};
use smallvec::{SmallVec, smallvec};

use super::app::{App, Phase, Terms};
use super::asks::{Ask, Pattern, Request};
use super::fit::{Need, pack, total};
use super::holds::UNASKED;
use super::marked::Marked;
use super::node::{Node, usable};
use super::queues::QueueId;
use super::sizes::{amounts, resources, shrunk};
use super::{Cluster, Message};
use crate::limits::{HELD_NODES_TRIED, NODES_COMPARED, OVERLOOKED_APPS};
use crate::queue::Amounts;

/// A container that can start now.
pub(super) struct Grant {
    number: u32,
    node: NodeName,
    size: Amounts,
    command: Arc<Command>,
    terms: Terms,
}

/// What a round keeps at hand of an application that has its turns.
struct Entrant {
    queue: QueueId,
    /// Room only shrinks in a round, so it keeps its place among its requests.
    place: u64,
    /// What it was entered for.
    wanted: Amounts,
    least: Resources,
    next: Amounts,
}

/// One container, or a gang.
type Grants = SmallVec<[Grant; 1]>;

impl Grant {
    fn of(ask: &Ask, number: u32, gang: Option<u32>, node: &Node, size: Amounts) -> Self {
        let terms = Terms { least: ask.need.least.clone(), spread: ask.need.spread, gang };
        Self { number, node: node.info.name.clone(), size, command: ask.command.clone(), terms }
    }
}

impl Cluster {
    /// Grants all that fits. What is left cannot fit until room grows, so until then only the
    /// applications that ask anew are weighed. [`Self::look_again`] makes up for held room untried.
    pub(super) fn place(&mut self) {
        while self.step.roomier || !self.step.asking.is_empty() {
            let mut asking = self.step.asking.take();
            asking.retain(|id| self.apps.contains_key(id));
            let (mut weighed, mut touched) = (Marked::default(), Marked::default());
            weighed.extend(asking.iter().copied());
            touched.extend(asking);
            if take(&mut self.step.roomier) {
                weighed.extend(self.waiting.iter().copied());
            }
            self.round(&weighed.take(), touched, HELD_NODES_TRIED);
        }
    }

    pub(super) fn may_have_overlooked(&self) -> bool {
        self.cut_short || !self.overlooked.is_empty()
    }

    /// Lets the next few who may have been overlooked try all held room, so that none starves.
    pub(super) fn look_again(&mut self) {
        if self.overlooked.is_empty() && take(&mut self.cut_short) {
            self.overlooked.extend(&self.waiting);
        }
        let next = self.overlooked.drain(..self.overlooked.len().min(OVERLOOKED_APPS));
        let next: Vec<_> = next.filter(|id| self.waiting.contains(id)).collect();
        if !next.is_empty() {
            self.round(&next, Marked::default(), usize::MAX);
        }
    }

    fn round(&mut self, weighed: &[AppId], mut touched: Marked, held_looks: usize) {
        self.step.held_looks.set(held_looks);
        self.serve(weighed, &mut touched);
        self.cut_short |= self.step.held_looks.get() == 0;
        let touched = touched.take();
        let waits: Vec<_> = touched.iter().map(|id| self.apps[id].is_waiting()).collect();
        for (&id, waits) in touched.iter().zip(waits) {
            let _ = if waits { self.waiting.insert(id) } else { self.waiting.remove(&id) };
            self.drop_claim_if_needless(id);
        }
        self.step.unexplained.extend(touched);
        self.unreviewed = true;
    }

    fn serve(&mut self, weighed: &[AppId], served: &mut Marked) {
        let mut turns = take(&mut self.turns).afresh();
        let mut entrants = HashMap::with_capacity(weighed.len());
        for app in self.looking_ahead(weighed) {
            let mut place = 0;
            let may_fit = self.may_have_room(app.account.app, app.least_wanted());
            match may_fit.then(|| self.next_grants(app, &mut place)).flatten() {
                Some(grants) => {
                    let wanted = grants[0].terms.least.clone();
                    turns.enter(app, &wanted, &self.queues, self.nodes.index());
                    let (queue, least, next) =
                        (app.account.queue, app.least_wanted(), app.next_wanted());
                    entrants.insert(app.account.app, Entrant { queue, place, wanted, least, next });
                }
                None => turns.pass_over(&app.next_wanted()),
            }
        }
        while let Some(id) = turns.next(&self.queues, &mut self.policies, self.nodes.index()) {
            let entrant = entrants.get_mut(&id).expect("it was entered");
            self.look_ahead_to_grant(&self.apps[&id]);
            if let Some(grants) = self.next_grants(&self.apps[&id], &mut entrant.place) {
                grants.into_iter().for_each(|grant| self.grant(id, grant));
                let app = &self.apps[&id];
                (entrant.least, entrant.next) = (app.least_wanted(), app.next_wanted());
                turns.update(app, &self.queues, self.nodes.index());
                served.insert(id);
                continue;
            }
            // When the nodes have run out of a size, all who need it leave without a turn each.
            let is_out = self.apps[&id].is_waiting() && !self.may_have_room(id, entrant.least);
            for other in if is_out { weighed } else { std::slice::from_ref(&id) } {
                if let Entry::Occupied(entry) = entrants.entry(*other)
                    && !(is_out && self.may_have_room(*other, entry.get().least))
                {
                    let Entrant { queue, wanted, next, .. } = entry.remove();
                    turns.leave(*other, queue, &wanted, &self.queues, self.nodes.index());
                    turns.pass_over(&next);
                }
            }
        }
        self.turns = turns;
    }

    /// The first container or gang that `app` can have, looking from its request at `place` on.
    pub(super) fn next_grants(&self, app: &App, place: &mut u64) -> Option<Grants> {
        if let Phase::Queued(size) = app.phase {
            return self.grant_of_master(app, size).map(|grant| smallvec![grant]);
        }
        if self.bar(app, None).is_some() {
            return None;
        }
        let mut refused: Option<&Need> = None;
        let are_alike =
            app.asks.sole_pattern().is_some() && self.claims.get(app.account.app).is_none();
        app.asks.from(*place).take(if are_alike { 1 } else { usize::MAX }).find_map(
            |(at, request)| {
                *place = at;
                if request.gang.is_some() {
                    return self.grants_of_gang(app, request);
                }
                // A run of like requests costs one search.
                let ask = &request.asks[0];
                if refused.replace(&ask.need) == Some(&ask.need)
                    && !self.claims.is_for(app, request)
                {
                    return None;
                }
                self.grant_of_worker(app, ask, request.head()).map(|grant| smallvec![grant])
            },
        )
    }

    fn grant_of_master(&self, app: &App, size: Resources) -> Option<Grant> {
        let need = Need::plain(size);
        if self.bar(app, Some(size)).is_some()
            || self.allowance(app, ContainerId::MASTER, &need.least) != need.least
        {
            return None;
        }
        Some(Grant {
            number: ContainerId::MASTER,
            node: self.node_for_master(app, &need)?.info.name.clone(),
            size: amounts(size),
            command: Arc::new(app.submission.command.clone()),
            terms: Terms::alone(amounts(size)),
        })
    }

    fn grant_of_worker(&self, app: &App, ask: &Ask, number: u32) -> Option<Grant> {
        let (need, allowed) = (&ask.need, self.allowance(app, number, &ask.most));
        if !need.least.fits_in(&allowed) {
            return None;
        }
        let most = shrunk(&need.least, &ask.most, &allowed);
        let offer = |node: &'_ Node| {
            let is_usable = need.size().fits_in(node.free()) && self.may_use(app, need, node);
            let room = is_usable.then(|| self.room(app, number, node))?;
            let room = self.within_seat(app, node, &need.least, allowed.capped_at(&room));
            need.least.fits_in(&room).then(|| shrunk(&need.least, &ask.most, &room))
        };
        let favourite = self.favourites(app, need, &ask.near).find_map(|it| Some((it, offer(it)?)));
        let (node, size) = favourite.or_else(|| {
            let in_reach = |it: &&Node| need.size().fits_in(it.spare()) || self.may_look_at_held();
            let nodes = self.nodes.candidates(need).take_while(in_reach);
            let mut offers = nodes.filter_map(|it| Some((it, offer(it)?))).take(NODES_COMPARED);
            let least_loaded = offers.next()?;
            let whole = |(_, size): &(_, Amounts)| *size == most;
            let better = if whole(&least_loaded) { None } else { offers.find(whole) };
            Some(better.unwrap_or(least_loaded))
        })?;
        Some(Grant::of(ask, number, None, node, size))
    }

    fn grants_of_gang(&self, app: &App, gang: &Request) -> Option<Grants> {
        let (lots, index) = (gang.lots(), self.nodes.index());
        let least = total(&lots);
        let allowed = self.allowance(app, gang.head(), &index.capacity.clone().minus(&index.used));
        if !least.fits_in(&allowed) {
            return None;
        }
        let room = |node: &Node| self.room(app, gang.head(), node);
        let preferred = |at: usize, _| {
            let Pattern { need, near, .. } = &*gang.asks[at];
            let nodes = self.favourites(app, need, near).chain(self.nodes.candidates(need));
            nodes.filter(move |node| self.may_use(app, need, node))
        };
        // Unlike lots may fit in one order of nodes and not in another. This is the order in which
        // they were found to fit when their master was let in.
        let admitted = |at: usize, _| {
            let need = &gang.asks[at].need;
            let nodes = self.hosts_beside_masters(need, &app.submission.queue);
            nodes.filter(move |node| self.may_use(app, need, node))
        };
        let places = pack(&lots, preferred, room)
            .or_else(|| if lots.len() > 1 { pack(&lots, admitted, room) } else { None })?;

        // Each has its least before any has more.
        let (mut spare, mut left) = (allowed.minus(&least), BTreeMap::new());
        for &(at, node) in &places {
            let least = &lots[at].need.least;
            let all = || self.within_seat(app, node, least, room(node));
            *left.entry(&node.info.name).or_insert_with(all) -= least;
        }
        let mut numbers: Vec<_> = gang.asks.iter().map(Ask::numbers).collect();
        let grants = places.into_iter().map(|(at, node)| {
            let (ask, left) = (&gang.asks[at], left.get_mut(&node.info.name)?);
            let least = &ask.need.least;
            let size = shrunk(least, &ask.most, &left.capped_at(&spare).plus(least));
            let more = size.clone().minus(least);
            *left -= &more;
            spare -= &more;
            Some(Grant::of(ask, numbers[at].next()?, gang.gang, node, size))
        });
        grants.collect()
    }

    /// As much of `room` as was promised to `app` on `node`, if that is for a container like this.
    /// The rest of what was preempted for it is due to others.
    fn within_seat(&self, app: &App, node: &Node, least: &Amounts, room: Amounts) -> Amounts {
        let promise = self.claims.promise(app.account.app);
        let seat = promise.and_then(|it| it.seats.get(&node.info.name));
        match seat.filter(|seat| least.fits_in(seat)) {
            Some(seat) => room.capped_at(seat),
            None => room,
        }
    }

    fn grant(&mut self, id: AppId, Grant { number, node, size, command, terms }: Grant) {
        self.count_grant(id, number);
        let (now, granted) = (self.now, self.totals.granted);
        let app = self.app_mut(id);
        let container = app.attempt.container(number);
        if container.is_master() {
            app.phase = Phase::Running;
            app.started_at.get_or_insert(now);
            let crew = app.crew.clone();
            self.keep_room_for(crew);
            self.step.unsaved.insert(id);
        } else {
            app.asks.renew(number, granted);
            app.asks.remove(number);
            let (node, resources) = (node.clone(), resources(&size));
            self.tell_master(id, RmToMaster::Granted { container: number, node, resources });
        }
        self.take_seat(container, &node, &size, &terms.least);
        self.add_container(container, &node, size, terms, Some(command));
        self.launch(container);
    }

    /// Tells each master whose want has been weighed in this step so, and its headroom.
    pub(super) fn answer_wants(&mut self) {
        self.step.held_looks.set(HELD_NODES_TRIED);
        for (stream, id) in take(&mut self.step.considered) {
            let headroom = self.headroom(&self.apps[&id]);
            self.send(stream, Message::ToMaster(RmToMaster::Headroom(headroom)));
            self.send(stream, Message::ToMaster(RmToMaster::Considered));
        }
    }

    /// What `app` could be granted now in all, if it asked for containers that need only room.
    fn headroom(&self, app: &App) -> Resources {
        if self.bar(app, None).is_some() {
            return Resources::default();
        }
        let (index, any) = (self.nodes.index(), Need::plain(Resources::default()));
        let mut free = index.free_to_all;
        let own = self.claims.get(app.account.app).into_iter().flat_map(|it| it.seats.keys());
        let held = index.withheld.holding(any.size()).take_while(|_| self.may_look_at_held());
        let mut special: Vec<_> = index.kept.iter().chain(own).chain(held).collect();
        special.sort_unstable();
        special.dedup();
        for node in special.into_iter().filter_map(|name| self.nodes.get(name)) {
            free = free.saturating_sub(node.free_to_all());
            if self.may_use(app, &any, node) {
                free += usable(resources(&self.room(app, UNASKED, node)));
            }
        }
        usable(resources(&self.allowance(app, UNASKED, &amounts(free))))
    }
}
