//! The watch over a shim, which is the same whether this NM started it or an earlier one.

use std::collections::BTreeSet;
use std::io::{self, Write};

use bobbin_protocol::ContainerId;
use bobbin_protocol::messages::{ContainerState, Exit, HeldContainer};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};

use super::{ContainerFolder, open_both_ends};
use crate::folder::{Folder, blocking, entries_named, remove_tree};
use crate::host::{HostHandle, Node};
use crate::limits::REASON_BYTES;
use crate::processes::{Snapshot, boot_id, kill_together};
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
    let (resources, counted) = match record::read::<Plan>(&folder.plan()) {
        Ok(plan) => (plan.resources, plan.counted),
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
    Some(HeldContainer { id, resources, counted, state })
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
        let bell = pipe::OpenOptions::new().open_receiver(self.folder.bell())?;
        let mut announced = false;
        // The read comes first: a pipe that never had a writer ends without becoming readable.
        let mut drained = drain(&bell);
        while drained.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
            *seen_alive = true;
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
        kill_together(&remains);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;
    use crate::processes::ProcessId;

    /// The signal that ends a process whose record has been altered so: SIGTERM if it was spared.
    fn fate(alter: impl FnOnce(&mut Started)) -> Option<Signal> {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let id = ProcessId::of(child.id()).unwrap();
        let mut started = Started { boot: boot_id().unwrap(), shim: id, root: id };
        alter(&mut started);
        kill_remains(&started, false);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        Signal::from_named_raw(child.wait().unwrap().signal()?)
    }

    #[test]
    fn a_recorded_pid_is_killed_only_if_its_start_time_and_boot_match() {
        assert_eq!(fate(|_| ()), Some(Signal::KILL));
        assert_eq!(fate(|started| started.root.start -= 1), Some(Signal::TERM));
        assert_eq!(fate(|started| started.boot = "another".into()), Some(Signal::TERM));
    }
}
