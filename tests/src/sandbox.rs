//! One test's corner of the machine.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Gate, Job, Outcome, Process, binary, eventually};

/// A temporary folder that stands in for a user's working folder, state folder and `/tmp`.
/// Dropping it kills whatever was started in it and still runs.
pub struct Sandbox {
    /// Without symbolic links, as `/proc` shows it.
    root: PathBuf,
    _folder: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("bobbin-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["work", "tmp"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        Self { root, _folder: folder }
    }
}

impl Sandbox {
    /// The folder that holds everything.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path of `name` in the folder where commands run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("work").join(name)
    }

    /// Writes a file there, with the folders above it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A command that sees none of the real user's settings or state.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            // On a busy machine any task may straggle, and a copy would upset exact counts.
            .env("BOBBIN_SPECULATE", "false")
            // Tests' shuffles are tiny, and many are about what befalls their files.
            .env("BOBBIN_CARRIED_SHUFFLE", "0")
            .env("BOBBIN_CONFIG_DIR", self.root.join("etc"))
            .env("TMPDIR", self.root.join("tmp"))
            .env("XDG_CACHE_HOME", self.root.join("cache"))
            .env("XDG_CONFIG_HOME", self.root.join("config"))
            .env("XDG_STATE_HOME", self.root.join("state"));
        command
    }

    /// Starts one of the workspace's executables.
    pub fn spawn(&self, name: &str, args: &[&str]) -> Process {
        let mut command = self.command(binary(name));
        command.args(args);
        Process::spawn(command)
    }

    /// Runs one of the workspace's executables to its end.
    #[track_caller]
    pub fn run(&self, name: &str, args: &[&str]) -> Outcome {
        self.spawn(name, args).finish()
    }

    /// Runs a shell script that must succeed, in the C locale, and returns its stdout.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let mut command = self.command("sh");
        command.args(["-ec", script]).env("LC_ALL", "C");
        Process::spawn(command).finish().success().to_owned()
    }

    /// A job of any program.
    pub fn job<'a>(&self, program: &Path, args: impl IntoIterator<Item = &'a str>) -> Job<'_> {
        Job::new(self, program, args.into_iter().map(String::from).collect())
    }

    /// A job of `run-example`: the example's name, then its arguments.
    pub fn example<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Job<'_> {
        self.job(binary("run-example"), args)
    }

    /// A job of `test-job`: the scenario's name, then its arguments.
    pub fn scenario<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Job<'_> {
        self.job(binary("test-job"), args)
    }

    /// A new gate, which is shut.
    pub fn gate(&self) -> Gate {
        Gate::new(tempfile::tempdir_in(self.path("")).unwrap().keep())
    }

    /// Waits until nothing but `daemons` runs here, and asserts that no temporary file is left.
    #[track_caller]
    pub fn assert_only_these_run(&self, daemons: &[Pid]) {
        eventually(|| {
            let mut strays = self.processes();
            strays.retain(|(pid, _)| !daemons.contains(pid));
            if strays.is_empty() { Ok(()) } else { Err(format!("these still run: {strays:#?}")) }
        });
        let left: Vec<_> = self.root.join("tmp").read_dir().unwrap().collect();
        assert!(left.is_empty(), "temporary files are left: {left:#?}");
    }

    /// The live processes that were started here, however far from the test they descend, with
    /// their command lines. A container has a clean environment, but it runs in this folder.
    fn processes(&self) -> Vec<(Pid, String)> {
        let inspect = |entry: std::fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let inside = |link| {
                entry.path().join(link).read_link().is_ok_and(|path| path.starts_with(&self.root))
            };
            (inside("cwd") || inside("exe")).then(|| {
                let line = std::fs::read(entry.path().join("cmdline")).unwrap_or_default();
                (pid, String::from_utf8_lossy(&line).replace('\0', " "))
            })
        };
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(inspect).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for (pid, _) in self.processes() {
            // It may have ended meanwhile.
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// Every file below `folder`, relative to it and sorted. A missing folder has none.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(next) = folders.pop() {
        for path in next.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                files.push(path.strip_prefix(folder).unwrap().to_owned());
            }
        }
    }
    files.sort();
    files
}
