//! What masters say, and what they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bobbin_protocol::messages::{ContainerReport, MasterToRm, RmToMaster, RmToNode, Want, Welcome};
use bobbin_protocol::{AppId, AttemptId, ContainerId, Refusal, RefusalKind};
use smallvec::SmallVec;

use super::app::{App, Phase, Terms};
use super::asks::{Ask, Pattern, Request};
use super::claims::Kind;
use super::fit::Need;
use super::input::{check_command, check_needs, check_size, command_bytes, cut_progress};
use super::sizes::{resources, with_counts};
use super::{Cluster, Message, Stream, StreamId};
use crate::limits::{APP_CONTAINERS, AVOIDED_NODES, NEAR_NODES, WAITING_COMMAND_BYTES};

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
        let welcome = Welcome {
            command,
            workers: app.submission.workers.clone(),
            nodes: self.nodes.infos().collect(),
        };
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
        self.step.warned.insert(id);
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
                if wants.iter().all(|want| want.gang.is_none()) {
                    wants.into_iter().for_each(|want| self.want(id, None, [want]));
                } else {
                    for wants in by_gang(wants) {
                        let numbers = wants.iter().flat_map(|want| &want.containers);
                        self.want(id, wants[0].gang.and(numbers.min().copied()), wants);
                    }
                }
                if let Some(Kind::Promise { unasked }) =
                    self.claims.get_mut(id).map(|it| &mut it.kind)
                {
                    *unasked = false;
                }
                self.step.asking.insert(id);
                self.step.considered.push((stream, id));
            }
            MasterToRm::Release(numbers) => {
                numbers.into_iter().for_each(|number| self.release(id, number));
                self.step.asking.insert(id);
            }
            MasterToRm::Acknowledge(numbers) => {
                numbers.into_iter().for_each(|number| self.acknowledge(id, number));
            }
            MasterToRm::Precious(numbers) => {
                self.app_mut(id).precious = numbers.into_iter().take(APP_CONTAINERS).collect();
            }
            MasterToRm::Progress(progress) => {
                let progress = cut_progress(progress);
                self.count_report(id, &progress);
                self.app_mut(id).progress = progress;
                self.step.changed.insert(id);
            }
            _ => {}
        }
    }

    /// Takes in one want, or all of those of the gang whose lowest number is given.
    fn want(&mut self, id: AppId, gang: Option<u32>, wants: impl IntoIterator<Item = Want>) {
        let app = self.app_mut(id);
        let (mut asks, mut seen) = (SmallVec::<[Ask; 1]>::new(), BTreeSet::new());
        for Want {
            mut containers,
            least,
            most,
            node,
            mut near,
            avoid,
            needs,
            spread,
            command,
            ..
        } in wants
        {
            let most = with_counts(most, &needs.counted);
            let need = Need {
                node,
                avoid: avoid.into_iter().collect(),
                spread,
                ..Need::new(least, needs)
            };
            containers.sort_unstable();
            containers.dedup();
            containers.retain(|&number| gang.is_none() || seen.insert(number));
            containers.retain(|&number| {
                if number <= ContainerId::MASTER || !app.knows(number) {
                    return true;
                }
                if let Some(known) = app.containers.get_mut(&number).filter(|_| app.inherited) {
                    // The nodes could not tell a restarted RM how it was asked for.
                    known.terms = Terms { least: need.least.capped_at(&known.size), spread, gang };
                }
                false
            });
            near.truncate(NEAR_NODES);
            if !containers.is_empty() {
                let is_like = |it: &&Arc<Pattern>| {
                    (&it.need, &it.most, &it.near, &*it.command) == (&need, &most, &near, &command)
                };
                let pattern = app.asks.latest().filter(is_like).cloned().unwrap_or_else(|| {
                    let (command_bytes, command) = (command_bytes(&command), Arc::new(command));
                    Arc::new(Pattern { need, most, near, command, command_bytes })
                });
                asks.push(Ask::new(&containers, pattern));
            }
        }
        if asks.is_empty() {
            return;
        }
        let request = Request { asks, gang, since: self.totals.granted, asked_at: self.now };
        let verdict = check_request(&self.apps[&id], &request)
            .and_then(|()| self.must_await_nodes(id, &request));
        match verdict {
            Ok(held) => {
                if !self.apps[&id].is_waiting() {
                    self.waiting.insert(id);
                }
                self.app_mut(id).asks.push(request);
                if held {
                    self.await_nodes(id);
                }
            }
            Err(reason) => {
                let containers = request.numbers().collect();
                self.tell_master(id, RmToMaster::Refused { containers, reason });
            }
        }
    }

    /// Whether only a node that has yet to join could hold a request. It is an error if none is
    /// to be expected.
    fn must_await_nodes(&self, id: AppId, request: &Request) -> Result<bool, String> {
        let never = request
            .asks
            .iter()
            .find_map(|ask| Some((self.why_never_granted(id, ask)?, ask.need.node.is_some())));
        let too_many = || request.gang.and_then(|_| self.why_too_many(None, &request.lots()));
        match never.or_else(|| Some((too_many()?, false))) {
            Some((reason, pinned)) if pinned || self.patience().is_none() => Err(reason),
            never => Ok(never.is_some()),
        }
    }

    fn release(&mut self, id: AppId, number: u32) {
        let app = self.app_mut(id);
        app.asks.remove(number);
        let container = app.attempt.container(number);
        if !container.is_master() {
            self.stop_container(container, MasterToRm::RELEASED);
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

/// The wants in their order, but with each gang's together.
fn by_gang(wants: Vec<Want>) -> Vec<Vec<Want>> {
    let (mut groups, mut places) = (Vec::<Vec<Want>>::new(), BTreeMap::new());
    for want in wants {
        let place =
            want.gang.map_or(groups.len(), |gang| *places.entry(gang).or_insert(groups.len()));
        match groups.get_mut(place) {
            Some(group) => group.push(want),
            None => groups.push(vec![want]),
        }
    }
    groups
}

fn check_request(app: &App, request: &Request) -> Result<(), String> {
    request.asks.iter().try_for_each(|ask| check_ask(app, ask))?;
    if app.containers.len() + app.asks.len() + request.numbers().count() > APP_CONTAINERS {
        return Err(format!("an application may have {APP_CONTAINERS} containers: ask for fewer"));
    }
    let bytes: usize = request.asks.iter().map(|ask| ask.command_bytes).sum();
    if app.asks.command_bytes() + bytes > WAITING_COMMAND_BYTES {
        return Err(format!(
            "the commands of waiting containers may take {WAITING_COMMAND_BYTES} bytes: ask for \
             fewer at a time"
        ));
    }
    Ok(())
}

fn check_ask(app: &App, ask: &Ask) -> Result<(), String> {
    if ask.numbers().next().is_some_and(|number| number <= ContainerId::MASTER) {
        return Err(format!("containers must be numbered above {}", ContainerId::MASTER));
    }
    if app.asks.latest().is_some_and(|checked| Arc::ptr_eq(checked, &ask.pattern)) {
        return Ok(());
    }
    let (least, most) = (ask.need.size(), resources(&ask.most));
    check_size("a container", least)?;
    check_needs(&ask.need.needs)?;
    if ask.need.avoid.len() > AVOIDED_NODES {
        return Err(format!("a want may avoid {AVOIDED_NODES} nodes at most: name fewer"));
    }
    if !least.fits_in(most) {
        return Err(format!("a want's least ({least}) is above its most ({most})"));
    }
    check_command(&ask.command)?;
    let submitted: BTreeSet<_> =
        app.submission.command.shipped().map(|it| (it.hash, it.len)).collect();
    if let Some(file) = ask.command.shipped().find(|it| !submitted.contains(&(it.hash, it.len))) {
        return Err(format!("`{}` was not submitted: ship it with --file", file.name));
    }
    Ok(())
}
