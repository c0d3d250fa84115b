//! The operator's health script.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use humantime::format_duration;
use rustix::fs::Access;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::folder::blocking;
use crate::host::HostHandle;
use crate::inherited;
use crate::limits::{SCRIPT_OUTPUT_BYTES, SCRIPT_WORDS};
use crate::table::{Check, Event};

pub(crate) struct Script {
    path: PathBuf,
    interval: Duration,
    limit: Duration,
}

impl Script {
    pub(super) fn new(path: &Path, interval: Duration, limit: Duration) -> Result<Self> {
        let find = || {
            rustix::fs::access(path, Access::EXEC_OK)?;
            ensure!(path.is_file(), "it is not a file");
            Ok(std::path::absolute(path)?)
        };
        let path = find().with_context(|| {
            format!("cannot run {} (give --health-script an executable file)", path.display())
        })?;
        Ok(Self { path, interval, limit })
    }

    /// Runs it now and then from now on. The node is out of service until it has passed once.
    pub(super) fn begin(self, host: HostHandle) {
        let tell = move |trouble: Option<String>| {
            let trouble = trouble.map(|what| format!("its health script {what}"));
            host.tell(Event::Checked(Check::Script, trouble));
        };
        tell(Some("has yet to finish its first run".to_owned()));
        tokio::spawn(async move {
            loop {
                if let Err(cause) = self.run(&tell).await {
                    tell(Some(format!("{} cannot be run: {cause}", self.path.display())));
                }
                sleep(self.interval).await;
            }
        });
    }

    async fn run(&self, tell: &impl Fn(Option<String>)) -> io::Result<()> {
        let path = self.path.clone();
        let mut run = blocking(move || Run::start(&path)).await?;
        match timeout(self.limit, run.finish()).await.ok().transpose()? {
            Some(status) if status.success() => tell(None),
            Some(status) => tell(Some(format!("failed ({status}){}", run.last_words()))),
            None => {
                let (limit, words) = (format_duration(self.limit), run.last_words());
                tell(Some(format!("ran past its --health-timeout of {limit}{words}")));
                run.kill();
                // One that is stuck in I/O must not be joined by another at each interval.
                run.child.wait().await?;
            }
        }
        Ok(())
    }
}

/// One run. Dropping it before its end kills its process group.
struct Run {
    child: Child,
    /// Its stdout and its stderr.
    output: pipe::Receiver,
    tail: Vec<u8>,
}

impl Run {
    fn start(path: &Path) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = Command::new(path);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        Ok(Self { child: inherited::spawn(&mut command)?, output, tail: Vec::new() })
    }

    /// Waits for its exit, and not for the end of its output, which a process that it has left
    /// running may hold open.
    async fn finish(&mut self) -> io::Result<ExitStatus> {
        let status = loop {
            self.tail.drain(..self.tail.len().saturating_sub(SCRIPT_OUTPUT_BYTES));
            self.tail.reserve(SCRIPT_OUTPUT_BYTES);
            tokio::select! {
                status = self.child.wait() => break status?,
                read = self.output.read_buf(&mut self.tail) => if read? == 0 {
                    break self.child.wait().await?;
                },
            }
        };
        let mut rest = vec![0; rustix::io::ioctl_fionread(&self.output)? as usize];
        let len = rustix::io::read(&self.output, &mut rest).unwrap_or(0);
        self.tail.extend(&rest[..len]);
        Ok(status)
    }

    /// A colon and its last line, or nothing if it has written none.
    fn last_words(&self) -> String {
        let text = String::from_utf8_lossy(&self.tail);
        let line = text.trim().lines().next_back().map(|it| it.replace(char::is_control, " "));
        line.map(|line| format!(": {line:.SCRIPT_WORDS$}")).unwrap_or_default()
    }

    fn kill(&self) {
        // It has an id only until it is reaped, and so long the group cannot be a stranger's.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill();
    }
}
