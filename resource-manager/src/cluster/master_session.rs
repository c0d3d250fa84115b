//! What masters say, and what they are told.

use std::collections::BTreeSet;
use std::sync::Arc;

use bobbin_protocol::messages::{ContainerReport, MasterToRm, RmToMaster, RmToNode, Want, Welcome};
use bobbin_protocol::{AppId, AttemptId, ContainerId, Refusal, RefusalKind};

use super::app::{App, Ask, Phase};
use super::input::{check_command, check_size, command_bytes, cut_progress};
use super::{Cluster, Message, Stream, StreamId};
use crate::limits::{APP_CONTAINERS, WAITING_COMMAND_BYTES};

pub(super) const RELEASED: &str = "its master released it";

impl Cluster {
    pub(super) fn open_master_session(
        &mut self,
        stream: StreamId,
        attempt: AttemptId,
    ) -> Result<(), Refusal> {
        let id = attempt.app;
        let current = |app: &&App| app.attempt == attempt && app.phase == Phase::Running;
        let Some(app) = self.apps.get(&id).filter(current) else {
            let message = format!("{attempt} is over: `app-master status {id}` says why");
            return Err(Refusal::new(RefusalKind::NotFound, message));
        };
        if let Some(earlier) = app.session {
            self.end_stream(earlier);
        }
        self.announce_nodes();
        self.app_mut(id).session = Some(stream);
        self.streams.insert(stream, Stream::Master(id));
        self.mind_client(id);
        self.welcome(id);
        Ok(())
    }

    /// Tells a master where it stands. One that an earlier RM started waits until every node has
    /// said what it holds, or it would ask again for containers that it already has.
    pub(super) fn welcome(&mut self, id: AppId) {
        let Some(stream) = self.welcomed_session(id) else { return };
        let app = &self.apps[&id];
        let command = app.submission.command.clone();
        let welcome = Welcome { command, workers: app.submission.workers.clone(), nodes: self.nodes.infos().collect() };
        let mut news = Vec::new();
        for worker in app.workers() {
            let ContainerReport { id, node, resources, .. } = worker.report.clone();
            let container = id.number;
            news.push(RmToMaster::Granted { container, node, resources });
            news.extend(worker.exit().cloned().map(|exit| RmToMaster::Ended { container, exit }));
        }
        self.send(stream, Message::Welcome(Box::new(welcome)));
        for message in news {
            self.send(stream, Message::ToMaster(message));
        }
    }

    fn welcomed_session(&self, id: AppId) -> Option<StreamId> {
        let app = &self.apps[&id];
        app.session.filter(|_| !(app.inherited && self.recovering))
    }

    pub(super) fn tell_master(&mut self, id: AppId, message: RmToMaster) {
        // A master must know of a node before a grant on it, and of its loss before the ends.
        self.announce_nodes();
        if let Some(stream) = self.welcomed_session(id) {
            self.send(stream, Message::ToMaster(message));
        }
    }

    pub(super) fn announce_nodes(&mut self) {
        if !std::mem::take(&mut self.step.nodes_changed) {
            return;
        }
        let sessions: Vec<_> =
            self.apps.keys().filter_map(|&id| self.welcomed_session(id)).collect();
        if !sessions.is_empty() {
            let nodes: Arc<[_]> = self.nodes.infos().collect();
            for stream in sessions {
                self.send(stream, Message::LiveNodes(nodes.clone()));
            }
        }
    }

    pub(super) fn hear_master(&mut self, id: AppId, stream: StreamId, message: MasterToRm) {
        if self.welcomed_session(id).is_none() {
            return;
        }
        match message {
            MasterToRm::Want(wants) => {
                wants.into_iter().for_each(|want| self.want(id, want));
                self.step.asking.insert(id);
                self.step.considered.push(stream);
            }
            MasterToRm::Release(numbers) => {
                numbers.into_iter().for_each(|number| self.release(id, number));
                self.step.asking.insert(id);
            }
            MasterToRm::Acknowledge(numbers) => {
                numbers.into_iter().for_each(|number| self.acknowledge(id, number));
            }
            MasterToRm::Progress(progress) => {
                self.app_mut(id).progress = cut_progress(progress);
                self.step.changed.insert(id);
            }
            _ => {}
        }
    }

    fn want(&mut self, id: AppId, want: Want) {
        let app = &self.apps[&id];
        let is_new = |number: &u32| *number <= ContainerId::MASTER || !app.knows(*number);
        let numbers: BTreeSet<u32> = want.containers.into_iter().filter(is_new).collect();
        if numbers.is_empty() {
            return;
        }
        let Want { least, most, node, command, .. } = want;
        let command_bytes = command_bytes(&command);
        let ask = Ask { numbers, least, most, node, command: Arc::new(command), command_bytes };
        let never = self.why_never_granted(id, &ask);
        let held = never.is_some() && ask.node.is_none() && self.patience().is_some();
        if let Some(reason) = check_ask(app, &ask).err().or(never.filter(|_| !held)) {
            let containers = ask.numbers.into_iter().collect();
            return self.tell_master(id, RmToMaster::Refused { containers, reason });
        }
        self.app_mut(id).asks.push(ask);
        self.waiting.insert(id);
        if held {
            self.await_nodes(id);
        }
    }

    fn release(&mut self, id: AppId, number: u32) {
        let app = self.app_mut(id);
        app.asks.remove(number);
        let worker = app.containers.get_mut(&number).filter(|_| number != ContainerId::MASTER);
        if let Some(worker) = worker.filter(|worker| worker.exit().is_none() && !worker.released) {
            worker.released = true;
            let ContainerReport { id, node, .. } = worker.report.clone();
            self.tell_node(&node, RmToNode::Stop { id, reason: RELEASED.to_owned() });
        }
    }

    /// Only now may the node forget an end: until now a restarted RM had to hear of it again.
    pub(super) fn acknowledge(&mut self, id: AppId, number: u32) {
        let app = self.app_mut(id);
        let worker = app.containers.get(&number).filter(|_| number != ContainerId::MASTER);
        if let Some(worker) = worker.filter(|worker| worker.exit().is_some()) {
            let ContainerReport { id, node, .. } = worker.report.clone();
            app.retire(number);
            self.tell_node(&node, RmToNode::Acknowledge(id));
        }
    }
}

fn check_ask(app: &App, ask: &Ask) -> Result<(), String> {
    if ask.numbers.first().is_some_and(|&number| number <= ContainerId::MASTER) {
        return Err(format!("containers must be numbered above {}", ContainerId::MASTER));
    }
    check_size("a container", ask.least)?;
    if !ask.least.fits_in(ask.most) {
        return Err(format!("a want's least ({}) is above its most ({})", ask.least, ask.most));
    }
    check_command(&ask.command)?;
    let submitted: BTreeSet<_> =
        app.submission.command.shipped().map(|it| (it.hash, it.len)).collect();
    if let Some(file) = ask.command.shipped().find(|it| !submitted.contains(&(it.hash, it.len))) {
        return Err(format!("`{}` was not submitted: ship it with --file", file.name));
    }
    if app.containers.len() + app.asks.len() + ask.numbers.len() > APP_CONTAINERS {
        return Err(format!("an application may have {APP_CONTAINERS} containers: ask for fewer"));
    }
    if app.asks.command_bytes() + ask.command_bytes > WAITING_COMMAND_BYTES {
        return Err(format!(
            "the commands of waiting containers may take {WAITING_COMMAND_BYTES} bytes: ask for \
             fewer at a time"
        ));
    }
    Ok(())
}
