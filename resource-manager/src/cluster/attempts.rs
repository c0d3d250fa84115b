//! Starting an application again, after the cluster has taken its master's room.

use std::mem::take;

use bobbin_protocol::AppId;
use bobbin_protocol::messages::{ContainerState, Exit, MasterPlace, Progress, RmToNode};

use super::Cluster;
use super::app::{Container, Phase};
use super::asks::Asks;
use super::preemption::PREEMPTED;
use crate::queue::Amounts;

/// Whether a master that ended so is owed another attempt. One that was being preempted may have
/// failed for the loss of its workers, but if it succeeded in time its work must not be repeated.
pub(super) fn was_preempted(master: &Container, exit: &Exit) -> bool {
    match exit {
        Exit::Code { code: 0, .. } => false,
        Exit::Stopped(why) if why.starts_with(PREEMPTED) => true,
        _ => master.stopping.is_some(),
    }
}

impl Cluster {
    /// Sends an application whose master was preempted back to its queue, for another attempt.
    /// What it ran stays charged to the nodes and the queue until it has ended.
    pub(super) fn requeue(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let MasterPlace::Container(size) = app.submission.master else { return };
        let (session, reason) = (app.session, "its master was preempted");
        for worker in app.workers().map(|worker| worker.report.id).collect::<Vec<_>>() {
            self.stop_container(worker, reason);
        }
        if let Some(session) = session {
            self.end_stream(session);
        }
        self.drop_claim(id);
        self.dismiss(id);
        let granted = self.totals.granted;
        let app = self.app_mut(id);
        (app.phase, app.since, app.inherited) = (Phase::Queued(size), granted, false);
        app.attempt = id.attempt(app.attempt.number.saturating_add(1));
        (app.asks, app.usage, app.progress) =
            (Asks::default(), Amounts::default(), Progress::default());
        (app.precious, app.warned, app.under_warning) = Default::default();
        for container in take(&mut app.containers).into_values() {
            let (ended, mut report) = (container.exit().is_some(), container.report);
            if ended {
                self.tell_node(&report.node, RmToNode::Acknowledge(report.id));
            } else {
                report.state =
                    ContainerState::Ended(Exit::Stopped(container.stopping.unwrap_or_default()));
            }
            self.app_mut(id).remember(report);
        }
        self.step.asking.insert(id);
        self.step.unsaved.insert(id);
        self.step.changed.insert(id);
    }
}
