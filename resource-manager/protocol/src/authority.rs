//! The cluster's certificate authority.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;

use crate::{Credential, Profile, Role};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const VALIDITY: Duration = DAY.saturating_mul(3650);

/// A key or a certificate could not be made or read.
#[derive(Debug, thiserror::Error)]
#[error("the certificate authority failed: {0}")]
pub struct AuthorityError(#[from] rcgen::Error);

/// Issues the credentials of one cluster.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// Makes a new cluster's authority.
    pub fn generate() -> Result<Self, AuthorityError> {
        let key = KeyPair::generate()?;
        let params = authority_params();
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    /// Opens the authority that [`Authority::credential`] gave.
    pub fn open(stored: &Credential) -> Result<Self, AuthorityError> {
        let issuer = Issuer::new(authority_params(), KeyPair::from_pem(&stored.key)?);
        Ok(Self { issuer, certificate: stored.certificate.clone() })
    }

    /// The authority's own certificate and key, to be stored where only the RM can read them.
    pub fn credential(&self) -> Credential {
        Credential { certificate: self.certificate.clone(), key: self.issuer.key().serialize_pem() }
    }

    /// Issues a fresh credential for `role`.
    pub fn issue(&self, role: &Role) -> Result<Credential, AuthorityError> {
        let key = KeyPair::generate()?;
        let mut params = dated(CertificateParams::new([role.dns_name()])?, &role.to_string());
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credential { certificate, key: key.serialize_pem() })
    }

    /// Issues a fresh credential for `role`, in a profile that names the RM at `addresses`.
    pub fn profile(&self, role: &Role, addresses: Vec<String>) -> Result<Profile, AuthorityError> {
        Ok(Profile::new(addresses, self.certificate.clone(), self.issue(role)?))
    }
}

/// The subject here is part of every stored authority: issued certificates name it as their issuer.
fn authority_params() -> CertificateParams {
    let mut params = dated(CertificateParams::default(), "Bobbin cluster authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

/// Validity starts a day ago, so that a machine whose clock is behind still accepts it.
fn dated(mut params: CertificateParams, subject: &str) -> CertificateParams {
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - DAY, now + VALIDITY);
    params.distinguished_name.push(DnType::CommonName, subject);
    params
}
