//! What `app-master status --json` and `list --json` print.

use std::collections::BTreeMap;

use serde::Deserialize;

/// An application.
#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// `accepted`, `running`, `succeeded`, `failed` or `killed`.
    pub state: String,
    /// Why it waits, or why it ended as it did.
    pub diagnostics: String,
    /// Its master's exit code.
    pub exit_code: Option<i32>,
    /// Its master's container, in cluster mode.
    pub master: Option<Container>,
    /// Its other containers. `list` leaves them out.
    #[serde(default)]
    pub containers: Vec<Container>,
    /// What its master has counted.
    pub counters: BTreeMap<String, u64>,
}

/// A container.
#[derive(Clone, Debug, Deserialize)]
pub struct Container {
    /// Its id.
    pub id: String,
    /// Its node's name.
    pub node: String,
    /// Its process, while that runs.
    pub pid: Option<i32>,
    /// What it was granted.
    pub resources: Size,
}

/// A container's resources.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Size {
    /// Its cores.
    pub cores: f64,
    /// Its memory.
    pub memory_bytes: u64,
}

impl Status {
    /// A counter that the master must have reported.
    #[track_caller]
    pub fn counter(&self, name: &str) -> u64 {
        let Some(&value) = self.counters.get(name) else { panic!("no `{name}` in {self:#?}") };
        value
    }
}
