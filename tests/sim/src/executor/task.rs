//! Running a task: it follows the real plan, and reads just what the scheduler has named.

use std::time::Duration;

use bobbin_history::TaskMetrics;

use super::{Executor, Work};
use crate::dice::mix;
use crate::ids::{BlockId, ExecutorId, TaskId};
use crate::limits::FETCH_PATIENCE;
use crate::machine::Machine;
use crate::net::{Net, Peer};
use crate::program::{ACCUMULATOR, Op, deal, decode, encode, mark};
use crate::wire::{
    Answer, Extent, Failure, FileName, Held, Input, Output, Parent, Question, Report, Stored, Task,
    ToMaster,
};

/// Why a task has no value yet.
enum Halt {
    Failed(Failure),
    /// A node that is not lost does not answer.
    Stalled,
    Asks(BlockId, ExecutorId),
}

/// One try at a task. After a halt it starts again.
struct Try<'a> {
    executor: &'a mut Executor,
    work: &'a Work,
    task: &'a Task,
    machines: &'a mut [Machine],
    net: &'a mut Net,
}

impl Executor {
    /// Goes on with a launch. Its report follows its last task's writes after a while.
    pub(super) fn run(&mut self, launch: TaskId, machines: &mut [Machine], net: &mut Net) {
        let due = |_: &TaskId, work: &mut Work| work.due.take_if(|it| *it == net.now).is_some();
        let taken = self.launches.extract_if(launch..=launch, due).next();
        let Some((_, mut work)) = taken else { return };
        let Some(task) = work.tasks.last() else {
            let (reports, blocks) = (work.reports, std::mem::take(&mut self.changes));
            return self.say(ToMaster::Finished { launch, reports, blocks }, net);
        };
        let sink = work.plan.steps[work.plan.steps.len() - 1].rdd;
        let update = (ACCUMULATOR, encode(mark(sink, task.partition)));
        let outcome = match (Try { executor: self, work: &work, task, machines, net }).output() {
            Ok(output) => Ok(output),
            Err(Halt::Failed(failure)) => Err(failure),
            Err(Halt::Stalled) => {
                work.stalled_since.get_or_insert(net.now);
                self.launches.insert(launch, work);
                return self.resume(launch, 1000, net);
            }
            Err(Halt::Asks(block, holder)) => {
                work.asked.push((block, None));
                self.launches.insert(launch, work);
                return self.say(ToMaster::Ask(launch.0, Question::Block(block, holder)), net);
            }
        };
        net.count("tasks run");
        work.tasks.pop();
        (work.asked, work.stalled_since) = Default::default();
        // An executor hands back what it has not begun when a task fails, or time is up.
        if outcome.is_err() || net.dice.one_in(4) {
            work.tasks.clear();
        }
        let mut metrics = TaskMetrics::default();
        metrics.duration = Duration::from_millis(self.program.pace / 2);
        let updates = Vec::from_iter(outcome.is_ok().then_some(update));
        work.reports.push(Report { outcome, metrics, updates });
        self.launches.insert(launch, work);
        self.resume(launch, net.dice.span(self.program.pace), net);
    }
}

impl Try<'_> {
    fn output(&mut self) -> Result<Output, Halt> {
        let here = self.executor.pid.node;
        if self.work.cancelled {
            return Err(Halt::Failed(Failure::Cancelled));
        }
        if self.net.now < self.machines[here].flaky_until {
            self.net.count(crate::faults::TASK_ERROR);
            return Err(Halt::Failed(Failure::Error("its node is flaky".to_owned())));
        }
        let (last, partition) = (self.work.plan.steps.len() - 1, self.task.partition);
        let (rdd, value) = (self.work.plan.steps[last].rdd, self.value(last, partition)?);
        let Op::Deal { reducers, steady } = self.executor.program[rdd].op else {
            return Ok(Output::Value(encode(value)));
        };
        let shares = deal(value, reducers, if steady { 0 } else { self.net.dice.any() });
        let digest = shares.iter().copied().fold(0, mix) as u32;
        if self.work.plan.carried_bytes > 0 && self.net.dice.one_in(4) {
            self.net.count("outputs carried");
            return Ok(Output::Carried(
                (0..).zip(shares.into_iter().map(encode)).collect(),
                digest,
            ));
        }
        let file = FileName { block: BlockId { rdd, partition }, task: self.task.id };
        let blocks = shares.into_iter().map(Some).collect();
        self.machines[here].disk.files.insert((self.executor.id.attempt, file), blocks);
        let len = self.executor.program.block_bytes;
        let extent = |partition: u32| Extent { partition, offset: partition.into(), len };
        Ok(Output::Shuffle((0..reducers).map(extent).collect(), digest))
    }

    fn value(&mut self, step: usize, partition: u32) -> Result<u64, Halt> {
        let (work, task) = (self.work, self.task);
        let input = |block| task.inputs.iter().find(|it| it.0 == block).map(|it| &it.1);
        let step = &work.plan.steps[step];
        let block = BlockId { rdd: step.rdd, partition };
        if let Some(&(value, _)) = step.storage.and(self.executor.cache.get(&block)) {
            return Ok(value);
        }
        if let Some(&Input::Cached(holder)) = input(block) {
            return self.cached(block, holder);
        }
        assert!(step.code.is_some(), "task {} has no way to get {block:?}", task.id);
        let mut read = 0u64;
        for &parent in &step.parents {
            match parent {
                Parent::Step(at, _) => {
                    read = read.wrapping_add(self.value(at as usize, partition)?)
                }
                Parent::Shuffle(rdd) => {
                    let Some(Input::Shuffle(files)) = input(BlockId { rdd, partition }) else {
                        panic!("task {} is not told where shuffle {rdd} is", task.id);
                    };
                    for stored in files {
                        let gone = |why: &str| Failure::Fetch(stored.file, why.to_owned());
                        read = read.wrapping_add(self.fetch(stored, gone)?);
                    }
                }
            }
        }
        let value = self.executor.program.apply(step.rdd, partition, read);
        if step.storage.is_some() {
            self.executor.cache.insert(block, (value, task.id));
            self.executor.changes.push((block, Held::Yes));
        }
        Ok(value)
    }

    fn cached(&self, block: BlockId, holder: ExecutorId) -> Result<u64, Halt> {
        let missing = |_: &str| Failure::BlockMissing(block, holder);
        match self.work.asked.iter().find(|(asked, _)| *asked == block) {
            None if holder.0 != self.executor.id.number => Err(Halt::Asks(block, holder)),
            Some((_, Some(Answer::Block(stored)))) => self.fetch(stored, missing),
            _ => Err(Halt::Failed(missing(""))),
        }
    }

    fn fetch(&self, stored: &Stored, failure: impl Fn(&str) -> Failure) -> Result<u64, Halt> {
        if let Some(block) = &stored.carried {
            return Ok(decode(block));
        }
        let (executor, fail) = (&*self.executor, |why| Halt::Failed(failure(why)));
        let mut node = executor.pid.node;
        if executor.seat.is_some_and(|seat| seat.node != stored.node) {
            node = *executor.nodes.get(&stored.node).ok_or_else(|| fail("its node was lost"))?;
            let reached = self.net.reaches(Peer::Process(executor.pid), Peer::Nm(node));
            if !reached || self.machines[node].nm.is_none() {
                let waited = self.work.stalled_since.map_or(0, |since| self.net.now - since);
                let patient = Duration::from_millis(waited) <= FETCH_PATIENCE;
                let silent = Failure::Unreachable(stored.node, "it does not answer".to_owned());
                return Err(if patient { Halt::Stalled } else { Halt::Failed(silent) });
            }
        }
        let file = self.machines[node].disk.files.get(&(executor.id.attempt, stored.file));
        let blocks = file.ok_or_else(|| fail("the file is gone"))?;
        blocks[stored.ranges[0].0 as usize].ok_or_else(|| fail("a block fails its checksum"))
    }
}
