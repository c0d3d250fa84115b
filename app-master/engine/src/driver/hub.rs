//! The DAG scheduler behind its lock. Whichever thread has an event carries out its effects.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use bobbin_history::Tally;
use bobbin_protocol::messages::{Activity, Progress};
use bobbin_scheduler_plugins::task::TaskScheduler;
use tokio::sync::watch;

use crate::dag::{Dag, Effect};
use crate::ids::{ExecutorId, JobId};
use crate::sync::lock;
use crate::wire::ToExecutor;
use crate::{Error, JobOutput};

pub(super) struct Hub {
    started: Instant,
    state: Mutex<State>,
    /// Signalled when the executors have settled, or none will come.
    staffed: Condvar,
    /// When the task scheduler wants to be asked again.
    alarm: watch::Sender<Option<Duration>>,
}

pub(super) struct State {
    pub(super) dag: Dag,
    /// Each takes an executor's messages, without blocking.
    pub(super) links: BTreeMap<ExecutorId, Box<dyn Fn(ToExecutor) + Send>>,
    pub(super) waiters: BTreeMap<JobId, mpsc::SyncSender<Result<JobOutput, Error>>>,
    /// Whether every executor that the cluster has granted has registered.
    pub(super) settled: bool,
    awaiting_executors: usize,
    tally: Tally,
}

impl Hub {
    pub(super) fn new(scheduler: Box<dyn TaskScheduler>, result_limit: u64) -> Self {
        let state = State {
            dag: Dag::new(scheduler, result_limit),
            links: BTreeMap::new(),
            waiters: BTreeMap::new(),
            settled: false,
            awaiting_executors: 0,
            tally: Tally::default(),
        };
        let (staffed, alarm) = Default::default();
        Self { started: Instant::now(), state: Mutex::new(state), staffed, alarm }
    }

    pub(super) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Makes a change, and does all that follows from it.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let (value, now) = (change(&mut state), self.now());
        let (mut answers, mut warnings) = (Vec::new(), Vec::new());
        let State { dag, links, waiters, tally, .. } = &mut *state;
        for effect in dag.settle(now) {
            match effect {
                Effect::Send(to, message) => links.get(&to).map_or((), |link| link(message)),
                Effect::Finish(job, answer) => {
                    answers.extend(waiters.remove(&job).zip(Some(answer)))
                }
                Effect::Publish(event) => tally.record(now, &event),
                Effect::Warn(warning) => warnings.push(warning),
                Effect::WakeAt(time) => {
                    self.alarm.send_if_modified(|at| at.replace(time) != Some(time));
                }
            }
        }
        if state.awaiting_executors > 0 {
            self.staffed.notify_all();
        }
        drop(state);
        warnings.iter().for_each(|warning| warn(warning));
        answers.into_iter().for_each(|(waiter, answer)| drop(waiter.send(answer)));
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

    pub(super) fn wait_for_executors(&self) -> Result<usize, Error> {
        let mut state = lock(&self.state);
        state.awaiting_executors += 1;
        let waits = |state: &mut State| {
            state.dag.closed().is_none() && !(state.settled && state.dag.slots() > 0)
        };
        state = self.staffed.wait_while(state, waits).unwrap_or_else(PoisonError::into_inner);
        state.awaiting_executors -= 1;
        state.dag.closed().cloned().map_or(Ok(state.dag.slots()), Err)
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
