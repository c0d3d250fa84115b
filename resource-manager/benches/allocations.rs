//! How many containers the RM's core grants in a second, on a cluster that is full.
//!
//! `allocations NODES [EVENTS]` prints its figures as JSON. Every application always waits for
//! more, so each grant is the policies' choice among all of them. A container costs the core four
//! events: its want, its start, its end and the acknowledgement of that. Heartbeats, reviews and
//! timers keep to the real clock. A step takes `EVENTS` events, by default as many as a busy RM's.

#[path = "../tests/rm/samples.rs"]
#[expect(dead_code, reason = "the tests need more of them")]
mod samples;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use bobbin_protocol::messages::{
    ContainerState, Exit, HeldContainer, MasterToRm, NodeToRm, RmRequest, RmToMaster, RmToNode,
    Submission,
};
use bobbin_protocol::{ContainerId, Resources, Role};
use bobbin_resource_manager::cluster::{Cluster, Event, Message, Stored, StreamId};
use bobbin_resource_manager::limits::{HEARTBEATS_PER_TIMEOUT, NODE_TIMEOUT, QUEUED_EVENTS};
use bobbin_resource_manager::queue;

use crate::samples::{code, job, registration, size, want, workers};

const APPS: usize = 1000;
/// They lie in ten groups of ten.
const QUEUES: usize = 100;
const NODE: Resources = size(16_000, 65_536);
/// Each application's containers have one of these sizes.
const SIZES: [Resources; 3] = [size(1000, 2048), size(2000, 8192), size(4000, 16_384)];
/// How many containers each application waits for.
const BACKLOG: usize = 16;
const WARM_UP: Duration = Duration::from_secs(1);
const MEASURED: Duration = Duration::from_secs(5);
const EPOCH: u64 = 1_700_000_000_000;

/// The core, and its nodes and masters. A stream's connection is its place in `used`, or else the
/// number of nodes plus its place in `masters`.
struct World {
    cluster: Cluster,
    began: Instant,
    inbox: VecDeque<Event>,
    used: Vec<Resources>,
    masters: Vec<Master>,
    live: HashMap<ContainerId, (StreamId, Resources)>,
    /// The workers that may be picked to end. One that was stopped stays until it is picked.
    workers: Vec<ContainerId>,
    heartbeats: u128,
    launched: u64,
    /// The time spent in the core.
    busy: Duration,
}

struct Master {
    size: Resources,
    last_number: u32,
    granted: u64,
}

fn stream(connection: usize) -> StreamId {
    StreamId { connection: connection as u64, number: 0 }
}

fn queue_name(number: usize) -> String {
    format!("group-{}/team-{}", number / 10, number % 10)
}

impl World {
    fn new(nodes: usize) -> Self {
        let tables = (0..QUEUES).map(|number| format!("[queues.\"{}\"]\n", queue_name(number)));
        let config = tables.collect::<Vec<_>>().concat().parse().unwrap();
        let stored = Stored { epoch: EPOCH, ..Stored::default() };
        let mut world = Self {
            cluster: Cluster::new(&config, queue::built_in(), stored, EPOCH).unwrap(),
            began: Instant::now(),
            inbox: VecDeque::new(),
            used: vec![Resources::default(); nodes],
            masters: Vec::new(),
            live: HashMap::new(),
            workers: Vec::new(),
            heartbeats: 0,
            launched: 0,
            busy: Duration::ZERO,
        };
        for node in 0..nodes {
            let registration = registration(&format!("node-{node:05}"), NODE);
            world.open(stream(node), Role::Node, RmRequest::NodeSession(Box::new(registration)));
        }
        world.settle();
        for app in 0..APPS {
            let size = SIZES[app % SIZES.len()];
            world.masters.push(Master { size, last_number: ContainerId::MASTER, granted: 0 });
            let submission =
                Submission { queue: queue_name(app % QUEUES), workers: workers(1, size), ..job() };
            let submit = RmRequest::Submit(Box::new(submission));
            world.open(stream(nodes + APPS + app), Role::Admin, submit);
            world.settle();
        }
        (0..APPS * BACKLOG).for_each(|turn| world.ask(turn % APPS));
        world.settle();
        world
    }

    fn open(&mut self, stream: StreamId, role: Role, request: RmRequest) {
        self.inbox.push_back(Event::Request { stream, role, request });
    }

    fn ask(&mut self, app: usize) {
        let master = &mut self.masters[app];
        master.last_number += 1;
        let wants = MasterToRm::Want(vec![want([master.last_number], master.size)]);
        self.inbox.push_back(Event::FromMaster(stream(self.used.len() + app), wants));
    }

    fn report(&mut self, id: ContainerId, state: ContainerState) {
        let (node, resources) = self.live[&id];
        let held = HeldContainer { id, resources, counted: BTreeMap::new(), state };
        self.inbox.push_back(Event::FromNode(node, NodeToRm::Changed(held)));
    }

    fn end(&mut self, id: ContainerId, exit: Exit) {
        let Some(&(node, resources)) = self.live.get(&id) else { return };
        self.report(id, ContainerState::Ended(exit));
        self.live.remove(&id);
        let used = &mut self.used[node.connection as usize];
        *used = used.saturating_sub(resources);
    }

    fn step(&mut self, most: usize) {
        let (now, nodes) = (self.began.elapsed(), self.used.len() as u128);
        let every = NODE_TIMEOUT / HEARTBEATS_PER_TIMEOUT;
        let events = self.inbox.drain(..most.min(self.inbox.len()));
        let due = now.as_micros() * nodes / every.as_micros();
        let beat = |turn| Event::FromNode(stream((turn % nodes) as usize), NodeToRm::Heartbeat);
        let events: Vec<_> = events.chain((self.heartbeats..due).map(beat)).collect();
        self.heartbeats = due;

        let began = Instant::now();
        let effects = self.cluster.step(events, EPOCH + now.as_millis() as u64);
        self.busy += began.elapsed();
        effects.sends.into_iter().for_each(|(stream, message)| self.hear(stream, message));
    }

    fn hear(&mut self, to: StreamId, message: Message) {
        let (place, nodes) = (to.connection as usize, self.used.len());
        match message {
            Message::Launch { id, resources, .. } => {
                self.used[place] += resources;
                assert!(self.used[place].fits_in(NODE), "{id} overfills its node");
                self.live.insert(id, (to, resources));
                self.launched += 1;
                self.report(id, ContainerState::Running { pid: 1 });
                if id.is_master() {
                    let session = stream(nodes + id.app().number as usize - 1);
                    self.open(session, Role::Attempt(id.attempt), RmRequest::MasterSession);
                } else {
                    self.workers.push(id);
                }
            }
            Message::ToNode(RmToNode::Stop { id, reason }) => self.end(id, Exit::Stopped(reason)),
            Message::ToMaster(RmToMaster::Granted { .. }) => {
                self.masters[place - nodes].granted += 1;
                self.ask(place - nodes);
            }
            Message::ToMaster(RmToMaster::Ended { container, .. }) => {
                let acknowledge = MasterToRm::Acknowledge(vec![container]);
                self.inbox.push_back(Event::FromMaster(to, acknowledge));
            }
            Message::Refused(_) | Message::ToMaster(RmToMaster::Refused { .. }) => {
                panic!("{message:?}")
            }
            _ => {}
        }
    }

    fn settle(&mut self) {
        while !self.inbox.is_empty() {
            self.step(QUEUED_EVENTS);
        }
    }

    /// Ends workers at random, as fast as the core takes that in.
    fn churn(&mut self, events: usize, time: Duration) {
        let (began, dice) = (Instant::now(), BuildHasherDefault::<DefaultHasher>::new());
        while began.elapsed() < time {
            // A quarter of the events, since each end leads to three more.
            for _ in 0..events.saturating_sub(self.inbox.len()).min(events.div_ceil(4)) {
                let pick = dice.hash_one((self.launched, self.workers.len())) as usize;
                let id = self.workers.swap_remove(pick % self.workers.len());
                self.end(id, code(0));
            }
            self.step(events);
        }
    }
}

fn main() {
    let mut numbers = std::env::args().skip(1).filter_map(|word| word.parse().ok());
    let (nodes, events) =
        (numbers.next().unwrap_or(10_000), numbers.next().unwrap_or(QUEUED_EVENTS));
    let mut world = World::new(nodes);
    world.churn(events, WARM_UP);
    world.masters.iter_mut().for_each(|master| master.granted = 0);
    world.busy = Duration::ZERO;
    world.churn(events, MEASURED);
    let granted: u64 = world.masters.iter().map(|master| master.granted).sum();
    let served = world.masters.iter().filter(|master| master.granted > 0).count();
    let rate = granted as f64 / world.busy.as_secs_f64();

    world.settle();
    world.cluster.audit();
    let census = world.cluster.census();
    assert_eq!((census.running_nodes, census.running_apps), (nodes, APPS));
    assert_eq!((census.containers, census.totals.granted), (world.live.len(), world.launched));
    assert_eq!(census.waiting_containers, APPS * BACKLOG);
    let figures = serde_json::json!({
        "rate": rate,
        "applications_served": served,
        "containers": census.containers,
        "cores_used": census.used.cores.0 as f64 / census.capacity.cores.0 as f64,
    });
    println!("{figures}");
}
