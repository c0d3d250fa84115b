//! A live application: what it holds, what it waits for, and who listens to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bobbin_protocol::messages::{
    AppState, Command, ContainerReport, ContainerState, Exit, LogRequest, MasterPlace, Progress,
    Submission,
};
use bobbin_protocol::{AppId, AttemptId, ContainerId, NodeName, Resources};

use super::input::cut_exit;
use super::{LiveApp, StreamId};
use crate::limits::{BRIEF_BYTES, ENDED_CONTAINERS};

pub(super) struct App {
    pub(super) attempt: AttemptId,
    pub(super) user: Arc<str>,
    pub(super) submission: Submission,
    pub(super) arrival: u64,
    pub(super) submitted_at: u64,
    pub(super) started_at: Option<u64>,
    pub(super) phase: Phase,
    /// Why it cannot get on, as of the last time that it was weighed.
    pub(super) hindrance: Option<Hindrance>,
    pub(super) asks: Asks,
    /// The master's, the live ones, and those whose end the master has not acknowledged.
    pub(super) containers: BTreeMap<u32, Container>,
    /// The latest of the rest.
    pub(super) history: VecDeque<ContainerReport>,
    pub(super) allocated: Resources,
    /// The nodes that may have its files. Once it is ending, those that have yet to remove them.
    pub(super) nodes: BTreeSet<NodeName>,
    pub(super) progress: Progress,
    /// Whether an earlier RM started it, so that nodes not yet heard from may hold its containers.
    pub(super) inherited: bool,
    pub(super) session: Option<StreamId>,
    /// The connection on which this RM was last sent its submission.
    pub(super) submitter: Option<u64>,
    pub(super) watchers: BTreeSet<StreamId>,
    /// Who waits to follow the log of a container that is still starting.
    pub(super) log_readers: BTreeMap<StreamId, LogRequest>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    /// Its master, of this size, waits for a node.
    Queued(Resources),
    Running,
    /// Its outcome is stored, and is shown once the nodes have removed it.
    Ending {
        outcome: Outcome,
        at: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Outcome {
    pub(super) state: AppState,
    pub(super) diagnostics: String,
    pub(super) exit_code: Option<i32>,
}

impl Outcome {
    /// An end that the master did not come to by itself.
    pub(super) fn new(state: AppState, diagnostics: String) -> Self {
        Self { state, diagnostics, exit_code: None }
    }

    /// The end of a master that `did` so.
    pub(super) fn of_master(exit_code: Option<i32>, did: String) -> Self {
        match exit_code {
            Some(0) => Self { state: AppState::Succeeded, diagnostics: String::new(), exit_code },
            _ => Self { state: AppState::Failed, diagnostics: did, exit_code },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Hindrance {
    NoNodes,
    /// No node is large enough, but one may be about to join.
    NodesTooSmall,
    NoRoomForMaster(Resources),
    /// There is room for its master, but then some application's worker would fit nowhere.
    TooManyMasters,
    NoRoomForWorker(Resources),
}

pub(super) struct Container {
    pub(super) report: ContainerReport,
    /// Kept while it is starting, in case the order is lost with the node's session.
    pub(super) command: Option<Arc<Command>>,
    /// Whether its master has given it up.
    pub(super) released: bool,
}

impl Container {
    pub(super) fn exit(&self) -> Option<&Exit> {
        match &self.report.state {
            ContainerState::Ended(exit) => Some(exit),
            ContainerState::Starting | ContainerState::Running { .. } => None,
        }
    }
}

impl App {
    pub(super) fn new(id: AppId, record: LiveApp, arrival: u64) -> Self {
        Self {
            attempt: id.attempt(record.attempt),
            user: record.user.into(),
            phase: match (record.submission.master, &record.master_node) {
                (MasterPlace::Container(size), None) => Phase::Queued(size),
                _ => Phase::Running,
            },
            submission: record.submission,
            arrival,
            submitted_at: record.submitted_at,
            started_at: record.started_at,
            hindrance: None,
            asks: Asks::default(),
            containers: BTreeMap::new(),
            history: VecDeque::new(),
            allocated: Resources::default(),
            nodes: BTreeSet::new(),
            progress: Progress::default(),
            inherited: false,
            session: None,
            submitter: None,
            watchers: BTreeSet::new(),
            log_readers: BTreeMap::new(),
        }
    }

    pub(super) fn is_client_mode(&self) -> bool {
        self.submission.master == MasterPlace::Client
    }

    pub(super) fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Ending { .. })
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Queued(_)) || self.asks.len() > 0
    }

    pub(super) fn master(&self) -> Option<&Container> {
        self.containers.get(&ContainerId::MASTER)
    }

    /// Its containers but the master's, less the forgotten ones.
    pub(super) fn workers(&self) -> impl Iterator<Item = &Container> {
        self.containers.range(ContainerId::MASTER + 1..).map(|(_, container)| container)
    }

    pub(super) fn knows(&self, number: u32) -> bool {
        self.containers.contains_key(&number)
            || self.asks.by_number.contains_key(&number)
            || self.history.iter().any(|report| report.id.number == number)
    }

    /// Moves an ended container to the history.
    pub(super) fn retire(&mut self, number: u32) {
        let Some(Container { mut report, .. }) = self.containers.remove(&number) else { return };
        if let ContainerState::Ended(exit) = &mut report.state {
            cut_exit(exit, BRIEF_BYTES);
        }
        self.history.push_back(report);
        if self.history.len() > ENDED_CONTAINERS {
            self.history.pop_front();
        }
    }
}

/// Containers of one shape that wait for room.
pub(super) struct Ask {
    pub(super) numbers: BTreeSet<u32>,
    pub(super) least: Resources,
    pub(super) most: Resources,
    pub(super) node: Option<NodeName>,
    pub(super) command: Arc<Command>,
    pub(super) command_bytes: usize,
}

/// An application's asks, in the order made. None of them is empty.
#[derive(Default)]
pub(super) struct Asks {
    by_order: BTreeMap<u64, Ask>,
    by_number: BTreeMap<u32, u64>,
    made: u64,
    command_bytes: usize,
}

impl Asks {
    /// How many containers wait.
    pub(super) fn len(&self) -> usize {
        self.by_number.len()
    }

    pub(super) fn command_bytes(&self) -> usize {
        self.command_bytes
    }

    /// The asks from the place `first` on, each with its place.
    pub(super) fn from(&self, first: u64) -> impl Iterator<Item = (u64, &Ask)> {
        self.by_order.range(first..).map(|(&place, ask)| (place, ask))
    }

    pub(super) fn push(&mut self, ask: Ask) {
        self.by_number.extend(ask.numbers.iter().map(|&number| (number, self.made)));
        self.command_bytes += ask.command_bytes;
        self.by_order.insert(self.made, ask);
        self.made += 1;
    }

    pub(super) fn remove(&mut self, number: u32) {
        let Some(place) = self.by_number.remove(&number) else { return };
        let ask = self.by_order.get_mut(&place).expect("each waiting number has its ask");
        ask.numbers.remove(&number);
        if ask.numbers.is_empty() {
            self.command_bytes -= ask.command_bytes;
            self.by_order.remove(&place);
        }
    }
}
