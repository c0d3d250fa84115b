//! A live application: what it holds, what it waits for, and who listens to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bobbin_protocol::messages::{
    AppState, Command, ContainerReport, ContainerState, Exit, LogRequest, MasterPlace, Progress,
    Submission,
};
use bobbin_protocol::{AppId, AttemptId, ContainerId, Resources};
use fixedbitset::FixedBitSet;

use super::admission::Crew;
use super::asks::{Asks, Request};
use super::fit::{Lot, Need, crew, total};
use super::input::cut_exit;
use super::queues::{Account, QueueId};
use super::roll::Roll;
use super::sizes::amounts;
use super::{LiveApp, MasterLoss, StreamId};
use crate::limits::{BRIEF_BYTES, ENDED_CONTAINERS, REQUESTS_REVIEWED};
use crate::queue::Amounts;

/// What comes before `submission` is needed for every container, and is asked for in one piece.
#[repr(C)]
pub(super) struct App {
    pub(super) attempt: AttemptId,
    pub(super) user: Arc<str>,
    pub(super) account: Account,
    pub(super) arrival: u64,
    pub(super) phase: Phase,
    /// Whether it counts as running in its queue.
    pub(super) admitted: bool,
    /// Whether an earlier RM started it, so that nodes not yet heard from may hold its containers.
    pub(super) inherited: bool,
    pub(super) priority: i32,
    /// No container with a higher number has been in `history`.
    highest_in_history: u32,
    pub(super) session: Option<StreamId>,
    pub(super) asks: Asks,
    /// The master's, the live ones, and those whose end the master has not acknowledged.
    pub(super) containers: Roll<u32, Container>,
    /// The latest of the rest.
    pub(super) history: VecDeque<ContainerReport>,
    pub(super) usage: Amounts,
    /// How many of its workers have not ended.
    pub(super) live_workers: usize,
    /// The numbers of the nodes that may have its files. Once it is ending, of those that have yet
    /// to remove them.
    pub(super) nodes: FixedBitSet,
    /// Its live containers that have a [`Doom`].
    pub(super) warned: BTreeSet<u32>,
    pub(super) submission: Submission,
    pub(super) crew: Crew,
    pub(super) submitted_at: u64,
    pub(super) started_at: Option<u64>,
    pub(super) losses: Vec<MasterLoss>,
    /// Why it cannot get on, as of the last time that it was weighed.
    pub(super) diagnostics: String,
    /// How many containers the RM had granted when its master began to wait.
    pub(super) since: u64,
    /// How many of its reservations have lapsed since one was last of use.
    pub(super) lapses: u32,
    pub(super) precious: BTreeSet<u32>,
    /// Whether the last warning that its master was sent named any container.
    pub(super) under_warning: bool,
    pub(super) progress: Progress,
    /// The highest that each of this attempt's counters has been, once it has reported any.
    pub(super) counted: Option<BTreeMap<String, u64>>,
    /// When its master last began to wait for a node, in Unix milliseconds.
    pub(super) queued_at: u64,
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

pub(super) struct Container {
    pub(super) report: ContainerReport,
    /// What it was granted, countable resources included.
    pub(super) size: Amounts,
    pub(super) terms: Terms,
    /// Kept while it is starting, in case the order is lost with the node's session.
    pub(super) command: Option<Arc<Command>>,
    /// Why its node has been told to stop it, if it has.
    pub(super) stopping: Option<String>,
    pub(super) doom: Option<Doom>,
}

/// How a container was asked for.
pub(super) struct Terms {
    pub(super) least: Amounts,
    pub(super) spread: Option<u32>,
    pub(super) gang: Option<u32>,
}

impl Terms {
    pub(super) fn alone(least: Amounts) -> Self {
        Self { least, spread: None, gang: None }
    }
}

/// A preemption that a container has been warned of.
pub(super) struct Doom {
    /// When, by the RM's waking time.
    pub(super) due: u64,
    /// How much of its room its application may have back.
    pub(super) refund: Amounts,
}

impl Container {
    /// Whether it is live, and not being stopped.
    pub(super) fn is_staying(&self) -> bool {
        self.exit().is_none() && self.stopping.is_none()
    }

    pub(super) fn exit(&self) -> Option<&Exit> {
        match &self.report.state {
            ContainerState::Ended(exit) => Some(exit),
            ContainerState::Starting | ContainerState::Running { .. } => None,
        }
    }
}

impl App {
    pub(super) fn new(
        id: AppId,
        record: LiveApp,
        (queue, user): (QueueId, Arc<str>),
        arrival: u64,
        since: u64,
    ) -> Self {
        Self {
            account: Account { app: id, queue, user: user.clone() },
            crew: Crew { lots: crew(&record.submission.workers).into(), queue, user: user.clone() },
            attempt: id.attempt(record.attempt),
            user,
            phase: match (record.submission.master, &record.master_node) {
                (MasterPlace::Container(size), None) => Phase::Queued(size),
                _ => Phase::Running,
            },
            queued_at: record.losses.last().map_or(record.submitted_at, |loss| loss.at),
            priority: record.submission.priority,
            submission: record.submission,
            arrival,
            submitted_at: record.submitted_at,
            started_at: record.started_at,
            losses: record.losses,
            diagnostics: String::new(),
            admitted: false,
            since,
            lapses: 0,
            precious: BTreeSet::new(),
            warned: BTreeSet::new(),
            under_warning: false,
            asks: Asks::default(),
            containers: Roll::default(),
            history: VecDeque::new(),
            highest_in_history: 0,
            usage: Amounts::default(),
            live_workers: 0,
            nodes: FixedBitSet::new(),
            progress: Progress::default(),
            counted: None,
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

    /// The size of its master, if that waits for a node.
    pub(super) fn waiting_master(&self) -> Option<Resources> {
        match self.phase {
            Phase::Queued(size) => Some(size),
            _ => None,
        }
    }

    /// What must be granted together with the waiting container `number`.
    pub(super) fn lots_of(&self, number: u32) -> Option<Vec<Lot>> {
        match self.waiting_master().filter(|_| number == ContainerId::MASTER) {
            Some(size) => Some(vec![Lot { need: Need::plain(size), count: 1 }]),
            None => self.asks.get(number).map(Request::lots),
        }
    }

    /// How many containers the RM had granted when its longest wait began.
    pub(super) fn waiting_since(&self) -> u64 {
        self.asks.iter().take(REQUESTS_REVIEWED).map(|it| it.since).min().unwrap_or(self.since)
    }

    /// The least of the first container that it waits for, or nothing.
    pub(super) fn next_wanted(&self) -> Amounts {
        let first =
            || self.asks.sole_pattern().or_else(|| Some(&*self.asks.iter().next()?.asks[0]));
        let least = || first().map(|pattern| pattern.need.least.clone());
        self.waiting_master().map(amounts).or_else(least).unwrap_or_default()
    }

    /// Nothing that it waits for has fewer cores or less memory than this.
    pub(super) fn least_wanted(&self) -> Resources {
        self.waiting_master().unwrap_or(self.asks.floor())
    }

    /// Some of every resource that it waits for, or will once its master runs.
    pub(super) fn all_wanted(&self) -> Amounts {
        let asks = self.asks.iter().take(REQUESTS_REVIEWED).flat_map(|request| &request.asks);
        let master = self.waiting_master().map(|size| amounts(size).plus(&total(&self.crew.lots)));
        asks.fold(master.unwrap_or_default(), |all, ask| all.plus(&ask.need.least))
    }

    /// One of its current attempt's containers.
    pub(super) fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(&id.number).filter(|it| it.report.id == id)
    }

    pub(super) fn master(&self) -> Option<&Container> {
        self.containers.get(&ContainerId::MASTER)
    }

    /// Its containers but the master's, less the forgotten ones.
    pub(super) fn workers(&self) -> impl Iterator<Item = &Container> {
        self.containers
            .iter()
            .filter(|(number, _)| **number != ContainerId::MASTER)
            .map(|(_, it)| it)
    }

    pub(super) fn knows(&self, number: u32) -> bool {
        self.containers.contains_key(&number)
            || self.asks.contains(number)
            || number <= self.highest_in_history
                && self.history.iter().any(|report| report.id == self.attempt.container(number))
    }

    /// Moves an ended container to the history.
    pub(super) fn retire(&mut self, number: u32) {
        if let Some(container) = self.containers.remove(&number) {
            self.remember(container.report);
        }
    }

    pub(super) fn remember(&mut self, mut report: ContainerReport) {
        if let ContainerState::Ended(exit) = &mut report.state {
            cut_exit(exit, BRIEF_BYTES);
        }
        self.highest_in_history = self.highest_in_history.max(report.id.number);
        if self.history.len() == ENDED_CONTAINERS {
            self.history.pop_front();
        }
        self.history.push_back(report);
    }
}
