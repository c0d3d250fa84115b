//! A temporary folder that stands for a machine, and the node managers on it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{DEADLINE, soon};

const CONTROLLERS: [&str; 3] = ["memory", "cpu", "pids"];

/// Dropping it kills all that was started on it.
pub(crate) struct Machine {
    /// Without symbolic links, as `/proc` shows it.
    pub(crate) root: PathBuf,
    /// Shell commands that run in each node manager's process before it does.
    pub(crate) prelude: String,
    /// The folders of the cgroup in which the node managers run, if they have one to themselves.
    cgroup: Vec<PathBuf>,
    _folder: TempDir,
}

pub(crate) struct Daemon(Child);

impl Machine {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        Self { root, prelude: String::new(), cgroup: Vec::new(), _folder: folder }
    }

    /// One whose node managers run in a new cgroup of version 1, beneath the test's own.
    pub(crate) fn with_cgroup() -> Self {
        let mut machine = Self::new();
        for controller in CONTROLLERS {
            let folder = machine.cgroup(controller);
            fs::create_dir(&folder).expect("this test needs root and cgroups v1");
            machine.prelude += &format!("echo 0 >'{}/tasks'\n", folder.display());
            machine.cgroup.push(folder);
        }
        machine
    }

    /// That cgroup's folder for one controller.
    pub(crate) fn cgroup(&self, controller: &str) -> PathBuf {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let mut lines = memberships.lines().map(|line| line.splitn(3, ':').collect::<Vec<_>>());
        let own = lines.find(|fields| fields[1].split(',').any(|listed| listed == controller));
        let (own, name) =
            (own.expect("this test needs cgroups v1")[2], self.root.file_name().unwrap());
        format!("/sys/fs/cgroup/{controller}{own}/bobbin-test{}", name.display()).into()
    }

    /// The cgroups that its node managers have made and not removed, each before its parent.
    pub(crate) fn cgroups(&self) -> Vec<PathBuf> {
        self.cgroup.iter().flat_map(|folder| folders_below(folder)).collect()
    }

    /// Where a node manager with no flags looks for its profile.
    pub(crate) fn default_profile(&self) -> PathBuf {
        let folder = self.root.join("bobbin/resource-manager");
        fs::create_dir_all(&folder).unwrap();
        folder.join("node.profile")
    }

    pub(crate) fn spawn(&self, flags: &[&str]) -> Daemon {
        let (mut command, script) = (Command::new("sh"), format!("{}\nexec \"$@\"", self.prelude));
        command.args(["-ec", &script, "sh", env!("CARGO_BIN_EXE_node-manager")]);
        command.args(flags).current_dir(&self.root).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("XDG_STATE_HOME", &self.root);
        Daemon(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // A process can start another between the listing and its own death.
        while let pids @ [_, ..] = &*processes_in(&self.root) {
            pids.iter().for_each(|&pid| _ = kill_process(pid, Signal::KILL));
        }
        // A cgroup is busy until its last process has finished dying.
        let began = Instant::now();
        for folder in self.cgroups().iter().chain(&self.cgroup) {
            while fs::remove_dir(folder).is_err() && began.elapsed() < DEADLINE {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}

fn folders_below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let inner = entries.filter(|path| path.is_dir());
    inner.flat_map(|path| [folders_below(&path), vec![path]].concat()).collect()
}

/// The live processes that work below `folder`, even if it has been deleted.
pub(crate) fn processes_in(folder: &Path) -> Vec<Pid> {
    let pids = names_in(Path::new("/proc")).into_iter().filter_map(|name| name.parse().ok());
    let inside = |pid: &i32| {
        fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(folder))
    };
    pids.filter(inside).filter_map(Pid::from_raw).collect()
}

pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

impl Daemon {
    /// Reads the line by which it says that it serves, and gives its QUIC and HTTP addresses.
    pub(crate) async fn ready(&mut self, name: &str) -> (SocketAddr, SocketAddr) {
        let mut lines = BufReader::new(self.0.stdout.take().unwrap()).lines();
        let line = soon(lines.next_line()).await.unwrap().expect("it exited");
        let addresses = line.strip_prefix(&format!("node {name} listening on ")).expect(&line);
        let (quic, http) = addresses.split_once(", http on ").expect(&line);
        (quic.parse().unwrap(), http.parse().unwrap())
    }

    /// Waits for a line of its log that has these words.
    pub(crate) async fn logs(&mut self, words: &str) {
        let mut lines = BufReader::new(self.0.stderr.as_mut().unwrap()).lines();
        while !soon(lines.next_line()).await.unwrap().expect("it exited").contains(words) {}
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().unwrap().cast_signed()).unwrap()
    }

    pub(crate) async fn kill(&mut self) {
        self.0.kill().await.unwrap();
    }

    /// Waits for it to exit with `code`, and gives the rest of its log.
    pub(crate) async fn exits_with(self, code: i32) -> String {
        let output = soon(self.0.wait_with_output()).await.unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{log}");
        log
    }
}
