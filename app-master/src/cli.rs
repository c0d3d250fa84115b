//! The command line.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use bobbin_protocol::messages::Needs;
use bobbin_protocol::{AppId, Memory};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use humantime::parse_duration;

use crate::custom::CustomArgs;
use crate::run::RunArgs;

/// Runs a job or any command on a Bobbin cluster, and lists, follows and kills its applications.
#[derive(Parser)]
#[command(
    name = "app-master",
    version,
    override_usage = "app-master [OPTIONS] PROGRAM [ARGS]...\n       \
                      app-master run [OPTIONS] -- COMMAND...\n       \
                      app-master SUBCOMMAND",
    arg_required_else_help = true,
    subcommand_negates_reqs = true
)]
pub(crate) struct Cli {
    /// The cluster's profile [default: ~/.config/bobbin/profile, this user's resource manager's, or /etc/bobbin/profile]
    #[arg(long, global = true, env = "BOBBIN_PROFILE", value_name = "FILE")]
    pub(crate) profile: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) job: JobArgs,
    #[command(subcommand)]
    pub(crate) action: Option<Action>,
}

/// Where a job's driver runs.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum DeployMode {
    /// In a container, on any node with room
    Cluster,
    /// On this machine, as a child of this command
    Client,
}

// How to run a Bobbin job.
#[derive(Args)]
#[group(skip)]
pub(crate) struct JobArgs {
    /// Where the driver runs
    #[arg(long, env = "BOBBIN_DEPLOY_MODE", value_name = "MODE", default_value = "client")]
    pub(crate) deploy_mode: DeployMode,
    /// How many executors to run [default: as many as the waiting tasks can use]
    #[arg(long, env = "BOBBIN_EXECUTORS", value_name = "N")]
    pub(crate) executors: Option<NonZeroU32>,
    /// How many tasks each executor runs at once [default: its node's free cores; up to 4 without --executors]
    #[arg(long, env = "BOBBIN_EXECUTOR_CORES", value_name = "N")]
    pub(crate) executor_cores: Option<NonZeroU32>,
    /// Each executor's memory, such as 2g [default: its share of its node's]
    #[arg(long, env = "BOBBIN_EXECUTOR_MEMORY", value_name = "SIZE")]
    pub(crate) executor_memory: Option<Memory>,
    /// Without --executors, how long an executor that caches nothing may idle [default: 10s]
    #[arg(long, env = "BOBBIN_EXECUTOR_IDLE", value_name = "TIME", value_parser = parse_duration)]
    pub(crate) executor_idle: Option<Duration>,
    /// The driver's memory in cluster mode
    #[arg(long, env = "BOBBIN_DRIVER_MEMORY", value_name = "SIZE", default_value = "512m")]
    pub(crate) driver_memory: Memory,
    /// The task scheduler: locality, locality-fair, fifo, fair or the job's own [default: locality]
    #[arg(long, env = "BOBBIN_SCHEDULER", value_name = "NAME")]
    pub(crate) scheduler: Option<String>,
    /// How long a task waits at each level for a slot nearer its data [default: 100ms]
    #[arg(long, env = "BOBBIN_LOCALITY_WAIT", value_name = "TIME", value_parser = parse_duration)]
    pub(crate) locality_wait: Option<Duration>,
    /// Whether a task that straggles gets a second copy on another node [default: true]
    #[arg(long, env = "BOBBIN_SPECULATE", value_name = "BOOL")]
    pub(crate) speculate: Option<bool>,
    /// The most output of a map task that goes through the driver and not a file [default: 16384]
    #[arg(long, env = "BOBBIN_CARRIED_SHUFFLE", value_name = "BYTES")]
    pub(crate) carried_shuffle: Option<u16>,
    #[command(flatten)]
    pub(crate) common: CommonArgs,
    /// The job's executable, and the arguments to give it
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub(crate) command: Vec<String>,
}

// What any application takes, whatever its master is.
#[derive(Args)]
#[group(skip)]
pub(crate) struct CommonArgs {
    /// Run on a temporary cluster of this many nodes on this machine
    #[arg(long, value_name = "NODES", conflicts_with_all = ["detach", "unique"])]
    pub(crate) local_cluster: Option<NonZeroU16>,
    /// What to call the application [default: the program's file name]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// The queue to submit to
    #[arg(long, env = "BOBBIN_QUEUE", default_value = "default")]
    pub(crate) queue: String,
    /// Higher is served first within the queue
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub(crate) priority: i32,
    /// Give each executor or container so many of a countable resource, such as gpu=1 (repeatable)
    #[arg(long = "resource", value_name = "NAME=N", value_parser = counted)]
    resources: Vec<(String, u32)>,
    /// Run executors or containers only on nodes with this label (repeatable)
    #[arg(long = "require", value_name = "K=V", value_parser = variable)]
    labels: Vec<(String, String)>,
    /// Ship a file to every container, under its file name (repeatable)
    #[arg(long = "file", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
    /// Set a variable in every container (repeatable)
    #[arg(long, value_name = "K=V", value_parser = variable)]
    pub(crate) env: Vec<(String, String)>,
    /// Kill the application this long after its submission, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// How many masters may be ended by a signal or fail to start before the application fails
    #[arg(long, env = "BOBBIN_MAX_ATTEMPTS", value_name = "N", default_value = "3")]
    pub(crate) max_attempts: NonZeroU32,
    /// If a live application of yours has this key, attach to it rather than start another
    #[arg(long, value_name = "KEY")]
    pub(crate) unique: Option<String>,
    /// Print the application's id and return at once (for a job, in cluster mode)
    #[arg(long)]
    pub(crate) detach: bool,
}

impl CommonArgs {
    /// What each executor or container needs of its node.
    pub(crate) fn needs(&self) -> Needs {
        Needs {
            counted: self.resources.iter().cloned().collect(),
            labels: self.labels.iter().cloned().collect(),
        }
    }
}

/// What to do in place of submitting a job.
#[derive(Subcommand)]
pub(crate) enum Action {
    /// Run copies of any command in containers, or the roles of a spec
    Run(Box<RunArgs>),
    /// Submit a program that is its own application's master
    Custom(Box<CustomArgs>),
    #[command(flatten)]
    Manage(Manage),
    /// Print a script that has a shell complete this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// What to do with applications that have been submitted.
#[derive(Subcommand)]
pub(crate) enum Manage {
    /// List the live and the retained applications
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show an application's state, containers and counters
    Status {
        /// The application
        id: AppId,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Wait for an application to end, and exit as it did
    Wait {
        /// The application
        id: AppId,
    },
    /// Print a container's stdout and stderr, each on its own stream
    Logs {
        /// The application
        id: AppId,
        /// The container's id or number, as `status` shows it [default: the master]
        #[arg(long, value_name = "C")]
        container: Option<String>,
        /// Go on until the container ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Print an application's jobs, stages and tasks as a Chrome trace, for Perfetto to open
    Timeline {
        /// The application
        id: AppId,
        /// Which run of its driver [default: the latest]
        #[arg(long, value_name = "N")]
        attempt: Option<NonZeroU32>,
    },
    /// Print a token for the web UI's login and the REST API, which act as this profile's holder
    Token {
        /// How long it lasts, unless the profile expires or is revoked before then
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
        valid: Duration,
        /// Print the cluster's read-only token, which is for Prometheus (the admin only)
        #[arg(long, conflicts_with = "valid")]
        read_only: bool,
        /// Make a new read-only token, and refuse the old one from now on
        #[arg(long, requires = "read_only")]
        replace: bool,
    },
    /// End an application, and wait until its containers are gone
    Kill {
        /// The application
        id: AppId,
    },
}

impl Cli {
    /// Reads this process's arguments, or says what is wrong with them and exits with 2.
    pub(crate) fn read() -> Self {
        let mut command = Self::command();
        let matches = command.get_matches_mut();
        let cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        match cli.conflict(&matches) {
            Some(problem) => command.error(ErrorKind::ArgumentConflict, problem).exit(),
            None => cli,
        }
    }

    /// The rules that clap cannot state, since a variable in the environment must not trip them.
    fn conflict(&self, matches: &ArgMatches) -> Option<&'static str> {
        let typed = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let job_flags = |id: &&str| !["profile", "Cli"].contains(id);
        let common = match &self.action {
            Some(Action::Run(run)) => &run.common,
            Some(Action::Custom(custom)) => &custom.common,
            _ => &self.job.common,
        };
        let misplaced = || matches.ids().map(clap::Id::as_str).filter(job_flags).any(typed);
        if self.action.is_some() && misplaced() {
            Some("only --profile may come before a command: put the command's own flags after it")
        } else if common.local_cluster.is_some() && typed("profile") {
            Some("--local-cluster makes a cluster of its own, so it takes no --profile")
        } else if self.job.common.detach && self.job.deploy_mode == DeployMode::Client {
            Some(
                "--detach needs --deploy-mode cluster: a client-mode driver ends with this command",
            )
        } else {
            None
        }
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

fn counted(text: &str) -> Result<(String, u32), &'static str> {
    let read =
        |(name, count): (String, String)| Some((name, count.parse::<NonZeroU32>().ok()?.get()));
    variable(text).ok().and_then(read).ok_or("expected a name and a count above 0, such as gpu=1")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> (Cli, Option<&'static str>) {
        let matches = Cli::command().try_get_matches_from(line.split(' ')).unwrap();
        let cli = Cli::from_arg_matches(&matches).unwrap();
        let conflict = cli.conflict(&matches);
        (cli, conflict)
    }

    #[test]
    fn all_that_follows_the_program_is_its_own() {
        let (cli, _) = parse("app-master --name a ./job list --name b --help");
        assert_eq!(cli.job.command, ["./job", "list", "--name", "b", "--help"]);
        assert_eq!(cli.job.common.name.as_deref(), Some("a"));
        assert!(cli.action.is_none());
    }

    #[test]
    fn a_profile_may_come_before_or_after_a_command() {
        for line in ["app-master --profile p list", "app-master list --profile p"] {
            let (cli, conflict) = parse(line);
            assert!(matches!(cli.action, Some(Action::Manage(Manage::List { .. }))));
            assert_eq!((cli.profile, conflict), (Some("p".into()), None));
        }
    }

    #[test]
    fn flags_that_would_be_ignored_are_refused() {
        for line in [
            "app-master --timeout 1s wait application_1_1",
            "app-master --local-cluster 2 --profile p ./job",
            "app-master --deploy-mode client --detach ./job",
            "app-master --queue q run -- true",
            "app-master run --local-cluster 2 --profile p -- true",
        ] {
            assert!(parse(line).1.is_some(), "{line}");
        }
    }
}
