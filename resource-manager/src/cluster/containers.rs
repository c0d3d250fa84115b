//! Starting and stopping containers, and charging them to nodes and queues.

use std::sync::Arc;

use bobbin_protocol::messages::{Command, ContainerReport, ContainerState, RmToNode};
use bobbin_protocol::{ContainerId, NodeName};

use super::app::{Container, Terms};
use super::node::{Charge, Node};
use super::sizes::{counts, resources};
use super::{Cluster, Message};
use crate::queue::Amounts;

impl Cluster {
    /// Enters a container, as starting, in the books of its application, its node and its queue.
    pub(super) fn add_container(
        &mut self,
        id: ContainerId,
        node: &NodeName,
        size: Amounts,
        terms: Terms,
        command: Option<Arc<Command>>,
    ) {
        let state = ContainerState::Starting;
        let report = ContainerReport { id, node: node.clone(), resources: resources(&size), state };
        let app = self.apps.get_mut(&id.app()).expect("only a live application gets containers");
        app.usage += &size;
        app.live_workers += usize::from(!id.is_master());
        self.nodes.add_app(node, id.app(), &mut app.nodes);
        let container =
            Container { report, size: size.clone(), terms, command, stopping: None, doom: None };
        app.containers.insert(id.number, container);
        self.admit(id.app());
        self.charge(node, id, size);
        self.step.changed.insert(id.app());
    }

    /// Takes room for a container, unless it already has it.
    pub(super) fn charge(&mut self, node: &NodeName, id: ContainerId, size: Amounts) {
        let account = self.apps.get(&id.app()).map(|app| &app.account);
        let charge = Charge { size: size.clone(), account: account.cloned() };
        if let (true, Some(account)) = (self.nodes.charge(node, id, charge), account) {
            self.queues.count(account, |tally| {
                tally.usage += &size;
                if id.is_master() {
                    tally.masters += &size;
                }
            });
        }
    }

    /// Frees a container's room, if it has any.
    pub(super) fn discharge(&mut self, node: &NodeName, id: ContainerId) {
        if let Some(charge) = self.nodes.discharge(node, id) {
            self.credit(id, &charge);
        }
    }

    /// Takes a container that is no longer on any node's books off its queue's.
    pub(super) fn credit(&mut self, id: ContainerId, Charge { size, account }: &Charge) {
        self.leaving.remove(&id);
        self.step.roomier = true;
        if let Some(account) = account {
            self.queues.count(account, |tally| {
                tally.usage -= size;
                if id.is_master() {
                    tally.masters -= size;
                }
            });
        }
    }

    pub(super) fn launch(&mut self, id: ContainerId) {
        let app = &self.apps[&id.app()];
        let Container { report, size, command, .. } = &app.containers[&id.number];
        let session = self.nodes.get(&report.node).and_then(Node::session);
        if let (Some(session), Some(command)) = (session, command.clone()) {
            let (user, resources, counted) = (app.user.clone(), report.resources, counts(size));
            self.send(session, Message::Launch { id, user, resources, counted, command });
        }
    }

    /// Has a container stopped, unless it has ended or is being stopped.
    pub(super) fn stop_container(&mut self, id: ContainerId, reason: &str) {
        let Some(container) = self.container_mut(id).filter(|it| it.is_staying()) else { return };
        container.stopping = Some(reason.to_owned());
        let node = container.report.node.clone();
        self.tell_node(&node, RmToNode::Stop { id, reason: reason.to_owned() });
        self.leaving.insert(id, node);
    }

    pub(super) fn container(&self, id: ContainerId) -> Option<&Container> {
        self.apps.get(&id.app())?.container(id)
    }

    pub(super) fn container_mut(&mut self, id: ContainerId) -> Option<&mut Container> {
        let container = self.apps.get_mut(&id.app())?.containers.get_mut(&id.number);
        container.filter(|it| it.report.id == id)
    }
}
