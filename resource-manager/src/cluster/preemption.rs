//! Preempting: warn, wait, kill.

use std::collections::BTreeSet;
use std::time::Duration;

use bobbin_protocol::messages::RmToMaster;
use bobbin_protocol::{AppId, ContainerId, NodeName};

use super::Cluster;
use super::app::Doom;
use super::claims::Kind;
use super::forecast::{Change, ChangeKind, Forecast};
use super::planner::Planner;
use super::timers::{Timer, millis};
use super::victims::evictions;
use crate::config::Preemption;
use crate::limits::{PLAN_WORK, PROMISE, REFUND};
use crate::queue::Amounts;

/// How the reason for a preemption begins. A node gives it back, also to a restarted RM.
pub(super) const PREEMPTED: &str = "it was preempted for";

impl Cluster {
    /// Holds a plan's seats, and warns its victims that they have `wait` left.
    pub(super) fn promise(&mut self, id: AppId, plan: &[Change], wait: Duration) {
        let unasked = self.apps[&id].waiting_master().is_some();
        self.open_claim(id, Kind::Promise { unasked }, wait);
        let due = self.awake.saturating_add(millis(wait));
        for Change { kind, node, size, .. } in plan {
            match *kind {
                ChangeKind::Seat(_) => self.add_seat(id, node, size),
                ChangeKind::Eviction(victim) => {
                    let container = self.container_mut(victim).expect("a victim is on the books");
                    container.doom = Some(Doom { due, refund: Amounts::default() });
                    self.app_mut(victim.app()).warned.insert(victim.number);
                    self.leaving.insert(victim, node.clone());
                    self.step.warned.insert(victim.app());
                }
                ChangeKind::Refund(victim) => {
                    if let Some(doom) = self.container_mut(victim).and_then(|it| it.doom.as_mut()) {
                        doom.refund = size.clone();
                    }
                }
            }
        }
        self.claims.get_mut(id).expect("it was just opened").victims = evictions(plan).collect();
        if evictions(plan).next().is_none() {
            self.start_timer(Timer::Claim(id), PROMISE);
        }
    }

    /// A warning has run out, or room has been held for long enough.
    pub(super) fn claim_due(&mut self, id: AppId) {
        let Some(claim) = self.claims.get(id) else { return };
        if let Some(reservation) = claim.reservation() {
            return self.lapse(id, reservation.number);
        }
        if claim.victims.is_empty() {
            return self.drop_claim(id);
        }
        let stays =
            |victim: &ContainerId| self.container(*victim).is_some_and(|it| it.is_staying());
        if claim.victims.iter().any(stays) {
            // Much may have changed since the warning, so only what is still needed and just is done.
            let (app, mut budget) = (&self.apps[&id], PLAN_WORK);
            let barred = self.bar(app, app.waiting_master()).is_some();
            if barred || self.config.preemption == Preemption::Off {
                return self.drop_claim(id);
            }
            let mut forecast = Forecast::new(self, Some(id));
            let mut plan = Planner::plan(&mut forecast, app, Some(&claim.victims), &mut budget);
            // A gang or an application that has grown since is warned afresh.
            if !evictions(&plan).all(|victim| claim.victims.contains(&victim)) {
                plan.clear();
            }
            self.promise(id, &plan, Duration::ZERO);
            self.kill_for(id, &evictions(&plan).collect());
        }
        if let Some(claim) = self.claims.get_mut(id) {
            claim.victims.clear();
            self.start_timer(Timer::Claim(id), PROMISE);
        }
    }

    fn kill_for(&mut self, id: AppId, victims: &BTreeSet<ContainerId>) {
        let reason = format!("{PREEMPTED} {id} of queue {}", self.apps[&id].submission.queue);
        for &victim in victims {
            tracing::info!("{victim} is preempted for {id}");
            self.count(victim.app(), |totals| totals.preempted += 1);
            self.stop_container(victim, &reason);
        }
    }

    /// Withdraws a warning, unless the container is already on its way out.
    pub(super) fn spare(&mut self, id: ContainerId) {
        let Some(container) = self.container_mut(id).filter(|it| it.is_staying()) else { return };
        container.doom = None;
        let app = self.app_mut(id.app());
        app.warned.remove(&id.number);
        if !app.is_ending() {
            self.leaving.remove(&id);
            self.step.warned.insert(id.app());
        }
    }

    /// Holds what is left of a preempted container's room while its master asks again.
    pub(super) fn refund(&mut self, id: AppId, node: &NodeName, size: &Amounts) {
        if size.is_empty() || self.apps[&id].is_ending() || self.nodes.get(node).is_none() {
            return;
        }
        if self.claims.promise(id).is_none() {
            self.open_claim(id, Kind::Promise { unasked: true }, REFUND);
        }
        self.add_seat(id, node, size);
    }

    /// Tells a master which of its containers are warned now.
    pub(super) fn warn(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id) else { return };
        let warned = app.warned.iter().filter_map(|number| app.containers.get(number));
        let (containers, dues): (Vec<_>, Vec<_>) =
            warned.filter_map(|it| Some((it.report.id.number, it.doom.as_ref()?.due))).unzip();
        let due = dues.into_iter().min().unwrap_or(0);
        let wait = Duration::from_millis(due.saturating_sub(self.awake));
        if !containers.is_empty() || app.under_warning {
            self.app_mut(id).under_warning = !containers.is_empty();
            self.tell_master(id, RmToMaster::Preempting { containers, wait });
        }
    }
}
