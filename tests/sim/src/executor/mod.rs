//! A modelled executor: its link to its master, its slots and its cache.

mod task;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bobbin_protocol::limits::DIAL_TIMEOUT;
use bobbin_protocol::messages::Exit;

use crate::ids::{BlockId, NodeId, PlanId, TaskId};
use crate::machine::Machine;
use crate::net::{Net, Packet, Peer, Pid, Socket};
use crate::program::Program;
use crate::wire::{Answer, FileName, Held, Plan, Report, Seat, Stored, Task, ToExecutor, ToMaster};
use crate::world::{Happening, exit_code};
use crate::{ContainerId, Resources};

pub(crate) struct Executor {
    pub(crate) id: ContainerId,
    /// Whether its next launch takes very long.
    pub(crate) straggles: bool,
    pid: Pid,
    resources: Resources,
    program: Rc<Program>,
    started: u64,
    link: Option<Socket>,
    seat: Option<Seat>,
    /// The machine of each node that is not lost.
    nodes: BTreeMap<NodeId, usize>,
    plans: BTreeMap<PlanId, Arc<Plan>>,
    launches: BTreeMap<TaskId, Work>,
    /// Each block, and the task that computed it.
    cache: BTreeMap<BlockId, (u64, TaskId)>,
    changes: Vec<(BlockId, Held)>,
}

/// A launch that holds a slot.
struct Work {
    plan: Arc<Plan>,
    /// Those that have yet to run, last first.
    tasks: Vec<Task>,
    reports: Vec<Report>,
    cancelled: bool,
    /// When it next goes on, unless it waits for the master.
    due: Option<u64>,
    /// What it has asked the master about, and the answers so far.
    asked: Vec<(BlockId, Option<Answer>)>,
    stalled_since: Option<u64>,
}

#[derive(Debug)]
pub(crate) enum Chore {
    Dial,
    Run(TaskId),
}

impl Executor {
    pub(crate) fn start(
        (pid, id): (Pid, ContainerId),
        resources: Resources,
        program: Rc<Program>,
        net: &mut Net,
    ) -> Self {
        net.within(100, Happening::Executor(pid, Chore::Dial));
        let (link, seat, nodes, plans, launches, cache, changes) = Default::default();
        Self {
            id,
            straggles: false,
            pid,
            resources,
            program,
            started: net.now,
            link,
            seat,
            nodes,
            plans,
            launches,
            cache,
            changes,
        }
    }

    pub(crate) fn work(
        &mut self,
        chore: Chore,
        master: Option<Pid>,
        machines: &mut [Machine],
        net: &mut Net,
    ) -> Result<(), Exit> {
        match chore {
            Chore::Run(launch) => self.run(launch, machines, net),
            Chore::Dial => {
                self.link =
                    master.and_then(|it| net.dial(Peer::Process(self.pid), Peer::Process(it)));
                let node = machines[self.pid.node].info.name.clone();
                match self.link {
                    Some(link) => net.send(link, Packet::Register(self.id, node, self.resources)),
                    None if net.now >= self.started + DIAL_TIMEOUT.as_millis() as u64 => {
                        return Err(exit_code(1, "the executor cannot reach its driver"));
                    }
                    None => net.after(1000, Happening::Executor(self.pid, Chore::Dial)),
                }
            }
        }
        Ok(())
    }

    pub(crate) fn hear(
        &mut self,
        packet: Packet,
        machine: &mut Machine,
        net: &mut Net,
    ) -> Result<(), Exit> {
        match packet {
            Packet::Seated(Some(seat)) => self.seat = Some(seat),
            Packet::ToExecutor(message) => self.obey(message, machine, net),
            _ if self.seat.is_some() => return Err(exit_code(0, "")),
            _ => return Err(exit_code(1, "the executor was given no seat")),
        }
        Ok(())
    }

    fn obey(&mut self, message: ToExecutor, machine: &mut Machine, net: &mut Net) {
        let (seat, attempt) = (self.seat.expect("the seat comes first"), self.id.attempt);
        match message {
            ToExecutor::Nodes(nodes) => {
                self.nodes = nodes.into_iter().map(|(id, at)| (id, at.port().into())).collect();
            }
            ToExecutor::Plan(id, plan) => drop(self.plans.insert(id, plan)),
            ToExecutor::DropPlan(id) => drop(self.plans.remove(&id)),
            ToExecutor::Launch(mut launch) => {
                assert!(self.launches.len() < seat.slots as usize, "{} has no free slot", self.id);
                let (id, plan) = (launch.tasks[0].id, self.plans[&launch.plan].clone());
                launch.tasks.reverse();
                let (reports, cancelled, due, asked, stalled_since) = Default::default();
                let tasks = launch.tasks;
                let work = Work { plan, tasks, reports, cancelled, due, asked, stalled_since };
                assert!(self.launches.insert(id, work).is_none(), "task {id} is launched twice");
                let slow = if std::mem::take(&mut self.straggles) { 40_000 } else { 0 };
                self.resume(id, slow + net.dice.within(0..self.program.pace), net);
            }
            ToExecutor::Cancel(launch) => {
                let Some(work) = self.launches.get_mut(&launch) else { return };
                work.cancelled = true;
                // A task need not notice.
                if work.due.is_some() && !net.dice.one_in(3) {
                    self.resume(launch, 0, net);
                }
            }
            ToExecutor::Forget(rdds) => {
                self.cache.retain(|block, _| !rdds.contains(&block.rdd));
                self.changes.retain(|(block, _)| !rdds.contains(&block.rdd));
                let files = &mut machine.disk.files;
                files.retain(|(of, file), _| *of != attempt || !rdds.contains(&file.block.rdd));
            }
            ToExecutor::Export(ticket, block) => {
                let stored = self.cache.get(&block).map(|&(value, task)| {
                    let file = FileName { block, task };
                    machine.disk.files.insert((attempt, file), vec![Some(value)]);
                    Stored { node: seat.node, file, ranges: vec![(0, 8)], carried: None }
                });
                self.say(ToMaster::Exported(ticket, stored), net);
            }
            ToExecutor::Answer(number, answer) => {
                let launch = TaskId(number);
                let work = self.launches.get_mut(&launch).expect("it waits for this answer");
                work.asked.last_mut().expect("it has asked").1 = Some(answer);
                self.resume(launch, 0, net);
            }
        }
    }

    fn resume(&mut self, launch: TaskId, delay: u64, net: &mut Net) {
        self.launches.entry(launch).and_modify(|work| work.due = Some(net.now + delay));
        net.after(delay, Happening::Executor(self.pid, Chore::Run(launch)));
    }

    fn say(&self, message: ToMaster, net: &mut Net) {
        net.send(self.link.expect("it has registered"), Packet::ToMaster(message));
    }

    /// Drops a cached block, and says whether there was one.
    pub(crate) fn evict(&mut self, net: &mut Net) -> bool {
        let Some(block) = net.dice.pick(self.cache.keys().copied()) else { return false };
        self.cache.remove(&block);
        self.changes.push((block, Held::No));
        true
    }
}
