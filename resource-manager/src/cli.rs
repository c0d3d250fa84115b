//! The command line.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bobbin_protocol::{NodeName, Profile, state_dir};
use clap::{Args, CommandFactory, Parser};
use tokio::signal::unix::{SignalKind, signal};

use crate::job_history::JobHistory;
use crate::queue::QueuePolicy;
use crate::store::EtcdFlags;
use crate::{Config, Server, ServerOptions, admin, backup, limits, users};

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
    /// Write a profile for a user
    Issue(AsAdmin<users::Issue>),
    /// List the names that profiles have been issued to
    Profiles(Listing),
    /// Refuse from now on every profile that has been issued to a name
    Revoke(AsAdmin<users::Revoke>),
    /// Write the store, the certificate authority and the uploads in use to a file
    Backup(Backup),
    /// Fill a new folder, or etcd, from a backup
    Restore(Restore),
    /// Copy a stopped resource manager's state into etcd and a shared folder
    Migrate(Place),
    /// Print a script that has a shell complete this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct Backup {
    /// The file to write or replace. It holds the cluster's keys, so only its owner can read it
    file: PathBuf,
    #[command(flatten)]
    target: Target,
    /// Back up this folder of a stopped resource manager, in place of a running one
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(Args)]
struct AsAdmin<T: Args> {
    #[command(flatten)]
    what: T,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
struct Restore {
    /// What `backup` wrote
    file: PathBuf,
    #[command(flatten)]
    place: Place,
}

/// Where a cluster's state is.
#[derive(Args)]
struct Place {
    /// The resource manager's folder [default: ~/.local/state/bobbin/resource-manager]
    #[arg(long, env = "BOBBIN_RM_DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    etcd: EtcdFlags,
}

impl Place {
    fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(|| state_dir().join("resource-manager"))
    }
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
    /// The cluster's profile [default: ~/.config/bobbin/profile, this user's resource manager's, or
    /// /etc/bobbin/profile]
    #[arg(long, env = "BOBBIN_PROFILE", value_name = "FILE")]
    profile: Option<PathBuf>,
}

impl Target {
    fn load(self) -> Result<Profile> {
        let profile = Profile::load(&self.profile.unwrap_or_else(Profile::find))?;
        if let Some(warning) = profile.expiry_warning() {
            // A closed stderr is no reason to fail.
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        Ok(profile)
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
    /// Where to take QUIC connections; port 0 picks a free one
    #[arg(long, env = "BOBBIN_RM_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8032")]
    listen: SocketAddr,
    /// Where to serve the web UI, the REST API and /metrics; port 0 picks a free one
    #[arg(long, env = "BOBBIN_RM_HTTP", value_name = "ADDR", default_value = "127.0.0.1:8088")]
    http: SocketAddr,
    #[command(flatten)]
    web: bobbin_http::HttpFlags,
    /// A TOML file of settings
    #[arg(long, env = "BOBBIN_RM_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to write in profiles [default: that of --listen, or this machine's name]
    #[arg(long, env = "BOBBIN_RM_ADVERTISE", value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// How long the certificates last that it and the nodes listen with, and renew [default: 7d]
    #[arg(long, env = "BOBBIN_RM_CERTIFICATE_LIFETIME", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    certificate_lifetime: Option<Duration>,
    #[command(flatten)]
    place: Place,
    /// The other resource managers, to write in profiles. This one may be among them
    #[arg(long, env = "BOBBIN_RM_PEERS", value_name = "HOST[:PORT],...", value_delimiter = ',')]
    #[arg(requires = "urls", help_heading = "Several resource managers")]
    peers: Vec<String>,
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
    // Left on, a log that cannot be written would be reported by a panicking `eprintln!`.
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let threads = std::thread::available_parallelism()?.get().min(limits::THREADS);
    crate::heap::keep_small();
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
            Command::Issue(it) => print(&users::issue(&it.target.load()?, it.what).await?),
            Command::Profiles(it) => print(&users::list(&it.target.load()?, it.json).await?),
            Command::Revoke(it) => print(&users::revoke(&it.target.load()?, it.what).await?),
            Command::Backup(Backup { file, target, dir }) => print(&match dir {
                Some(dir) => backup::of_stopped(&dir, &file).await?,
                None => backup::of_running(&target.load()?, &file).await?,
            }),
            Command::Restore(Restore { file, place }) => {
                print(&backup::restore(&file, &place.dir(), place.etcd.sharing()).await?)
            }
            Command::Completions { shell } => {
                let (mut command, mut script) = (Command::command(), Vec::new());
                clap_complete::generate(shell, &mut command, "resource-manager", &mut script);
                print(&String::from_utf8(script)?)
            }
            Command::Migrate(place) => {
                let (dir, sharing) = (place.dir(), place.etcd.sharing());
                let sharing = sharing.context("say where to, with --etcd and --shared-dir")?;
                print(&backup::migrate(&dir, sharing).await?)
            }
        }
    })
}

async fn serve(flags: Serve, policies: Vec<Box<dyn QueuePolicy>>) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut options = ServerOptions::new(flags.place.dir(), flags.listen, flags.http);
    (options.sharing, options.peers) = (flags.place.etcd.sharing(), flags.peers);
    options.config = flags.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    options.config_file = flags.config;
    options.advertise = flags.advertise;
    options.web = flags.web;
    options.certificate_lifetime = flags.certificate_lifetime;
    options.policies = policies;
    options.history = Some(Arc::new(JobHistory));
    let server = Server::open(options).await?;
    print(&format!("listening on {}, http on {}\n", server.address(), server.http_address()))?;
    // So that `systemctl start` returns when the profiles are written, or else fails.
    sd_notify::notify(&[sd_notify::NotifyState::Ready])
        .unwrap_or_else(|cause| tracing::warn!("cannot tell systemd that it is ready: {cause}"));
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
