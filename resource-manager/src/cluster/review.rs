//! Reviewing those who wait, to preempt and to reserve for them.
//!
//! It is the costly part of scheduling, so it runs at most once in an interval and does bounded
//! work, and rests in proportion to that. A round over all who wait may take several reviews.

use bobbin_protocol::AppId;

use super::Cluster;
use super::admission::Bar;
use super::forecast::Forecast;
use super::planner::Planner;
use super::queues::Party;
use super::timers::Timer;
use super::turns::Turns;
use super::victims::evictions;
use crate::config::Preemption;
use crate::limits::{NODES_SEARCHED, PLAN_WORK, PLANS_WORK, REVIEW_INTERVAL, REVIEW_WORK};

impl Cluster {
    pub(super) fn review(&mut self) {
        let due = self.unreviewed || !self.reviewed.is_empty() || self.may_have_overlooked();
        if !due || self.waiting.is_empty() || self.timers.is_set(&Timer::Review) {
            return;
        }
        self.start_timer(Timer::Review, REVIEW_INTERVAL);
        if self.reviewed.is_empty() {
            self.unreviewed = false;
            self.step.unexplained.extend(self.waiting.iter().copied());
        }
        if self.recovering {
            return;
        }
        self.drop_vain_reservations();
        self.look_again();
        let most = REVIEW_WORK.div_ceil(self.apps.len() + NODES_SEARCHED);
        let mut claimants = self.claimants(most + 1);
        let all = claimants.len();
        claimants.truncate(most);
        if self.config.preemption != Preemption::Off {
            let planned = self.preempt_for(&claimants);
            claimants.truncate(planned);
        }
        if claimants.len() < all {
            self.reviewed.extend(&claimants);
        } else {
            self.reviewed.clear();
        }
        claimants.sort_by_cached_key(|id| self.apps[id].waiting_since());
        for id in claimants {
            if self.claims.get(id).is_none() {
                self.reserve(id);
            }
        }
    }

    /// The first of those who wait for room, have been promised none and have yet to have their
    /// turn in this round, in the order of the policies.
    fn claimants(&mut self, most: usize) -> Vec<AppId> {
        let (mut turns, nodes) = (Turns::default(), self.nodes.index());
        for app in self.waiting.difference(&self.reviewed).map(|id| &self.apps[id]) {
            let bar = self.bar(app, app.waiting_master());
            let lacks_room = matches!(bar, None | Some(Bar::MasterShare | Bar::Crowding(_)));
            if lacks_room && self.claims.promise(app.account.app).is_none() {
                turns.enter(app, &app.next_wanted(), &self.queues, nodes);
            }
        }
        let next = || {
            let app = &self.apps[&turns.next(&self.queues, &mut self.policies, nodes)?];
            turns.leave(
                app.account.app,
                app.account.queue,
                &app.next_wanted(),
                &self.queues,
                nodes,
            );
            Some(app.account.app)
        };
        std::iter::from_fn(next).take(most).collect()
    }

    /// Warns on behalf of as many of `claimants` as there is time for, and says how many that is.
    fn preempt_for(&mut self, claimants: &[AppId]) -> usize {
        if claimants.is_empty() {
            return 0;
        }
        let (mut forecast, mut work) = (Forecast::new(self, None), 0);
        let plans = claimants.iter().map_while(|id| {
            let mut budget = (work < PLANS_WORK).then_some(PLAN_WORK)?;
            let app = &self.apps[id];
            if self.bar(app, app.waiting_master()).is_some() || !self.contests.may_take(*id) {
                return Some(Vec::new());
            }
            let plan = Planner::plan(&mut forecast, app, None, &mut budget);
            work += PLAN_WORK - budget + std::mem::take(&mut forecast.looked_at);
            Some(plan)
        });
        let plans: Vec<_> = plans.collect();
        let intervals = (work.min(PLAN_WORK) as f64 / PLANS_WORK as f64).max(1.0);
        self.start_timer(Timer::Review, REVIEW_INTERVAL.mul_f64(intervals));
        for (&id, plan) in claimants.iter().zip(&plans) {
            if evictions(plan).next().is_some() || !plan.is_empty() && self.is_owed_entry(id) {
                self.contests.took(id);
                self.promise(id, plan, self.config.preemption_wait);
            }
        }
        plans.len()
    }

    /// Whether a master is due its place even in room that is kept for others' workers.
    fn is_owed_entry(&self, id: AppId) -> bool {
        let app = &self.apps[&id];
        let mut queues = self.queues.path(app.account.queue).map(Party::Queue);
        let short = |queue| self.is_short(&queue, &self.usage(&queue), &app.all_wanted());
        app.waiting_master().is_some() && queues.any(short)
    }
}
