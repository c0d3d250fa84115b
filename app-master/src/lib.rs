//! `app-master`: runs jobs and commands on a Bobbin cluster, and lists, follows and kills its applications.

mod attach;
mod child;
mod cli;
mod client_mode;
mod console;
mod credentials;
mod custom;
mod hashes;
mod job;
mod limits;
mod link;
mod local_cluster;
mod manage;
mod program;
mod progress;
mod run;
mod show;
mod signals;
mod submit;
mod timeline;

use std::process::ExitCode;

use anyhow::Result;
use bobbin_protocol::messages::LogStream;
use clap::CommandFactory;

use crate::cli::{Action, Cli};
use crate::console::{Console, ReaderGone};
use crate::link::Link;

/// The whole of the command. This is a library only so that tests and the fuzzer can link it.
#[doc(hidden)]
pub fn main() -> ExitCode {
    if let Some(code) = run::serve_if_shipped() {
        return code;
    }
    let cli = Cli::read();
    let console = Console::new();
    let outcome = on_runtime(run(cli, &console));
    ExitCode::from(outcome.unwrap_or_else(|error| {
        if error.is::<ReaderGone>() {
            return ReaderGone::EXIT_CODE;
        }
        console.note(format_args!("error: {error:#}"));
        1
    }))
}

/// Gives the exit code.
async fn run(cli: Cli, console: &Console) -> Result<u8> {
    let application = match cli.action {
        None => job::prepare(&cli.job)?,
        Some(Action::Run(args)) => run::prepare(&args)?,
        Some(Action::Custom(args)) => custom::prepare(&args)?,
        Some(Action::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "app-master", &mut script);
            console.write(LogStream::Stdout, script).await?;
            return Ok(0);
        }
        Some(Action::Manage(action)) => {
            let link = Link::open(cli.profile.as_deref(), console).await?;
            let outcome = manage::run(action, &link, console).await;
            link.close().await;
            return outcome;
        }
    };
    submit::run(&application, cli.profile.as_deref(), console).await
}

fn on_runtime(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    // The worker keeps the connection alive while this thread waits on a stalled terminal.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A write to a pipe that nobody reads must not hold up the exit after a signal.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: bobbin_decoders::Watched = bobbin_decoders::Watched;
