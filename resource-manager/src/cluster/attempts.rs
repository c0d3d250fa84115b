//! What follows a master's end: its application's outcome, or another attempt.

use std::collections::BTreeSet;
use std::mem::take;

use bobbin_protocol::messages::{
    ContainerState, Exit, MasterPlace, Progress, RmToMaster, RmToNode,
};
use bobbin_protocol::{AppId, NodeName};

use super::app::{App, Outcome, Phase};
use super::asks::Asks;
use super::fit::Need;
use super::node::Node;
use super::preemption::PREEMPTED;
use super::timers::{Timer, millis};
use super::{Cluster, MasterLoss};
use crate::limits::{ATTEMPTS, ELSEWHERE_PATIENCE, LOSS_MEMORY};
use crate::queue::Amounts;

impl Cluster {
    /// Acts on the end of the master of an application whose outcome is open.
    pub(super) fn master_ended(&mut self, id: AppId, node: &NodeName, exit: &Exit) {
        let was_stopping = self.apps[&id].master().is_some_and(|it| it.stopping.is_some());
        let did = format!("its master, on node {node}, {exit}");
        let counts = match exit {
            // If it succeeded just as it was being stopped, its work must not be repeated.
            Exit::Code { code: 0, .. } => {
                return self.end_app(id, Outcome::of_master(Some(0), did));
            }
            Exit::Stopped(why) if why.starts_with(PREEMPTED) => return self.requeue(id, &did),
            // It may have failed for the loss of its workers, which were stopped with it.
            _ if was_stopping => return self.requeue(id, &did),
            Exit::Code { code, .. } => {
                return self.end_app(id, Outcome::of_master(Some(*code), did));
            }
            // The next would have the same limit.
            Exit::OverLimit(_) => return self.end_app(id, Outcome::of_master(None, did)),
            Exit::Signal { .. } | Exit::NotStarted(_) => true,
            Exit::Stopped(_) | Exit::NodeLost => false,
        };
        let now = self.now;
        let app = self.app_mut(id);
        app.losses.retain(|loss| now.saturating_sub(loss.at) < millis(LOSS_MEMORY));
        app.losses.push(MasterLoss { at: now, node: node.clone(), counts });
        let alike = app.losses.iter().filter(|loss| loss.counts == counts).count();
        let most = if counts { app.submission.max_attempts } else { ATTEMPTS };
        if alike < most as usize {
            self.start_timer(Timer::Elsewhere(id), ELSEWHERE_PATIENCE);
            return self.requeue(id, &did);
        }
        let exit_code = match exit {
            Exit::Signal { signal, .. } => Some(signal.clamp(&0, &127) + 128),
            _ => None,
        };
        let why = match (most, counts) {
            (1, _) => did,
            (_, true) => format!("all {most} attempts (--max-attempts) failed; in the last, {did}"),
            (_, false) => format!("the cluster lost {most} of its attempts; in the last, {did}"),
        };
        self.end_app(id, Outcome::of_master(exit_code, why));
    }

    /// `nodes`, but with those that have lost one of `app`'s masters last, the latest to do so last
    /// of all. A broken node is the emptiest, so for a while they are left out if there is another.
    pub(super) fn elsewhere_first<'a>(
        &'a self,
        app: &'a App,
        need: &'a Need,
        nodes: impl Iterator<Item = &'a Node>,
    ) -> impl Iterator<Item = &'a Node> {
        let mut names = BTreeSet::new();
        let latest = app.losses.iter().rev().filter(|loss| names.insert(&loss.node));
        let mut suspects: Vec<_> = latest.filter_map(|loss| self.nodes.get(&loss.node)).collect();
        let is_clear = move |node: &&Node| !names.contains(&node.info.name);
        if self.timers.is_set(&Timer::Elsewhere(app.account.app)) {
            let mut hosts = self.hosts_beside_masters(need, &app.submission.queue);
            if hosts.any(|node| node.takes_work() && is_clear(&node)) {
                suspects.clear();
            }
        }
        nodes.filter(is_clear).chain(suspects.into_iter().rev())
    }

    /// Sends an application back to its queue for another attempt, since its master `did` so.
    /// What it ran stays charged to the nodes and the queue until it has ended.
    fn requeue(&mut self, id: AppId, did: &str) {
        let app = &self.apps[&id];
        let MasterPlace::Container(size) = app.submission.master else { return };
        let (session, reason) = (app.session, "its attempt lost its master");
        tracing::info!("{id} gets another attempt: {did}");
        for worker in app.workers().map(|worker| worker.report.id).collect::<Vec<_>>() {
            self.stop_container(worker, reason);
        }
        if let Some(session) = session {
            // A master whose node is lost may still run.
            self.tell_master(id, RmToMaster::Stop(format!("another attempt replaces it: {did}")));
            self.end_stream(session);
        }
        self.drop_claim(id);
        self.dismiss(id);
        let (granted, now, least) = (self.totals.granted, self.now, self.least_attempt(id));
        let app = self.app_mut(id);
        (app.queued_at, app.counted) = (now, None);
        (app.phase, app.since, app.inherited) = (Phase::Queued(size), granted, false);
        app.attempt = id.attempt(app.attempt.number.saturating_add(1).max(least));
        (app.asks, app.usage, app.progress) =
            (Asks::default(), Amounts::default(), Progress::default());
        (app.precious, app.warned, app.under_warning, app.live_workers) = Default::default();
        // The master goes last, so that the history keeps it however many workers there were.
        let mut containers = take(&mut app.containers);
        while let Some(container) = containers.pop_last() {
            let (ended, mut report) = (container.exit().is_some(), container.report);
            if !ended {
                report.state =
                    ContainerState::Ended(Exit::Stopped(container.stopping.unwrap_or_default()));
            } else if !report.id.is_master() {
                self.tell_node(&report.node, RmToNode::Acknowledge(report.id));
            }
            self.app_mut(id).remember(report);
        }
        self.step.asking.insert(id);
        self.step.unsaved.insert(id);
        self.step.changed.insert(id);
    }
}
