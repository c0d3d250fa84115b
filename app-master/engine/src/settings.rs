//! What a submitter tells a job's master, and how it knows a job when it sees one.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bobbin_protocol::{Cores, Memory, Resources};

/// The ELF section that `bobbin::run` leaves in a job's binary.
pub const JOB_SECTION: &str = ".bobbin_job";

/// The least memory that an executor is given when none is named.
const LEAST_MEMORY: Memory = Memory::mib(256);

const EXECUTORS: &str = "BOBBIN_EXECUTORS";
const EXECUTOR_CORES: &str = "BOBBIN_EXECUTOR_CORES";
const EXECUTOR_MEMORY: &str = "BOBBIN_EXECUTOR_MEMORY";
const EXECUTOR_IDLE: &str = "BOBBIN_EXECUTOR_IDLE";
const CARRIED_SHUFFLE: &str = "BOBBIN_CARRIED_SHUFFLE";
const SCHEDULER: &str = "BOBBIN_SCHEDULER";
const LOCALITY_WAIT: &str = "BOBBIN_LOCALITY_WAIT";
const SPECULATE: &str = "BOBBIN_SPECULATE";
const SUBMIT_DIR: &str = "BOBBIN_SUBMIT_DIR";

/// A job's settings. They travel as environment variables, which a job of any release can read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// How many executors to run; otherwise their number follows the backlog.
    pub executors: Option<NonZeroU32>,
    /// Each executor's slots; otherwise the cores that it is granted.
    pub executor_cores: Option<NonZeroU32>,
    /// Each executor's memory; otherwise its share of its node's.
    pub executor_memory: Option<Memory>,
    /// How long an executor with no task and no cached block is kept, if their number is not set.
    pub executor_idle: Option<Duration>,
    /// The most output of a map task that travels through the master, in bytes.
    pub carried_shuffle: Option<u16>,
    /// The task scheduler's name.
    pub scheduler: Option<String>,
    /// How long a slot waits at each level for a nearer task.
    pub locality_wait: Option<Duration>,
    /// Whether a task that straggles gets a second copy; otherwise it does.
    pub speculate: Option<bool>,
    /// The folder that relative paths start from; otherwise the driver's own.
    pub submit_dir: Option<PathBuf>,
}

impl Settings {
    /// The smallest container that an executor accepts. It may be short of a master's tenth of a
    /// core, so that a node holds a master and as many slots as it has cores.
    pub fn least_executor(&self) -> Resources {
        let cores = Cores::whole(self.executor_cores.map_or(1, NonZeroU32::get));
        Resources::new(
            Cores(cores.0 - Cores::MASTER.0),
            self.executor_memory.unwrap_or(LEAST_MEMORY),
        )
    }

    /// The variables that carry these settings.
    pub fn to_env(&self) -> BTreeMap<String, String> {
        let written = |time| humantime::format_duration(time).to_string();
        let values = [
            (EXECUTORS, self.executors.map(|count| count.to_string())),
            (EXECUTOR_CORES, self.executor_cores.map(|count| count.to_string())),
            (EXECUTOR_MEMORY, self.executor_memory.map(|size| format!("{}k", size.0 >> 10))),
            (EXECUTOR_IDLE, self.executor_idle.map(written)),
            (CARRIED_SHUFFLE, self.carried_shuffle.map(|bytes| bytes.to_string())),
            (SCHEDULER, self.scheduler.clone()),
            (LOCALITY_WAIT, self.locality_wait.map(written)),
            (SPECULATE, self.speculate.map(|on| on.to_string())),
            (SUBMIT_DIR, self.submit_dir.as_ref().map(|dir| dir.display().to_string())),
        ];
        values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    /// The settings in this process's environment, or a message that names the malformed one.
    pub fn from_env() -> Result<Self, String> {
        Ok(Self {
            executors: variable(EXECUTORS)?,
            executor_cores: variable(EXECUTOR_CORES)?,
            executor_memory: variable(EXECUTOR_MEMORY)?,
            executor_idle: variable::<humantime::Duration>(EXECUTOR_IDLE)?.map(Into::into),
            carried_shuffle: variable(CARRIED_SHUFFLE)?,
            scheduler: variable(SCHEDULER)?,
            locality_wait: variable::<humantime::Duration>(LOCALITY_WAIT)?.map(Into::into),
            speculate: variable(SPECULATE)?,
            submit_dir: variable(SUBMIT_DIR)?,
        })
    }
}

fn variable<T: FromStr<Err: std::fmt::Display>>(name: &str) -> Result<Option<T>, String> {
    let parse = |text: String| text.parse().map_err(|cause| format!("{name}={text}: {cause}"));
    std::env::var(name).ok().map(parse).transpose()
}
