//! One container's life on the NM's side: its folder, its launch, and the watch over its shim.

mod launch;
mod remains;
mod shims;
mod supervise;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

pub(crate) use self::launch::launch;
pub(crate) use self::shims::Shims;
pub(crate) use self::supervise::{Supervisor, recover};

/// A container's own folder, which is all that the NM and the container's shim share.
#[derive(Clone)]
pub(crate) struct ContainerFolder(PathBuf);

impl ContainerFolder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Its working folder, with its shipped files.
    pub(crate) fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Where a master keeps its page for Prometheus.
    pub(crate) fn metrics(&self) -> PathBuf {
        self.tmp().join(".bobbin-metrics")
    }

    /// Links to its archives, as they were shipped.
    fn archives(&self) -> PathBuf {
        self.0.join("archives")
    }

    fn context(&self) -> PathBuf {
        self.0.join("context.toml")
    }

    /// A [`Plan`](crate::record::Plan).
    pub(crate) fn plan(&self) -> PathBuf {
        self.0.join("plan")
    }

    /// A [`Started`](crate::record::Started).
    pub(crate) fn started(&self) -> PathBuf {
        self.0.join("started")
    }

    /// An [`Exit`](bobbin_protocol::messages::Exit), written once every process has gone.
    pub(crate) fn exit(&self) -> PathBuf {
        self.0.join("exit")
    }

    /// Holds disk for that record, so that a full one loses no exit.
    pub(crate) fn exit_room(&self) -> PathBuf {
        self.0.join("exit-room")
    }

    /// Notes that it cannot start for a fault of its command, and not of the node.
    pub(crate) fn blame_command(&self) {
        // If this fails, the node's disk is at fault too.
        let _ = File::create(self.blame());
    }

    pub(crate) fn blames_command(&self) -> bool {
        self.blame().exists()
    }

    fn blame(&self) -> PathBuf {
        self.0.join("bad-command")
    }

    /// A named pipe that the shim reads. An `Exit` that is written to it ends the container so.
    pub(crate) fn stop(&self) -> PathBuf {
        self.0.join("stop")
    }

    /// A named pipe. A byte means that the container has started or that its logs have grown. The
    /// shim is its only writer, so its end tells whichever NM reads that the shim is done or dead.
    pub(crate) fn bell(&self) -> PathBuf {
        self.0.join("bell")
    }
}

/// Opens a named pipe so that it neither ends nor breaks when the other side, NM or shim, has gone.
pub(crate) fn open_both_ends(pipe: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(pipe, flags, Mode::empty())?.into())
}
