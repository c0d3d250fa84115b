//! The RM's decisions, as a state machine with no socket, disk or clock.
//!
//! [`Cluster::step`] takes events and the time, and gives what to store and then what to send. The
//! same events at the same times always give the same effects.

mod access;
mod admission;
mod app;
mod asks;
mod attempts;
mod audit;
mod claims;
mod containers;
mod contests;
mod counts;
mod diagnosis;
mod drain;
mod ending;
mod entitlement;
mod event;
mod feasibility;
mod fit;
mod forecast;
mod holds;
mod ids;
mod index;
mod input;
mod lookahead;
mod marked;
mod master_session;
mod node;
mod node_session;
mod nodes;
mod placement;
mod planner;
mod preemption;
mod privacy;
mod queues;
mod record;
mod recovery;
mod register;
mod reports;
mod requests;
mod reservation;
mod review;
mod roll;
mod settings;
mod sizes;
mod standing;
mod submit;
mod survey;
mod timers;
mod turns;
mod victims;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::messages::AppState;
use bobbin_protocol::{AppId, ContainerId, NodeName};
use foldhash::HashMap;

pub(crate) use self::access::{authorize, authorize_owner, user_name};
use self::admission::Crew;
use self::app::{App, Outcome};
use self::claims::Claims;
use self::contests::Contests;
pub(crate) use self::counts::{Counts, MICROSECONDS};
pub use self::event::{Effects, Event, LogSource, Message, StreamId};
pub(crate) use self::ids::reserved_token;
pub(crate) use self::input::abridge;
use self::marked::Marked;
use self::nodes::Nodes;
use self::queues::{QueueId, Queues};
pub use self::record::{
    AppRecord, EndedApp, LiveApp, MasterLoss, NodeRecord, ProfileRecord, Stored, Write,
};
use self::register::Register;
pub use self::reports::{Census, Totals};
pub use self::survey::Survey;
pub(crate) use self::survey::SurveyedApp;
use self::timers::{Timer, Timers};
use self::turns::Turns;
use crate::queue::QueuePolicy;
use crate::{Config, limits};

/// Everything that the RM knows.
pub struct Cluster {
    policies: Vec<Box<dyn QueuePolicy>>,
    /// The settings in force, but for the queues'.
    config: Config,
    epoch: u64,
    restored_at: Option<u64>,
    last_number: u32,
    arrivals: u64,
    totals: Totals,
    counts: BTreeMap<QueueId, Counts>,

    /// Unix milliseconds, and the users' timeouts and the drains' deadlines that are set in them.
    now: u64,
    deadlines: Timers<AppId>,
    drains: Timers<NodeName>,
    /// Milliseconds for which the RM has run without a pause, and the waits for peers that are set
    /// in them: while the RM could not listen, nobody was silent.
    awake: u64,
    timers: Timers<Timer>,

    nodes: Nodes,
    queues: Queues,
    apps: Register<AppId, App>,
    ended: BTreeMap<AppId, EndedApp>,
    ended_order: VecDeque<AppId>,
    tokens: BTreeMap<(Arc<str>, u128), AppId>,
    /// The ids that are kept for submissions with these users and tokens.
    reserved: BTreeMap<(Arc<str>, u128), AppId>,
    unique_keys: BTreeMap<(Arc<str>, String), AppId>,
    /// Nothing depends on their order.
    streams: HashMap<StreamId, Stream>,
    /// The streams on which a named user is sent reports, and that user's name.
    viewers: BTreeMap<StreamId, String>,
    /// The applications that wait for a container, their master's or another.
    waiting: BTreeSet<AppId>,
    /// The last round's, kept for their memory.
    turns: Turns,
    /// How many running applications need each crew.
    crews: BTreeMap<Crew, usize>,
    claims: Claims,
    contests: Contests,
    /// The containers that are warned, are being stopped, or whose application is ending.
    leaving: BTreeMap<ContainerId, NodeName>,
    /// Whether anything has changed since those who wait were last reviewed.
    unreviewed: bool,
    /// Those who have had their turn in a round of reviews that is not yet over.
    reviewed: BTreeSet<AppId>,
    /// Whether a round of grants has run out of tries at held room, since `overlooked` was filled.
    cut_short: bool,
    /// Those who waited then, and have yet to try all of it.
    overlooked: VecDeque<AppId>,
    /// Whether nodes that the last RM knew have yet to say what they hold.
    recovering: bool,

    step: Step,
}

/// What a stream that stays open is for.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Stream {
    Node(NodeName),
    Master(AppId),
    Watch(AppId),
    Log(AppId),
}

/// What the events of one step leave to be done, once, at its end.
#[derive(Default)]
struct Step {
    effects: Effects,
    /// Applications that have asked for something new.
    asking: Marked,
    /// Whether something that did not fit before may fit now.
    roomier: bool,
    /// How many more nodes with held room may be asked whether that yields to a request.
    held_looks: Cell<usize>,
    /// Whether masters have yet to hear of a node that came or went.
    nodes_changed: bool,
    /// Applications whose containers have been warned or spared.
    warned: BTreeSet<AppId>,
    /// Applications whose reason for waiting may have changed.
    unexplained: Marked,
    /// The sessions that are owed a `Considered`.
    considered: Vec<(StreamId, AppId)>,
    /// Applications whose record has changed.
    unsaved: BTreeSet<AppId>,
    /// Applications whose report has changed.
    changed: Marked,
}

impl Cluster {
    /// Takes over from what was stored. `now` is in Unix milliseconds, here and in every step.
    /// It fails if the settings name a policy that is not among `policies`.
    pub fn new(
        config: &Config,
        policies: Vec<Box<dyn QueuePolicy>>,
        stored: Stored,
        now: u64,
    ) -> anyhow::Result<Self> {
        config.check_policies(&policies)?;
        let mut queues = Queues::default();
        queues.configure(config, &policies);
        let mut cluster = Self {
            policies,
            config: config.clone(),
            epoch: stored.epoch,
            restored_at: stored.restored_at,
            last_number: 0,
            arrivals: 0,
            totals: Totals::default(),
            counts: BTreeMap::new(),
            now,
            deadlines: Timers::default(),
            drains: Timers::default(),
            awake: 0,
            timers: Timers::default(),
            nodes: Nodes::default(),
            queues,
            apps: Register::default(),
            ended: BTreeMap::new(),
            ended_order: VecDeque::new(),
            tokens: BTreeMap::new(),
            reserved: BTreeMap::new(),
            unique_keys: BTreeMap::new(),
            streams: HashMap::default(),
            viewers: BTreeMap::new(),
            waiting: BTreeSet::new(),
            crews: BTreeMap::new(),
            claims: Claims::default(),
            contests: Contests::default(),
            leaving: BTreeMap::new(),
            unreviewed: false,
            reviewed: BTreeSet::new(),
            turns: Turns::default(),
            cut_short: false,
            overlooked: VecDeque::new(),
            recovering: false,
            step: Step::default(),
        };
        cluster.restore(stored);
        Ok(cluster)
    }

    /// Gives back the policies, for the core that follows this one.
    pub(crate) fn into_policies(self) -> Vec<Box<dyn QueuePolicy>> {
        self.policies
    }

    /// Takes in `events`, which may be none, and the passing of time.
    #[must_use]
    pub fn step(&mut self, events: impl IntoIterator<Item = Event>, now: u64) -> Effects {
        self.pass_time(now);
        let mut events = Vec::from_iter(events).into_iter();
        self.step.effects.sends.reserve(events.len() * 2);
        while events.len() > 0 {
            self.look_ahead(events.as_slice());
            events.by_ref().take(limits::LOOKAHEAD_EVENTS).for_each(|event| self.handle(event));
        }
        self.expire();
        self.finish_recovery();
        self.announce_nodes();
        self.place();
        self.review();
        self.place();
        for id in take(&mut self.step.warned) {
            self.warn(id);
        }
        for id in self.step.unexplained.take() {
            self.explain(id);
        }
        self.answer_wants();
        for id in take(&mut self.step.unsaved) {
            self.save(id);
        }
        for id in self.step.changed.take() {
            self.publish(id);
        }
        take(&mut self.step).effects
    }

    /// How long after the last step the next is due, if no event comes first.
    pub fn next_step_in(&self) -> Option<Duration> {
        let longest = self.longest_sleep();
        let timer = self.timers.next().map(|due| due.saturating_sub(self.awake).min(longest));
        let deadlines = self.deadlines.next().into_iter().chain(self.drains.next());
        deadlines
            .map(|due| due.saturating_sub(self.now))
            .chain(timer)
            .min()
            .map(Duration::from_millis)
    }

    fn expire(&mut self) {
        let mut silent = Vec::new();
        while let Some(timer) = self.timers.pop_due(self.awake) {
            match timer {
                Timer::Silence(name) => silent.extend(self.if_silent(name)),
                Timer::Feasibility(id) => self.give_up_on_impossible(id),
                Timer::Removal(id) => self.give_up_on_removal(id),
                Timer::Claim(id) => self.claim_due(id),
                Timer::Elsewhere(id) => self.step.asking.insert(id),
                Timer::Review => {}
                Timer::Abandoned(id) => {
                    let why = format!(
                        "its client-mode master and its submitter have been gone for {:?}",
                        limits::CLIENT_TIMEOUT
                    );
                    self.end_app(id, Outcome::new(AppState::Failed, why));
                }
            }
        }
        self.lose_nodes(&silent, "it fell silent");
        while let Some(name) = self.drains.pop_due(self.now) {
            self.end_drain(&name);
        }
        while let Some(id) = self.deadlines.pop_due(self.now) {
            let timeout = self.apps[&id].submission.timeout.unwrap_or_default();
            let why =
                format!("it ran past its --timeout of {}", humantime::Duration::from(timeout));
            self.end_app(id, Outcome::new(AppState::Killed, why));
        }
    }

    fn send(&mut self, stream: StreamId, mut message: Message) {
        if let Some(user) = self.viewers.get(&stream) {
            privacy::screen(&mut message, user);
        }
        self.step.effects.sends.push((stream, message));
    }

    /// Sends a stream's last message.
    fn answer(&mut self, stream: StreamId, message: Message) {
        self.send(stream, message);
        self.end_stream(stream);
    }

    fn end_stream(&mut self, stream: StreamId) {
        self.send(stream, Message::End);
        self.forget_stream(stream);
    }

    fn forget_stream(&mut self, stream: StreamId) {
        self.step.considered.retain(|&(owed, _)| owed != stream);
        self.viewers.remove(&stream);
        match self.streams.remove(&stream) {
            None => {}
            Some(Stream::Node(name)) => self.nodes.set_link(&name, node::Link::Broken),
            Some(Stream::Master(id) | Stream::Watch(id) | Stream::Log(id)) => {
                let app = self.app_mut(id);
                app.session.take_if(|session| *session == stream);
                app.watchers.remove(&stream);
                app.log_readers.remove(&stream);
                self.mind_client(id);
            }
        }
    }

    /// An application that is known to be live.
    fn app_mut(&mut self, id: AppId) -> &mut App {
        self.apps.get_mut(&id).expect("only a live application is referred to")
    }
}
