//! The DAG scheduler behind its lock. Whichever thread has an event carries out its effects.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use bobbin_history::{Figures, Journal, Tally};
use bobbin_protocol::messages::{Activity, Progress};
use tokio::sync::{Notify, oneshot, watch};

use super::staffing::Staffing;
use crate::dag::{Dag, Effect, Fault};
use crate::ids::{ExecutorId, JobId};
use crate::sync::lock;
use crate::wire::ToExecutor;
use crate::{Error, JobOutput};

pub(super) struct Hub {
    started: Instant,
    state: Mutex<State>,
    /// Signalled when the executors have settled, or none will come.
    staffed: Condvar,
    /// Signalled when the fleet should grow, or let a drained executor go.
    misstaffed: Notify,
    /// Signalled when an executor has spoken.
    pub(super) news: Arc<Notify>,
    /// When the task scheduler wants to be asked again.
    alarm: watch::Sender<Option<Duration>>,
}

pub(super) struct State {
    pub(super) dag: Dag,
    /// Each takes an executor's messages, without blocking.
    pub(super) links: BTreeMap<ExecutorId, Box<dyn Fn(ToExecutor) + Send>>,
    pub(super) waiters: BTreeMap<JobId, Waiter>,
    pub(super) staffing: Staffing,
    tally: Tally,
    /// A local run has none.
    journal: Option<Journal>,
}

/// Takes a job's answer. The second half is dropped after that, for a caller at the helm.
pub(super) type Waiter = (mpsc::SyncSender<Result<JobOutput, Error>>, oneshot::Sender<()>);

impl State {
    /// Has an executor's work done elsewhere.
    pub(super) fn lose(&mut self, executor: ExecutorId, reason: &str, fault: Fault) {
        self.links.remove(&executor);
        // Executors leave by themselves when the driver has ended.
        if self.dag.closed().is_none() {
            self.dag.lose_executor(executor, reason, fault);
        }
    }
}

impl Hub {
    pub(super) fn new(dag: Dag, news: Arc<Notify>) -> Self {
        let state = State {
            dag,
            links: BTreeMap::new(),
            waiters: BTreeMap::new(),
            staffing: Staffing::new(),
            tally: Tally::default(),
            journal: None,
        };
        let (staffed, misstaffed, alarm) = Default::default();
        Self { started: Instant::now(), state: Mutex::new(state), staffed, misstaffed, news, alarm }
    }

    pub(super) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Makes a change, and does all that follows from it.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let now = self.now();
        state.dag.set_time(now);
        let value = change(&mut state);
        let (mut answers, mut warnings) = (Vec::new(), Vec::new());
        let State { dag, links, waiters, staffing, tally, journal } = &mut *state;
        for effect in dag.settle(now) {
            match effect {
                Effect::Send(to, message) => links.get(&to).map_or((), |link| link(message)),
                Effect::Finish(job, answer) => {
                    answers.extend(waiters.remove(&job).zip(Some(answer)))
                }
                Effect::Publish(event) => {
                    tally.record(now, &event);
                    journal.iter_mut().for_each(|journal| journal.record(now, &event));
                }
                Effect::Warn(warning) => warnings.push(warning),
                Effect::WakeAt(time) => {
                    self.alarm.send_if_modified(|at| at.replace(time) != Some(time));
                }
            }
        }
        let short = staffing.note_demand(dag.demand()) && dag.closed().is_none();
        if short || dag.has_unwanted() {
            self.misstaffed.notify_one();
        }
        if staffing.is_awaited() {
            self.staffed.notify_all();
        }
        drop(state);
        warnings.iter().for_each(|warning| warn(warning));
        answers.into_iter().for_each(|(waiter, answer)| drop(waiter.0.send(answer)));
        value
    }

    /// Wakes the task scheduler whenever it has asked to be. It never returns.
    pub(super) async fn keep_time(&self) {
        let mut alarm = self.alarm.subscribe();
        loop {
            let at = alarm.borrow_and_update().and_then(|at| self.started.checked_add(at));
            tokio::select! {
                _ = alarm.changed() => {}
                () = tokio::time::sleep_until(at.unwrap_or(self.started).into()), if at.is_some() => {
                    self.alarm.send_replace(None);
                    self.change(|_| ());
                }
            }
        }
    }

    pub(super) async fn misstaffed(&self) {
        self.misstaffed.notified().await;
    }

    pub(super) fn wait_for_executors(&self, slots: usize) -> Result<usize, Error> {
        self.change(|state| state.staffing.begin_wait(slots));
        let waits = |state: &mut State| {
            state.dag.closed().is_none()
                && !(state.staffing.has_met(slots) && state.dag.slots() > 0)
        };
        let state = self.staffed.wait_while(lock(&self.state), waits);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        state.staffing.end_wait(slots);
        state.dag.closed().cloned().map_or(Ok(state.dag.slots()), Err)
    }

    /// The journal's next bytes. It is kept from the first call on.
    pub(super) fn journal(&self) -> Vec<u8> {
        lock(&self.state).journal.get_or_insert_default().take(self.now())
    }

    /// How many events there have been and what they come to, unless that many are `known`.
    pub(super) fn figures_unless(&self, known: Option<u64>) -> Option<(u64, Figures)> {
        let tally = &lock(&self.state).tally;
        (known != Some(tally.events())).then(|| (tally.events(), tally.figures()))
    }

    /// What the RM shows of the application.
    pub(super) fn progress(&self) -> Progress {
        let (state, now) = (lock(&self.state), self.now());
        let activities = state.tally.running().iter().map(|(&id, stage)| Activity {
            id: id.into(),
            label: format!("stage {id}: {}", stage.name),
            done: stage.done.into(),
            running: stage.running.into(),
            total: stage.tasks.into(),
            elapsed: now.saturating_sub(stage.started),
        });
        let counters = state.tally.counters().map(|(name, count)| (name.to_owned(), count));
        Progress { activities: activities.collect(), counters: counters.collect() }
    }
}

pub(super) fn warn(warning: &str) {
    // A closed stderr is no reason to fail a job.
    let _ = std::io::stderr().write_all(format!("warning: {warning}\n").as_bytes());
}
