//! QUIC with mutual TLS. There is no other transport, and no way to skip verification.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use quinn::{ConnectionError, Endpoint, EndpointConfig, Runtime, TokioRuntime};
use quinn_proto::RandomConnectionIdGenerator;
use ring::hmac;
use rustls::pki_types::CertificateDer;
use socket2::SockRef;

use crate::error::DISMISSED;
use crate::frame::halves;
use crate::socket::Frugal;
use crate::tls::{dialling, listening};
use crate::{Error, Profile, Receiver, Role, Sender, Validity, limits};

/// Accepts connections from holders of the cluster's certificates.
pub struct Listener {
    endpoint: Endpoint,
    address: SocketAddr,
}

impl Listener {
    /// Listens at `address` under the profile's identity. Call it inside a tokio runtime.
    pub fn bind(address: SocketAddr, profile: &Profile) -> Result<Self, Error> {
        Self::bind_with(address, profile, EndpointConfig::default())
    }

    /// As [`Listener::bind`], for a daemon that may be killed and started again. It resets the
    /// connections of an earlier listener with the same `secret` at their next packet, so their
    /// peers need not time out. Whoever else knows the secret could reset them too.
    pub fn bind_lasting(
        address: SocketAddr,
        profile: &Profile,
        secret: &[u8],
    ) -> Result<Self, Error> {
        let key = blake3::derive_key("Bobbin 1 QUIC stateless reset", secret);
        let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &key)));
        config
            // The default generator drops, unanswered, the connection ids of another process.
            .cid_generator(|| Box::new(RandomConnectionIdGenerator::default()))
            // Every peer needs one at once. A reset is shorter than the packet that it answers.
            .min_reset_interval(Duration::ZERO);
        Self::bind_with(address, profile, config)
    }

    fn bind_with(
        address: SocketAddr,
        profile: &Profile,
        resets: EndpointConfig,
    ) -> Result<Self, Error> {
        let endpoint = endpoint(address, resets, Some(listening(profile)?))?;
        let address = endpoint.local_addr().map_err(|cause| Error::Listen { address, cause })?;
        Ok(Self { endpoint, address })
    }

    /// Takes this identity for the connections to come. Those that it has go on.
    pub fn renew(&self, profile: &Profile) -> Result<(), Error> {
        self.endpoint.set_server_config(Some(listening(profile)?));
        Ok(())
    }

    /// The address that it is bound to, with the real port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The next peer that knocks, or nothing once closed. Cancel-safe.
    pub async fn accept(&self) -> Option<Incoming> {
        self.endpoint.accept().await.map(Incoming)
    }

    /// Closes every connection, and tells the peers so that they need not time out.
    pub async fn close(&self) {
        close(&self.endpoint).await;
    }
}

/// A peer that has knocked. Finish its handshake in a task of its own, so that it delays nobody.
pub struct Incoming(quinn::Incoming);

impl Incoming {
    /// Where it knocks from.
    pub fn address(&self) -> SocketAddr {
        self.0.remote_address()
    }

    /// Verifies the peer's certificate, and reads its role.
    pub async fn handshake(self) -> Result<Connection, Error> {
        let inner = self.0.await.map_err(Error::lost)?;
        Connection::new(inner)
    }
}

/// Opens connections under one identity. Clones share a socket.
#[derive(Clone)]
pub struct Dialer {
    config: Arc<Mutex<quinn::ClientConfig>>,
    /// For IPv4 and for IPv6, each opened at its first use.
    endpoints: Arc<[OnceLock<Endpoint>; 2]>,
    /// The latest epoch in which it has found an RM leading.
    epoch: Arc<AtomicU64>,
}

impl Dialer {
    /// A dialer with the profile's identity.
    pub fn new(profile: &Profile) -> Result<Self, Error> {
        let config = Arc::new(Mutex::new(dialling(profile)?));
        Ok(Self { config, endpoints: Arc::default(), epoch: Arc::default() })
    }

    /// Takes this identity for the connections to come, and so do its clones.
    pub fn renew(&self, profile: &Profile) -> Result<(), Error> {
        *self.config.lock().unwrap_or_else(PoisonError::into_inner) = dialling(profile)?;
        Ok(())
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    pub(crate) fn raise_epoch(&self, epoch: u64) {
        self.epoch.fetch_max(epoch, Ordering::Relaxed);
    }

    /// Connects to `address`, where a holder of the role `peer` must answer.
    pub async fn dial(&self, address: SocketAddr, peer: Role) -> Result<Connection, Error> {
        let slot = &self.endpoints[usize::from(address.is_ipv6())];
        if slot.get().is_none() {
            // The loser of a race closes its socket again.
            let _ = slot.set(endpoint(any_port_like(address), EndpointConfig::default(), None)?);
        }
        let unreachable = || Error::Unreachable { peer: peer.noun(), address: address.to_string() };
        let config = self.config.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let connecting = slot.wait().connect_with(config, address, &peer.dns_name());
        let connecting = connecting.map_err(|_| unreachable())?;
        match tokio::time::timeout(limits::DIAL_TIMEOUT, connecting).await {
            Ok(Ok(inner)) => Connection::new(inner),
            Ok(Err(ConnectionError::TransportError(cause))) => {
                Err(Error::Untrusted { peer: peer.noun(), address, detail: cause.reason })
            }
            Ok(Err(ConnectionError::TimedOut)) | Err(_) => Err(unreachable()),
            Ok(Err(other)) => Err(Error::closed(other)),
        }
    }

    /// Closes every connection, and tells the peers so that they need not time out.
    pub async fn close(&self) {
        for endpoint in self.endpoints.iter().filter_map(OnceLock::get) {
            close(endpoint).await;
        }
    }
}

/// A connection to a peer whose role is known. Clones share it.
#[derive(Clone)]
pub struct Connection {
    inner: quinn::Connection,
    peer: Role,
    validity: Validity,
}

impl Connection {
    fn new(inner: quinn::Connection) -> Result<Self, Error> {
        let read = || {
            let chain = inner.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
            Role::of(chain.first()?).zip(Validity::of(chain.first()?))
        };
        let (peer, validity) = read().ok_or_else(|| Error::lost("the peer has no role"))?;
        Ok(Self { inner, peer, validity })
    }

    /// The life of the peer's certificate. TLS looks at it only in the handshake.
    pub fn validity(&self) -> Validity {
        self.validity
    }

    /// The role in the peer's certificate.
    pub fn peer(&self) -> &Role {
        &self.peer
    }

    /// The peer's address.
    pub fn address(&self) -> SocketAddr {
        self.inner.remote_address()
    }

    /// Opens a stream and sends the request that begins it.
    pub async fn open(&self, request: &impl serde::Serialize) -> Result<(Sender, Receiver), Error> {
        let (mut sender, receiver) = halves(self.inner.open_bi().await.map_err(Error::closed)?);
        sender.send(request).await?;
        Ok((sender, receiver))
    }

    /// The next stream that the peer opens, or nothing once the connection has ended. Cancel-safe.
    pub async fn accept(&self) -> Option<(Sender, Receiver)> {
        self.inner.accept_bi().await.ok().map(halves)
    }

    pub(crate) fn datagrams_heard(&self) -> u64 {
        self.inner.stats().udp_rx.datagrams
    }

    /// Whether it is known to have ended.
    pub fn is_closed(&self) -> bool {
        self.inner.close_reason().is_some()
    }

    /// Ends it at once. What the peer has not yet read is lost.
    pub fn close(&self) {
        self.inner.close(0u32.into(), b"");
    }

    /// The same, and each of the peer's streams on it is refused as `Forbidden`, for this reason.
    pub fn dismiss(&self, reason: &str) {
        self.inner.close(DISMISSED, reason.as_bytes());
    }
}

/// The address of this machine from which it reaches `peer`. No packet is sent.
pub fn local_ip_towards(peer: SocketAddr) -> io::Result<IpAddr> {
    let socket = UdpSocket::bind(any_port_like(peer))?;
    socket.connect(peer)?;
    Ok(socket.local_addr()?.ip())
}

fn any_port_like(peer: SocketAddr) -> SocketAddr {
    match peer {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

async fn close(endpoint: &Endpoint) {
    endpoint.close(0u32.into(), b"");
    // The farewells leave on the runtime's next turn. Only stragglers are awaited after that, for
    // three probe timeouts, which would be most of a short job's time.
    let _ = tokio::time::timeout(Duration::from_millis(1), endpoint.wait_idle()).await;
}

fn endpoint(
    address: SocketAddr,
    mut config: EndpointConfig,
    server: Option<quinn::ServerConfig>,
) -> Result<Endpoint, Error> {
    let open = move || {
        let socket = UdpSocket::bind(address)?;
        SockRef::from(&socket).set_recv_buffer_size(limits::SOCKET_BUFFER_BYTES)?;
        SockRef::from(&socket).set_send_buffer_size(limits::SOCKET_BUFFER_BYTES)?;
        config.max_udp_payload_size(limits::DATAGRAM_BYTES).map_err(io::Error::other)?;
        let socket = Arc::new(Frugal(TokioRuntime.wrap_udp_socket(socket)?));
        Endpoint::new_with_abstract_socket(config, server, socket, Arc::new(TokioRuntime))
    };
    open().map_err(|cause| Error::Listen { address, cause })
}
