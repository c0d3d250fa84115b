//! What a failed request is told as.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::iter::successors;

use object_store::client::{HttpError, HttpErrorKind};

use super::settings::variable;

const SECRETS: [&str; 3] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"];
const REGION: &str = "set AWS_REGION to the bucket's region";

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    successors(Some(error as &dyn Error), |&cause| cause.source())
}

/// Whether a connection broke. The library repeats a request for that only if no answer had begun,
/// and not every kind of request.
pub(super) fn is_broken(error: &object_store::Error) -> bool {
    let mut kinds = causes(error).filter_map(|it| it.downcast_ref().map(HttpError::kind));
    kinds.any(|kind| !matches!(kind, HttpErrorKind::Connect | HttpErrorKind::Timeout))
}

pub(super) fn explain(error: &object_store::Error) -> io::Error {
    let kind = match error {
        object_store::Error::NotFound { .. } => ErrorKind::NotFound,
        object_store::Error::Precondition { .. } => ErrorKind::AlreadyExists,
        _ => ErrorKind::Other,
    };
    let mut text = error.to_string();
    if let Some(root) = causes(error).last().map(ToString::to_string)
        && !text.contains(&root)
    {
        text = format!("{text}: {root}");
    }
    let secrets: Vec<_> = SECRETS.iter().filter_map(|name| variable(name)).collect();
    io::Error::new(kind, retell(&text, &secrets))
}

/// Of a refusal only the code and the message are kept: the rest may quote the request, with its
/// session token.
fn retell(text: &str, secrets: &[String]) -> String {
    let element = |name: &str| text.split_once(&format!("<{name}>"))?.1.split('<').next();
    let told = match element("Code") {
        Some(code) => {
            let message = element("Message").unwrap_or_default().trim_end_matches('.');
            let cure = cure(code).map(|cure| format!(": {cure}")).unwrap_or_default();
            format!("S3 answers {code} ({message}){cure}")
        }
        None if text.contains("redirect without LOCATION") => {
            format!("S3 answers that the bucket is elsewhere: {REGION}")
        }
        None => text.split('<').next().unwrap_or_default().replace("Generic S3 error: ", ""),
    };
    // A short key is a toy server's, and may as well be a word of the message.
    let secrets = secrets.iter().filter(|secret| secret.len() >= 8);
    secrets.fold(told, |told, secret| told.replace(secret, "[hidden]"))
}

fn cure(code: &str) -> Option<&'static str> {
    Some(match code {
        "NoSuchBucket" => "check the bucket's name and AWS_ENDPOINT_URL, or create it",
        "InvalidAccessKeyId" => "check AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL",
        "SignatureDoesNotMatch" => "check AWS_SECRET_ACCESS_KEY",
        "ExpiredToken" | "InvalidToken" => "renew AWS_SESSION_TOKEN, and start the job again",
        "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException" => REGION,
        "AccessDenied" => "check the credentials, and what the bucket's policy allows them",
        "RequestTimeTooSkewed" => "set this machine's clock",
        "NoSuchUpload" => "another save to this folder, or a rule of the bucket's, has aborted it",
        _ => return None,
    })
}

#[cfg(any(test, fuzzing))]
bobbin_decoders::decoder!(
    s3_refusal,
    vec![b"403: <Error><Code>InvalidToken</Code><Message>No.</Message></Error>".to_vec()],
    |bytes| retell(&String::from_utf8_lossy(bytes), &[]).starts_with("S3 answers")
);

#[test]
fn a_refusal_is_told_with_its_cure_and_without_what_it_quotes() {
    let refusal = "400: <Error><Code>InvalidToken</Code><Message>Not my-own-key.</Message>\
                   <Token-0>a role's token</Token-0></Error>";
    assert_eq!(
        retell(refusal, &["my-own-key".to_owned()]),
        "S3 answers InvalidToken (Not [hidden]): renew AWS_SESSION_TOKEN, and start the job again"
    );
}
