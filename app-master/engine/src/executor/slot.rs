//! A slot: a thread that runs one launch at a time.

use std::sync::{Arc, PoisonError};
use std::thread;
use std::time::Instant;

use super::{Executor, Task, Work, failure};
use crate::limits::{LAUNCH_BYTES, LAUNCH_SLICE, STACK_BYTES, STACK_LEVEL_BYTES};
use crate::memory;
use crate::sync::lock;
use crate::wire::{Failure, Output, Report, ToMaster};

pub(super) fn run(executor: Arc<Executor>) {
    while let Some(work) = next(&executor) {
        let launch = work.launch;
        let reports = on_enough_stack(&executor, work);
        lock(&executor.state).cancels.remove(&launch);
        let _in_order = lock(&executor.reporting);
        let blocks = executor.store.take_changes();
        (executor.setup.outbox)(ToMaster::Finished { launch, reports, blocks });
    }
    memory::publish();
}

fn next(executor: &Executor) -> Option<Work> {
    let idle = |state: &mut super::State| state.queue.is_empty() && state.janitor.is_some();
    let arrival = async {
        while idle(&mut lock(&executor.state)) {
            executor.arrived.notified().await;
        }
    };
    let sleep = || executor.work.wait_while(lock(&executor.state), idle);
    let state = executor.setup.helm.as_ref().map_or_else(sleep, |helm| helm.wait(arrival, sleep));
    let mut state = state.unwrap_or_else(PoisonError::into_inner);
    let (work, spent) = (state.queue.pop_front(), std::mem::take(&mut state.spent));
    drop(state);
    // A plan holds a user's values, whose drop may panic.
    let _ = failure::attempt(|| drop(spent));
    work
}

/// Each operator pulls on its parent, so a deep plan gets a thread with a stack to match.
fn on_enough_stack(executor: &Arc<Executor>, work: Work) -> Vec<Report> {
    let needed = work.program.plan.depth as usize * STACK_LEVEL_BYTES;
    if needed < STACK_BYTES / 4 {
        return run_tasks(executor, work);
    }
    let (depth, executor) = (work.program.plan.depth, executor.clone());
    let deep = thread::Builder::new().stack_size(STACK_BYTES + needed).spawn(move || {
        let reports = run_tasks(&executor, work);
        memory::publish();
        reports
    });
    deep.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| {
        let error =
            format!("there is no room for the stack of {depth} operators: checkpoint midway");
        let outcome = Err(Failure::Error(error));
        vec![Report { outcome, metrics: Default::default(), updates: Vec::new() }]
    })
}

/// Runs the first task, and the others for as long as they prove small and succeed.
fn run_tasks(executor: &Arc<Executor>, work: Work) -> Vec<Report> {
    let (started, mut bytes) = (Instant::now(), 0);
    let mut reports = Vec::with_capacity(work.tasks.len());
    for task in work.tasks {
        let report = Task::run(executor, &work.program, task, &work.cancelled);
        let failed = report.outcome.is_err();
        if let Ok(Output::Value(value)) = &report.outcome {
            bytes += value.len() as u64;
        }
        reports.push(report);
        if failed || bytes > LAUNCH_BYTES || started.elapsed() > LAUNCH_SLICE {
            break;
        }
    }
    reports
}
