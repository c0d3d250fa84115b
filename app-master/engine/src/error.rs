//! Why a job gave no answer.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

/// Why a source could not be opened, or an action gave no answer. Its text says what failed,
/// where, and what to do.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    message: Arc<str>,
    cancelled: bool,
}

impl Error {
    /// An error with this text.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string().into(), cancelled: false }
    }

    pub(crate) fn cancelled(message: impl Display) -> Self {
        Self { cancelled: true, ..Self::new(message) }
    }

    /// Whether the job was cancelled rather than failed.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same text, so that `unwrap` prints a backtrace's lines as lines.
impl Debug for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
