//! Which executors a master wants, and what it makes of their fates. It does no I/O.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::time::Duration;

use bobbin_protocol::messages::{Command, Exit, MasterToRm, NodeInfo, Want};
use bobbin_protocol::{ContainerId, Cores, Memory, NodeName, Resources};

use crate::limits::{NODE_PATIENCE, START_FAILURES};
use crate::settings::Settings;

pub(super) struct Fleet {
    settings: Settings,
    /// The memory of the master's own container.
    master: Memory,
    nodes: Vec<NodeInfo>,
    containers: BTreeMap<u32, Container>,
    /// The failures to start since an executor last registered, and the latest one's reason. A
    /// container that could have gone to any node counts under nothing.
    failures: BTreeMap<Option<NodeName>, (u32, String)>,
    /// How many requests the RM has yet to weigh.
    unconsidered: u32,
    /// Since when there has been no container, and no node to ask of.
    idle_since: Option<Duration>,
    next: u32,
}

struct Container {
    /// The one node that it may go to.
    pinned: Option<NodeName>,
    most: Resources,
    state: State,
}

#[derive(PartialEq, Eq)]
enum State {
    /// The RM is yet to be told of it.
    New,
    Wanted,
    Granted(NodeName),
    Registered,
}

impl Fleet {
    pub(super) fn new(settings: Settings, master: Memory) -> Self {
        let (nodes, containers, failures) = Default::default();
        let next = ContainerId::MASTER + 1;
        Self {
            settings,
            master,
            nodes,
            containers,
            failures,
            unconsidered: 0,
            idle_since: None,
            next,
        }
    }

    /// A new session may not know what an earlier one was asked for.
    pub(super) fn reconnected(&mut self) {
        self.unconsidered = 0;
        for container in self.containers.values_mut().filter(|at| at.state == State::Wanted) {
            container.state = State::New;
        }
    }

    /// Takes the live nodes, and gives the containers that waited for others.
    pub(super) fn set_nodes(&mut self, nodes: Vec<NodeInfo>) -> Vec<u32> {
        let gone = |pinned: &Option<NodeName>| {
            pinned.as_ref().is_some_and(|name| nodes.iter().all(|node| node.name != *name))
        };
        self.failures.retain(|node, _| !gone(node));
        let stranded = self.containers.extract_if(.., |_, container| gone(&container.pinned));
        let stranded = stranded.map(|(number, _)| number).collect();
        self.nodes = nodes;
        stranded
    }

    pub(super) fn granted(&mut self, number: u32, node: NodeName) {
        let known = self.containers.get_mut(&number).filter(|at| at.state != State::Registered);
        known.into_iter().for_each(|container| container.state = State::Granted(node.clone()));
    }

    pub(super) fn considered(&mut self) {
        self.unconsidered = self.unconsidered.saturating_sub(1);
    }

    pub(super) fn refused(&mut self, numbers: &[u32], reason: &str) {
        for container in numbers.iter().filter_map(|number| self.containers.remove(number)) {
            self.failures.insert(container.pinned, (START_FAILURES, reason.to_owned()));
        }
    }

    /// Gives the slots of an executor with that many cores, unless it is not wanted.
    pub(super) fn register(&mut self, number: u32, cores: Cores) -> Option<u32> {
        let container =
            self.containers.get_mut(&number).filter(|at| at.state != State::Registered)?;
        container.state = State::Registered;
        self.failures.remove(&container.pinned);
        let granted = ((cores.0 + Cores::MASTER.0) / Cores::whole(1).0).max(1) as u32;
        Some(self.settings.executor_cores.map_or(granted, NonZero::get))
    }

    /// Forgets a container. If it never registered through a fault of its own, says so.
    pub(super) fn ended(&mut self, number: u32, exit: &Exit) -> Option<String> {
        let Container { pinned, state: State::Granted(node), .. } =
            self.containers.remove(&number)?
        else {
            return None;
        };
        let weight = match exit {
            Exit::Stopped(_) | Exit::NodeLost => return None,
            Exit::NotStarted(_) if pinned.is_some() => START_FAILURES,
            _ => 1,
        };
        let reason = format!("an executor on node {node} {}", describe(exit));
        let failures = self.failures.entry(pinned).or_default();
        *failures = (failures.0 + weight, reason.clone());
        Some(reason)
    }

    /// Asks for the containers that are missing.
    pub(super) fn wants(&mut self, command: &Command) -> Option<MasterToRm> {
        for (pinned, count, most) in self.targets() {
            let have = self.containers.values().filter(|at| at.pinned == pinned).count() as u64;
            for _ in have..count {
                let container = Container { pinned: pinned.clone(), most, state: State::New };
                self.containers.insert(crate::ids::next(&mut self.next), container);
            }
        }
        let (least, mut wants) = (self.settings.least_executor(), Vec::<Want>::new());
        for (&number, new) in self.containers.iter_mut().filter(|(_, at)| at.state == State::New) {
            new.state = State::Wanted;
            let (node, most) = (new.pinned.clone(), new.most);
            match wants.last_mut() {
                Some(want) if (&want.node, want.most) == (&node, most) => {
                    want.containers.push(number)
                }
                _ => wants.push(Want {
                    containers: vec![number],
                    least,
                    most,
                    node,
                    command: command.clone(),
                }),
            }
        }
        self.unconsidered += u32::from(!wants.is_empty());
        (!wants.is_empty()).then_some(MasterToRm::Want(wants))
    }

    /// How many executors belong on each node, or on any, and the most that each should get.
    fn targets(&self) -> Vec<(Option<NodeName>, u64, Resources)> {
        let least = self.settings.least_executor();
        let roomy = self.nodes.iter().filter(|node| least.fits_in(node.capacity));
        let mut targets: Vec<_> = match self.settings.executors {
            Some(count) => {
                let count = u64::from(count.get());
                let each = count.div_ceil(roomy.clone().count().max(1) as u64);
                let largest = roomy.map(|node| node.capacity).max_by_key(|capacity| capacity.cores);
                largest
                    .map(|capacity| (None, count, self.share(capacity, each)))
                    .into_iter()
                    .collect()
            }
            None => roomy.map(|node| self.filling(node)).collect(),
        };
        targets.retain(|(pinned, ..)| {
            self.failures.get(pinned).is_none_or(|at| at.0 < START_FAILURES)
        });
        targets
    }

    /// One executor takes a whole node, unless executors have a set number of cores.
    fn filling(&self, node: &NodeInfo) -> (Option<NodeName>, u64, Resources) {
        let by_memory = node.capacity.memory.0 / self.settings.least_executor().memory.0.max(1);
        let by_cores = |cores: NonZero<u32>| node.capacity.cores.0 / Cores::whole(cores.get()).0;
        let count = self.settings.executor_cores.map_or(1, by_cores).min(by_memory).max(1);
        (Some(node.name.clone()), count, self.share(node.capacity, count))
    }

    /// The most for each of `count` executors on one node, which may hold the master too.
    fn share(&self, capacity: Resources, count: u64) -> Resources {
        let whole = (capacity.cores.0 / count / Cores::whole(1).0).max(1) as u32;
        let cores = Cores::whole(self.settings.executor_cores.map_or(whole, NonZero::get));
        let reserved = if count > 1 { self.master.0 } else { 0 };
        let memory = Memory(capacity.memory.0.saturating_sub(reserved) / count);
        let least = self.settings.least_executor().memory;
        Resources::new(cores, self.settings.executor_memory.unwrap_or(memory.max(least)))
    }

    /// Whether every executor that there is room for has registered.
    pub(super) fn is_settled(&self) -> bool {
        let starting = |container: &Container| matches!(container.state, State::Granted(_));
        self.unconsidered == 0 && !self.containers.values().any(starting)
    }

    /// Why the application should give up, if it has no executor and no hope of one.
    pub(super) fn despair(&mut self, now: Duration) -> Option<String> {
        if !self.containers.is_empty() {
            self.idle_since = None;
            return None;
        }
        if let Some((_, reason)) = self.failures.values().next() {
            return Some(format!("no executor can start: {reason}"));
        }
        let least = self.settings.least_executor();
        (now >= *self.idle_since.get_or_insert(now) + NODE_PATIENCE).then(|| {
            format!(
                "for {} s no node has been large enough for an executor, which needs {least}: \
                 start a node manager, or lower --executor-cores or --executor-memory",
                NODE_PATIENCE.as_secs()
            )
        })
    }
}

/// The rest of a sentence that begins with an executor, and then its last words.
pub(super) fn describe(exit: &Exit) -> String {
    match exit {
        Exit::Code { stderr, .. } | Exit::Signal { stderr, .. } if !stderr.trim().is_empty() => {
            format!("{exit}\nthe end of its stderr:\n{}", stderr.trim())
        }
        Exit::OverLimit(_) => format!("{exit}; raise --executor-memory, or use more partitions"),
        _ => exit.to_string(),
    }
}

#[cfg(test)]
mod tests;
