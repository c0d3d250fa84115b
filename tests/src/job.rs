//! Describing a job, and starting it in any mode.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Outcome, Process, Sandbox, binary};

/// How a job is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `app-master --deploy-mode cluster`.
    Cluster,
    /// `app-master`, whose default this is.
    Client,
    /// The program itself, with no cluster.
    Local,
}

impl Mode {
    /// The modes that go through `app-master`.
    pub const SUBMITTED: [Self; 2] = [Self::Cluster, Self::Client];
    /// Every mode.
    pub const ALL: [Self; 3] = [Self::Cluster, Self::Client, Self::Local];
}

/// A job to start, in cluster mode unless told otherwise. It finds the sandbox's cluster.
#[derive(Clone)]
#[must_use]
pub struct Job<'a> {
    sandbox: &'a Sandbox,
    mode: Mode,
    flags: Vec<String>,
    program: PathBuf,
    args: Vec<String>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(sandbox: &'a Sandbox, program: &Path, args: Vec<String>) -> Self {
        Self { sandbox, mode: Mode::Cluster, flags: Vec::new(), program: program.into(), args }
    }

    /// Chooses the mode.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Adds a flag of `app-master`, such as `--timeout=1s`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// The command, for a test that starts it in a way of its own.
    pub fn command(&self) -> Command {
        let mut command;
        if self.mode == Mode::Local {
            assert!(self.flags.is_empty(), "a local job has no app-master to take flags");
            command = self.sandbox.command(&self.program);
        } else {
            command = self.sandbox.command(binary("app-master"));
            command.args((self.mode == Mode::Cluster).then_some("--deploy-mode=cluster"));
            command.args(&self.flags).arg(&self.program);
        }
        command.args(&self.args);
        command
    }

    /// Starts it.
    pub fn spawn(&self) -> Process {
        Process::spawn(self.command())
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.spawn().finish()
    }
}
