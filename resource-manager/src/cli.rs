//! The command line.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bobbin_protocol::{NodeName, Profile, state_dir};
use clap::{Args, Parser};
use tokio::signal::unix::{SignalKind, signal};

use crate::queue::QueuePolicy;
use crate::{Config, Server, ServerOptions, admin, limits};

/// Bobbin's resource manager, and its admin commands.
#[derive(Parser)]
#[command(name = "resource-manager", version)]
enum Command {
    /// Run the resource manager until SIGINT or SIGTERM
    Serve(Serve),
    /// List the cluster's nodes
    Nodes(Listing),
    /// List the queues, with what each holds and may hold
    Queues(Listing),
    /// Have the resource manager read its --config file again
    Reload(Target),
    /// Give a node no more work, and wait until nothing needs it
    Drain(Drain),
    /// Give a draining or drained node work again
    Undrain(OneNode),
}

#[derive(Args)]
struct OneNode {
    #[command(flatten)]
    target: Target,
    /// The node's name, as `nodes` shows it
    node: NodeName,
}

#[derive(Args)]
struct Drain {
    #[command(flatten)]
    which: OneNode,
    /// How long to wait before its containers are stopped and its files count as gone
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Return once the drain has begun
    #[arg(long)]
    detach: bool,
}

#[derive(Args)]
struct Target {
    /// The cluster's profile [default: that of this machine's resource manager]
    #[arg(long, env = "BOBBIN_PROFILE", value_name = "FILE")]
    profile: Option<PathBuf>,
}

impl Target {
    fn load(self) -> Result<Profile> {
        Ok(Profile::load(&self.profile.unwrap_or_else(|| Profile::default_path("admin")))?)
    }
}

#[derive(Args)]
struct Listing {
    #[command(flatten)]
    target: Target,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Serve {
    /// Where to keep the cluster's state [default: ~/.local/state/bobbin/resource-manager]
    #[arg(long, env = "BOBBIN_RM_DIR")]
    dir: Option<PathBuf>,
    /// Where to take QUIC connections; port 0 picks a free one
    #[arg(long, env = "BOBBIN_RM_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8032")]
    listen: SocketAddr,
    /// Where to serve /metrics; port 0 picks a free one
    #[arg(long, env = "BOBBIN_RM_HTTP", value_name = "ADDR", default_value = "127.0.0.1:8088")]
    http: SocketAddr,
    /// A TOML file of settings
    #[arg(long, env = "BOBBIN_RM_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to write in profiles [default: that of --listen, or this machine's name]
    #[arg(long, env = "BOBBIN_RM_ADVERTISE", value_name = "HOST[:PORT]")]
    advertise: Option<String>,
}

/// Runs the `resource-manager` command. Its settings may name any of `policies`, as well as the
/// built-in ones.
pub fn main(policies: Vec<Box<dyn QueuePolicy>>) -> ExitCode {
    match run(Command::parse(), policies) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, policies: Vec<Box<dyn QueuePolicy>>) -> Result<()> {
    let threads = std::thread::available_parallelism()?.get().min(limits::THREADS);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(threads).enable_all().build()?.block_on(async {
        match command {
            Command::Serve(flags) => serve(flags, policies).await,
            Command::Nodes(it) => print(&admin::nodes(&it.target.load()?, it.json).await?),
            Command::Queues(it) => print(&admin::queues(&it.target.load()?, it.json).await?),
            Command::Reload(target) => print(&admin::reload(&target.load()?).await?),
            Command::Drain(Drain { which, timeout, detach }) => {
                print(&admin::drain(&which.target.load()?, &which.node, timeout, detach).await?)
            }
            Command::Undrain(it) => print(&admin::undrain(&it.target.load()?, &it.node).await?),
        }
    })
}

async fn serve(flags: Serve, policies: Vec<Box<dyn QueuePolicy>>) -> Result<()> {
    // Left on, a log that cannot be written would be reported by a panicking `eprintln!`.
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let dir = flags.dir.unwrap_or_else(|| state_dir().join("resource-manager"));
    let mut options = ServerOptions::new(dir, flags.listen, flags.http);
    options.config = flags.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    options.config_file = flags.config;
    options.advertise = flags.advertise;
    options.policies = policies;
    let server = Server::open(options).await?;
    print(&format!("listening on {}, http on {}\n", server.address(), server.http_address()))?;
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    server.run(stop).await
}

/// A reader that has had enough, as `head` has, is no error.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
