//! A client, as the environment describes it.

use std::io;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};

use crate::limits::{S3_LONGEST_PAUSE, S3_RETRIES, S3_RETRY_TIME, S3_SILENCE};

/// Lets a job ask its machine or container for credentials.
const INSTANCE: &str = "BOBBIN_S3_INSTANCE_CREDENTIALS";

/// An empty variable is an unset one, so that `--env NAME=` takes it away.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> io::Result<bool> {
    match variable(name).map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("false" | "0") => Ok(false),
        Some("true" | "1") => Ok(true),
        Some(_) => Err(io::Error::other(format!("{name} must be true or false"))),
    }
}

pub(super) fn connect(bucket: &str) -> io::Result<AmazonS3> {
    // It fails if the job has chosen a provider already, and then that one is used.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let options = ClientOptions::new().with_timeout_disabled().with_read_timeout(S3_SILENCE);
    let mut builder = AmazonS3Builder::new().with_client_options(trust(options)?);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let key = name.starts_with("AWS_").then(|| name.to_ascii_lowercase().parse().ok());
        let (Some(key), Some(value)) = (key.flatten(), variable(&name)) else { continue };
        check(&name, key, &value)?;
        builder = builder.with_config(key, value);
    }
    let has = |key| builder.get_config_value(&key).is_some();
    let has_keys = match (has(Key::AccessKeyId), has(Key::SecretAccessKey)) {
        (true, true) => true,
        (false, false) => false,
        _ => return Err(io::Error::other("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")),
    };
    if is_on("AWS_SKIP_SIGNATURE")? {
        // They are never sent. With none, the library would be ready to ask the metadata address.
        builder = builder.with_access_key_id("").with_secret_access_key("");
    } else if !has_keys && !is_on(INSTANCE)? {
        return Err(io::Error::other(format!(
            "there are no credentials for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY \
             where you start the job; or {INSTANCE}=true to use the machine's own role; or \
             AWS_SKIP_SIGNATURE=true for a public bucket"
        )));
    }
    let endpoint =
        [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
    if let Some(endpoint) = endpoint.filter(|url| url.starts_with("http://"))
        && !is_on("AWS_ALLOW_HTTP")?
    {
        return Err(io::Error::other(format!(
            "the endpoint {endpoint} is not encrypted: use https, or set AWS_ALLOW_HTTP=true"
        )));
    }
    let backoff = BackoffConfig { max_backoff: S3_LONGEST_PAUSE, ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: S3_RETRIES, retry_timeout: S3_RETRY_TIME };
    let built = builder.with_bucket_name(bucket).with_retry(retry).build();
    built.map_err(|cause| super::failure::explain(&cause))
}

fn trust(options: ClientOptions) -> io::Result<ClientOptions> {
    let Some(path) = variable("AWS_CA_BUNDLE") else { return Ok(options) };
    let read = |pem: Vec<u8>| Certificate::from_pem_bundle(&pem).map_err(io::Error::other);
    let bundle = std::fs::read(&path).and_then(read).map_err(|cause| {
        io::Error::other(format!("cannot read {path}, which AWS_CA_BUNDLE names: {cause}"))
    })?;
    Ok(bundle.into_iter().fold(options, ClientOptions::with_root_certificate))
}

/// The library panics on a value that does not fit in a URL or a header.
fn check(name: &str, key: Key, value: &str) -> io::Result<()> {
    let is_word = value.bytes().all(|byte| byte.is_ascii_graphic());
    let wanted = match key {
        Key::AccessKeyId | Key::SecretAccessKey | Key::Token if !is_word => {
            "must be ASCII, without spaces or line breaks"
        }
        Key::Region | Key::DefaultRegion if !is_name(value) => "must be a name like eu-west-1",
        Key::Endpoint | Key::S3Endpoint | Key::MetadataEndpoint | Key::StsEndpoint
            if !is_word || !is_url(value) =>
        {
            "must be a URL like https://s3.example.com:9000"
        }
        _ => return Ok(()),
    };
    Err(io::Error::other(format!("{name} {wanted}")))
}

/// Whether it could be a bucket's or a region's.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

fn is_url(text: &str) -> bool {
    let is_plain = |url: reqwest::Url| url.password().is_none() && url.query().is_none();
    (text.starts_with("http://") || text.starts_with("https://"))
        && reqwest::Url::parse(text).is_ok_and(is_plain)
}
