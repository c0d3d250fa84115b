//! How containers and applications end.
//!
//! An application's outcome is decided and stored once. It is shown only when the nodes have
//! removed the application, so whoever sees a final state finds no process or file left.

use std::mem::replace;

use bobbin_protocol::messages::{AppState, ContainerState, Exit, RmToMaster, RmToNode};
use bobbin_protocol::{AppId, ContainerId, Refusal, RefusalKind, Role};

use super::access::authorize_owner;
use super::app::{Outcome, Phase};
use super::asks::Asks;
use super::input::{cut, cut_exit};
use super::timers::Timer;
use super::{AppRecord, Cluster, EndedApp, Message, Write};
use crate::limits::{REASON_BYTES, REMOVAL_TIMEOUT, STDERR_BYTES};

pub(super) fn ended_with_app() -> Exit {
    Exit::Stopped("its application ended".to_owned())
}

impl Cluster {
    pub(super) fn kill(
        &mut self,
        role: &Role,
        id: AppId,
        mut reason: String,
    ) -> Result<Message, Refusal> {
        authorize_owner(role, id, self.owner(id)?)?;
        cut(&mut reason, REASON_BYTES);
        let reason = match reason.replace(char::is_control, " ") {
            empty if empty.is_empty() => format!("killed by {role}"),
            given => given,
        };
        self.end_app(id, Outcome::new(AppState::Killed, reason));
        Ok(Message::Done)
    }

    pub(super) fn conclude(
        &mut self,
        role: &Role,
        id: AppId,
        exit_code: i32,
    ) -> Result<Message, Refusal> {
        authorize_owner(role, id, self.owner(id)?)?;
        if self.apps.get(&id).is_some_and(|app| !app.is_client_mode()) {
            let message = format!("{id} has its master in a container: kill it to end it");
            return Err(Refusal::new(RefusalKind::Invalid, message));
        }
        let did = format!("its master exited with code {exit_code}");
        self.end_app(id, Outcome::of_master(Some(exit_code), did));
        Ok(Message::Done)
    }

    /// Ends a container that the books have as live.
    pub(super) fn end_container(&mut self, id: ContainerId, mut exit: Exit) {
        cut_exit(&mut exit, STDERR_BYTES);
        let app = self.app_mut(id.app());
        let container =
            app.containers.get_mut(&id.number).expect("a live container is on the books");
        (container.report.state, container.command) = (ContainerState::Ended(exit.clone()), None);
        app.usage -= &container.size;
        app.live_workers -= usize::from(!id.is_master());
        app.warned.remove(&id.number);
        let doom = container.doom.take();
        let node = container.report.node.clone();
        let ending = app.is_ending();
        self.discharge(&node, id);
        if let Some(doom) = doom {
            self.contests.lost(id.app());
            self.refund(id.app(), &node, &doom.refund);
        } else {
            self.contests.forget(id.app());
        }
        self.step.changed.insert(id.app());
        if id.is_master() {
            self.tell_node(&node, RmToNode::Acknowledge(id));
            if !ending {
                self.master_ended(id.app(), &node, &exit);
            }
        } else if ending {
            self.acknowledge(id.app(), id.number);
        } else {
            self.tell_master(id.app(), RmToMaster::Ended { container: id.number, exit });
        }
    }

    /// Decides an application's outcome, unless it has one, and has the nodes remove it.
    pub(super) fn end_app(&mut self, id: AppId, outcome: Outcome) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| !app.is_ending()) else { return };
        let why = outcome.diagnostics.clone();
        tracing::info!("{id} {}{}{why}", outcome.state, if why.is_empty() { "" } else { ": " });
        let state = outcome.state;
        let was = replace(&mut app.phase, Phase::Ending { outcome, at: self.now });
        (app.asks, app.diagnostics) = (Asks::default(), String::new());
        let (account, session) = (app.account.clone(), app.session);
        let nodes = self.nodes.names(&app.nodes);
        let live = app.containers.values().filter(|it| it.exit().is_none());
        self.leaving.extend(live.map(|it| (it.report.id, it.report.node.clone())));
        let workers: Vec<u32> = app.workers().map(|worker| worker.report.id.number).collect();

        if was == Phase::Running {
            self.dismiss(id);
        }
        self.count(id, |totals| match state {
            AppState::Succeeded => totals.succeeded += 1,
            AppState::Killed => totals.killed += 1,
            _ => totals.failed += 1,
        });
        self.queues.count(&account, |tally| tally.apps -= 1);
        self.drop_claim(id);
        self.contests.clear();
        self.waiting.remove(&id);
        self.deadlines.cancel(&id);
        self.timers.cancel(&Timer::Feasibility(id));
        self.timers.cancel(&Timer::Elsewhere(id));
        self.mind_client(id);
        if let Some(session) = session {
            let why = if why.is_empty() { "its application ended".to_owned() } else { why };
            self.tell_master(id, RmToMaster::Stop(why));
            self.end_stream(session);
        }
        workers.into_iter().for_each(|number| self.acknowledge(id, number));
        for name in &nodes {
            self.tell_node(name, RmToNode::RemoveApp(id));
        }
        self.start_timer(Timer::Removal(id), REMOVAL_TIMEOUT);
        self.step.unsaved.remove(&id);
        self.save(id);
        self.finish_if_removed(id);
    }

    pub(super) fn finish_if_removed(&mut self, id: AppId) {
        let app = &self.apps[&id];
        if app.is_ending() && app.nodes.is_clear() && !(app.inherited && self.recovering) {
            self.finish(id);
        }
    }

    /// What the nodes still run stays charged to them until they report its end.
    pub(super) fn give_up_on_removal(&mut self, id: AppId) {
        for name in self.nodes.names(&self.apps[&id].nodes) {
            tracing::warn!("node {name} has not removed {id} in {REMOVAL_TIMEOUT:?}");
            self.nodes.remove_app(&name, id);
        }
        self.finish(id);
    }

    fn finish(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let AppRecord::Ended(ended) = app.record() else { unreachable!("only an ending one") };
        if let Some(key) = &app.submission.unique {
            self.unique_keys.remove(&(app.user.clone(), key.clone()));
        }
        let (watchers, readers) = (app.watchers.clone(), app.log_readers.clone());
        for &stream in watchers.iter().chain(readers.keys()) {
            self.streams.remove(&stream);
        }
        self.timers.cancel(&Timer::Removal(id));
        self.apps.remove(&id);
        self.retain(id, ended);
        for stream in watchers {
            self.watch(stream, id).expect("the latest to end is retained");
        }
        for (stream, request) in readers {
            self.relay_log(stream, request);
        }
    }

    /// Keeps an ended application, in place of the one that ended longest ago if need be.
    pub(super) fn retain(&mut self, id: AppId, ended: EndedApp) {
        self.ended.insert(id, ended);
        self.ended_order.push_back(id);
        if self.ended_order.len() > self.config.retained_applications.max(1)
            && let Some(oldest) = self.ended_order.pop_front()
            && let Some(EndedApp { token, report }) = self.ended.remove(&oldest)
        {
            self.tokens.remove(&(report.user.into(), token));
            self.step.effects.writes.push(Write::ForgetApp(oldest));
        }
    }

    pub(super) fn save(&mut self, id: AppId) {
        let record = Box::new(self.apps[&id].record());
        self.step.effects.writes.push(Write::App(id, record));
    }
}
