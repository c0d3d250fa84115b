//! The shell around the [`Table`]: it feeds it events and the time, and carries out its effects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::messages::{ContainerState, Exit, Launch, NodeToRm};
use bobbin_protocol::{ContainerId, Memory};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use crate::archive::Archives;
use crate::cache::Cache;
use crate::confinement::Confinement;
use crate::container::{self, Shims, Supervisor};
use crate::folder::Folder;
use crate::handover::Unsent;
use crate::health::{Disk, check_disk};
use crate::limits::{CACHE_BYTES, KEPT_LOG_BYTES, KEPT_LOGS, UNPACKED_BYTES};
use crate::link::Membership;
use crate::logs::Logs;
use crate::metrics::METRICS;
use crate::processes::Snapshot;
use crate::record::Started;
use crate::removal::remove_tree;
use crate::server::Attempts;
use crate::table::{Effect, Event, Gpus, Inventory, Table};

/// What every task shares.
pub(crate) struct Node {
    pub(crate) folder: Folder,
    pub(crate) cache: Arc<Cache>,
    pub(crate) archives: Arc<Archives>,
    pub(crate) shims: Arc<Shims>,
    pub(crate) logs: Logs,
    pub(crate) attempts: Attempts,
    pub(crate) unsent: Unsent,
    pub(crate) confinement: Confinement,
    pub(crate) disk: Disk,
    /// The hash of the token that HTTP takes, once an RM has said it.
    pub(crate) read_only_digest: watch::Sender<Option<[u8; 32]>>,
    /// Replaced at each registration, before any order of that session is heard.
    pub(crate) membership: watch::Sender<Option<Arc<Membership>>>,
}

impl Node {
    pub(crate) fn open(folder: Folder, confinement: Confinement, disk: Disk) -> Arc<Self> {
        let cache = Cache::open(folder.cache(), CACHE_BYTES);
        let logs = Logs::open(folder.logs(), &folder.apps(), KEPT_LOGS, KEPT_LOG_BYTES);
        let unsent = Unsent::open(folder.unsent());
        let archives = Archives::open(folder.unpacked(), UNPACKED_BYTES);
        let (membership, read_only_digest) = Default::default();
        Arc::new(Self {
            folder,
            cache,
            archives,
            shims: Arc::default(),
            logs,
            attempts: Attempts::default(),
            unsent,
            confinement,
            disk,
            read_only_digest,
            membership,
        })
    }
}

/// What the node has, why it is out of service if it is, and all that it says from then on.
type SessionStart = (Inventory, Option<String>, UnboundedReceiver<NodeToRm>);

enum Input {
    Event(Event),
    Started(ContainerId, Started),
    Session(oneshot::Sender<SessionStart>),
}

/// The way in to the [`Host`]. What is sent after it has quit is dropped.
#[derive(Clone)]
pub(crate) struct HostHandle(UnboundedSender<Input>);

impl HostHandle {
    pub(crate) fn tell(&self, event: Event) {
        let _ = self.0.send(Input::Event(event));
    }

    pub(crate) fn started(&self, id: ContainerId, started: Started) {
        let _ = self.0.send(Input::Started(id, started));
    }

    /// Once the node has left, this never completes.
    pub(crate) async fn begin_session(&self) -> SessionStart {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Input::Session(reply));
        match answer.await {
            Ok(session) => session,
            Err(_) => std::future::pending().await,
        }
    }

    /// Completes when the host has quit.
    pub(crate) async fn quit(&self) {
        self.0.closed().await;
    }
}

pub(crate) struct Host {
    table: Table,
    node: Arc<Node>,
    epoch: Instant,
    inputs: UnboundedReceiver<Input>,
    handle: HostHandle,
    session: Option<UnboundedSender<NodeToRm>>,
    live: BTreeMap<ContainerId, Live>,
}

struct Live {
    stops: UnboundedSender<Exit>,
    /// The pid of its shim, once it runs, unless a cgroup keeps its limits.
    polled_shim: Option<u32>,
    /// Whether its cgroup may have lost count of its memory.
    is_undercounted: bool,
}

impl Host {
    /// Adopts the containers that are in the node's folder.
    pub(crate) fn new(node: Arc<Node>, mut gpus: Gpus) -> (Self, HostHandle) {
        let (sender, inputs) = mpsc::unbounded_channel();
        let (epoch, handle) = (Instant::now(), HostHandle(sender));
        let inventory = container::recover(&node.folder, &mut gpus);
        let table = Table::new(inventory, gpus, node.confinement.max_processes, Duration::ZERO);
        let live = BTreeMap::new();
        let mut host =
            Self { table, node, epoch, inputs, handle: handle.clone(), session: None, live };
        for held in host.table.inventory().containers {
            if let ContainerState::Ended(exit) = &held.state {
                host.node.unsent.add(held.id, exit);
            } else {
                tracing::info!("adopting {}", held.id);
                host.supervise(held.id, None);
            }
        }
        (host, handle)
    }

    /// Runs until the node has left.
    pub(crate) async fn run(mut self) {
        loop {
            METRICS.containers.set(self.table.live() as f64);
            METRICS.set_used(self.table.used());
            METRICS.healthy.set(u8::from(self.table.trouble().is_none()));
            let event = self.next_event().await;
            if let Event::Ended { id, exit } = &event {
                tracing::info!("{id} {exit}");
                self.live.remove(id);
            }
            for effect in self.table.handle(event, self.epoch.elapsed()) {
                if effect == Effect::Quit {
                    return;
                }
                self.perform(effect);
            }
        }
    }

    async fn next_event(&mut self) -> Event {
        loop {
            let deadline = self.table.deadline().unwrap_or(Duration::MAX);
            let patience = deadline.saturating_sub(self.epoch.elapsed());
            // A stream of inputs must not hold up a heartbeat.
            if patience.is_zero() {
                return Event::Tick;
            }
            match timeout(patience, self.inputs.recv()).await.ok().flatten() {
                None => return Event::Tick,
                Some(Input::Event(event)) => return event,
                Some(Input::Started(id, Started { shim, root, polled, .. })) => {
                    if let Some(live) = self.live.get_mut(&id) {
                        live.polled_shim = (polled || live.is_undercounted).then_some(shim.pid);
                    }
                    return Event::Started { id, pid: root.pid };
                }
                Some(Input::Session(_)) if self.table.has_left() => {}
                Some(Input::Session(reply)) => {
                    let (session, outbox) = mpsc::unbounded_channel();
                    self.session = Some(session);
                    let trouble = self.table.trouble().map(String::from);
                    // A link that has given up asks again.
                    let _ = reply.send((self.table.inventory(), trouble, outbox));
                }
            }
        }
    }

    fn perform(&mut self, effect: Effect) {
        let (node, handle) = (self.node.clone(), self.handle.clone());
        match effect {
            Effect::Send(message) => {
                match &message {
                    NodeToRm::Health(Some(why)) => tracing::warn!("out of service: {why}"),
                    NodeToRm::Health(None) => tracing::info!("in service"),
                    _ => {}
                }
                self.session = self.session.take().filter(|session| session.send(message).is_ok());
            }
            Effect::Start { launch, gpus } => {
                tracing::info!(
                    "starting {} for {} with {}",
                    launch.id,
                    launch.user,
                    launch.resources
                );
                METRICS.containers_launched.increment(1);
                self.supervise(launch.id, Some((*launch, gpus)));
            }
            Effect::Kill { id, exit } => {
                // If nobody hears, its end is already on its way here.
                let _ = self.live.get(&id).map(|live| live.stops.send(exit));
            }
            Effect::Forget(id) => {
                spawn_blocking(move || remove_tree(node.folder.container(id).path()));
            }
            Effect::Measure(limits) => self.measure(limits),
            Effect::RemoveApp(app) => {
                spawn_blocking(move || {
                    remove_tree(&node.folder.app(app));
                    node.attempts.forget(app);
                    handle.tell(Event::AppRemoved(app));
                    node.logs.retire(app);
                });
            }
            Effect::Disown => node.folder.drop_instance(),
            Effect::Quit => {}
        }
    }

    /// Launches a container with these GPUs, or with no `launch` adopts it.
    fn supervise(&mut self, id: ContainerId, launch: Option<(Launch, Vec<String>)>) {
        let (node, handle) = (self.node.clone(), self.handle.clone());
        node.attempts.note(id.attempt);
        let (stops, stopped) = mpsc::unbounded_channel();
        let mut supervisor = Supervisor::new(id, &node, handle.clone(), stopped);
        let is_undercounted = launch.is_none() && supervisor.adopt_cgroup();
        self.live.insert(id, Live { stops, polled_shim: None, is_undercounted });
        tokio::spawn(async move {
            let exit = match launch {
                Some((launch, gpus)) => {
                    container::launch(node.clone(), launch, gpus, &mut supervisor).await
                }
                None => supervisor.watch(None).await,
            };
            // If the disk is the cause, the RM must know before it places the replacement.
            if matches!(exit, Exit::NotStarted(_) | Exit::OverLimit(_)) {
                check_disk(&node, &handle).await;
            }
            METRICS.count_end(&exit, || node.folder.container(id).blames_command());
            node.unsent.add(id, &exit);
            handle.tell(Event::Ended { id, exit });
        });
    }

    fn measure(&self, limits: Vec<(ContainerId, Memory)>) {
        let with_shim = |(id, limit)| Some((id, self.live.get(&id)?.polled_shim?, limit));
        let trees: Vec<_> = limits.into_iter().filter_map(with_shim).collect();
        let handle = self.handle.clone();
        if trees.is_empty() {
            return handle.tell(Event::Measured(Vec::new()));
        }
        spawn_blocking(move || {
            let snapshot = Snapshot::take();
            let measure = |(id, shim, limit)| (id, snapshot.usage_below(shim, limit));
            handle.tell(Event::Measured(trees.into_iter().map(measure).collect()));
        });
    }
}
