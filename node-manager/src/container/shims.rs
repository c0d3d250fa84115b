//! Starting shims, and keeping those whose containers have ended for the next ones. A shim's own
//! start costs more than that of a small program. One serves a single application: a container can
//! change its parent's priority and limits, and the next would inherit them.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use bobbin_protocol::AppId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use super::ContainerFolder;
use crate::folder::blocking;
use crate::limits::{FAREWELL_TIMEOUT, IDLE_SHIM, IDLE_SHIMS};
use crate::{inherited, shim};

/// The shims that have no container, each with when its last one ended. The latest is last.
#[derive(Default)]
pub(crate) struct Shims(Mutex<Vec<(Shim, Instant)>>);

pub(super) struct Shim {
    app: AppId,
    process: Child,
    /// The other end is its stdin. When this one closes, it exits as soon as it has no container.
    desk: UnixStream,
}

impl Shims {
    /// Has a shim run the container. Also gives the end of its bell to listen at. Opened afterwards,
    /// that could find every file taken by later shims, and none to be freed before it was open.
    pub(super) async fn engage(
        &self,
        app: AppId,
        folder: &ContainerFolder,
    ) -> Result<(Shim, pipe::Receiver)> {
        loop {
            let bell = pipe::OpenOptions::new().open_receiver(folder.bell())?;
            let (mut shim, is_new) = match self.take_idle(app) {
                Some(shim) => (shim, false),
                None => {
                    let spawned = blocking(move || Shim::spawn(app)).await;
                    (spawned.context("cannot start its shim")?, true)
                }
            };
            match shim.hand(folder).await {
                Ok(()) => return Ok((shim, bell)),
                Err(cause) => {
                    shim.dismiss();
                    if is_new {
                        return Err(cause).context("its shim ended before it had begun");
                    }
                }
            }
        }
    }

    fn take_idle(&self, app: AppId) -> Option<Shim> {
        let mut idle = self.idle();
        let latest = idle.iter().rposition(|(shim, _)| shim.app == app)?;
        Some(idle.remove(latest).0)
    }

    /// Keeps a shim whose container has ended, for a while.
    pub(super) fn keep(self: &Arc<Self>, shim: Shim) {
        let mut idle = self.idle();
        if idle.len() == IDLE_SHIMS {
            idle.remove(0).0.dismiss();
        }
        idle.push((shim, Instant::now()));
        let shims = self.clone();
        tokio::spawn(async move {
            sleep(IDLE_SHIM).await;
            let mut idle = shims.idle();
            let expired = idle.partition_point(|(_, since)| since.elapsed() >= IDLE_SHIM);
            idle.drain(..expired).for_each(|(shim, _)| shim.dismiss());
        });
    }

    /// Waits until the idle shims have gone, so that a node that leaves leaves no process.
    pub(crate) async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle());
        let processes: Vec<_> = idle.into_iter().map(|(shim, _)| shim.process).collect();
        let all = async {
            for mut process in processes {
                let _ = process.wait().await;
            }
        };
        // One that has been stopped by a signal goes when it is continued.
        let _ = timeout(FAREWELL_TIMEOUT, all).await;
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Shim, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shim {
    fn spawn(app: AppId) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let desk = UnixStream::from_std(ours)?;
        // This path names the running executable even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(shim::NAME).current_dir("/").env_clear();
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { app, process: inherited::spawn(&mut command)?, desk })
    }

    /// After an error it has started nothing, so another may be given the container.
    async fn hand(&mut self, folder: &ContainerFolder) -> io::Result<()> {
        self.desk.write_all(&[folder.path().as_os_str().as_bytes(), &[0]].concat()).await?;
        self.desk.read_u8().await.map(drop)
    }

    /// Lets it exit. A container's record says how that ended, and the shim's status nothing more.
    pub(super) fn dismiss(self) {
        let mut process = self.process;
        tokio::spawn(async move { process.wait().await });
    }
}
