//! `app-master custom`: a program that is its own application's master.

use std::path::Path;

use anyhow::{Context, Result};
use bobbin_protocol::messages::MasterPlace;
use bobbin_protocol::{Cores, Memory, Resources};
use clap::Args;

use crate::cli::CommonArgs;
use crate::program::Upload;
use crate::run::Sizes;
use crate::submit::Application;

#[derive(Args)]
#[group(skip)]
#[command(
    override_usage = "app-master custom [OPTIONS] PROGRAM [ARGS]...",
    after_help = "--containers, --cores, --memory, --spread, --resource and --require describe the \
                  containers that the master needs at once to make progress. The cluster keeps room \
                  for them, and the master may ask for others."
)]
pub(crate) struct CustomArgs {
    /// The master's own memory
    #[arg(long, value_name = "SIZE", default_value = "128m")]
    master_memory: Memory,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    pub(crate) common: CommonArgs,
    /// The master's executable, and the arguments to give it
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub(crate) fn prepare(args: &CustomArgs) -> Result<Application> {
    let (path, rest) = args.command.split_first().context("name a program to run")?;
    Application::new(
        &args.common,
        (Upload::of(Path::new(path))?, rest.to_vec()),
        Upload::all(&args.common.files)?,
        MasterPlace::Container(Resources::new(Cores::MASTER, args.master_memory)),
        vec![args.sizes.shape(args.common.needs())],
    )
}
