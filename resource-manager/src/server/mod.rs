//! The shell around [`Cluster`]: sockets, disk and clock.

mod host;
mod http;
mod logs;
mod streams;
mod transfer;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bobbin_protocol::{Authority, Dialer, Listener, Role};
use tokio::net::TcpListener;

use self::host::{Clock, Host, HostHandle};
use self::logs::LogProxy;
use crate::Config;
use crate::blobs::Blobs;
use crate::cluster::Cluster;
use crate::folder::Folder;
use crate::queue::{self, QueuePolicy};
use crate::store::Store;

/// How to run a [`Server`].
#[non_exhaustive]
pub struct ServerOptions {
    /// Where it keeps the cluster's state.
    pub dir: PathBuf,
    /// Where it takes QUIC connections.
    pub listen: SocketAddr,
    /// Where it serves HTTP.
    pub http: SocketAddr,
    /// The `HOST` or `HOST:PORT` to write in profiles, if not where it listens.
    pub advertise: Option<String>,
    /// Its settings.
    pub config: Config,
    /// The file that they came from, which a reload reads again.
    pub config_file: Option<PathBuf>,
    /// Policies that the settings may name, besides the built-in ones.
    pub policies: Vec<Box<dyn QueuePolicy>>,
}

impl ServerOptions {
    /// The default settings, at these places.
    pub fn new(dir: PathBuf, listen: SocketAddr, http: SocketAddr) -> Self {
        let (advertise, config, config_file, policies) = Default::default();
        Self { dir, listen, http, advertise, config, config_file, policies }
    }
}

/// A resource manager that holds its folder and its ports, and has written its profiles.
pub struct Server {
    listener: Listener,
    http: TcpListener,
    http_address: SocketAddr,
    host: Host,
    services: Arc<Services>,
    _folder: Folder,
}

/// What every stream's task shares.
struct Services {
    host: HostHandle,
    authority: Authority,
    blobs: Arc<Blobs>,
    logs: LogProxy,
    config_file: Option<PathBuf>,
}

impl Server {
    /// Does everything that can fail at the start.
    pub async fn open(options: ServerOptions) -> Result<Self> {
        let ServerOptions { dir, listen, http, advertise, config, config_file, mut policies } =
            options;
        policies.extend(queue::built_in());
        config.check_policies(&policies)?;
        let folder = Folder::lock(&dir)?;
        let authority = folder.authority()?;
        let identity = authority.profile(&Role::ResourceManager, Vec::new())?;
        // Nodes that had to time out after a kill would be back too late, and count as lost.
        let secret = authority.credential().key;
        let listener = Listener::bind_lasting(listen, &identity, secret.as_bytes())?;
        let http = TcpListener::bind(http).await.map_err(|cause| {
            anyhow::anyhow!("cannot listen on {http}: {cause}; choose another address with --http")
        })?;
        let advertised = advertised(advertise, listener.address())?;

        let clock = Clock::start();
        let (store, stored) = Store::open(&folder.join("state.redb"), clock.now())?;
        let uploads = folder.join("uploads");
        let blobs = Blobs::open(&uploads, config.upload_cap)
            .with_context(|| format!("cannot use the folder {}", uploads.display()))?;
        for (&id, record) in &stored.apps {
            blobs.pin(id, record.as_ref().and_then(|record| record.command()));
        }
        folder.publish(&authority, &advertised)?;

        let blobs = Arc::new(blobs);
        let cluster = Cluster::new(&config, policies, stored, clock.now())?;
        let (host, handle) = Host::new(cluster, store, blobs.clone(), clock);
        let logs = LogProxy::new(Dialer::new(&identity)?);
        let services = Arc::new(Services { host: handle, authority, blobs, logs, config_file });
        let http_address = http.local_addr()?;
        Ok(Self { listener, http, http_address, host, services, _folder: folder })
    }

    /// Where it takes QUIC connections.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Where it serves HTTP.
    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// Serves until `stop` completes, or the store cannot be written. Containers run on after it.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let accept = async {
            for number in 0.. {
                let Some(incoming) = self.listener.accept().await else { return };
                tokio::spawn(streams::serve_connection(self.services.clone(), number, incoming));
            }
        };
        let result = tokio::select! {
            result = self.host.run(stop) => result,
            result = http::serve(self.http, self.services.clone()) => result,
            () = accept => Ok(()),
        };
        tokio::join!(self.listener.close(), self.services.logs.close());
        result
    }
}

/// The `HOST:PORT` at which peers are to reach a listener that is bound to `bound`.
fn advertised(given: Option<String>, bound: SocketAddr) -> Result<String> {
    let given = match given {
        Some(given) => given,
        None if bound.ip().is_unspecified() => {
            rustix::system::uname().nodename().to_string_lossy().into_owned()
        }
        None => return Ok(bound.to_string()),
    };
    if let Ok(address) = given.parse::<SocketAddr>() {
        return Ok(address.to_string());
    }
    if let Ok(ip) = given.parse::<IpAddr>() {
        return Ok(SocketAddr::new(ip, bound.port()).to_string());
    }
    let own_port = bound.port().to_string();
    let (host, port) = given.split_once(':').unwrap_or((&given, &own_port));
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure!(
        !host.is_empty() && host.chars().all(plain) && port.parse::<u16>().is_ok(),
        "cannot advertise `{given}`: give --advertise a HOST or HOST:PORT, such as rm.example:8032"
    );
    Ok(format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advertised_host_gets_the_listeners_port_unless_it_has_its_own() {
        let check = |given: &str| advertised(Some(given.into()), ([127, 0, 0, 1], 7).into()).ok();
        for (given, written) in
            [("rm", "rm:7"), ("rm:9", "rm:9"), ("::1", "[::1]:7"), ("[::1]:9", "[::1]:9")]
        {
            assert_eq!(check(given).as_deref(), Some(written));
        }
        for given in ["", ":9", "rm:port", "http://rm:9"] {
            assert_eq!(check(given), None, "{given}");
        }
    }
}
