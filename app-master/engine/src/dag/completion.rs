//! What follows from the end of a task.

use bobbin_history::TaskMetrics;
use bobbin_protocol::Memory;
use bytes::Bytes;

use super::dispatch::InFlight;
use super::stage::PartState;
use super::{Dag, Effect, Fault};
use crate::Error;
use crate::ids::{ExecutorId, NodeId, RddId, StageId, TaskId};
use crate::limits::{INDEX_TO_RESULTS, SPECULATION_SAMPLES, TASK_FAILURES};
use crate::wire::{Failure, Output, Report, ToExecutor, ToMaster};

/// An attempt that its stage still waits for.
#[derive(Clone, Copy)]
struct Attempt {
    stage: StageId,
    index: u32,
    task: TaskId,
    executor: ExecutorId,
    node: NodeId,
}

impl Dag {
    /// Takes an executor's message. One from an executor that counts as lost is passed over.
    pub(crate) fn receive(&mut self, from: ExecutorId, message: ToMaster) {
        if self.cluster.executor(from).is_none() {
            return;
        }
        match message {
            ToMaster::Finished { launch, reports, blocks } => {
                blocks.into_iter().for_each(|(block, held)| self.block_changed(from, block, held));
                self.end_launch(launch, reports);
            }
            ToMaster::Ask(number, question) => self.asked((from, number), question),
            ToMaster::Exported(ticket, stored) => self.exported(ticket, stored),
        }
    }

    /// Ends every task of a lost executor.
    pub(super) fn abandon_launches(&mut self, executor: ExecutorId, reason: &str, fault: Fault) {
        let failure = match fault {
            Fault::Tasks => Failure::Error(reason.to_owned()),
            Fault::Cluster => Failure::Cancelled,
        };
        let report = |_| {
            let metrics = TaskMetrics::default();
            Report { outcome: Err(failure.clone()), metrics, updates: Vec::new() }
        };
        let own = self.launches.iter().filter(|(_, flight)| flight.executor == executor);
        for (launch, tasks) in own.map(|(id, at)| (*id, at.parts.len())).collect::<Vec<_>>() {
            self.end_launch(launch, (0..tasks).map(report).collect());
        }
    }

    fn end_launch(&mut self, launch: TaskId, reports: Vec<Report>) {
        let Some(flight) = self.launches.remove(&launch) else { return };
        self.cluster.free_slot(flight.slot);
        self.count_slot(flight.stage, -1);
        self.publish_slot_freed(&flight, &reports);
        let mut reports = reports.into_iter();
        for (&(index, partition), task) in flight.parts.iter().zip(launch.0..) {
            let InFlight { stage, node, executor, .. } = flight;
            let (attempt, report) =
                (Attempt { stage, index, task: TaskId(task), executor, node }, reports.next());
            if let Some(report) = &report {
                self.publish_task_end(&flight, partition, report, self.awaits(attempt));
            }
            match report {
                _ if !self.awaits(attempt) => {}
                Some(report) => self.end_attempt(attempt, report),
                None => self.withdraw(attempt),
            }
        }
        // These tasks may have written a shuffle after it was deleted.
        if let Some(shuffle) = flight.shuffle.filter(|at| !self.shuffles.contains_key(at)) {
            self.tell(flight.executor, ToExecutor::Forget(vec![shuffle]));
        }
    }

    fn awaits(&self, attempt: Attempt) -> bool {
        let part = self.stages.get(&attempt.stage).map(|at| &at.parts[attempt.index as usize]);
        let is_it = |first, copy| [Some(first), copy].contains(&Some(attempt.task));
        part.is_some_and(|part| matches!(part.state, PartState::Running(a, b) if is_it(a, b)))
    }

    /// The attempt that runs beside this one at the same task.
    fn rival(&self, attempt: Attempt) -> Option<TaskId> {
        match self.stages[&attempt.stage].parts[attempt.index as usize].state {
            PartState::Running(first, copy) if first == attempt.task => copy,
            PartState::Running(first, _) => Some(first),
            _ => None,
        }
    }

    /// Leaves a task to this attempt's rival, or else offers it again.
    fn withdraw(&mut self, attempt: Attempt) {
        let Some(rival) = self.rival(attempt) else {
            return self.reopen(attempt.stage, attempt.index);
        };
        let part = &mut self.stage_mut(attempt.stage).parts[attempt.index as usize];
        part.state = PartState::Running(rival, None);
    }

    fn end_attempt(&mut self, attempt: Attempt, report: Report) {
        let Report { outcome, metrics, updates } = report;
        self.stage_mut(attempt.stage).parts[attempt.index as usize].attempts += 1;
        self.credit(attempt.stage, |report| {
            report.tasks += usize::from(outcome.is_ok());
            report.spilled_bytes += metrics.spilled_bytes;
        });
        let failure = match outcome {
            Ok(output) => return self.succeed(attempt, output, &metrics, updates),
            Err(failure) => failure,
        };
        if let Failure::BlockMissing(block, holder) = failure {
            self.cache.remove(block, holder);
        }
        // A death is no sign of a bad node: the task's next executor there is a new one.
        if matches!(failure, Failure::Error(_)) && self.cluster.executor(attempt.executor).is_some()
        {
            let nodes = self.stage_mut(attempt.stage).failed_on.entry(attempt.index).or_default();
            nodes.extend(Some(attempt.node).filter(|node| !nodes.contains(node)));
        }
        self.withdraw(attempt);
        match failure {
            Failure::Error(message) => self.count_failure(attempt, &message),
            Failure::Hopeless(message) => {
                let error = format!("{}: {message}", self.describe_stage(attempt.stage));
                self.fail_stage(attempt.stage, &Error::new(error));
            }
            Failure::Fetch(file, reason) => self.lose_output(attempt.stage, file, &reason),
            Failure::Unreachable(holder, reason) => {
                self.lose_contact(attempt.stage, attempt.node, holder, &reason);
            }
            Failure::BlockMissing(..) | Failure::Cancelled => {}
        }
    }

    fn succeed(
        &mut self,
        attempt @ Attempt { stage: id, index, task, node, .. }: Attempt,
        output: Output,
        metrics: &TaskMetrics,
        updates: Vec<(RddId, Bytes)>,
    ) {
        self.rival(attempt).into_iter().for_each(|loser| self.cancel_launch(loser));
        let failed_on = self.stage_mut(id).failed_on.remove(&index).unwrap_or_default();
        let stage = self.stages.get_mut(&id).expect("it awaits this task");
        let part = &mut stage.parts[index as usize];
        if !std::mem::replace(&mut part.counted, true) {
            for (to, update) in
                updates.into_iter().filter(|(to, _)| self.lineage.get(*to).is_some())
            {
                self.updates.entry(to).or_default().insert((id, index), update);
            }
        }
        let size = if let Output::Value(value) = &output { value.len() as u64 } else { 0 };
        let differs = match output {
            Output::Shuffle(_, digest) | Output::Carried(_, digest) => {
                part.digest.replace(digest).is_some_and(|it| it != digest)
            }
            Output::Value(_) => false,
        };
        (part.state, part.failures) = (PartState::Done { task, node, output }, 0);
        self.index_bytes += part.state.index_bytes();
        stage.missing -= 1;
        stage.pace =
            Some(stage.pace.map_or(metrics.duration, |pace| (pace * 7 + metrics.duration) / 8));
        stage.durations.truncate(SPECULATION_SAMPLES - 1);
        stage.durations.push_front(metrics.duration);

        if let Some(job) = stage.result_of.and_then(|job| self.jobs.get_mut(&job)) {
            job.result_bytes += size;
            if job.result_bytes > self.result_limit {
                let error = format!(
                    "the results of {} pass {}, which is as much as the driver's memory allows: \
                     save them, read them with `to_local_iter`, or raise --driver-memory",
                    job.report.name,
                    Memory(self.result_limit),
                );
                return self.fail_stage(id, &Error::new(error));
            }
        }
        let index_limit = self.result_limit * INDEX_TO_RESULTS;
        if stage.result_of.is_none() && self.index_bytes > index_limit {
            let (maps, limit) = (stage.parts.len(), Memory(index_limit));
            let error = format!(
                "{} has {maps} tasks, and the index of what each wrote for each reducer passes \
                 {limit}, which is as much as the driver's memory allows: use fewer partitions \
                 (`shuffle_into`, `coalesce`), or raise --driver-memory",
                self.describe_stage(id),
            );
            return self.fail_stage(id, &Error::new(error));
        }
        if differs {
            self.revise(id);
        }
        if self.stages.get(&id).is_some_and(|stage| stage.missing == 0) {
            self.finish(id);
        }
        self.blame(failed_on, node);
    }

    pub(super) fn describe_stage(&self, id: StageId) -> String {
        format!("stage {id} ({})", self.lineage[self.stages[&id].sink].site)
    }

    fn count_failure(&mut self, Attempt { stage: id, index, node, .. }: Attempt, message: &str) {
        self.stage_mut(id).parts[index as usize].failures += 1;
        self.hold_last_try(id, index);
        let stage = &self.stages[&id];
        let part = &stage.parts[index as usize];
        // A stage whose every task fails would otherwise say so thousands of times.
        let first =
            part.failures == 1 && stage.parts.iter().filter(|at| at.failures > 0).count() == 1;
        if !first && part.failures < TASK_FAILURES {
            return;
        }
        let task = format!("{}, {}", self.describe_stage(id), self.describe_part(stage, part));
        let node = self.cluster.name_of(node);
        if first {
            let brief = message.lines().next().unwrap_or_default();
            let warning = format!("{task} failed on node {node}, and is tried again: {brief}");
            self.effects.push(Effect::Warn(warning));
        } else {
            let error =
                format!("{task} failed {TASK_FAILURES} times, last on node {node}: {message}");
            self.fail_stage(id, &Error::new(error));
        }
    }
}
