//! The core with a store in memory and a clock that the test moves.

use bobbin_protocol::Role;
use bobbin_protocol::messages::{AppReport, RmRequest};
use bobbin_resource_manager::cluster::{Cluster, Effects, Event, Message, Stored, StreamId, Write};
use bobbin_resource_manager::{Config, queue};

pub(super) struct Rig {
    pub(super) cluster: Cluster,
    pub(super) stored: Stored,
    pub(super) now: u64,
    config: Config,
    streams: u64,
}

/// An operator's own policy.
struct NewestFirst;

impl queue::QueuePolicy for NewestFirst {
    fn name(&self) -> &str {
        "newest-first"
    }

    fn pick(&mut self, view: &queue::QueueView<'_>) -> usize {
        view.least_by(|candidate| std::cmp::Reverse(candidate.arrival))
    }
}

fn start(config: &Config, stored: &Stored, now: u64) -> Cluster {
    let mut policies = queue::built_in();
    policies.push(Box::new(NewestFirst));
    Cluster::new(config, policies, stored.clone(), now).unwrap()
}

impl Rig {
    pub(super) fn new(config: Config) -> Self {
        let (stored, now) = (Stored { epoch: 1, ..Stored::default() }, 1_000_000);
        Self { cluster: start(&config, &stored, now), stored, now, config, streams: 0 }
    }

    /// As after `kill -9`: only the store is left.
    pub(super) fn restart(&mut self) -> Effects {
        self.stored.epoch += 1;
        self.cluster = start(&self.config, &self.stored, self.now);
        self.step(Vec::new())
    }

    /// A request on a connection of its own.
    pub(super) fn request(&mut self, role: Role, request: RmRequest) -> (StreamId, Event) {
        self.streams += 1;
        let stream = StreamId { connection: self.streams, number: 0 };
        (stream, Event::Request { stream, role, request })
    }

    /// Takes a step, stores its writes, and audits the core.
    pub(super) fn step(&mut self, events: Vec<Event>) -> Effects {
        let effects = self.cluster.step(events, self.now);
        self.cluster.audit();
        let Stored { apps, nodes, .. } = &mut self.stored;
        for write in effects.writes.iter().cloned() {
            match write {
                Write::App(id, record) => drop(apps.insert(id, Some(*record))),
                Write::ForgetApp(id) => drop(apps.remove(&id)),
                Write::Node(node) => drop(nodes.insert(node.info.name.clone(), *node)),
                Write::ForgetNode(name) => drop(nodes.remove(&name)),
            }
        }
        effects
    }

    /// The admin's answer to a question that changes nothing.
    pub(super) fn query(&mut self, request: RmRequest) -> Message {
        let (stream, event) = self.request(Role::Admin, request);
        let mut effects = self.step(vec![event]);
        assert_eq!((effects.sends.pop(), effects.writes), (Some((stream, Message::End)), vec![]));
        let [(_, answer)] = effects.sends.try_into().unwrap();
        answer
    }

    pub(super) fn list(&mut self) -> Vec<AppReport> {
        let Message::Apps(reports) = self.query(RmRequest::List) else { panic!("no list") };
        reports
    }
}
