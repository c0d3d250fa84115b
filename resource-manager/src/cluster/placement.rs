//! Handing out room: the policy says to whom, and this says where.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use bobbin_protocol::messages::{Command, ContainerReport, ContainerState, RmToMaster};
use bobbin_protocol::{AppId, ContainerId, NodeName, Resources};

use super::app::{App, Ask, Container, Hindrance, Phase};
use super::nodes::{Node, amounts, shape};
use super::timers::Timer;
use super::{Cluster, Message};
use crate::limits::NODES_COMPARED;
use crate::queue::{Candidate, QueueView};

/// A container that can start now.
struct Grant {
    number: u32,
    node: NodeName,
    size: Resources,
    command: Arc<Command>,
}

/// What masters must leave free on each node that is the last to fit some admitted worker.
type Guards = BTreeMap<NodeName, Resources>;

impl Cluster {
    /// Grants all that fits. What is left cannot fit until room grows, so until then only the
    /// applications that ask anew are weighed.
    pub(super) fn place(&mut self) {
        let mut weighed = take(&mut self.step.asking);
        weighed.retain(|id| self.apps.contains_key(id));
        if take(&mut self.step.roomier) {
            weighed.extend(&self.waiting);
        }
        if weighed.is_empty() {
            return;
        }
        let mut guards = self.guards();
        // Room only shrinks from here on, so each application keeps its place among its asks.
        let mut turns: Vec<(AppId, u64)> = weighed.iter().map(|&id| (id, 0)).collect();
        turns.retain_mut(|(id, ask)| self.next_grant(&self.apps[id], ask, &guards).is_some());
        let mut candidates: Vec<_> =
            turns.iter().map(|(id, _)| candidate(&self.apps[id])).collect();
        while !turns.is_empty() {
            let view = QueueView::new(amounts(self.nodes.index().capacity), &candidates);
            let picked = Some(self.policy.pick(&view)).filter(|&it| it < turns.len()).unwrap_or(0);
            let (id, ask) = &mut turns[picked];
            let Some(grant) = self.next_grant(&self.apps[id], ask, &guards) else {
                turns.remove(picked);
                candidates.remove(picked);
                continue;
            };
            let is_master = grant.number == ContainerId::MASTER;
            self.grant(*id, grant);
            candidates[picked] = candidate(&self.apps[id]);
            if is_master {
                guards = self.guards();
            }
        }
        for id in weighed {
            self.note_hindrance(id);
        }
    }

    /// The first thing that `app` waits for and can have, looking from its ask at `place` on.
    fn next_grant(&self, app: &App, place: &mut u64, guards: &Guards) -> Option<Grant> {
        if let Phase::Queued(size) = app.phase {
            let node = self.node_for_master(size, app.submission.workers.first().map(|it| it.least), guards)?;
            let (node, command) =
                (node.info.name.clone(), Arc::new(app.submission.command.clone()));
            return Some(Grant { number: ContainerId::MASTER, node, size, command });
        }
        app.asks.from(*place).find_map(|(at, ask)| {
            *place = at;
            let node = self.node_for_worker(ask)?;
            Some(Grant {
                number: *ask.numbers.first()?,
                node: node.info.name.clone(),
                size: ask.most.capped_at(node.free()),
                command: ask.command.clone(),
            })
        })
    }

    fn node_for_worker(&self, ask: &Ask) -> Option<&Node> {
        if let Some(name) = &ask.node {
            let fits = |node: &&Node| node.session().is_some() && ask.least.fits_in(node.free());
            return self.nodes.get(name).filter(fits);
        }
        let mut fitting = self.nodes.with_room(ask.least).take(NODES_COMPARED).peekable();
        let least_loaded = *fitting.peek()?;
        Some(fitting.find(|node| ask.most.fits_in(node.free())).unwrap_or(least_loaded))
    }

    /// Workers end and masters wait for them, so masters alone must never crowd a worker out.
    fn node_for_master(
        &self,
        size: Resources,
        worker: Option<Resources>,
        guards: &Guards,
    ) -> Option<&Node> {
        let own_guard = match worker.map(|worker| (self.hosts(worker), worker)) {
            Some(((None, _), _)) => return None,
            Some(((Some(only), None), worker)) => Some((only, worker)),
            _ => None,
        };
        self.nodes.with_room(size).find(|node| {
            let (name, left) = (&node.info.name, node.beside_masters().saturating_sub(size));
            let own = own_guard.filter(|&(only, _)| only == name).map(|(_, worker)| worker);
            guards.get(name).copied().into_iter().chain(own).all(|kept| kept.fits_in(left))
        })
    }

    /// Up to two nodes on which `worker` would fit if only masters ran.
    fn hosts(&self, worker: Resources) -> (Option<&NodeName>, Option<&NodeName>) {
        let mut hosts = self.nodes.index().by_room_beside_masters.holding(worker);
        (hosts.next(), hosts.next())
    }

    fn guards(&self) -> Guards {
        let mut guards = Guards::new();
        for &(cores, memory) in self.workers.keys() {
            if let (Some(only), None) = self.hosts(Resources::new(cores, memory)) {
                let kept = guards.entry(only.clone()).or_default();
                *kept = Resources::new(kept.cores.max(cores), kept.memory.max(memory));
            }
        }
        guards
    }

    pub(super) fn keep_room_for(&mut self, worker: Option<Resources>) {
        if let Some(worker) = worker {
            *self.workers.entry(shape(worker)).or_default() += 1;
        }
    }

    pub(super) fn stop_keeping_room_for(&mut self, worker: Option<Resources>) {
        let Some(key) = worker.map(shape) else { return };
        let count = self.workers.remove(&key).expect("an admitted worker is counted");
        if count > 1 {
            self.workers.insert(key, count - 1);
        }
        self.step.roomier = true;
    }

    fn grant(&mut self, id: AppId, Grant { number, node, size, command }: Grant) {
        let now = self.now;
        let app = self.app_mut(id);
        let container = app.attempt.container(number);
        if container.is_master() {
            app.phase = Phase::Running;
            app.started_at.get_or_insert(now);
            let worker = app.submission.workers.first().map(|it| it.least);
            self.keep_room_for(worker);
            self.step.unsaved.insert(id);
        } else {
            app.asks.remove(number);
            let node = node.clone();
            self.tell_master(id, RmToMaster::Granted { container: number, node, resources: size });
        }
        self.totals.granted += 1;
        self.add_container(container, &node, size, Some(command));
        self.launch(container);
    }

    /// Enters a container, as starting, in the books of its application and of its node.
    pub(super) fn add_container(
        &mut self,
        id: ContainerId,
        node: &NodeName,
        resources: Resources,
        command: Option<Arc<Command>>,
    ) {
        let state = ContainerState::Starting;
        let report = ContainerReport { id, node: node.clone(), resources, state };
        let app = self.app_mut(id.app());
        app.containers.insert(id.number, Container { report, command, released: false });
        app.allocated += resources;
        app.nodes.insert(node.clone());
        self.nodes.charge(node, id, resources);
        self.nodes.set_app(node, id.app(), true);
        self.step.changed.insert(id.app());
    }

    pub(super) fn launch(&mut self, id: ContainerId) {
        let app = &self.apps[&id.app()];
        let Container { report, command, .. } = &app.containers[&id.number];
        let session = self.nodes.get(&report.node).and_then(Node::session);
        if let (Some(session), Some(command)) = (session, command.clone()) {
            let (user, resources) = (app.user.clone(), report.resources);
            self.send(session, Message::Launch { id, user, resources, command });
        }
    }

    fn note_hindrance(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let hindrance = self.hindrance(app);
        let _ = if app.is_waiting() { self.waiting.insert(id) } else { self.waiting.remove(&id) };
        if hindrance != app.hindrance {
            self.app_mut(id).hindrance = hindrance;
            self.step.changed.insert(id);
        }
    }

    fn hindrance(&self, app: &App) -> Option<Hindrance> {
        if !app.is_waiting() {
            return None;
        }
        if self.nodes.len() == 0 {
            return Some(Hindrance::NoNodes);
        }
        let Phase::Queued(size) = app.phase else {
            // One that has a worker is getting on, however many more it would like.
            let stuck = app.workers().all(|worker| worker.exit().is_some());
            let (_, ask) = app.asks.from(0).next().filter(|_| stuck)?;
            return Some(Hindrance::NoRoomForWorker(ask.least));
        };
        let doubted = self.timers.is_set(&Timer::Feasibility(app.attempt.app));
        Some(if doubted && self.why_impossible(&app.submission).is_some() {
            Hindrance::NodesTooSmall
        } else if self.nodes.index().by_free.holding(size).next().is_some() {
            Hindrance::TooManyMasters
        } else {
            Hindrance::NoRoomForMaster(size)
        })
    }
}

fn candidate(app: &App) -> Candidate {
    Candidate::new(app.arrival, app.user.clone(), app.submission.priority, amounts(app.allocated))
}
