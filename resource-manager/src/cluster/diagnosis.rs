//! One sentence on why an application waits.

use std::collections::BTreeMap;

use bobbin_protocol::{AppId, ContainerId};

use super::Cluster;
use super::admission::Bar;
use super::app::App;
use super::fit::{Lot, Need, pack, total};
use super::queues::Party;
use super::sizes::{describe, describe_one};
use super::timers::Timer;
use crate::queue::{Amounts, Resource};

impl Cluster {
    /// Tells an application's watchers why it is stuck. One that has a worker is getting on, however
    /// many more it would like, so only its status says what it waits for.
    pub(super) fn explain(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id) else { return };
        let stuck = app.live_workers == 0;
        if !stuck && app.diagnostics.is_empty() {
            return;
        }
        let why = if stuck { self.diagnosis(app) } else { String::new() };
        if why != app.diagnostics {
            self.app_mut(id).diagnostics = why;
            self.step.changed.insert(id);
        }
    }

    pub(super) fn diagnosis(&self, app: &App) -> String {
        self.why_waiting(app).map(|why| format!("waiting {why}")).unwrap_or_default()
    }

    fn why_waiting(&self, app: &App) -> Option<String> {
        if !app.is_waiting() {
            return None;
        }
        if self.nodes.len() == 0 {
            return Some("for a node to join".to_owned());
        }
        let Some(size) = app.waiting_master() else {
            let request = app.asks.iter().next()?;
            let lots = request.lots();
            let what = match request.gang {
                Some(_) => format!("a gang of {}", request.numbers().count()),
                None => "a container".to_owned(),
            };
            let why = self.why_no_node(app, &lots).or_else(|| self.why_barred(app));
            return why.or_else(|| Some(self.why_no_room(app, request.head(), &lots, &what)));
        };
        let doubted = self.timers.is_set(&Timer::Feasibility(app.account.app));
        if doubted && self.why_impossible(&app.submission).is_some() {
            return Some("for a larger node to join".to_owned());
        }
        let master = [Lot { need: Need::plain(size), count: 1 }];
        let need = &master[0].need;
        let why = self.why_no_node(app, &app.crew.lots).or_else(|| self.why_no_node(app, &master));
        why.or_else(|| self.why_barred(app)).or_else(|| {
            let has_room = self.with_room_for_master(app, need).next().is_some()
                && self.allowance(app, ContainerId::MASTER, &need.least) == need.least;
            Some(if !self.could_run_alone(app, need) {
                "for another node to join: its master and its workers do not fit together"
                    .to_owned()
            } else if has_room && self.claims.promise(app.account.app).is_none() {
                "for another application to end: one more master would leave no room for workers"
                    .to_owned()
            } else {
                self.why_no_room(app, ContainerId::MASTER, &master, "its master")
            })
        })
    }

    /// Why `lots` would not fit even in an empty cluster.
    fn why_no_node(&self, app: &App, lots: &[Lot]) -> Option<String> {
        let queue = &app.submission.queue;
        let hosts = |at: usize, _| self.hosts_when_empty(&lots[at].need, queue);
        if pack(lots, hosts, |node| node.offers.clone()).is_some() {
            return None;
        }
        let Some(Lot { need, .. }) =
            lots.iter().find(|it| self.hosts_when_empty(&it.need, queue).next().is_none())
        else {
            let count: usize = lots.iter().map(|lot| lot.count).sum();
            return Some(format!(
                "for more nodes: those that suit cannot hold {count} of its containers at once"
            ));
        };
        let labels = need.needs.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let labels = labels.collect::<Vec<_>>().join(" and ");
        let mut labelled = self.nodes.labelled(need).peekable();
        if labelled.peek().is_none() && !labels.is_empty() {
            return Some(format!("for a node with the label {labels}: there is none"));
        }
        let with = if labels.is_empty() { labels } else { format!("the label {labels} and ") };
        let large = labelled.filter(|node| need.least.fits_in(&node.offers));
        // One that is out of service will sooner be of use than one that is kept for others.
        let Some(large) = large.min_by_key(|node| node.is_in_service()) else {
            return Some(format!("for a node with {with}{}: there is none", describe(&need.least)));
        };
        if need.avoid.contains(&large.info.name) {
            return Some(format!(
                "for a node that it may use: its master avoids {}",
                large.info.name
            ));
        }
        if !large.is_in_service() {
            let (name, trouble) = (&large.info.name, large.trouble.as_ref());
            let state =
                trouble.map_or("being drained".to_owned(), |why| format!("unavailable: {why}"));
            return Some(format!("for a node that it may use: node {name} is {state}"));
        }
        let kept_for = match large.info.suits(&need.needs) {
            true => format!("queue {}", large.info.only_queues.join(" and ")),
            false => format!("containers that use {}", large.info.only_for.join(" or ")),
        };
        Some(format!("for a node that it may use: node {} is kept for {kept_for}", large.info.name))
    }

    fn why_barred(&self, app: &App) -> Option<String> {
        Some(match self.bar(app, app.waiting_master())? {
            Bar::Recovery => "for the nodes to report to the restarted resource manager".to_owned(),
            Bar::Leftovers => "for its last attempt to end".to_owned(),
            Bar::Running(party, most) => {
                format!(
                    "for another application to end: {} may run {most} at once",
                    self.name(&party)
                )
            }
            Bar::MasterShare => {
                let queue = &self.queues[app.account.queue];
                format!(
                    "for another application to end: masters may take {:.0}% of queue {}",
                    queue.master_share * 100.0,
                    queue.name
                )
            }
            Bar::Crowding(party) => format!(
                "for room under the cap of {}: one more master would leave none for workers",
                self.name(&party)
            ),
            Bar::Behind(other) => format!("behind {}, which is next to start", self.whose(other)),
        })
    }

    fn why_no_room(&self, app: &App, number: u32, lots: &[Lot], what: &str) -> String {
        let wanted = total(lots);
        if self.claims.promise(app.account.app).is_some_and(|claim| !claim.victims.is_empty()) {
            return format!("for other containers to be preempted, to make room for {what}");
        }
        for (party, cap) in self.queues.caps(&app.account) {
            if let Some((resource, most)) =
                cap.passed(&wanted, &self.committed(&party, app, number))
            {
                let (whose, most) = (self.name(&party), describe_one(resource, most));
                return format!("for room under the cap of {whose}: {what} would pass its {most}");
            }
        }
        let need = &lots[0].need;
        let hosts = self.hosts_when_empty(need, &app.submission.queue);
        let mut hosts = hosts.filter(|node| self.may_use(app, need, node)).peekable();
        if hosts.peek().is_none() {
            let why = if need.spread.is_some() { "has one already" } else { "is out of touch" };
            return format!("for a node for {what}: each that suits {why}");
        }
        let behind = hosts.find_map(|node| {
            let mut held = self.held_against(app, number, node).map(|(id, _)| id);
            if let Some(other) = held.find(|&other| other != app.account.app) {
                return Some(format!(", behind {}, for which room is held", self.whose(other)));
            }
            let mut holders = BTreeMap::<AppId, Amounts>::new();
            for (id, charge) in node.containers.iter().filter(|(id, _)| id.app() != app.account.app)
            {
                *holders.entry(id.app()).or_default() += &charge.size.only(&wanted);
            }
            let largest = holders.into_iter().max_by_key(|(_, it)| it.dominant_share(&node.offers));
            largest.map(|(other, _)| format!(", behind {}", self.whose(other)))
        });
        format!("for {} to be free for {what}{}", describe(&wanted), behind.unwrap_or_default())
    }

    /// Why a submission could never run under its caps.
    pub(super) fn why_over_cap(
        &self,
        party: &Party,
        limit: (Resource<'_>, u64),
        need: u64,
    ) -> String {
        format!(
            "it needs {} at once, and the cap of {} is {}: ask for less, or use another --queue",
            describe_one(limit.0, need),
            self.name(party),
            describe_one(limit.0, limit.1)
        )
    }

    fn name(&self, party: &Party) -> String {
        match party {
            Party::App(id) => id.to_string(),
            Party::Queue(id) => format!("queue {}", self.queues[*id].name),
            Party::User(id, user) => format!("{user} in queue {}", self.queues[*id].name),
        }
    }

    fn whose(&self, id: AppId) -> String {
        match self.apps.get(&id) {
            Some(app) => format!("{id} ({}, queue {})", app.user, app.submission.queue),
            None => id.to_string(),
        }
    }
}
