//! Independent copies of one command, as many at once as there is room for.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::Range;

use super::policy::{Failure, Fate, Member, Orders, Policy, Stop};
use crate::limits::RANKS_LISTED;

pub(super) struct Waves {
    count: u32,
    retries: u32,
    fail_fast: bool,
    /// How many wait for room at once.
    window: usize,
    /// The ranks that have yet to be asked for.
    fresh: Range<u32>,
    succeeded: u32,
    failed: BTreeSet<u32>,
    first_failure: Option<Failure>,
    /// Whether nothing more is to start.
    closed: bool,
    orders: Orders,
}

impl Waves {
    pub(super) fn new(count: u32, retries: u32, fail_fast: bool, window: usize) -> Self {
        let (succeeded, failed, first_failure, closed, orders) = Default::default();
        let fresh = 0..count;
        Self {
            count,
            retries,
            fail_fast,
            window,
            fresh,
            succeeded,
            failed,
            first_failure,
            closed,
            orders,
        }
    }

    fn fail(&mut self, rank: u32, failure: Failure) {
        // If one cannot even start, then neither can the thousands behind it.
        if self.fail_fast || !failure.started {
            self.closed = true;
            self.orders.stop = Some(if self.fail_fast { Stop::All } else { Stop::Waiting });
        }
        self.orders.notes.push(failure.sentence.clone());
        self.failed.insert(rank);
        self.first_failure.get_or_insert(failure);
    }

    fn summary(&self, mut failure: Failure) -> Failure {
        let (count, failed) = (self.count, self.failed.len());
        if failed > 1 {
            let listed: Vec<_> =
                self.failed.iter().take(RANKS_LISTED).map(u32::to_string).collect();
            let more = if failed > listed.len() { " and more" } else { "" };
            let ranks = listed.join(", ");
            failure.sentence += &format!("; {failed} of {count} ranks failed: {ranks}{more}");
        }
        let unfinished = count - self.succeeded - failed as u32;
        if unfinished > 0 {
            failure.sentence += &format!("; {unfinished} of {count} ranks were called off");
        }
        failure
    }
}

impl Policy for Waves {
    fn ended(&mut self, mut member: Member, fate: Fate) {
        let (failure, blameless) = match fate {
            Fate::Succeeded => return self.succeeded += 1,
            Fate::Released => return,
            Fate::Interrupted(_) if self.closed => return,
            Fate::Interrupted(failure) => (failure, true),
            Fate::Failed(failure) => (failure, false),
        };
        match member.record.another_run("it", &failure, blameless, self.retries) {
            Some(note) if !self.closed => {
                self.orders.notes.push(note);
                self.orders.start.push(member);
            }
            _ => self.fail(member.rank, failure),
        }
    }

    fn decide(&mut self, waiting: usize, live: usize) -> Orders {
        let mut orders = take(&mut self.orders);
        if self.closed {
            orders.start.clear();
        } else if waiting <= self.window / 2 {
            let ranks = self.fresh.by_ref().take(self.window - waiting);
            orders.start.extend(ranks.map(|rank| Member { rank, ..Member::default() }));
        }
        if live == 0 && orders.start.is_empty() {
            let failure = self.first_failure.take();
            // The closing error says it.
            orders.notes.retain(|note| failure.as_ref().is_none_or(|it| it.sentence != *note));
            orders.verdict = Some(failure.map_or(Ok(()), |failure| Err(self.summary(failure))));
        }
        orders
    }
}
