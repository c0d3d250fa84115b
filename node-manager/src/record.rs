//! What the NM and its shims store, and say to each other: a format number, then postcard.
//!
//! A shim outlives the release that started it, so a change to any type here takes a new format,
//! and the old one must still be read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use bobbin_protocol::Resources;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::processes::ProcessId;

const FORMAT: u8 = 1;

/// What a shim is to run. The NM writes it once the container's files are in place.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) resources: Resources,
    pub(crate) program: OsString,
    /// Whether the program was uploaded, and so may have been built for another kind of machine.
    pub(crate) shipped: bool,
    pub(crate) args: Vec<String>,
    /// The whole environment.
    pub(crate) env: BTreeMap<String, OsString>,
    pub(crate) stdout: LogPlan,
    pub(crate) stderr: LogPlan,
}

/// Where one of a container's outputs goes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogPlan {
    pub(crate) path: OsString,
    /// How much of its start is kept.
    pub(crate) cap: u64,
}

/// Which processes are a container's. Its shim writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Started {
    /// The boot in which the pids and start times hold.
    pub(crate) boot: String,
    pub(crate) shim: ProcessId,
    pub(crate) root: ProcessId,
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_io(value, vec![FORMAT]).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let problem = match bytes.split_first() {
        Some((&FORMAT, rest)) => match postcard::from_bytes(rest) {
            Ok(value) => return Ok(value),
            Err(cause) => format!("it is damaged ({cause})"),
        },
        Some((other, _)) => format!("it has format {other}, and this release reads {FORMAT}"),
        None => "it is empty".to_owned(),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, problem))
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    decode(&std::fs::read(path)?)
}

/// Writes a record whole or not at all. It is not synced: no container outlives its machine.
pub(crate) fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(&encode(value)?)?;
    file.persist(path)?;
    Ok(())
}
