//! The watch over a shim, which is the same whether this NM started it or an earlier one.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use bobbin_protocol::ContainerId;
use bobbin_protocol::messages::{ContainerState, Exit, HeldContainer};
use rustix::fs::{Mode, OFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{mpsc, watch};

use super::ContainerFolder;
use crate::folder::{Folder, blocking, entries_named, remove_tree};
use crate::host::{HostHandle, Node};
use crate::limits::REASON_BYTES;
use crate::processes::{Snapshot, boot_id};
use crate::record::{self, Plan, Started};
use crate::table::Inventory;

/// Reads what an earlier NM left in the folder.
pub(crate) fn recover(folder: &Folder) -> Inventory {
    let apps = folder.apps();
    let ids = apps.iter().flat_map(|&app| {
        entries_named::<ContainerId>(&folder.app(app)).into_iter().filter(move |id| id.app() == app)
    });
    let containers = ids.filter_map(|id| recover_one(id, &folder.container(id))).collect();
    Inventory { containers, apps }
}

fn recover_one(id: ContainerId, folder: &ContainerFolder) -> Option<HeldContainer> {
    let resources = match record::read::<Plan>(&folder.plan()) {
        Ok(plan) => plan.resources,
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
    Some(HeldContainer { id, resources, state })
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
        let mut seen_alive = false;
        let followed = self.follow(&mut seen_alive).await;
        if let Ok(exit) = record::read(&self.folder.exit()) {
            return exit;
        }
        if let Ok(started) = record::read(&self.folder.started()) {
            blocking(move || kill_remains(&started, seen_alive)).await;
        }
        Exit::Stopped(match followed {
            Err(cause) => format!("its node manager could not watch it: {cause}"),
            Ok(()) => "its shim left no record of its end: the shim was killed, the node's disk \
                       is full, or the machine was restarted"
                .to_owned(),
        })
    }

    async fn follow(&mut self, seen_alive: &mut bool) -> io::Result<()> {
        let bell = open_pipe(self.folder.bell(), OFlags::RDONLY)?;
        let bell = AsyncFd::with_interest(bell, Interest::READABLE)?;
        let mut announced = false;
        // The read comes first: a pipe that never had a writer ends without becoming readable.
        while has_writer(bell.get_ref())? {
            *seen_alive = true;
            if !announced && let Ok(started) = record::read(&self.folder.started()) {
                self.host.started(self.id, started);
                announced = true;
            }
            self.log_growth.send_replace(());
            tokio::select! {
                ready = bell.readable() => ready?.clear_ready(),
                exit = self.stopped() => stop(&self.folder, exit),
            }
        }
        Ok(())
    }
}

fn open_pipe(path: PathBuf, end: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, end | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Empties a pipe, and says whether more can come.
fn has_writer(mut pipe: &File) -> io::Result<bool> {
    loop {
        match pipe.read(&mut [0; 4096]) {
            Ok(0) => return Ok(false),
            Ok(_) => {}
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(true),
            Err(cause) => return Err(cause),
        }
    }
}

fn stop(folder: &ContainerFolder, mut exit: Exit) {
    if let Exit::Stopped(why) = &mut exit {
        why.truncate(why.floor_char_boundary(REASON_BYTES));
    }
    // Both ends are opened, so that a shim that has just gone is no error.
    let sent = open_pipe(folder.stop(), OFlags::RDWR)
        .and_then(|mut pipe| pipe.write_all(&record::encode(&exit)?));
    if let Err(cause) = sent {
        tracing::warn!("cannot write to {}: {cause}", folder.stop().display());
    }
}

/// Kills what a dead shim has left: its session, and all below that. The session's number may have
/// passed to a stranger, unless the shim has only just died or the container's process is still there.
fn kill_remains(started: &Started, just_died: bool) {
    let same_boot = boot_id().is_ok_and(|boot| boot == started.boot);
    if !same_boot || !(just_died || started.root.exists()) {
        return;
    }
    let mut killed = BTreeSet::new();
    loop {
        let snapshot = Snapshot::take();
        let mut remains = snapshot.session(started.shim.pid);
        if started.root.exists() {
            remains
                .extend(snapshot.descendants(started.root.pid).into_iter().chain([started.root]));
        }
        remains.retain(|&process| killed.insert(process));
        if remains.is_empty() {
            return;
        }
        remains.into_iter().for_each(|process| process.kill());
    }
}
