//! What is reported of the queues.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A queue, with all that is beneath it. Amounts are by resource: `cores` in thousandths, `memory`
/// in bytes, and each countable one by its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueReport {
    /// Its name, after those of the queues above it and a `/`.
    pub name: String,
    /// Whether it takes submissions.
    pub open: bool,
    /// Whether the settings no longer have it, so that it goes with its last application.
    pub removed: bool,
    /// The policy among its applications or queues.
    pub policy: String,
    /// Its weight among its siblings.
    pub weight: f64,
    /// Its priority among them.
    pub priority: i32,
    /// What it is guaranteed.
    pub guarantee: BTreeMap<String, u64>,
    /// The most that it may hold. A resource that is not named is unlimited.
    pub cap: BTreeMap<String, u64>,
    /// What its containers hold.
    pub used: BTreeMap<String, u64>,
    /// How many of its applications have been given a container.
    pub running_apps: u64,
    /// How many have not.
    pub waiting_apps: u64,
    /// How many containers its masters wait for.
    pub waiting_containers: u64,
    /// What in its settings cannot be honoured, or has no effect, with the nodes that there are.
    pub notes: Vec<String>,
}
