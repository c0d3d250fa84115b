//! Whose turn it is: each queue's policy picks among its children, from the root down.
//!
//! A queue's share is that of hierarchical dominant resource fairness (Bhattacharya et al., 2013).
//! Its raw share would let a child that holds all of one resource starve a sibling that wants
//! another. So the children that can be served are scaled to the least share among them, the rest
//! are added as they are, and the resources that have run out are left out.

use std::mem::take;

use bobbin_protocol::AppId;
use foldhash::HashMap;

use super::app::App;
use super::index::Index;
use super::queues::{Party, QueueId, Queues, ROOT};
use crate::queue::{Amounts, Candidate, QueuePolicy, QueueView};

/// The applications that may be served, beneath their queues.
#[derive(Default)]
pub(super) struct Turns {
    /// Nothing depends on their order.
    levels: HashMap<QueueId, Level>,
    /// Emptied ones, kept for their memory.
    spare: Vec<Level>,
    /// For each resource, how many of the applications want more of it than of any other.
    sought: Amounts,
    /// The most of each resource that any application which cannot be served wants.
    lacked: Amounts,
    /// What the queues' shares were last taken of.
    whole: Amounts,
}

/// One queue's children that may be served. It is never empty.
#[derive(Default)]
struct Level {
    members: Vec<Party>,
    candidates: Vec<Candidate>,
    /// It has some of each resource that they want.
    wanted: Amounts,
    /// What the queue counts as holding.
    holds: Amounts,
    /// The member queues whose candidates are out of date, so that a grant costs only its own path.
    stale: Vec<QueueId>,
}

impl Turns {
    /// Those of the next round, once all have left.
    pub(super) fn afresh(self) -> Self {
        debug_assert!(self.levels.is_empty());
        Self { levels: self.levels, spare: self.spare, ..Self::default() }
    }
    /// Enters an application that waits for `wanted`. The oldest is entered first.
    pub(super) fn enter(&mut self, app: &App, wanted: &Amounts, queues: &Queues, nodes: &Index) {
        self.sought += &chiefly(wanted, nodes);
        let mut newcomer = Some((Party::App(app.account.app), candidate(app, nodes)));
        for id in queues.path(app.account.queue) {
            let level =
                self.levels.entry(id).or_insert_with(|| self.spare.pop().unwrap_or_default());
            level.wanted += wanted;
            let Some((member, candidate)) = newcomer.take() else { continue };
            if level.members.is_empty() {
                // A queue's candidate is filled in when it is refreshed.
                newcomer = Some((Party::Queue(id), candidate.clone()));
            }
            level.members.push(member);
            level.candidates.push(candidate);
        }
        self.touch(app.account.queue, queues);
    }

    /// Notes that an application which is not entered cannot have `wanted`.
    pub(super) fn pass_over(&mut self, wanted: &Amounts) {
        self.lacked = self.lacked.at_least(wanted);
    }

    /// Takes out an application that was entered with `wanted`.
    pub(super) fn leave(
        &mut self,
        app: AppId,
        queue: QueueId,
        wanted: &Amounts,
        queues: &Queues,
        nodes: &Index,
    ) {
        self.sought -= &chiefly(wanted, nodes);
        let mut member = Party::App(app);
        for id in queues.path(queue) {
            let (level, at) = self.find(id, &member);
            level.members.remove(at);
            level.candidates.remove(at);
            if !level.members.is_empty() {
                break;
            }
            self.spare.extend(self.levels.remove(&id).map(Level::emptied));
            member = Party::Queue(id);
        }
        self.touch(queue, queues);
    }

    /// Takes in what an application holds now.
    pub(super) fn update(&mut self, app: &App, queues: &Queues, nodes: &Index) {
        let (level, at) = self.find(app.account.queue, &Party::App(app.account.app));
        let it = &mut level.candidates[at];
        (it.usage, it.share) = (app.usage.clone(), app.usage.dominant_share(&nodes.capacity));
        self.touch(app.account.queue, queues);
    }

    fn touch(&mut self, queue: QueueId, queues: &Queues) {
        for id in queues.path(queue) {
            if let Some(level) = queues[id].parent.and_then(|it| self.levels.get_mut(&it)) {
                level.stale.push(id);
            }
        }
    }

    fn level(&mut self, id: QueueId) -> &mut Level {
        self.levels.get_mut(&id).expect("an entered application has its queues")
    }

    fn find(&mut self, id: QueueId, member: &Party) -> (&mut Level, usize) {
        let level = self.level(id);
        let at = level.members.iter().position(|it| it == member).expect("it was entered");
        (level, at)
    }

    pub(super) fn next(
        &mut self,
        queues: &Queues,
        policies: &mut [Box<dyn QueuePolicy>],
        nodes: &Index,
    ) -> Option<AppId> {
        self.levels.get(&ROOT)?;
        let whole = self.unexhausted(nodes);
        if whole != self.whole {
            self.whole = whole;
            for level in self.levels.values_mut() {
                level.stale = level.queues().map(|(id, _)| id).collect();
            }
        }
        self.refresh(ROOT, queues);
        let mut id = ROOT;
        loop {
            let Level { members, candidates, .. } = &self.levels[&id];
            let view = QueueView::new(&nodes.capacity, candidates);
            let pick = if members.len() > 1 { policies[queues[id].policy].pick(&view) } else { 0 };
            match *members.get(pick).unwrap_or_else(|| &members[view.least_by(|it| it.arrival)]) {
                Party::App(app) => return Some(app),
                Party::Queue(child) | Party::User(child, _) => id = child,
            }
        }
    }

    /// The capacity, less the resources that have run out. A scrap may be left of one, so it has
    /// run out when somebody wants more than that and nobody who can be served is chiefly after it.
    fn unexhausted(&self, nodes: &Index) -> Amounts {
        nodes.capacity.map(|resource, whole| {
            let free = whole.saturating_sub(nodes.used.get(resource));
            let out = self.sought.get(resource) == 0 && free < self.lacked.get(resource).max(1);
            if out { 0 } else { whole }
        })
    }

    /// Brings the candidates of a level's member queues up to date.
    fn refresh(&mut self, id: QueueId, queues: &Queues) {
        let mut stale = take(&mut self.level(id).stale);
        stale.sort_unstable();
        stale.dedup();
        for child in stale.drain(..) {
            if !self.levels.contains_key(&child) {
                continue;
            }
            self.refresh(child, queues);
            let (holds, queue) = (self.holds(child, queues), &queues[child]);
            let [Some(level), Some(beneath)] = self.levels.get_disjoint_mut([&id, &child]) else {
                unreachable!("an entered application has its queues")
            };
            let oldest = beneath.candidates.iter().min_by_key(|it| it.arrival);
            let (oldest, it) = (oldest.expect("no level is empty"), level.candidate(child));
            if it.arrival != oldest.arrival {
                (it.arrival, it.user) = (oldest.arrival, oldest.user.clone());
            }
            (it.priority, it.weight) = (queue.settings.priority, queue.settings.weight);
            it.usage = queue.tally.usage.clone();
            it.guarantee = queue.guarantee.only(&beneath.wanted);
            it.share = holds.dominant_share(&self.whole);
            beneath.holds = holds;
        }
        self.level(id).stale = stale;
    }

    /// What a queue holds, with its member queues scaled to the least share among them.
    fn holds(&self, id: QueueId, queues: &Queues) -> Amounts {
        let level = &self.levels[&id];
        let Some(least) = level.queues().map(|(_, it)| it.weighted_share()).min() else {
            return queues[id].tally.usage.clone();
        };
        level.queues().fold(queues[id].tally.usage.clone(), |all, (child, it)| {
            let share = it.weighted_share();
            let scale = if share == 0 { 1.0 } else { least as f64 / share as f64 };
            let scaled =
                self.levels[&child].holds.map(|_, held| (held as f64 * scale + 0.5) as u64);
            all.minus(&it.usage).plus(&scaled)
        })
    }
}

impl Level {
    fn emptied(self) -> Self {
        let Self { members, candidates, mut stale, .. } = self;
        stale.clear();
        Self { members, candidates, stale, ..Self::default() }
    }
    fn candidate(&mut self, queue: QueueId) -> &mut Candidate {
        let at = self.members.iter().position(|it| matches!(it, &Party::Queue(id) if id == queue));
        &mut self.candidates[at.expect("it was entered")]
    }

    fn queues(&self) -> impl Iterator<Item = (QueueId, &Candidate)> {
        self.members.iter().zip(&self.candidates).filter_map(|(member, candidate)| match member {
            Party::Queue(id) => Some((*id, candidate)),
            Party::App(_) | Party::User(..) => None,
        })
    }
}

/// One of the resource that `wanted` takes the largest part of.
fn chiefly(wanted: &Amounts, nodes: &Index) -> Amounts {
    wanted.dominant(&nodes.capacity).map(|(resource, _)| (resource, 1)).into_iter().collect()
}

fn candidate(app: &App, nodes: &Index) -> Candidate {
    Candidate::new(app.arrival, app.user.clone(), app.priority)
        .holding(app.usage.clone(), &nodes.capacity)
}
