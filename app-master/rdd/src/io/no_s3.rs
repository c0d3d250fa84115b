//! What stands in for `s3` in a job that is built without it.

use std::io::{self, Read};
use std::ops::Range;

use super::claim::Claim;
use super::commit::Pending;
use super::parts::Sink;
use super::pinned::Pinned;

fn missing<T>() -> io::Result<T> {
    Err(io::Error::other(
        "this job was built without S3: give bobbin-rdd `features = [\"s3\"]` in its Cargo.toml",
    ))
}

pub(super) fn find(_: &str) -> io::Result<Vec<Pinned>> {
    missing()
}

pub(super) fn read(_: &str, _: &str, _: u64, _: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
    missing()
}

pub(super) fn begin_save(_: &str, _: Claim) -> io::Result<Box<dyn Pending>> {
    missing()
}

pub(super) fn upload(_: &str, _: &str, _: &str) -> io::Result<Box<dyn Sink>> {
    missing()
}
