//! The actions that scenarios are written in. A node's session has the node's name, and those of
//! the first application's master and watcher are `m1` and `w1`.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::{
    AppReport, ContainerState, Exit, HeldContainer, MasterToRm, NodeReport, NodeToRm, Registration,
    RmRequest, Submission, Want,
};
use bobbin_protocol::{AppId, ContainerId, Resources, Role};
use bobbin_resource_manager::Config;
use bobbin_resource_manager::cluster::{Event, Message, StreamId};

use super::rig::Rig;
use super::transcript::{Transcript, USER};
use crate::samples::{MASTER, registration, size};

pub(super) type Lines = Vec<String>;

pub(super) const NOTHING: [&str; 0] = [];
pub(super) const NODE: Resources = size(4000, 4096);
pub(super) const WORKER: Resources = size(1000, 1024);

pub(super) struct Bench {
    pub(super) rig: Rig,
    transcript: Transcript,
    /// The latest stream of each name.
    streams: BTreeMap<String, StreamId>,
    /// The nodes that send heartbeats while time passes.
    pub(super) beating: BTreeSet<String>,
}

impl Bench {
    /// A cluster of these nodes, whose RM started long enough ago to expect no more.
    pub(super) fn new(nodes: &[(&str, Resources)]) -> Self {
        Self::configured(Config::default(), nodes)
    }

    pub(super) fn configured(config: Config, nodes: &[(&str, Resources)]) -> Self {
        let mut bench = Self::just_started(config);
        for &(name, capacity) in nodes {
            bench.join(registration(name, capacity));
        }
        bench.pass(60_000);
        bench
    }

    pub(super) fn just_started(config: Config) -> Self {
        let (transcript, streams, beating) = Default::default();
        Self { rig: Rig::new(config), transcript, streams, beating }
    }

    /// Nodes `a` and `b`, and an application with its master on `a` and its worker 2 on `b`.
    pub(super) fn running(submission: Submission) -> Self {
        let mut bench = Self::new(&[("a", NODE), ("b", NODE)]);
        bench.submit(submission);
        bench.node("a", NodeToRm::Changed(bench.held(1, 1, RUNNING)));
        bench.attach(1);
        bench.want(1, crate::samples::want([2], WORKER));
        bench.node("b", NodeToRm::Changed(bench.held(1, 2, RUNNING)));
        bench
    }

    pub(super) fn app(&self, app: usize) -> AppId {
        self.transcript.apps[app - 1]
    }

    pub(super) fn container(&self, app: usize, number: u32) -> ContainerId {
        self.app(app).attempt(1).container(number)
    }

    pub(super) fn held(&self, app: usize, number: u32, state: ContainerState) -> HeldContainer {
        let resources = if number == 1 { MASTER } else { WORKER };
        HeldContainer {
            id: self.container(app, number),
            resources,
            counted: BTreeMap::new(),
            state,
        }
    }

    pub(super) fn step(&mut self, events: Vec<Event>) -> Lines {
        let effects = self.rig.step(events);
        self.transcript.lines(effects)
    }

    pub(super) fn restart(&mut self) -> Lines {
        self.beating.clear();
        let effects = self.rig.restart();
        self.transcript.lines(effects)
    }

    /// Lets time pass, with a step whenever the core asks for one.
    pub(super) fn pass(&mut self, millis: u64) -> Lines {
        let (end, mut lines) = (self.rig.now + millis, Vec::new());
        while self.rig.now < end {
            let sleep = self.rig.cluster.next_step_in().map_or(millis, |it| it.as_millis() as u64);
            self.rig.now = end.min(self.rig.now + sleep);
            let beat = |name| Event::FromNode(self.streams[name], NodeToRm::Heartbeat);
            lines.extend(self.step(self.beating.iter().map(beat).collect()));
        }
        lines
    }

    pub(super) fn stream(&self, name: &str) -> StreamId {
        self.streams[name]
    }

    fn name(&mut self, stream: StreamId, name: &str) {
        self.transcript.names.insert(stream, name.to_owned());
        self.streams.insert(name.to_owned(), stream);
    }

    pub(super) fn open(&mut self, name: &str, role: Role, request: RmRequest) -> Lines {
        let (stream, event) = self.rig.request(role, request);
        self.name(stream, name);
        self.step(vec![event])
    }

    pub(super) fn close(&mut self, name: &str) -> Lines {
        self.step(vec![Event::Closed(self.streams[name])])
    }

    pub(super) fn ask(&mut self, role: Role, request: RmRequest) -> Lines {
        self.open(USER, role, request)
    }

    pub(super) fn submit(&mut self, submission: Submission) -> Lines {
        self.ask(Role::Admin, RmRequest::Submit(Box::new(submission)))
    }

    pub(super) fn kill(&mut self, app: usize) -> Lines {
        self.ask(Role::Admin, RmRequest::Kill { app: self.app(app), reason: String::new() })
    }

    pub(super) fn watch(&mut self, app: usize) -> Lines {
        self.open(&format!("w{app}"), Role::Admin, RmRequest::Watch(self.app(app)))
    }

    /// Watches on the connection of the last [`Bench::ask`].
    pub(super) fn watch_as_submitter(&mut self, app: usize) -> Lines {
        let stream = StreamId { number: 1, ..self.streams[USER] };
        self.name(stream, "submitter");
        let request = RmRequest::Watch(self.app(app));
        self.step(vec![Event::Request { stream, role: Role::Admin, request }])
    }

    pub(super) fn status(&mut self, app: usize) -> AppReport {
        match self.rig.query(RmRequest::Status(self.app(app))) {
            Message::App(report) => (*report).clone(),
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn nodes(&mut self) -> Vec<NodeReport> {
        let Message::Nodes(reports) = self.rig.query(RmRequest::Nodes) else { panic!("no nodes") };
        reports
    }

    pub(super) fn join(&mut self, registration: Registration) -> Lines {
        let name = registration.info.name.to_string();
        self.beating.insert(name.clone());
        self.open(&name, Role::Node, RmRequest::NodeSession(Box::new(registration)))
    }

    pub(super) fn rejoin(&mut self, name: &str, containers: Vec<HeldContainer>) -> Lines {
        self.join(Registration { containers, ..registration(name, NODE) })
    }

    pub(super) fn node(&mut self, name: &str, message: NodeToRm) -> Lines {
        self.step(vec![Event::FromNode(self.streams[name], message)])
    }

    pub(super) fn exit(&mut self, node: &str, app: usize, number: u32, exit: Exit) -> Lines {
        self.node(node, NodeToRm::Changed(self.held(app, number, ContainerState::Ended(exit))))
    }

    pub(super) fn removed(&mut self, node: &str, app: usize) -> Lines {
        self.node(node, NodeToRm::AppRemoved(self.app(app)))
    }

    pub(super) fn attach(&mut self, app: usize) -> Lines {
        let role = Role::Attempt(self.app(app).attempt(1));
        self.open(&format!("m{app}"), role, RmRequest::MasterSession)
    }

    pub(super) fn master(&mut self, app: usize, message: MasterToRm) -> Lines {
        self.step(vec![Event::FromMaster(self.streams[&format!("m{app}")], message)])
    }

    pub(super) fn want(&mut self, app: usize, want: Want) -> Lines {
        self.master(app, MasterToRm::Want(vec![want]))
    }
}

pub(super) const RUNNING: ContainerState = ContainerState::Running { pid: 7 };

/// Asserts that one of `lines` begins with `start` and holds `part`.
#[track_caller]
pub(super) fn assert_says(lines: &[String], start: &str, part: &str) {
    let found = lines.iter().any(|line| line.starts_with(start) && line.contains(part));
    assert!(found, "no `{start}..{part}` in {lines:#?}");
}
