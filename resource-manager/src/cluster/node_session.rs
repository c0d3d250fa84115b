//! Nodes joining, reporting and leaving.

use std::collections::BTreeSet;

use bobbin_protocol::messages::{
    ContainerState, Exit, HeldContainer, NodeToRm, Registration, RmToNode,
};
use bobbin_protocol::{AppId, ContainerId, NodeName, Refusal, RefusalKind};

use super::app::{Container, Phase, Terms};
use super::fit::Lot;
use super::input::check_node;
use super::node::{Link, Node};
use super::sizes::with_counts;
use super::timers::Timer;
use super::{Cluster, Message, NodeRecord, Stream, StreamId, Write};
use crate::limits::{HEARTBEATS_PER_TIMEOUT, LARGEST_NODE, NODES};
use crate::queue::Amounts;

impl Cluster {
    pub(super) fn register(
        &mut self,
        stream: StreamId,
        Registration { info, instance, containers, apps, trouble }: Registration,
    ) -> Result<(), Refusal> {
        let invalid = |why| Refusal::new(RefusalKind::Invalid, why);
        check_node(&info).map_err(invalid)?;
        let name = info.name.clone();
        match self.nodes.get(&name) {
            // It was overtaken on its way, so what it says that the node holds is out of date.
            Some(node) if node.connection > Some(stream.connection) => {
                self.end_stream(stream);
                return Ok(());
            }
            Some(node) if node.instance == instance => {}
            Some(node) if node.session().is_some() => {
                return Err(invalid(format!(
                    "the node at {} is already named {name}: choose another name with --name, or, \
                     if that one has just died, try again in {:?}",
                    node.info.address, self.config.node_timeout
                )));
            }
            Some(_) => {
                self.lose_nodes(std::slice::from_ref(&name), "another took its name");
                // Masters must see the name go, or they would count on the files that it had.
                self.announce_nodes();
            }
            None if self.nodes.len() >= NODES => {
                return Err(invalid(format!("the cluster has {NODES} nodes, which is its limit")));
            }
            None => {}
        }
        let known = self.nodes.get(&name);
        let expected = known.is_some_and(|node| node.link == Link::Expected);
        let unchanged = known.is_some_and(|node| node.info == info);
        let resized = known.is_some_and(|node| node.info.capacity != info.capacity);
        let drain_deadline = known.and_then(|node| Some(node.drain?.deadline));
        if let Some(earlier) = known.and_then(Node::session) {
            self.end_stream(earlier);
        }

        tracing::info!("node {name} joined from {} with {}", info.address, info.capacity);
        let record = NodeRecord { info, instance, drain_deadline };
        if !unchanged {
            self.step.effects.writes.push(Write::Node(Box::new(record.clone())));
            self.step.nodes_changed = true;
            self.contests.clear();
        }
        self.nodes.admit(record, Link::Open(stream));
        self.hear_health(&name, trouble);
        self.queues.resolve(&self.nodes.index().capacity);
        self.streams.insert(stream, Stream::Node(name.clone()));
        self.start_timer(Timer::Silence(name.clone()), self.config.node_timeout);
        self.note_heard(&name);
        self.step.roomier = true;
        self.send(stream, Message::Done);
        self.tell_node(
            &name,
            RmToNode::HeartbeatEvery(self.config.node_timeout / HEARTBEATS_PER_TIMEOUT),
        );
        self.reconcile(&name, containers, apps, expected);
        self.clear_if_given_up(&name);
        if resized {
            self.doubt_waiting_apps();
        }
        Ok(())
    }

    /// Squares the books with what a node says that it has, and repeats the orders it has missed.
    fn reconcile(
        &mut self,
        name: &NodeName,
        mut held: Vec<HeldContainer>,
        apps: Vec<AppId>,
        expected: bool,
    ) {
        let node = self.nodes.get(name).expect("the node has just been admitted");
        let ids: BTreeSet<_> = held.iter().map(|container| container.id).collect();
        let missing: Vec<_> =
            node.containers.keys().filter(|id| !ids.contains(id)).copied().collect();
        let owners = ids.iter().map(|id| id.app());
        for id in node.apps.iter().copied().chain(apps).chain(owners).collect::<BTreeSet<_>>() {
            let app = self.apps.get_mut(&id);
            let wanted = app.as_ref().is_some_and(|app| !app.is_ending());
            if let Some(app) = app {
                self.nodes.add_app(name, id, &mut app.nodes);
            }
            if !wanted {
                self.tell_node(name, RmToNode::RemoveApp(id));
            }
        }

        // Masters go last: the end of one closes its application to the adoption of the rest.
        held.sort_by_key(|container| container.id.is_master());
        for container in held {
            let id = container.id;
            if expected && self.is_adoptable(id) {
                let size = held_size(&container);
                let terms = presumed_terms(&self.apps[&id.app()].crew.lots, &size);
                self.add_container(id, name, size, terms, None);
            }
            self.container_changed(name, container);
            let live = self.container_on(name, id).filter(|it| it.exit().is_none());
            if let Some(reason) = live.and_then(|it| it.stopping.clone()) {
                self.tell_node(name, RmToNode::Stop { id, reason });
            }
        }
        for id in missing {
            match self.container_on(name, id) {
                None => self.discharge(name, id),
                Some(Container { stopping: Some(why), .. }) => {
                    self.end_container(id, Exit::Stopped(why.clone()))
                }
                Some(it) if it.command.is_some() && !self.apps[&id.app()].is_ending() => {
                    self.launch(id);
                }
                Some(_) => self.end_container(id, Exit::NodeLost),
            }
        }
    }

    /// Whether an earlier RM granted this container, and its master may still count on it.
    fn is_adoptable(&self, id: ContainerId) -> bool {
        self.apps.get(&id.app()).is_some_and(|app| {
            let current = app.inherited && app.attempt == id.attempt && app.phase == Phase::Running;
            current && id.number > ContainerId::MASTER && !app.knows(id.number)
        })
    }

    /// The container `id`, if the books have it on that node.
    fn container_on(&self, name: &NodeName, id: ContainerId) -> Option<&Container> {
        self.container(id).filter(|it| it.report.node == *name)
    }

    pub(super) fn hear_node(&mut self, name: &NodeName, message: NodeToRm) {
        self.note_heard(name);
        match message {
            NodeToRm::Changed(container) => self.container_changed(name, container),
            NodeToRm::AppRemoved(id) => self.app_removed(name, id),
            NodeToRm::Health(trouble) => self.hear_health(name, trouble),
            NodeToRm::Leaving => self.lose_nodes(std::slice::from_ref(name), "it left"),
            _ => {}
        }
    }

    fn container_changed(&mut self, name: &NodeName, held: HeldContainer) {
        let (size, HeldContainer { id, state, .. }) = (held_size(&held), held);
        let live = self.container_on(name, id).map(|container| container.exit().is_none());
        match (live, state) {
            (Some(true), ContainerState::Ended(exit)) => self.end_container(id, exit),
            (Some(true), state) => {
                let containers = &mut self.app_mut(id.app()).containers;
                let container = containers.get_mut(&id.number).expect("it was just found");
                (container.report.state, container.command) = (state, None);
                self.step.changed.insert(id.app());
            }
            (known, ContainerState::Ended(_)) => {
                self.discharge(name, id);
                if known.is_none() || id.is_master() {
                    self.tell_node(name, RmToNode::Acknowledge(id));
                }
            }
            // Nobody wants it any more, but it takes room until it has gone.
            (_, _) => {
                self.charge(name, id, size);
                self.leaving.insert(id, name.clone());
                let reason = "the resource manager had given it up".to_owned();
                self.tell_node(name, RmToNode::Stop { id, reason });
            }
        }
    }

    fn app_removed(&mut self, name: &NodeName, id: AppId) {
        if self.apps.get(&id).is_some_and(|app| !app.is_ending()) {
            return;
        }
        let Some(node) = self.nodes.get(name) else { return };
        let number = node.number;
        for container in node.containers_of(id).collect::<Vec<_>>() {
            self.drop_container(name, container, super::ending::ended_with_app());
        }
        self.nodes.remove_app(name, id);
        self.leave_node(id, number);
    }

    /// Ends a container that its node has not reported on, whether or not anybody wanted it.
    fn drop_container(&mut self, name: &NodeName, id: ContainerId, exit: Exit) {
        if self.container_on(name, id).is_some_and(|container| container.exit().is_none()) {
            self.end_container(id, exit);
        }
        self.discharge(name, id);
    }

    fn leave_node(&mut self, id: AppId, number: usize) {
        if let Some(app) = self.apps.get_mut(&id) {
            app.nodes.grow(number + 1);
            app.nodes.remove(number);
            self.finish_if_removed(id);
        }
    }

    /// Takes nodes out together, so that masters are sent one new list and not one for each.
    pub(super) fn lose_nodes(&mut self, names: &[NodeName], why: &str) {
        let lost: Vec<Node> = names.iter().filter_map(|name| self.nodes.lose(name)).collect();
        if lost.is_empty() {
            return;
        }
        self.step.nodes_changed = true;
        self.contests.clear();
        self.step.roomier = true;
        self.queues.resolve(&self.nodes.index().capacity);
        for node in lost {
            let name = &node.info.name;
            tracing::warn!("node {name} is lost: {why}");
            self.step.effects.writes.push(Write::ForgetNode(name.clone()));
            self.timers.cancel(&Timer::Silence(name.clone()));
            self.drains.cancel(name);
            if let Some(session) = node.session() {
                self.end_stream(session);
            }
            self.drop_claims_on(name);
            for (&id, charge) in node.containers.iter() {
                self.credit(id, charge);
                self.drop_container(name, id, Exit::NodeLost);
            }
            for &id in BTreeSet::from_iter(&node.apps) {
                self.leave_node(id, node.number);
            }
        }
        self.doubt_waiting_apps();
    }

    /// What was possible may no longer be, now that a node has gone or shrunk.
    fn doubt_waiting_apps(&mut self) {
        let empty = self.nodes.len() == 0;
        let doubted = self.apps.iter().filter(|(_, app)| {
            !app.is_ending() && (app.is_waiting() || empty && !app.crew.lots.is_empty())
        });
        for id in doubted.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.refuse_asks(id, |cluster, ask| {
                ask.need.node.as_ref().and_then(|_| cluster.why_never_granted(id, ask))
            });
            if self.nodes.len() == 0 || matches!(self.apps[&id].phase, Phase::Queued(_)) {
                self.await_return(id);
            } else {
                self.await_nodes(id);
            }
        }
    }

    /// A node that is out of touch misses it, and is told again when it registers.
    pub(super) fn tell_node(&mut self, name: &NodeName, message: RmToNode) {
        if let Some(session) = self.nodes.get(name).and_then(Node::session) {
            self.send(session, Message::ToNode(message));
        }
    }
}

fn held_size(held: &HeldContainer) -> Amounts {
    with_counts(held.resources.capped_at(LARGEST_NODE), &held.counted)
}

/// How a recovered container is taken to have been asked for, until its master says so again:
/// workers that were submitted as having to run at once are one gang.
fn presumed_terms(crew: &[Lot], size: &Amounts) -> Terms {
    let fitting = crew.iter().map(|lot| &lot.need.least).filter(|least| least.fits_in(size));
    let several = crew.iter().map(|lot| lot.count).sum::<usize>() > 1;
    Terms { least: fitting.max().unwrap_or(size).clone(), spread: None, gang: several.then_some(0) }
}
