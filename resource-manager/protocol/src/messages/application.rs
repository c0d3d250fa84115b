//! What is submitted, and what is reported of it.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::NodeInfo;
use crate::{AppId, BlobHash, ContainerId, Credential, NodeName, Resources};

/// An uploaded file, and the name that it has in a container's folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShippedFile {
    /// A plain file name, without a folder.
    pub name: String,
    /// Its content.
    pub hash: BlobHash,
    /// Its length in bytes.
    pub len: u64,
    /// Whether it is a tar, tar.gz or zip archive, whose contents the container is to find in a
    /// folder of that name.
    pub unpack: bool,
}

/// What a container executes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    /// An uploaded executable.
    Shipped(ShippedFile),
    /// An executable that the node has: a path, or a name on its `PATH`.
    Installed(String),
}

/// A process to start. Its working folder is the container's own.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The executable.
    pub program: Program,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to add to its environment.
    pub env: BTreeMap<String, String>,
    /// Files to put in its working folder.
    pub files: Vec<ShippedFile>,
}

/// Without the variables' values, which may be credentials.
impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("env", &self.env.keys())
            .field("files", &self.files)
            .finish()
    }
}

impl Command {
    /// Every upload that it needs, its program included.
    pub fn shipped(&self) -> impl Iterator<Item = &ShippedFile> {
        let program = match &self.program {
            Program::Shipped(file) => Some(file),
            Program::Installed(_) => None,
        };
        program.into_iter().chain(&self.files)
    }
}

/// Where an application's master runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MasterPlace {
    /// In a container of this size, on any node with room.
    Container(Resources),
    /// Wherever the submitter starts it.
    Client,
}

/// A request to run an application.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    /// Chosen at random by the submitter. Sending the same token again makes no second application.
    pub token: u128,
    /// What to call it.
    pub name: String,
    /// Its queue.
    pub queue: String,
    /// Higher is served first within a queue.
    pub priority: i32,
    /// If the same user has a live application with this key, that one is given instead.
    pub unique: Option<String>,
    /// How long after submission the RM ends it.
    pub timeout: Option<Duration>,
    /// The application fails once this many of its masters, within a day, were ended by a signal
    /// or could not start. Those that the cluster took away do not count.
    pub max_attempts: u32,
    /// The master's command.
    pub command: Command,
    /// Where the master runs.
    pub master: MasterPlace,
    /// The fewest and smallest further containers that must run at once for it to make progress:
    /// one executor, or a whole gang. The RM refuses a submission for which they could never fit,
    /// and never lets masters take the room for them.
    pub workers: Vec<Shape>,
}

/// What a container needs of its node, beside cores and memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Needs {
    /// How many it takes of each countable resource, such as `gpu`.
    pub counted: BTreeMap<String, u32>,
    /// The labels that its node must have. Every node has `node`, `rack` and `arch`.
    pub labels: BTreeMap<String, String>,
}

/// So many containers of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// How many.
    pub count: u32,
    /// The smallest that will do for each.
    pub least: Resources,
    /// What else each needs.
    pub needs: Needs,
    /// Whether each must have a node of its own.
    pub spread: bool,
}

/// The acknowledgement of a submission, which is stored by the time that this is sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submitted {
    /// The application.
    pub app: AppId,
    /// Whether it is an earlier, live one with the same `unique` key.
    pub twin: bool,
    /// For a new client-mode application: who its master is to be.
    pub client_master: Option<(ContainerId, Credential)>,
}

/// Where an application is in its life. The set is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppState {
    /// Stored, and waiting for its master to be placed.
    Accepted,
    /// Its master has been placed.
    Running,
    /// Its master exited with 0.
    Succeeded,
    /// Its master exited otherwise, or it ran out of attempts.
    Failed,
    /// It was killed, or ran past its timeout.
    Killed,
}

impl AppState {
    /// Whether it has ended. By then its containers are gone from every node in contact.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Accepted | Self::Running)
    }
}

impl Display for AppState {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Accepted => "accepted",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Killed => "killed",
        })
    }
}

/// How a container ended. The set is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// Its process exited.
    Code {
        /// The exit code.
        code: i32,
        /// The end of its stderr, unless the code is 0.
        stderr: String,
    },
    /// A signal that the cluster did not send ended its process.
    Signal {
        /// The signal's number.
        signal: i32,
        /// The end of its stderr.
        stderr: String,
    },
    /// It could not be started on its node, for this reason. Starting it again there won't help.
    NotStarted(String),
    /// It was killed for passing one of its limits, as this says.
    OverLimit(String),
    /// The cluster ended it, through no fault of its own, for this reason.
    Stopped(String),
    /// Its node was lost.
    NodeLost,
}

impl Display for Exit {
    /// The rest of a sentence that begins with the container's name.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code { code, .. } => write!(f, "exited with code {code}"),
            Self::Signal { signal, .. } => write!(f, "was ended by signal {signal}"),
            Self::NotStarted(why) => write!(f, "could not start: {why}"),
            Self::OverLimit(why) => write!(f, "was killed: {why}"),
            Self::Stopped(why) => write!(f, "was stopped: {why}"),
            Self::NodeLost => f.write_str("was lost with its node"),
        }
    }
}

/// Something that a master is working through, which a submitter shows as a progress bar.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Tells it from the attempt's other activities.
    pub id: u64,
    /// What to call it.
    pub label: String,
    /// How many of its steps are done.
    pub done: u64,
    /// How many are under way.
    pub running: u64,
    /// How many there are.
    pub total: u64,
    /// How long it had been going when this was sent.
    pub elapsed: Duration,
}

/// What a master says of itself. Each report replaces the last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// What is under way.
    pub activities: Vec<Activity>,
    /// Named totals since the attempt began.
    pub counters: BTreeMap<String, u64>,
}

/// Where a container is in its life. The set is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerState {
    /// Its node has been told to start it, and is fetching its files.
    Starting,
    /// Its process runs.
    Running {
        /// The id of that process on its node.
        pid: u32,
    },
    /// It is gone, with all that it started.
    Ended(Exit),
}

/// A container, as the RM knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerReport {
    /// The container.
    pub id: ContainerId,
    /// Its node.
    pub node: NodeName,
    /// What it was granted.
    pub resources: Resources,
    /// How it is doing.
    pub state: ContainerState,
}

/// An application, as the RM knows it. Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppReport {
    /// The application.
    pub id: AppId,
    /// Its name.
    pub name: String,
    /// Who submitted it.
    pub user: String,
    /// Its queue.
    pub queue: String,
    /// Whether its master runs with its submitter rather than in a container.
    pub client_mode: bool,
    /// How it is doing.
    pub state: AppState,
    /// A sentence on why it waits or why it ended as it did; empty if there is nothing to say.
    pub diagnostics: String,
    /// Its master's exit code, or 128 plus the signal, if the master ended by itself.
    pub exit_code: Option<i32>,
    /// When it was accepted.
    pub submitted_at: u64,
    /// When its master was first placed.
    pub started_at: Option<u64>,
    /// When it ended.
    pub finished_at: Option<u64>,
    /// The container of its latest master, once there is one.
    pub master: Option<ContainerReport>,
    /// Its other containers: the live ones and the latest that ended. Only `Status` fills this.
    pub containers: Vec<ContainerReport>,
    /// What its containers hold now.
    pub allocated: Resources,
    /// What its master last reported.
    pub progress: Progress,
}

/// Whether a node can be given work. The set is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    /// It can.
    Running,
    /// It keeps what it has but is given nothing new, for this reason.
    Unavailable(String),
    /// It has been silent for too long, or has left.
    Lost,
    /// It is given nothing new, and what it has is waited for.
    Draining {
        /// When the wait ends, in Unix milliseconds.
        deadline: u64,
    },
    /// It is given nothing new, and has nothing left that is waited for.
    Drained,
}

/// A node, as the RM knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeReport {
    /// What it said of itself.
    pub info: NodeInfo,
    /// Whether it can be given work.
    pub state: NodeState,
    /// What its containers hold.
    pub used: Resources,
    /// How many they hold of each countable resource.
    pub counted: BTreeMap<String, u32>,
    /// How many containers it has.
    pub containers: u32,
}
