//! A master's shell, around the real ledger, fleet and DAG scheduler. This file keeps its session
//! with the RM and runs its program; `steering` joins the three as the driver's `session` does.

mod steering;

#[allow(dead_code, unreachable_pub)]
#[path = "../../../../resource-manager/protocol/src/client/master/event.rs"]
mod event;
#[allow(dead_code)]
#[path = "../../../../app-master/engine/src/driver/fleet/mod.rs"]
mod fleet;
#[allow(dead_code)]
#[path = "../../../../resource-manager/protocol/src/client/master/ledger/mod.rs"]
mod ledger;
#[allow(dead_code, unreachable_pub)]
#[path = "../../../../resource-manager/protocol/src/client/master/request.rs"]
mod request;
#[allow(dead_code)]
#[path = "../../../../app-master/engine/src/driver/staffing.rs"]
mod staffing;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::messages::{Command, Exit, Launch, Needs, RmRequest, RmToMaster};
use bobbin_protocol::{AttemptId, Role};
use bobbin_resource_manager::cluster::{self, Message};
use bobbin_scheduler_plugins::task::{Pool, built_in};

use self::event::Event;
use self::fleet::{Fleet, Sizing};
use self::ledger::Ledger;
use self::request::Request;
use self::staffing::Staffing;
use crate::Storage;
use crate::dag::{Dag, Effect, JobRequest};
use crate::ids::{ExecutorId, JobId, RddId};
use crate::judge::Judge;
use crate::net::{Net, Packet, Peer, Pid, Socket};
use crate::program::{ACCUMULATOR, Program, decode};
use crate::world::{Happening, exit_code};

/// Why an executor is lost whose link has broken.
pub(crate) const SILENT: &str = "stopped answering";

pub(crate) struct Master {
    pub(crate) attempt: AttemptId,
    pid: Pid,
    command: Command,
    started: u64,
    now: Duration,
    ledger: Ledger,
    fleet: Fleet,
    staffing: Staffing,
    dag: Dag,
    /// Its stream to the RM, and whether it has been welcomed there.
    session: Option<(Socket, bool)>,
    joined: bool,
    /// What the ledger has said, and the fleet has yet to hear.
    news: Vec<Event>,
    /// The containers that it has asked for and not heard the end of, and whether each is granted.
    open: BTreeMap<u32, bool>,
    links: BTreeMap<ExecutorId, Socket>,
    alarm: Option<Duration>,
    program: Rc<Program>,
    submitted: usize,
    running: BTreeMap<JobId, RddId>,
    marks: Vec<u64>,
}

#[derive(Debug)]
pub(crate) enum Chore {
    Dial,
    Steer,
    Review,
    Dispatch,
    NextJob,
}

impl Master {
    pub(crate) fn start(pid: Pid, launch: Launch, program: Rc<Program>, net: &mut Net) -> Self {
        let mut dag =
            Dag::new(built_in(program.scheduler, None).unwrap(), 1 << 20).carrying(1 << 10);
        for rdd in &program.rdds {
            let id = dag.define(rdd.recipe());
            dag.persist(id, rdd.cached.then_some(Storage::Memory));
        }
        let (settings, master) = (program.settings.clone(), launch.resources.memory);
        net.within(100, Happening::Master(pid, Chore::Dial));
        Self {
            attempt: launch.id.attempt,
            pid,
            command: launch.command,
            started: net.now,
            now: Duration::ZERO,
            ledger: Ledger::default(),
            fleet: Fleet::new(Sizing { settings, needs: Needs::default(), master }),
            staffing: Staffing::new(),
            dag,
            session: None,
            joined: false,
            news: Vec::new(),
            open: BTreeMap::new(),
            links: BTreeMap::new(),
            alarm: None,
            program,
            submitted: 0,
            running: BTreeMap::new(),
            marks: Vec::new(),
        }
    }

    fn later(&self, delay: u64, chore: Chore, net: &mut Net) {
        net.after(delay, Happening::Master(self.pid, chore));
    }

    pub(crate) fn work(
        &mut self,
        chore: Chore,
        rm_is_up: bool,
        net: &mut Net,
        judge: &mut Judge,
    ) -> Result<(), Exit> {
        self.now = Duration::from_millis(net.now - self.started);
        match chore {
            Chore::Dial => {
                let (own, role) = (Peer::Process(self.pid), Role::Attempt(self.attempt));
                let open = || net.request(own, role, RmRequest::MasterSession);
                self.session = rm_is_up.then(open).flatten().map(|socket| (socket, false));
                if self.session.is_none() {
                    self.later(1000, Chore::Dial, net);
                }
            }
            Chore::Steer => self.catch_up(),
            Chore::Review => {
                self.catch_up();
                self.review();
                self.later(net.dice.within(250..2000), Chore::Review, net);
            }
            Chore::Dispatch => _ = self.alarm.take_if(|time| *time <= self.now),
            Chore::NextJob => {
                if let Some(&sink) = self.program.jobs.get(self.submitted) {
                    let partitions = (0..self.program[sink].partitions).collect();
                    let pool = Pool::default();
                    let request = JobRequest { sink, partitions, name: None, group: None, pool };
                    self.running.insert(self.dag.submit(request), sink);
                    self.submitted += 1;
                } else if self.running.is_empty() {
                    return Err(self.finish(judge));
                }
            }
        }
        self.settle(net, judge)
    }

    pub(crate) fn hear(
        &mut self,
        socket: Socket,
        packet: Packet,
        net: &mut Net,
        judge: &mut Judge,
    ) -> Result<(), Exit> {
        self.now = Duration::from_millis(net.now - self.started);
        match packet {
            Packet::FromRm(Message::Welcome(welcome)) => {
                self.session = Some((socket, true));
                self.ledger.begin_session(welcome.nodes);
                if std::mem::replace(&mut self.joined, true) {
                    net.count(crate::faults::RESTATED);
                } else {
                    self.later(0, Chore::Review, net);
                    (0..self.program.jobs_at_once).for_each(|_| self.later(1, Chore::NextJob, net));
                }
            }
            Packet::FromRm(Message::Refused(_) | Message::ToMaster(RmToMaster::Stop(_))) => {
                return Err(exit_code(1, "the resource manager has stopped this driver"));
            }
            Packet::FromRm(Message::ToMaster(message)) => self.ledger.hear(message),
            Packet::FromRm(Message::LiveNodes(all)) => {
                self.ledger.hear(RmToMaster::Nodes(all.to_vec()))
            }
            Packet::Closed if self.session.take_if(|it| it.0 == socket).is_some() => {
                self.later(100, Chore::Dial, net);
            }
            packet => self.hear_executor(socket, packet, net),
        }
        self.settle(net, judge)
    }

    /// Does all that follows from a change.
    fn settle(&mut self, net: &mut Net, judge: &mut Judge) -> Result<(), Exit> {
        for effect in Vec::from_iter(self.dag.settle(self.now)) {
            match effect {
                Effect::Send(to, message) => {
                    let Some(&link) = self.links.get(&to) else { continue };
                    net.send(link, Packet::ToExecutor(message));
                }
                Effect::Finish(job, answer) => {
                    let sink = self.running.remove(&job).expect("a job is answered once");
                    let output =
                        answer.map_err(|error| judge.job_fails(self.attempt, &error, net))?;
                    self.program.check_answer(sink, &output.values);
                    net.count("jobs answered rightly");
                    let updates = self.dag.take_updates(ACCUMULATOR);
                    self.marks.extend(updates.iter().map(|update| decode(update)));
                    self.later(net.dice.span(3000), Chore::NextJob, net);
                }
                Effect::Publish(event) => judge.master_publishes(self.attempt, &event, net),
                Effect::Warn(warning) => net.trace(format_args!("  warns: {warning}")),
                Effect::WakeAt(time) if self.alarm.replace(time) != Some(time) => {
                    let delay = time.saturating_sub(self.now).as_nanos().div_ceil(1_000_000);
                    self.later(delay as u64, Chore::Dispatch, net);
                }
                Effect::WakeAt(_) => {}
            }
        }
        let short = self.staffing.note_demand(self.dag.demand()) && self.dag.closed().is_none();
        let events = self.ledger.take_events();
        if self.joined && (short || self.dag.has_unwanted() || !events.is_empty()) {
            self.later(1 + net.dice.span(20), Chore::Steer, net);
        }
        self.news.extend(events);
        if let Some((socket, true)) = self.session {
            for message in self.ledger.take_messages() {
                net.send(
                    socket,
                    Packet::ToRm(cluster::Event::FromMaster(socket.stream(), message)),
                );
            }
        }
        Ok(())
    }

    fn finish(&mut self, judge: &mut Judge) -> Exit {
        self.marks.extend(self.dag.take_updates(ACCUMULATOR).iter().map(|update| decode(update)));
        self.marks.sort_unstable();
        assert_eq!(self.marks, self.program.marks(), "each task must add to the accumulator once");
        let rdds = (0..self.program.rdds.len() as u32).map(RddId);
        rdds.clone().for_each(|rdd| self.dag.release(rdd));
        assert!(rdds.into_iter().all(|rdd| self.dag.lineage().get(rdd).is_none()), "an RDD leaks");
        judge.program_succeeds(self.attempt);
        exit_code(0, "")
    }
}
