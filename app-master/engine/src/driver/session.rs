//! A master on a cluster: its session with the RM, which it keeps up for as long as it runs.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bobbin_protocol::messages::{
    Command, Exit, MasterToRm, NodeInfo, Progress, RmToMaster, Welcome,
};
use bobbin_protocol::{
    ContainerContext, Dialer, Listener, MasterSession, RmClient, local_ip_towards,
};
use tokio::sync::{mpsc, oneshot};

use super::fleet::{Fleet, describe};
use super::hub::{Hub, warn};
use super::{Ready, registry};
use crate::Error;
use crate::dag::Fault;
use crate::ids::ExecutorId;
use crate::limits::{PROGRESS_INTERVAL, REDIAL_PAUSE};
use crate::settings::Settings;
use crate::sync::lock;

/// Tells an executor where its master listens.
pub(crate) const MASTER_VARIABLE: &str = "BOBBIN_DRIVER";

/// What the RM's session and the executors' streams share.
pub(super) struct Master {
    pub(super) hub: Arc<Hub>,
    pub(super) own: ContainerContext,
    fleet: Mutex<Fleet>,
    /// What an executor runs.
    command: Command,
    to_rm: mpsc::UnboundedSender<MasterToRm>,
}

type Outgoing = mpsc::UnboundedReceiver<MasterToRm>;

/// Runs the master until `stopping`.
pub(super) async fn run(
    hub: &Arc<Hub>,
    own: ContainerContext,
    settings: Settings,
    ready: Ready,
    mut stopping: oneshot::Receiver<()>,
) {
    let (dialer, listener, mut session) = match join(&own).await {
        Ok(joined) => joined,
        Err(cause) => {
            let error = format!("the driver cannot join its cluster: {cause}");
            return drop(ready.send(Err(Error::new(error))));
        }
    };
    let mut command = session.welcome.command.clone();
    command.env.insert(MASTER_VARIABLE.to_owned(), listener.address().to_string());
    let _ = ready.send(Ok(command.files.iter().map(|file| file.name.clone()).collect()));
    let (to_rm, mut outgoing) = mpsc::unbounded_channel();
    let fleet = Mutex::new(Fleet::new(settings, own.resources.memory));
    let master = Arc::new(Master { hub: hub.clone(), own, fleet, command, to_rm });

    let with_rm = async {
        loop {
            // However a session ends, the next step is the same.
            let _ = master.attend(session, &mut outgoing, &mut stopping).await;
            if stopping.is_terminated() {
                return;
            }
            session = tokio::select! {
                session = master.rejoin(&dialer) => session,
                _ = &mut stopping => return,
            };
        }
    };
    tokio::select! {
        () = with_rm => {}
        () = registry::serve(&master, &listener) => {}
    }
    tokio::join!(listener.close(), dialer.close());
}

async fn join(
    own: &ContainerContext,
) -> Result<(Dialer, Listener, MasterSession), Box<dyn std::error::Error>> {
    let dialer = Dialer::new(&own.profile)?;
    let rm = RmClient::connect(&dialer, &own.profile).await?;
    let ip = match &own.node {
        Some(node) => node.address.ip(),
        None => local_ip_towards(rm.connection().address())?,
    };
    let listener = Listener::bind(SocketAddr::new(ip, 0), &own.profile)?;
    Ok((dialer, listener, rm.master_session().await?))
}

impl Master {
    /// Waits for the RM to be back. Jobs go on meanwhile, on the executors that there are.
    async fn rejoin(&self, dialer: &Dialer) -> MasterSession {
        loop {
            let rm = RmClient::connect(dialer, &self.own.profile);
            match async { rm.await?.master_session().await }.await {
                Ok(session) => return session,
                Err(error) if error.is_transient() => tokio::time::sleep(REDIAL_PAUSE).await,
                Err(error) => quit(&error.to_string()),
            }
        }
    }

    /// Keeps one session until it breaks, or until the driver stops and the RM has its last report.
    async fn attend(
        &self,
        session: MasterSession,
        outgoing: &mut Outgoing,
        stopping: &mut oneshot::Receiver<()>,
    ) -> Result<(), bobbin_protocol::Error> {
        let MasterSession { welcome: Welcome { nodes, .. }, mut sender, mut receiver, .. } =
            session;
        lock(&self.fleet).reconnected();
        self.receive(RmToMaster::Nodes(nodes));
        let read = async {
            while let Some(message) = receiver.recv_known().await? {
                self.receive(message);
            }
            Err(bobbin_protocol::Error::Lost("the session ended".to_owned()))
        };
        let write = async {
            let (mut ticks, mut reported) =
                (tokio::time::interval(PROGRESS_INTERVAL), Progress::default());
            ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    biased;
                    _ = &mut *stopping => break,
                    Some(message) = outgoing.recv() => sender.send(&message).await?,
                    _ = ticks.tick() => {
                        self.steer(|_| ());
                        let progress = self.hub.progress();
                        if progress != reported {
                            sender.send(&MasterToRm::Progress(progress.clone())).await?;
                            reported = progress;
                        }
                    }
                }
            }
            sender.send(&MasterToRm::Progress(self.hub.progress())).await?;
            drop(sender);
            // The RM ends its half once it has taken that in.
            std::future::pending().await
        };
        tokio::select! {
            ended = read => ended,
            ended = write => ended,
        }
    }

    fn receive(&self, message: RmToMaster) {
        match message {
            RmToMaster::Nodes(nodes) => self.set_nodes(nodes),
            RmToMaster::Granted { container, node, .. } => {
                self.steer(|fleet| fleet.granted(container, node))
            }
            RmToMaster::Ended { container, exit } => self.ended(container, &exit),
            RmToMaster::Refused { containers, reason } => {
                self.steer(|fleet| fleet.refused(&containers, &reason))
            }
            RmToMaster::Considered => self.steer(Fleet::considered),
            RmToMaster::Stop(reason) => quit(&reason),
            _ => {}
        }
    }

    fn set_nodes(&self, nodes: Vec<NodeInfo>) {
        let known =
            nodes.iter().map(|node| (node.name.as_str(), &node.rack[..], Some(node.address)));
        self.hub.change(|state| state.dag.set_nodes(&known.collect::<Vec<_>>()));
        let stranded = self.steer(|fleet| fleet.set_nodes(nodes));
        if !stranded.is_empty() {
            self.tell(MasterToRm::Release(stranded));
        }
    }

    fn ended(&self, container: u32, exit: &Exit) {
        let blameless = matches!(exit, Exit::Stopped(_) | Exit::NodeLost);
        self.lose(
            container,
            &describe(exit),
            if blameless { Fault::Cluster } else { Fault::Tasks },
        );
        let unstarted = self.steer(|fleet| fleet.ended(container, exit));
        // With no other executor, the job's own error will say it.
        let survives =
            self.hub.change(|state| state.dag.closed().is_none() && state.dag.slots() > 0);
        if let Some(reason) = unstarted.filter(|_| survives) {
            warn(reason.lines().next().unwrap_or_default());
        }
        self.tell(MasterToRm::Acknowledge(vec![container]));
    }

    /// Has an executor's work done elsewhere.
    pub(super) fn lose(&self, container: u32, reason: &str, fault: Fault) {
        self.hub.change(|state| {
            state.links.remove(&ExecutorId(container));
            // Executors leave by themselves when the driver has ended.
            if state.dag.closed().is_none() {
                state.dag.lose_executor(ExecutorId(container), reason, fault);
            }
        });
    }

    /// Changes the fleet, and then asks for what it lacks.
    pub(super) fn steer<T>(&self, change: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = lock(&self.fleet);
        let value = change(&mut fleet);
        self.hub.change(|state| {
            if state.dag.closed().is_none() {
                fleet.wants(&self.command).into_iter().for_each(|wants| self.tell(wants));
            }
            state.settled = fleet.is_settled();
            if let Some(reason) = fleet.despair(self.hub.now()) {
                state.dag.close(Error::new(reason));
            }
        });
        value
    }

    pub(super) fn tell(&self, message: MasterToRm) {
        // The queue outlives every session.
        let _ = self.to_rm.send(message);
    }
}

/// Ends the process at once: a driver whose attempt is over must not go on to save or print.
fn quit(reason: &str) -> ! {
    warn(&format!("the resource manager has stopped this driver: {reason}"));
    std::process::exit(1)
}
