//! The watch over a shim, which is the same whether this NM started it or an earlier one.

use std::io::{self, Write};

use bobbin_protocol::ContainerId;
use bobbin_protocol::messages::{ContainerState, Exit, HeldContainer};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::{ContainerFolder, open_both_ends, remains};
use crate::folder::{Folder, blocking, entries_named, lacks_files};
use crate::host::{HostHandle, Node};
use crate::limits::{CHECK_ROOT_EVERY, FILES_PAUSE, REASON_BYTES};
use crate::processes::ProcessId;
use crate::record::{self, Plan, Started};
use crate::removal::remove_tree;
use crate::table::{Event, Gpus, Inventory};

/// Reads what an earlier NM left in the folder, and notes which GPUs that holds.
pub(crate) fn recover(folder: &Folder, gpus: &mut Gpus) -> Inventory {
    let apps = folder.apps();
    let ids = apps.iter().flat_map(|&app| {
        entries_named::<ContainerId>(&folder.app(app)).into_iter().filter(move |id| id.app() == app)
    });
    let containers = ids.filter_map(|id| recover_one(id, &folder.container(id), gpus)).collect();
    Inventory { containers, apps }
}

fn recover_one(
    id: ContainerId,
    folder: &ContainerFolder,
    gpus: &mut Gpus,
) -> Option<HeldContainer> {
    let plan = match record::read::<Plan>(&folder.plan()) {
        Ok(plan) => plan,
        // Without a plan it was still fetching its files, and the RM will order it again.
        Err(cause) => {
            if cause.kind() != io::ErrorKind::NotFound {
                tracing::warn!("giving up {id}: cannot read {}: {cause}", folder.plan().display());
                warn_if_unsent(folder, stop(folder, Exit::NodeLost));
            }
            remove_tree(folder.path());
            return None;
        }
    };
    let state = match (record::read(&folder.exit()), record::read(&folder.started())) {
        (Ok(exit), _) => ContainerState::Ended(exit),
        (_, Ok(Started { root, .. })) => ContainerState::Running { pid: root.pid },
        _ => ContainerState::Starting,
    };
    if !matches!(state, ContainerState::Ended(_)) {
        gpus.hold(id, &plan.gpus);
    }
    Some(HeldContainer { id, resources: plan.resources, counted: plan.counted, state })
}

/// Stands for one container from its launch or adoption to its end.
pub(crate) struct Supervisor {
    id: ContainerId,
    folder: ContainerFolder,
    host: HostHandle,
    stops: mpsc::UnboundedReceiver<Exit>,
    log_growth: watch::Sender<()>,
}

impl Supervisor {
    pub(crate) fn new(
        id: ContainerId,
        node: &Node,
        host: HostHandle,
        stops: mpsc::UnboundedReceiver<Exit>,
    ) -> Self {
        Self { id, folder: node.folder.container(id), host, stops, log_growth: node.logs.begin(id) }
    }

    /// Takes over the container's cgroup, if it has one. Says whether it must be polled even so.
    pub(crate) fn adopt_cgroup(&self) -> bool {
        let Ok(plan) = record::read::<Plan>(&self.folder.plan()) else { return false };
        plan.cgroup.is_some_and(|cgroup| cgroup.adopt(plan.resources, plan.max_processes))
    }

    /// Completes when the container is to be stopped, with the exit that it is to have.
    pub(super) async fn stopped(&mut self) -> Exit {
        match self.stops.recv().await {
            Some(exit) => exit,
            None => std::future::pending().await,
        }
    }

    /// Follows the container's shim until it is done, and gives the container's exit. It opens the
    /// shim's bell, unless that is given.
    pub(crate) async fn watch(&mut self, bell: Option<pipe::Receiver>) -> Exit {
        let followed = self.follow(bell).await;
        if let Ok(exit) = patiently(|| record::read(&self.folder.exit())).await {
            return exit;
        }
        self.host.tell(Event::Dying(self.id));
        let folder = self.folder.clone();
        blocking(move || remains::clear(&folder)).await;
        Exit::Stopped(match followed {
            Err(cause) => format!("its node manager could not watch it: {cause}"),
            Ok(()) => "its shim left no record of its end: the shim was killed, the node's disk \
                       is full, or the machine was restarted"
                .to_owned(),
        })
    }

    async fn follow(&mut self, bell: Option<pipe::Receiver>) -> io::Result<()> {
        let bell = match bell {
            Some(bell) => bell,
            None => {
                patiently(|| pipe::OpenOptions::new().open_receiver(self.folder.bell())).await?
            }
        };
        let (mut root, mut next_check) = (None, Instant::now() + CHECK_ROOT_EVERY);
        // The read comes first: a pipe that never had a writer ends without becoming readable.
        let mut drained = drain(&bell);
        while drained.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
            if root.is_none()
                && let Ok(started) =
                    patiently(|| record::read::<Started>(&self.folder.started())).await
            {
                root = Some(started.root);
                self.host.started(self.id, started);
            }
            self.log_growth.send_replace(());
            tokio::select! {
                ready = bell.readable() => drained = ready.and_then(|()| bell.try_io(|| drain(&bell))),
                exit = self.stopped() => {
                    let sent = patiently(|| stop(&self.folder, exit.clone())).await;
                    warn_if_unsent(&self.folder, sent);
                }
                // Its shim says nothing while it waits for processes that it has killed.
                () = sleep_until(next_check) => {
                    next_check = Instant::now() + CHECK_ROOT_EVERY;
                    if root.is_some_and(ProcessId::has_ended) {
                        self.host.tell(Event::Dying(self.id));
                    }
                }
            }
        }
        drained
    }
}

/// Reads a pipe to its end. `WouldBlock` means that it is empty, and still has a writer.
fn drain(pipe: &pipe::Receiver) -> io::Result<()> {
    while rustix::io::read(pipe, &mut [0; 4096])? > 0 {}
    Ok(())
}

/// Tries until the NM has a file to spare. Giving up would lose a container, its exit or its stop.
async fn patiently<T>(open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    loop {
        match open() {
            Err(cause) if lacks_files(&cause) => sleep(FILES_PAUSE).await,
            outcome => return outcome,
        }
    }
}

fn stop(folder: &ContainerFolder, mut exit: Exit) -> io::Result<()> {
    if let Exit::Stopped(why) = &mut exit {
        why.truncate(why.floor_char_boundary(REASON_BYTES));
    }
    open_both_ends(&folder.stop())?.write_all(&record::encode(&exit)?)
}

fn warn_if_unsent(folder: &ContainerFolder, sent: io::Result<()>) {
    if let Err(cause) = sent {
        tracing::warn!("cannot write to {}: {cause}", folder.stop().display());
    }
}
