//! The settings of TLS and QUIC for one identity.

use std::sync::Arc;
use std::time::Duration;

use quinn::TransportConfig;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::crypto::ring::kx_group;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;

use crate::{Error, Profile, limits};

/// The protocol's versions, newest first. The handshake picks the first that both ends know.
const VERSIONS: [&[u8]; 1] = [b"bobbin/1"];

pub(crate) fn listening(profile: &Profile) -> Result<quinn::ServerConfig, Error> {
    let (roots, chain, key) = tls_parts(profile)?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots, provider()).build().map_err(unusable)?;
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(unusable)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(unusable)?;
    tls.alpn_protocols = VERSIONS.map(Vec::from).into();
    // Every connection shows its certificate afresh.
    tls.send_tls13_tickets = 0;
    let tls = QuicServerConfig::try_from(tls).map_err(unusable)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(tls));
    config.transport_config(tuning());
    Ok(config)
}

pub(crate) fn dialling(profile: &Profile) -> Result<quinn::ClientConfig, Error> {
    let (roots, chain, key) = tls_parts(profile)?;
    let mut tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(unusable)?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)
        .map_err(unusable)?;
    tls.alpn_protocols = VERSIONS.map(Vec::from).into();
    let tls = QuicClientConfig::try_from(tls).map_err(unusable)?;
    let mut config = quinn::ClientConfig::new(Arc::new(tls));
    config.transport_config(tuning());
    Ok(config)
}

fn tuning() -> Arc<TransportConfig> {
    let mut discovery = quinn::MtuDiscoveryConfig::default();
    discovery.upper_bound(limits::DATAGRAM_BYTES);
    let mut congestion = quinn::congestion::CubicConfig::default();
    congestion.initial_window(limits::FIRST_WINDOW_BYTES);
    let mut config = TransportConfig::default();
    config
        .congestion_controller_factory(Arc::new(congestion))
        .mtu_discovery_config(Some(discovery))
        // The default suits the internet, and would retry a lost first packet after a second.
        .initial_rtt(Duration::from_millis(10))
        .keep_alive_interval(Some(limits::KEEP_ALIVE))
        .max_idle_timeout(limits::IDLE_TIMEOUT.try_into().ok())
        .max_concurrent_bidi_streams(limits::STREAMS.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(limits::STREAM_WINDOW_BYTES.into())
        .send_window(limits::SEND_WINDOW_BYTES);
    Arc::new(config)
}

/// Named outright: a job may link a second provider, and rustls then has no default.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange; docs/architecture.md says so")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // QUIC requires this suite of everyone, and it is the fastest.
    provider.cipher_suites = vec![rustls::crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
    // A dialler begins with the first. rustls's own first is P-384, which takes ring milliseconds.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(provider)
}

type TlsParts = (Arc<rustls::RootCertStore>, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

fn tls_parts(profile: &Profile) -> Result<TlsParts, Error> {
    let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).map_err(unusable);
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate(&profile.authority)?).map_err(unusable)?;
    let key = PrivateKeyDer::from_pem_slice(profile.credential.key.as_bytes()).map_err(unusable)?;
    Ok((Arc::new(roots), vec![certificate(&profile.credential.certificate)?], key))
}

fn unusable(cause: impl ToString) -> Error {
    Error::Credential(cause.to_string())
}
