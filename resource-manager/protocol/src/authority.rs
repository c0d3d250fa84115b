//! The cluster's certificate authority.

use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose, SanType,
};
use time::OffsetDateTime;

use crate::limits::{AUTHORITY_LIFETIME, DAY};
use crate::{Credential, Profile, Role, Validity};

/// A key or a certificate could not be made or read.
#[derive(Debug, thiserror::Error)]
#[error("the certificate authority failed: {0}")]
pub struct AuthorityError(String);

impl From<rcgen::Error> for AuthorityError {
    fn from(cause: rcgen::Error) -> Self {
        Self(cause.to_string())
    }
}

/// Issues the credentials of one cluster. None outlasts it.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    validity: Validity,
}

impl Authority {
    /// Makes a new cluster's authority.
    pub fn generate() -> Result<Self, AuthorityError> {
        let (key, validity) = (new_key()?, Validity::from_now(AUTHORITY_LIFETIME));
        let params = authority_params(validity)?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate, validity })
    }

    /// Opens the authority that [`Authority::credential`] gave.
    pub fn open(stored: &Credential) -> Result<Self, AuthorityError> {
        let damaged = || AuthorityError("its certificate is damaged".to_owned());
        let validity = stored.validity().ok_or_else(damaged)?;
        let issuer = Issuer::new(authority_params(validity)?, KeyPair::from_pem(&stored.key)?);
        Ok(Self { issuer, certificate: stored.certificate.clone(), validity })
    }

    /// The authority's own certificate and key, to be stored where only the RM can read them.
    pub fn credential(&self) -> Credential {
        Credential { certificate: self.certificate.clone(), key: self.issuer.key().serialize_pem() }
    }

    /// When it expires, in Unix milliseconds.
    pub fn expires_at(&self) -> u64 {
        self.validity.expires_at
    }

    /// Issues a fresh credential for `role`, which lasts as long as the authority.
    pub fn issue(&self, role: &Role) -> Result<Credential, AuthorityError> {
        self.issue_for(role, Validity::from_now(AUTHORITY_LIFETIME))
    }

    /// Issues a fresh credential, with which `role` can dial and listen.
    pub fn issue_for(&self, role: &Role, validity: Validity) -> Result<Credential, AuthorityError> {
        self.sign(role, validity, vec![ClientAuth, ServerAuth])
    }

    /// Issues a fresh credential, with which `role` can dial, but no peer trusts it as a listener.
    pub fn issue_to_dial(
        &self,
        role: &Role,
        validity: Validity,
    ) -> Result<Credential, AuthorityError> {
        self.sign(role, validity, vec![ClientAuth])
    }

    /// Issues a fresh credential for `role`, in a profile that names the RM at `addresses`.
    pub fn profile(&self, role: &Role, addresses: Vec<String>) -> Result<Profile, AuthorityError> {
        Ok(Profile::new(addresses, self.certificate.clone(), self.issue(role)?))
    }

    fn sign(
        &self,
        role: &Role,
        validity: Validity,
        uses: Vec<ExtendedKeyUsagePurpose>,
    ) -> Result<Credential, AuthorityError> {
        if self.validity.left().is_zero() {
            let cure = "it has expired: make a new one, as docs/users.md says";
            return Err(AuthorityError(cure.to_owned()));
        }
        let (key, expires_at) = (new_key()?, validity.expires_at.min(self.expires_at()));
        let params = CertificateParams::new([role.dns_name()])?;
        let mut params = dated(params, &role.to_string(), Validity { expires_at, ..validity })?;
        params.extended_key_usages = uses;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credential { certificate, key: key.serialize_pem() })
    }
}

/// P-256 is as strong as the key exchange and the cipher. rcgen's default is P-384, which ring
/// computes so slowly that it would be most of a handshake and of a container's start.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// The subject here is part of every stored authority: issued certificates name it as their issuer.
fn authority_params(validity: Validity) -> Result<CertificateParams, rcgen::Error> {
    let mut params = dated(CertificateParams::default(), "Bobbin cluster authority", validity)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

/// For TLS it starts a day ago, so that a machine whose clock is behind still accepts it.
fn dated(
    mut params: CertificateParams,
    subject: &str,
    validity: Validity,
) -> Result<CertificateParams, rcgen::Error> {
    let end = OffsetDateTime::from_unix_timestamp((validity.expires_at / 1000).cast_signed());
    params.not_before = OffsetDateTime::now_utc() - DAY;
    params.not_after = end.map_err(|_| rcgen::Error::Time)?;
    params.subject_alt_names.push(SanType::URI(validity.uri().try_into()?));
    params.distinguished_name.push(DnType::CommonName, subject);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Dialer, Listener};

    #[tokio::test]
    async fn a_stored_authority_on_another_curve_issues_credentials_that_connect() {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
        let params = authority_params(Validity::from_now(DAY)).unwrap();
        let certificate = params.self_signed(&key).unwrap().pem();
        let authority = Authority::open(&Credential { certificate, key: key.serialize_pem() });
        let profile = authority.unwrap().profile(&Role::Node, Vec::new()).unwrap();
        let issued = KeyPair::from_pem(&profile.credential.key).unwrap();
        assert_eq!(issued.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);

        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), &profile).unwrap();
        let dialer = Dialer::new(&profile).unwrap();
        let accept = async { listener.accept().await.unwrap().handshake().await.unwrap() };
        let (dialled, accepted) = tokio::join!(dialer.dial(listener.address(), Role::Node), accept);
        assert_eq!((dialled.unwrap().peer(), accepted.peer()), (&Role::Node, &Role::Node));
    }
}
