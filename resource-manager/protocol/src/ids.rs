//! The names of applications, attempts, containers, nodes and stored files.

use std::cmp::Ordering;
use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::io;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::limits::NAME_BYTES;

/// Text that is not the id, name or quantity that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// An application, written as YARN writes it: `application_1766700000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AppId {
    /// The epoch of the RM that accepted it: its start in Unix milliseconds, never repeated.
    pub epoch: u64,
    /// Its number within the epoch, from 1.
    pub number: u32,
}

/// One run of an application's master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    /// The application.
    pub app: AppId,
    /// The attempt's number, from 1.
    pub number: u32,
}

/// A container, written as YARN writes it: `container_1766700000000_0001_01_000002`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContainerId {
    /// The attempt that it belongs to.
    pub attempt: AttemptId,
    /// [`ContainerId::MASTER`], or a higher number that the master chose.
    pub number: u32,
}

impl AppId {
    /// This application's attempt of that number.
    pub fn attempt(self, number: u32) -> AttemptId {
        AttemptId { app: self, number }
    }
}

impl AttemptId {
    /// This attempt's container of that number.
    pub fn container(self, number: u32) -> ContainerId {
        ContainerId { attempt: self, number }
    }
}

impl ContainerId {
    /// The number of the container that holds an attempt's master.
    pub const MASTER: u32 = 1;

    /// The application that it belongs to.
    pub fn app(self) -> AppId {
        self.attempt.app
    }

    /// Whether it holds its attempt's master.
    pub fn is_master(self) -> bool {
        self.number == Self::MASTER
    }
}

impl Display for AppId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&format!("application_{}_{:04}", self.epoch, self.number))
    }
}

impl Display for AttemptId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&format!("appattempt_{}_{:04}_{:06}", self.app.epoch, self.app.number, self.number))
    }
}

impl Display for ContainerId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let AttemptId { app: AppId { epoch, number: app }, number: attempt } = self.attempt;
        f.pad(&format!("container_{epoch}_{app:04}_{attempt:02}_{:06}", self.number))
    }
}

/// Reads `PREFIX_EPOCH_N1_.._NN`.
fn fields<const N: usize>(text: &str, prefix: &str) -> Option<(u64, [u32; N])> {
    let mut parts = text.strip_prefix(prefix)?.strip_prefix('_')?.split('_');
    let epoch = parts.next()?.parse().ok()?;
    let numbers: Vec<u32> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
    Some((epoch, numbers.try_into().ok()?))
}

impl FromStr for AppId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        fields(text, "application").map(|(epoch, [number])| AppId { epoch, number }).ok_or_else(
            || ParseError::new(text, "an application id, such as application_1766700000000_0001"),
        )
    }
}

impl FromStr for AttemptId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        fields(text, "appattempt")
            .map(|(epoch, [number, attempt])| AppId { epoch, number }.attempt(attempt))
            .ok_or_else(|| ParseError::new(text, "an attempt id"))
    }
}

impl FromStr for ContainerId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "a container id, such as container_1766700000000_0001_01_000002";
        fields(text, "container")
            .map(|(epoch, [number, attempt, container])| {
                AppId { epoch, number }.attempt(attempt).container(container)
            })
            .ok_or_else(|| ParseError::new(text, expected))
    }
}

/// A node's name. It is checked when parsed and when decoded, so it is safe in a path or a page.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeName {
    /// The text's first bytes, padded with zeros. The RM compares and copies names many times for
    /// each container, and this spares it the trip to the heap.
    head: [u8; Self::HEAD_BYTES],
    /// All of the text, if it is longer than that.
    long: Option<Arc<String>>,
}

impl NodeName {
    const HEAD_BYTES: usize = 16;

    /// The name as text.
    pub fn as_str(&self) -> &str {
        self.long.as_deref().map(String::as_str).unwrap_or_else(|| {
            let len = Self::HEAD_BYTES - self.number().trailing_zeros() as usize / 8;
            str::from_utf8(&self.head[..len]).expect("a name is ASCII")
        })
    }

    /// The head, as a number that sorts as the text does.
    #[inline]
    fn number(&self) -> u128 {
        u128::from_be_bytes(self.head)
    }
}

impl Ord for NodeName {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.number().cmp(&other.number()).then_with(|| self.long.cmp(&other.long))
    }
}

impl PartialOrd for NodeName {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for NodeName {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.number());
        self.long.iter().for_each(|text| text.hash(state));
    }
}

impl Serialize for NodeName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Debug for NodeName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NodeName").field(&self.as_str()).finish()
    }
}

impl TryFrom<String> for NodeName {
    type Error = ParseError;

    fn try_from(name: String) -> Result<Self, ParseError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && name.len() <= NAME_BYTES && name.chars().all(allowed) {
            let head = std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(0));
            return Ok(Self { head, long: (name.len() > Self::HEAD_BYTES).then(|| name.into()) });
        }
        let expected = "a node name: a letter or digit, then up to 62 of those, `-`, `_` or `.`";
        Err(ParseError::new(&name, expected))
    }
}

impl FromStr for NodeName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.to_owned().try_into()
    }
}

impl Display for NodeName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The BLAKE3 hash by which a file is stored and cached. As text it is 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobHash([u8; 32]);

impl BlobHash {
    /// Hashes a file, and gives its length too.
    pub fn of_file(path: &Path) -> io::Result<(Self, u64)> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(std::fs::File::open(path)?)?;
        Ok((hasher.finalize().into(), hasher.count()))
    }
}

impl From<blake3::Hash> for BlobHash {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl FromStr for BlobHash {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        blake3::Hash::from_hex(text).map(Self::from).map_err(|_| ParseError::new(text, "a hash"))
    }
}

impl Display for BlobHash {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for BlobHash {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_from_their_text() {
        let container = AppId { epoch: 1766700000000, number: 7 }.attempt(2).container(31);
        assert_eq!(container.to_string(), "container_1766700000000_0007_02_000031");
        assert_eq!(container.app().to_string(), "application_1766700000000_0007");
        assert_eq!(container.to_string().parse(), Ok(container));
        assert_eq!(container.attempt.to_string().parse(), Ok(container.attempt));
        assert_eq!(container.app().to_string().parse(), Ok(container.app()));
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in ["", "application_1", "application_1_2_3", "application_x_1", "container_1_2"] {
            assert!(text.parse::<AppId>().is_err(), "{text}");
        }
    }

    #[test]
    fn node_names_compare_as_their_text_does() {
        let ends = |len| ["", "-", "b", "z"].map(|end| "b".repeat(len) + end);
        let texts: Vec<_> = [1, 7, 8, 9, 15, 16, 17, 40].into_iter().flat_map(ends).collect();
        for (one, other) in texts.iter().flat_map(|one| texts.iter().map(move |it| (one, it))) {
            let [a, b] = [one, other].map(|text| text.parse::<NodeName>().unwrap());
            assert_eq!((a.cmp(&b), a == b), (one.cmp(other), one == other), "{one} {other}");
        }
    }

    #[test]
    fn a_node_name_cannot_leave_a_folder_even_when_decoded() {
        for name in ["", "..", "a/b", &"n".repeat(64)] {
            let bytes = postcard::to_stdvec(name).unwrap();
            assert!(postcard::from_bytes::<NodeName>(&bytes).is_err(), "{name}");
        }
        assert_eq!("rack-1.n_2".parse::<NodeName>().unwrap().as_str(), "rack-1.n_2");
    }
}
