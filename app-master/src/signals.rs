//! The signals by which a user calls a submission off.

use std::fmt::{self, Display, Formatter};
use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGINT or SIGTERM. As an error it unwinds whatever was being waited for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interrupted(SignalKind);

impl Interrupted {
    /// The signal of this number, if it is one of the two.
    pub(crate) fn by(number: i32) -> Option<Self> {
        let kind = SignalKind::from_raw(number);
        [SignalKind::interrupt(), SignalKind::terminate()].contains(&kind).then_some(Self(kind))
    }

    pub(crate) fn exit_code(self) -> u8 {
        128 + self.0.as_raw_value() as u8
    }
}

impl Display for Interrupted {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = if self.0 == SignalKind::interrupt() { "SIGINT" } else { "SIGTERM" };
        write!(f, "its submitter got {name}")
    }
}

impl std::error::Error for Interrupted {}

/// Catches both signals from its making on, and keeps one until it is asked for.
pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Does `work`, unless a signal comes first: then it is dropped, for an [`Interrupted`].
    pub(crate) async fn guard<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Err(Interrupted(SignalKind::interrupt()).into()),
            _ = self.terminate.recv() => Err(Interrupted(SignalKind::terminate()).into()),
            outcome = work => outcome,
        }
    }
}
