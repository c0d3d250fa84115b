//! Containers that start together, and start again together.

use std::mem::take;

use super::policy::{Failure, Fate, Member, Orders, Policy, Record, Stop};

pub(super) struct Gang {
    /// Each role's count, and whether the application waits for it.
    roles: Vec<(u32, bool)>,
    retries: u32,
    record: Record,
    /// Nothing before the first.
    round: Option<Round>,
}

/// One run of the whole gang.
#[derive(Default)]
struct Round {
    /// How many awaited members have yet to succeed.
    awaited: u32,
    failure: Option<Failure>,
    interruption: Option<Failure>,
    stopping: bool,
    notes: Vec<String>,
}

impl Gang {
    pub(super) fn new(roles: Vec<(u32, bool)>, retries: u32) -> Self {
        Self { roles, retries, record: Record::default(), round: None }
    }

    fn begin(&mut self) -> Vec<Member> {
        let awaited =
            self.roles.iter().filter(|(_, awaited)| *awaited).map(|(count, _)| count).sum();
        self.round = Some(Round { awaited, ..Round::default() });
        let ranks = self.roles.iter().enumerate();
        let ranks = ranks.flat_map(|(role, &(count, _))| (0..count).map(move |rank| (role, rank)));
        ranks.map(|(role, rank)| Member { role, rank, record: self.record.clone() }).collect()
    }
}

impl Policy for Gang {
    fn ended(&mut self, member: Member, fate: Fate) {
        let Some(round) = &mut self.round else { return };
        match fate {
            // Once the work is done, how the rest take their leave is no matter.
            _ if round.awaited == 0 => {}
            Fate::Succeeded => round.awaited -= u32::from(self.roles[member.role].1),
            Fate::Released => {}
            Fate::Interrupted(cause) => drop(round.interruption.get_or_insert(cause)),
            // The first to be heard of is not always the cause of the others.
            Fate::Failed(failure) if round.failure.is_some() => round.notes.push(failure.sentence),
            Fate::Failed(failure) => round.failure = Some(failure),
        }
    }

    fn decide(&mut self, _waiting: usize, live: usize) -> Orders {
        let Some(round) = &mut self.round else {
            return Orders { start: self.begin(), ..Orders::default() };
        };
        let mut orders = Orders { notes: take(&mut round.notes), ..Orders::default() };
        let over = round.awaited == 0 || round.failure.is_some() || round.interruption.is_some();
        if live > 0 {
            if over && !round.stopping {
                (round.stopping, orders.stop) = (true, Some(Stop::All));
            }
            return orders;
        }
        // A member may die of a lost peer long before the cluster knows that the peer is lost. So
        // the round is judged only now that all have ended.
        let blameless = round.interruption.is_some();
        let interruption = round.interruption.take().filter(|_| round.awaited > 0);
        let Some(cause) = interruption.or(round.failure.take()) else {
            return Orders { verdict: Some(Ok(())), ..orders };
        };
        match self.record.another_run("the gang", &cause, blameless, self.retries) {
            Some(note) => {
                orders.notes.push(note);
                orders.start = self.begin();
            }
            None => orders.verdict = Some(Err(cause)),
        }
        orders
    }
}
