//! The daemon's start and end.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result};
use bobbin_http::HttpServer;
use bobbin_protocol::messages::NodeInfo;
use bobbin_protocol::{Listener, NodeName, Profile, local_ip_towards, state_dir};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::cli::Flags;
use crate::confinement::Confinement;
use crate::folder::Folder;
use crate::health::{self, Disk};
use crate::host::{Host, HostHandle, Node};
use crate::limits::{IDLE_THREAD, THREADS};
use crate::link::Link;
use crate::offer::Offer;
use crate::table::{Event, Gpus};
use crate::{handover, http, inherited, record, server};

pub(crate) fn run(flags: Flags) -> Result<()> {
    // Left on, a log that cannot be written would be reported by a panicking `eprintln!`.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    log.with_writer(io::stderr).with_target(false).init();
    inherited::withhold_files().context("cannot list its open files: mount /proc")?;
    // Each stream that is being served holds a file open.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })
        .unwrap_or_else(|cause| tracing::warn!("cannot raise the limit on open files: {cause}"));

    let threads = std::thread::available_parallelism()?.get().min(THREADS);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        builder.worker_threads(threads).thread_keep_alive(IDLE_THREAD).enable_all().build()?;
    let result = runtime.block_on(serve(flags));
    // A read that is stuck on a bad disk must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// An error leaves any adopted containers running, for a start with better flags to find.
async fn serve(flags: Flags) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::spawn(make_way(signal(SignalKind::user_defined2())?));
    let (name, offer) = (flags.name()?, flags.offer.check()?);
    let (dir, script) = (flags.dir.clone(), flags.health.script()?);
    let folder =
        Folder::lock(&dir.unwrap_or_else(|| state_dir().join("node-manager").join(name.as_str())))?;
    let http = HttpServer::bind(flags.http, &flags.web).await?;
    let http_address = (http.address(), http.is_https());
    let confinement = Confinement::choose(&flags, folder.path())?;
    let node = Node::open(folder, confinement, Disk::new(flags.health.min_free_disk));
    let (host, handle) = Host::new(node.clone(), Gpus::new(offer.gpus.clone()));

    let leave_on_signal = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping the containers, and leaving the cluster");
        handle.tell(Event::Leave);
        std::future::pending().await
    };
    let run_host = async {
        host.run().await;
        std::future::pending().await
    };
    let work = async {
        tokio::select! {
            () = health::begin(script, &node, &handle) => {}
            () = handle.quit() => return Ok(()),
        }
        let outcome = take_part(&flags, name, offer, http_address, &node, &handle).await;
        node.shims.close().await;
        outcome
    };
    tokio::select! {
        result = work => result,
        never = http::serve(http, node.clone()) => match never {},
        never = leave_on_signal => never,
        never = run_host => never,
    }
}

/// Exits on a signal, with all that the next NM needs already in the folder. Nothing is dropped,
/// since a stream that is dropped would look to its reader as if it had ended.
async fn make_way(mut signal: Signal) {
    signal.recv().await;
    tracing::info!("exiting, and leaving the containers for the next node manager to adopt");
    std::process::exit(0);
}

/// Joins the cluster, says so, and serves it until the host quits.
async fn take_part(
    flags: &Flags,
    name: NodeName,
    offer: Offer,
    (http, https): (SocketAddr, bool),
    node: &Arc<Node>,
    host: &HostHandle,
) -> Result<()> {
    let instance = node.folder.instance()?;
    let join = async {
        let mut link = Link::open(flags.profile.clone()).await?;
        // A port that is in use is an error now, and not only once the RM is there.
        let given = flags.listen.map(|at| listen(at, link.profile(), &node.folder)).transpose()?;
        let connection = link.connect().await?;
        let own_ip = local_ip_towards(connection.address())?;
        let listener =
            given.map_or_else(|| listen((own_ip, 0).into(), link.profile(), &node.folder), Ok)?;
        let address = advertised(flags.advertise.as_deref(), listener.address(), own_ip)?;
        if address.ip().is_loopback() && !own_ip.is_loopback() {
            tracing::warn!("other machines cannot reach {address}: use --listen {own_ip}:PORT");
        }
        let info = NodeInfo {
            name,
            address,
            http: advertised(None, http, address.ip())?,
            rack: flags.rack.clone(),
            capacity: flags.capacity()?,
            arch: std::env::consts::ARCH.to_owned(),
            labels: offer.labels,
            counted: offer.counted,
            only_queues: offer.only_queues,
            only_for: offer.only_for,
            https,
        };
        let session = link.register(connection, (&info, instance, &listener), node, host).await?;
        anyhow::Ok((link, listener, info, session))
    };
    let (mut link, listener, info, session) = tokio::select! {
        biased;
        () = host.quit() => return Ok(()),
        joined = join => joined?,
    };
    let counted = info.counted.iter().map(|(name, count)| format!("{count} {name}, "));
    tracing::info!("offering {}{}", counted.collect::<String>(), info.capacity);
    let (name, address) = (&info.name, listener.address());
    // Nobody need be reading.
    let _ = writeln!(io::stdout(), "node {name} listening on {address}, http on {http}");
    tokio::select! {
        () = link.keep(session, (&info, instance, &listener), node, host) => {}
        () = server::serve(&listener, node) => {}
        () = handover::run(node) => {}
    }
    listener.close().await;
    Ok(())
}

/// Listens so that the peers of a killed NM on this folder learn at once that their connections are
/// gone: with the same secret, and for port 0 on the same port, if that is free.
fn listen(at: SocketAddr, profile: &Profile, folder: &Folder) -> Result<Listener> {
    let secret = format!("{} {}", folder.instance()?, profile.credential.key);
    let bind = |port| Listener::bind_lasting((at.ip(), port).into(), profile, secret.as_bytes());
    let last = record::read(&folder.port()).ok().filter(|_| at.port() == 0);
    let listener = last.and_then(|port| bind(port).ok()).map_or_else(|| bind(at.port()), Ok)?;
    // Without the record, the next NM's peers only wait longer.
    let _ = record::write(&folder.port(), &listener.address().port());
    Ok(listener)
}

/// Where peers are to reach a listener at `bound`, on a machine that the RM sees as `own_ip`.
fn advertised(given: Option<&str>, bound: SocketAddr, own_ip: IpAddr) -> Result<SocketAddr> {
    let Some(given) = given else {
        let ip = if bound.ip().is_unspecified() { own_ip } else { bound.ip() };
        return Ok(SocketAddr::new(ip, bound.port()));
    };
    let found = given.to_socket_addrs().or_else(|_| (given, bound.port()).to_socket_addrs());
    let usable = |address: &SocketAddr| address.port() != 0 && !address.ip().is_unspecified();
    let found = found.into_iter().flatten().filter(usable);
    found.min_by_key(|address| address.is_ipv4() != bound.is_ipv4()).with_context(|| {
        format!(
            "cannot advertise `{given}`: give --advertise a HOST or HOST:PORT that other machines \
             can reach, such as 10.0.0.7:8041"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_advertises_what_it_is_told_or_else_what_peers_can_reach() {
        let check = |given, bound: &str| {
            let address = advertised(given, bound.parse().unwrap(), [10, 0, 0, 7].into());
            address.map(|address| address.to_string()).ok()
        };
        assert_eq!(check(None, "0.0.0.0:7").unwrap(), "10.0.0.7:7");
        assert_eq!(check(None, "127.0.0.1:7").unwrap(), "127.0.0.1:7");
        assert_eq!(check(Some("10.1.1.1"), "0.0.0.0:7").unwrap(), "10.1.1.1:7");
        assert_eq!(check(Some("10.1.1.1:9"), "0.0.0.0:7").unwrap(), "10.1.1.1:9");
        assert_eq!(check(Some("[::1]:9"), "[::]:7").unwrap(), "[::1]:9");
        assert_eq!(check(Some("0.0.0.0"), "0.0.0.0:7"), None);
        assert_eq!(check(Some("10.1.1.1:0"), "0.0.0.0:7"), None);
    }
}
