//! Random interleavings of users, masters, slow nodes, broken sessions, time and restarts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bobbin_protocol::messages::{
    AppState, ContainerState, Exit, HeldContainer, MasterToRm, NodeToRm, Registration, RmRequest,
    RmToNode, Submission, Want,
};
use bobbin_protocol::{AppId, ContainerId, Resources, Role};
use bobbin_resource_manager::cluster::{AppRecord, Effects, Event, Message, StreamId, Write};
use proptest::prelude::*;

use super::bench::RUNNING;
use super::rig::Rig;
use crate::samples::{client_job, code, job, registration, size, want, workers};

const CAPACITIES: [Resources; 3] = [size(1000, 1024), size(2000, 4096), size(4000, 2048)];
const SIZES: [Resources; 4] = [size(100, 64), size(900, 512), size(2000, 2048), size(4000, 4096)];

/// The second is what a reload may bring.
const SETTINGS: [&str; 2] = [
    "preemption_wait = '100ms'\n[queues.a]\n[queues.b]\nguarantee = '90%'",
    "preemption_wait = '0s'\n[queues.a]\nguarantee = '100%'\nmax_running = 2\n\
     [queues.b]\nuser_cap = { cores = 4 }",
];

/// A node manager that obeys its orders when it gets round to them.
#[derive(Default)]
struct Node {
    session: Option<StreamId>,
    orders: VecDeque<Message>,
    containers: BTreeMap<ContainerId, HeldContainer>,
    apps: BTreeSet<AppId>,
}

impl Node {
    fn live(&self) -> impl Iterator<Item = &HeldContainer> {
        self.containers.values().filter(|it| it.state == RUNNING)
    }

    fn end(&mut self, id: ContainerId, exit: Exit) -> Option<NodeToRm> {
        let container = self.containers.get_mut(&id).filter(|it| it.state == RUNNING)?;
        container.state = ContainerState::Ended(exit);
        Some(NodeToRm::Changed(container.clone()))
    }

    fn obey(&mut self, capacity: Resources) -> Option<NodeToRm> {
        match self.orders.pop_front()? {
            Message::Launch { id, resources, counted, .. }
                if !self.containers.contains_key(&id) =>
            {
                let held = HeldContainer { id, resources, counted, state: RUNNING };
                self.containers.insert(id, held.clone());
                self.apps.insert(id.app());
                let used: Resources = self.live().map(|it| it.resources).sum();
                assert!(used.fits_in(capacity), "{id} overcommits its node");
                return Some(NodeToRm::Changed(held));
            }
            Message::ToNode(RmToNode::Stop { id, reason }) => {
                return self.end(id, Exit::Stopped(reason));
            }
            Message::ToNode(RmToNode::Acknowledge(id)) => {
                self.containers.retain(|&held, it| held != id || it.state == RUNNING);
            }
            Message::ToNode(RmToNode::RemoveApp(app)) => {
                self.containers.retain(|id, _| id.app() != app);
                self.apps.remove(&app);
                return Some(NodeToRm::AppRemoved(app));
            }
            Message::End => self.hang_up(),
            _ => {}
        }
        None
    }

    fn hang_up(&mut self) {
        self.session = None;
        self.orders.clear();
    }
}

struct World {
    rig: Rig,
    nodes: [Node; 3],
    apps: Vec<AppId>,
    masters: BTreeMap<AppId, StreamId>,
    outcomes: BTreeMap<AppId, AppState>,
    /// What the core has yet to take in, as one batch.
    events: Vec<Event>,
    history: Vec<Effects>,
}

impl World {
    fn request(&mut self, role: Role, request: RmRequest) -> StreamId {
        let (stream, event) = self.rig.request(role, request);
        self.events.push(event);
        stream
    }

    fn say(&mut self, node: usize, message: Option<NodeToRm>) {
        let said = self.nodes[node].session.zip(message);
        self.events.extend(said.map(|(stream, message)| Event::FromNode(stream, message)));
    }

    fn join(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        node.hang_up();
        let registration = Registration {
            containers: node.containers.values().cloned().collect(),
            apps: node.apps.iter().copied().collect(),
            ..registration(&format!("n{index}"), CAPACITIES[index])
        };
        let request = RmRequest::NodeSession(Box::new(registration));
        self.nodes[index].session = Some(self.request(Role::Node, request));
    }

    fn obey(&mut self, node: usize) {
        let message = self.nodes[node].obey(CAPACITIES[node]);
        self.say(node, message);
    }

    fn step(&mut self) {
        let effects = self.rig.step(std::mem::take(&mut self.events));
        self.take_in(effects);
    }

    fn take_in(&mut self, effects: Effects) {
        for write in &effects.writes {
            let Write::App(id, record) = write else { continue };
            assert!(!self.outcomes.contains_key(id), "{id} was stored after its outcome");
            if let AppRecord::Ended(app) = &**record {
                self.outcomes.insert(*id, app.report.state);
            }
        }
        for (stream, message) in &effects.sends {
            if let Message::Submitted { app, twin: false, .. } = message {
                assert!(self.rig.stored.apps.contains_key(app), "{app} is not stored");
                self.apps.push(*app);
            }
            if let Some(node) = self.nodes.iter_mut().find(|it| it.session == Some(*stream)) {
                node.orders.push_back(message.clone());
            }
        }
        self.history.push(effects);
    }

    fn act(&mut self, turn: usize, (kind, x, y): (u8, usize, usize)) {
        let node = x % 3;
        match kind {
            0..3 => {
                let submission = Submission {
                    token: turn as u128,
                    queue: ["a", "b"][y % 2].to_owned(),
                    priority: (x % 2) as i32,
                    unique: (x % 5 == 0).then(|| "key".to_owned()),
                    timeout: (x % 7 == 0).then_some(Duration::from_secs(8)),
                    workers: SIZES.get(y % 5).map_or(Vec::new(), |&it| workers(1, it)),
                    ..if x % 3 == 0 { client_job() } else { job() }
                };
                self.request(Role::Admin, RmRequest::Submit(Box::new(submission)));
            }
            3..6 => self.join(node),
            6..14 => (0..=y % 6).for_each(|_| self.obey(node)),
            14..16 => {
                let id = self.nodes[node].live().nth(y % 3).map(|it| it.id);
                let exit = match y % 7 {
                    0 => Exit::Signal { signal: 9, stderr: String::new() },
                    1 => Exit::NotStarted("no".into()),
                    2 => Exit::Stopped("no".into()),
                    3 => Exit::OverLimit("no".into()),
                    _ => code(y as i32 % 2),
                };
                let message = id.and_then(|id| self.nodes[node].end(id, exit));
                self.say(node, message);
            }
            16 if y % 3 == 0 => {
                self.say(node, Some(NodeToRm::Leaving));
                self.nodes[node] = Node::default();
            }
            16 => {
                self.events.extend(self.nodes[node].session.map(Event::Closed));
                self.nodes[node].hang_up();
            }
            17..19 => {
                self.rig.now += 50 * y as u64;
                (0..3).for_each(|node| self.say(node, Some(NodeToRm::Heartbeat)));
            }
            19 if y % 2 == 0 => {
                self.events.clear();
                self.nodes.iter_mut().for_each(Node::hang_up);
                let effects = self.rig.restart();
                self.take_in(effects);
            }
            34 => {
                let node = format!("n{node}").parse().unwrap();
                let request = match y % 3 {
                    0 => RmRequest::Undrain(node),
                    _ => RmRequest::Drain { node, within: Duration::from_millis(50 * y as u64) },
                };
                self.request(Role::Admin, request);
            }
            35 => self.say(node, Some(NodeToRm::Health((y % 2 == 0).then(|| "ill".into())))),
            32 => {
                let (stream, _) = self.rig.request(Role::Admin, RmRequest::Reload);
                self.events.push(Event::Reload(stream, Box::new(SETTINGS[y % 2].parse().unwrap())));
            }
            _ => {
                if let Some(&app) = self.apps.iter().rev().nth(x % 3) {
                    self.act_on(app, kind, x / 3, y);
                }
            }
        }
    }

    fn act_on(&mut self, app: AppId, kind: u8, x: usize, y: usize) {
        let numbers = || (2 + y as u32 % 6..).take(1 + x % 3);
        let message = match kind {
            19 | 20 => {
                let kill = RmRequest::Kill { app, reason: String::new() };
                self.request(Role::Admin, if kind == 19 { kill } else { RmRequest::Watch(app) });
                return;
            }
            21 => return self.events.extend(self.masters.remove(&app).map(Event::Closed)),
            22..24 => MasterToRm::Release(numbers().collect()),
            24..26 => MasterToRm::Acknowledge(numbers().collect()),
            33 => MasterToRm::Precious(numbers().collect()),
            _ => MasterToRm::Want(vec![Want {
                least: SIZES[x % 4].capped_at(SIZES[y % 4]),
                node: format!("n{}", y % 3).parse().ok().filter(|_| x.is_multiple_of(5)),
                gang: y.is_multiple_of(4).then_some(0),
                spread: y.is_multiple_of(9).then_some(0),
                ..want(numbers(), SIZES[x % 4])
            }]),
        };
        if !self.masters.contains_key(&app) || y.is_multiple_of(7) {
            let attempt = match &self.rig.stored.apps[&app] {
                Some(AppRecord::Live(live)) => live.attempt,
                _ => 1,
            };
            let session =
                self.request(Role::Attempt(app.attempt(attempt)), RmRequest::MasterSession);
            self.masters.insert(app, session);
        }
        self.events.push(Event::FromMaster(self.masters[&app], message));
    }

    /// Ends the faults and every application, and lets the nodes catch up.
    fn settle(&mut self) {
        (0..3).for_each(|node| self.join(node));
        self.step();
        for app in self.apps.clone() {
            self.request(Role::Admin, RmRequest::Kill { app, reason: String::new() });
        }
        self.step();
        while self.nodes.iter().any(|node| !node.orders.is_empty()) {
            (0..3).for_each(|node| self.obey(node));
            self.step();
        }
    }
}

fn run(script: &[((u8, usize, usize), bool)]) -> World {
    let (nodes, apps, masters, outcomes, events, history) = Default::default();
    let rig = Rig::new(SETTINGS[0].parse().unwrap());
    let mut world = World { rig, nodes, apps, masters, outcomes, events, history };
    for (turn, &(action, ends_batch)) in script.iter().enumerate() {
        world.act(turn, action);
        if ends_batch {
            world.step();
        }
    }
    world.settle();
    world
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_books_balance_every_application_ends_once_and_a_script_replays(
        script in prop::collection::vec(((0u8..36, 0usize..60, 0usize..60), any::<bool>()), 0..250),
    ) {
        let mut world = run(&script);
        let listed: Vec<_> = world.rig.list().iter().map(|app| (app.id, app.state)).collect();
        prop_assert_eq!(listed.len(), world.apps.len());
        prop_assert_eq!(listed, world.outcomes.into_iter().collect::<Vec<_>>());
        let census = world.rig.cluster.census();
        prop_assert_eq!((census.containers, census.used), (0, Resources::default()));
        prop_assert!(world.nodes.iter().all(|it| it.containers.is_empty() && it.apps.is_empty()));
        prop_assert!(world.history == run(&script).history, "a replay differs");
    }
}
