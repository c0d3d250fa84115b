//! What the generic master asks of a way to run containers, and what it tells it.

use bobbin_protocol::NodeName;
use bobbin_protocol::messages::Exit;

use super::relay::Copied;
use crate::limits::{INTERRUPTIONS, LAST_WORDS};
use crate::run::member::NOT_STARTED;

/// Decides what to start and stop. It does no I/O.
pub(super) trait Policy {
    /// Takes in a container's end, once its output has been passed on.
    fn ended(&mut self, member: Member, fate: Fate);

    /// What to do next, while `waiting` containers wait for room and `live` have not ended in all.
    fn decide(&mut self, waiting: usize, live: usize) -> Orders;
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Orders {
    pub(super) notes: Vec<String>,
    pub(super) stop: Option<Stop>,
    pub(super) start: Vec<Member>,
    /// How the application ends, once it has.
    pub(super) verdict: Option<Result<(), Failure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Waiting,
    All,
}

/// One run of one rank.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Member {
    pub(super) role: usize,
    pub(super) rank: u32,
    pub(super) record: Record,
}

/// The earlier runs of a rank or a gang.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) failures: u32,
    pub(super) interruptions: u32,
    /// Where it last failed. Any other node is tried first.
    pub(super) failed_on: Option<NodeName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Succeeded,
    /// The master stopped it.
    Released,
    /// The cluster ended it, through no fault of its own.
    Interrupted(Failure),
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Failure {
    /// Which rank, where and why.
    pub(super) sentence: String,
    /// What the application exits with if it ends for this.
    pub(super) code: u8,
    pub(super) node: Option<NodeName>,
    /// Whether its program ran at all.
    pub(super) started: bool,
}

impl Fate {
    /// What an `exit` means for the container that `subject` names.
    pub(super) fn of(subject: &str, node: Option<NodeName>, exit: &Exit) -> Self {
        let started = !matches!(exit, Exit::NotStarted(_));
        let mut sentence = format!("{subject} {exit}");
        if let Exit::Code { stderr, .. } | Exit::Signal { stderr, .. } = exit
            && let Some(line) =
                stderr.trim().rsplit(['\n', '\r']).next().filter(|it| !it.is_empty())
        {
            sentence +=
                &format!(", after \"{:.LAST_WORDS$}\"", line.replace(char::is_control, " "));
        }
        let failure = |code| Failure { sentence, code, node, started };
        match *exit {
            Exit::Code { code: 0, .. } => Self::Succeeded,
            Exit::Code { code, .. } => Self::Failed(failure(u8::try_from(code).unwrap_or(1))),
            Exit::Signal { signal, .. } => Self::Failed(failure(128 + signal.clamp(0, 127) as u8)),
            // It was sent SIGKILL.
            Exit::OverLimit(_) => Self::Failed(failure(128 + 9)),
            Exit::NotStarted(_) => Self::Failed(failure(NOT_STARTED)),
            Exit::Stopped(_) | Exit::NodeLost => Self::Interrupted(failure(1)),
        }
    }

    /// The same, given that a container's work is done only when its output has come.
    pub(super) fn with_output(
        subject: &str,
        node: Option<NodeName>,
        exit: &Exit,
        copied: anyhow::Result<Copied>,
    ) -> Self {
        match (Self::of(subject, node.clone(), exit), copied) {
            (Self::Succeeded, Ok(Copied::UntilNodeLost)) => {
                Self::of(subject, node, &Exit::NodeLost)
            }
            (Self::Succeeded, Err(error)) => {
                let sentence = format!("{subject} {exit}, but its output is incomplete: {error:#}");
                Self::Failed(Failure { sentence, code: 1, node, started: true })
            }
            (fate, _) => fate,
        }
    }
}

impl Record {
    pub(super) fn restarts(&self) -> u32 {
        self.failures.saturating_add(self.interruptions)
    }

    /// Counts an end that was no success. If `who` is to run again, gives the note that says so.
    pub(super) fn another_run(
        &mut self,
        who: &str,
        failure: &Failure,
        blameless: bool,
        retries: u32,
    ) -> Option<String> {
        let sentence = &failure.sentence;
        if blameless && self.interruptions < INTERRUPTIONS {
            self.interruptions += 1;
            Some(format!("{sentence}; {who} runs again"))
        } else if self.failures < retries {
            self.failures += 1;
            self.failed_on.clone_from(&failure.node);
            Some(format!("{sentence}; {who} runs again (retry {} of {retries})", self.failures))
        } else {
            None
        }
    }
}
