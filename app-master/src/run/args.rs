//! The flags of `run`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use bobbin_protocol::messages::{Needs, Shape};
use bobbin_protocol::{Cores, Memory, Resources};
use clap::Args;

use crate::cli::CommonArgs;
use crate::limits::{CONTAINER_CORES, CONTAINER_MEMORY};

#[derive(Args)]
#[group(skip)]
#[command(
    override_usage = "app-master run [OPTIONS] -- COMMAND...\n       \
                      app-master run [OPTIONS] --spec FILE",
    after_help = "Each container has BOBBIN_RANK (from 0), BOBBIN_COUNT and BOBBIN_RESTARTS in its \
                  environment. A gang's also have BOBBIN_HOST, BOBBIN_PORT and BOBBIN_PEERS, which \
                  is every rank's HOST:PORT, with commas between."
)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(super) sizes: Sizes,
    /// Start all at once or none, tell each its peers' addresses, and restart them together
    #[arg(long)]
    pub(super) gang: bool,
    /// How often a container or a gang that fails runs again [default: 0]
    #[arg(long, value_name = "N")]
    pub(super) retries: Option<u32>,
    /// Stop the other containers once one has failed for good, as a gang always does
    #[arg(long)]
    pub(super) fail_fast: bool,
    /// Begin each line of output with its container's rank
    #[arg(long)]
    pub(super) tag: bool,
    /// Ship a tar, tar.gz or zip archive, unpacked into a folder of its name (repeatable)
    #[arg(long = "archive", value_name = "PATH[#FOLDER]")]
    pub(super) archives: Vec<String>,
    /// Run the roles in this TOML file, as one gang
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["command", "containers", "cores", "memory", "spread"]
    )]
    pub(super) spec: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) common: CommonArgs,
    /// The program and its arguments. A relative path, such as ./train.sh, is shipped
    #[arg(value_name = "COMMAND", required_unless_present = "spec", trailing_var_arg = true)]
    pub(super) command: Vec<String>,
}

// So many containers of one size.
#[derive(Args)]
#[group(skip)]
pub(crate) struct Sizes {
    /// How many containers [default: 1]
    #[arg(long, value_name = "N")]
    pub(super) containers: Option<NonZeroU32>,
    /// Each container's cores, such as 4 or 0.1 [default: 1]
    #[arg(long, value_name = "N")]
    pub(super) cores: Option<Cores>,
    /// Each container's memory [default: 512m]
    #[arg(long, value_name = "SIZE")]
    pub(super) memory: Option<Memory>,
    /// Run no two of them on one node at once
    #[arg(long)]
    pub(super) spread: bool,
}

impl Sizes {
    pub(super) fn most(&self) -> Resources {
        Resources::new(
            self.cores.unwrap_or(CONTAINER_CORES),
            self.memory.unwrap_or(CONTAINER_MEMORY),
        )
    }

    /// One that has a whole core can spare the master's tenth, so that both fit on one node.
    pub(crate) fn shape(&self, needs: Needs) -> Shape {
        let mut least = self.most();
        if least.cores >= Cores::whole(1) {
            least.cores.0 -= Cores::MASTER.0;
        }
        Shape {
            count: self.containers.map_or(1, NonZeroU32::get),
            least,
            needs,
            spread: self.spread,
        }
    }
}
