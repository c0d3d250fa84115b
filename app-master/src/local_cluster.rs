//! `--local-cluster`: a real RM and real NMs that last for one job, in a temporary folder.

use std::fs::File;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdout};
use tokio::time::timeout;

use crate::child;
use crate::limits::{MEMORY_PERCENT, START_PATIENCE, STOP_PATIENCE};

/// The daemons and their folder. Call [`Self::stop`] however [`Self::start`] went.
pub(crate) struct LocalCluster {
    rm: Vec<Daemon>,
    nodes: Vec<Daemon>,
    folder: TempDir,
}

struct Daemon {
    program: &'static str,
    process: Child,
    stdout: BufReader<ChildStdout>,
    log: PathBuf,
}

impl LocalCluster {
    pub(crate) fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("bobbin-cluster-").tempdir();
        let folder = folder.context("cannot make the local cluster's folder; set TMPDIR")?;
        Ok(Self { rm: Vec::new(), nodes: Vec::new(), folder })
    }

    /// Starts the daemons, and once every node has registered gives the path of a profile.
    pub(crate) async fn start(&mut self, nodes: NonZeroU16) -> Result<PathBuf> {
        self.rm.push(self.spawn("resource-manager", "rm", &["serve"])?);
        self.rm[0].ready().await?;

        let count = u64::from(nodes.get());
        let cores = std::thread::available_parallelism()?.get() as u64;
        let system = rustix::system::sysinfo();
        let memory = system.totalram * u64::from(system.mem_unit) / 100 * MEMORY_PERCENT;
        for index in 0..count {
            let name = format!("node-{}", index + 1);
            let args = [
                &format!("--profile={}", self.folder.path().join("rm/node.profile").display()),
                &format!("--name={name}"),
                &format!("--cores={}", share(cores, count, index)),
                &format!("--memory={}k", (memory / count) >> 10),
            ];
            self.nodes.push(self.spawn("node-manager", &name, &args.map(String::as_str))?);
        }
        for node in &mut self.nodes {
            node.ready().await?;
        }
        Ok(self.folder.path().join("rm/admin.profile"))
    }

    fn spawn(&self, program: &'static str, name: &str, args: &[&str]) -> Result<Daemon> {
        let path = std::env::current_exe()?.with_file_name(program);
        let log = self.folder.path().join(format!("{name}.log"));
        let mut command = child::tied(&path, Signal::TERM);
        // Settings that are meant for a standing cluster's daemons must not reach these.
        for (variable, _) in std::env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"BOBBIN_") {
                command.env_remove(variable);
            }
        }
        command
            .args(args)
            .args(["--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--dir"])
            .arg(self.folder.path().join(name))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            // Out of Ctrl-C's reach: the daemons are needed to kill the job.
            .process_group(0);
        let mut process = command.spawn().with_context(|| {
            let path = path.display();
            format!("--local-cluster needs {program} beside app-master, and cannot start {path}")
        })?;
        let stdout = BufReader::new(process.stdout.take().expect("it was piped"));
        Ok(Daemon { program, process, stdout, log })
    }

    /// Stops the nodes, then the RM that they take leave of, and removes the folder.
    pub(crate) async fn stop(self) {
        for mut daemons in [self.nodes, self.rm] {
            let live = daemons.iter().filter_map(|daemon| daemon.process.id());
            for pid in live.filter_map(|id| Pid::from_raw(id.cast_signed())) {
                // It cannot fail on a child that has not been waited for.
                let _ = kill_process(pid, Signal::TERM);
            }
            for Daemon { process, .. } in &mut daemons {
                if timeout(STOP_PATIENCE, process.wait()).await.is_err() {
                    let _ = process.kill().await;
                }
            }
        }
    }
}

impl Daemon {
    /// Waits for the one line by which it says that it serves.
    async fn ready(&mut self) -> Result<()> {
        let line = timeout(START_PATIENCE, self.stdout.read_line(&mut String::new())).await;
        if let Ok(Ok(1..)) = line {
            return Ok(());
        }
        let said = std::fs::read_to_string(&self.log).unwrap_or_default();
        bail!("the local cluster's {} did not start:\n{}", self.program, said.trim_end())
    }
}

/// Node `index`'s whole cores. Each has at least one, since it could hold no executor otherwise.
fn share(cores: u64, nodes: u64, index: u64) -> u64 {
    (cores / nodes + u64::from(index < cores % nodes)).max(1)
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn cores_are_shared_out_whole() {
        let shares = |cores, nodes| (0..nodes).map(|i| share(cores, nodes, i)).collect::<Vec<_>>();
        assert_eq!(shares(8, 3), [3, 3, 2]);
        assert_eq!(shares(2, 3), [1, 1, 1]);
    }
}
