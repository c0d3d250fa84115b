//! The watch over a shim, which is the same whether this NM started it or an earlier one.

use std::io::{self, Write};

use bobbin_protocol::ContainerId;
use bobbin_protocol::messages::{ContainerState, Exit, HeldContainer};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};

use super::{ContainerFolder, open_both_ends, remains};
use crate::folder::{Folder, blocking, entries_named, remove_tree};
use crate::host::{HostHandle, Node};
use crate::limits::REASON_BYTES;
use crate::record::{self, Plan, Started};
use crate::table::{Gpus, Inventory};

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
                stop(folder, Exit::NodeLost);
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

    /// Completes when the container is to be stopped, with the exit that it is to have.
    pub(super) async fn stopped(&mut self) -> Exit {
        match self.stops.recv().await {
            Some(exit) => exit,
            None => std::future::pending().await,
        }
    }

    /// Follows the container's shim until it has gone, and gives the container's exit.
    pub(crate) async fn watch(&mut self) -> Exit {
        let followed = self.follow().await;
        if let Ok(exit) = record::read(&self.folder.exit()) {
            return exit;
        }
        let folder = self.folder.clone();
        blocking(move || remains::clear(&folder)).await;
        Exit::Stopped(match followed {
            Err(cause) => format!("its node manager could not watch it: {cause}"),
            Ok(()) => "its shim left no record of its end: the shim was killed, the node's disk \
                       is full, or the machine was restarted"
                .to_owned(),
        })
    }

    async fn follow(&mut self) -> io::Result<()> {
        let bell = pipe::OpenOptions::new().open_receiver(self.folder.bell())?;
        let mut announced = false;
        // The read comes first: a pipe that never had a writer ends without becoming readable.
        let mut drained = drain(&bell);
        while drained.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
            if !announced && let Ok(started) = record::read(&self.folder.started()) {
                self.host.started(self.id, started);
                announced = true;
            }
            self.log_growth.send_replace(());
            tokio::select! {
                ready = bell.readable() => drained = ready.and_then(|()| bell.try_io(|| drain(&bell))),
                exit = self.stopped() => stop(&self.folder, exit),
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

fn stop(folder: &ContainerFolder, mut exit: Exit) {
    if let Exit::Stopped(why) = &mut exit {
        why.truncate(why.floor_char_boundary(REASON_BYTES));
    }
    let sent =
        open_both_ends(&folder.stop()).and_then(|mut pipe| pipe.write_all(&record::encode(&exit)?));
    if let Err(cause) = sent {
        tracing::warn!("cannot write to {}: {cause}", folder.stop().display());
    }
}
