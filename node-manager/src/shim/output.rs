//! One of a container's outputs, on its way from a pipe to a capped log.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bobbin_protocol::Memory;
use bobbin_protocol::messages::LogStream;

use crate::limits::{EXIT_STDERR_BYTES, LOG_TAIL_BYTES};
use crate::record::LogPlan;

/// The log gets the output's start as it comes and its end when it has ended, so that it only
/// ever grows, and an offset in it keeps its meaning.
pub(super) struct Output {
    pipe: PipeReader,
    /// Keeps the pipe from ending, which would wake every `poll` from then on.
    _writer: PipeWriter,
    log: File,
    path: PathBuf,
    cap: u64,
    seen: u64,
    tail: VecDeque<u8>,
    /// Whether it may be a result, which must be whole. Any other log is cut where a write fails.
    vital: bool,
    failure: Option<io::Error>,
}

impl Output {
    /// Also gives the end that the container is to write to.
    pub(super) fn open(plan: &LogPlan, stream: LogStream) -> Result<(Self, PipeWriter)> {
        let path = PathBuf::from(&plan.path);
        let log = File::options().append(true).open(&path);
        let log = log.with_context(|| format!("cannot open {}", path.display()))?;
        let (pipe, writer) = io::pipe()?;
        let (_writer, tail) = (writer.try_clone()?, VecDeque::new());
        let (cap, vital) = (plan.cap, stream == LogStream::Stdout);
        Ok((Self { pipe, _writer, log, path, cap, seen: 0, tail, vital, failure: None }, writer))
    }

    /// Takes what the pipe holds now, without waiting. Says whether the container may go on.
    pub(super) fn copy(&mut self) -> bool {
        if let Err(cause) = self.try_copy() {
            self.cap = self.log.metadata().map_or(0, |log| log.len());
            self.failure.get_or_insert(cause);
        }
        self.failure.is_none() || !self.vital
    }

    fn try_copy(&mut self) -> io::Result<()> {
        let mut bytes = vec![0; rustix::io::ioctl_fionread(&self.pipe)? as usize];
        self.pipe.read_exact(&mut bytes)?;
        let (before, len) = (self.seen, bytes.len() as u64);
        self.seen += len;
        self.tail.extend(&bytes);
        self.tail.drain(..self.tail.len().saturating_sub(LOG_TAIL_BYTES));
        self.log.write_all(&bytes[..self.cap.saturating_sub(before).min(len) as usize])
    }

    /// Completes the log, once the container's processes have gone.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.copy();
        if !self.vital {
            let _ = self.write_tail();
            return Ok(());
        }
        let written = self.failure.take().map_or_else(|| self.write_tail(), Err);
        written.with_context(|| format!("cannot write its output to {}", self.path.display()))
    }

    fn write_tail(&mut self) -> io::Result<()> {
        let (unwritten, tail) = (self.seen.saturating_sub(self.cap), self.tail.make_contiguous());
        let kept = unwritten.min(tail.len() as u64);
        if unwritten > kept {
            let why = match &self.failure {
                Some(cause) => cause.to_string(),
                None => format!("the log passed its cap of {}", Memory(self.cap)),
            };
            writeln!(self.log, "\n[{} bytes are left out here: {why}]", unwritten - kept)?;
        }
        self.log.write_all(&tail[tail.len() - kept as usize..])
    }

    /// The very end of the output, as text.
    pub(super) fn last_words(&mut self) -> String {
        let tail = self.tail.make_contiguous();
        String::from_utf8_lossy(&tail[tail.len().saturating_sub(EXIT_STDERR_BYTES)..]).into_owned()
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The log that `text` leaves under a cap of 1 KiB.
    fn logged(text: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let plan = LogPlan { path: file.path().into(), cap: 1024 };
        let (mut output, mut writer) = Output::open(&plan, LogStream::Stdout).unwrap();
        for piece in text.as_bytes().chunks(1000) {
            assert!(output.copy());
            writer.write_all(piece).unwrap();
        }
        output.finish().unwrap();
        assert_eq!(output.last_words(), text[text.len().saturating_sub(EXIT_STDERR_BYTES)..]);
        std::fs::read_to_string(file).unwrap()
    }

    #[test]
    fn a_log_is_whole_while_its_head_and_tail_meet() {
        let text: String = (0..100_000).map(|number| number.to_string()).collect();
        for len in [0, 1023, 1024, 1025, 1024 + LOG_TAIL_BYTES] {
            assert!(logged(&text[..len]) == text[..len], "{len}");
        }
    }

    #[test]
    fn a_longer_log_says_how_much_of_its_middle_is_missing() {
        let (head, tail) = ("h".repeat(1024), "t".repeat(LOG_TAIL_BYTES));
        let note = "\n[6 bytes are left out here: the log passed its cap of 1k]\n";
        assert!(logged(&format!("{head}middle{tail}")) == format!("{head}{note}{tail}"));
    }

    #[test]
    fn a_full_disk_is_reported() {
        let plan = LogPlan { path: "/dev/full".into(), cap: 1024 };
        let (mut output, mut writer) = Output::open(&plan, LogStream::Stdout).unwrap();
        writer.write_all(b"result").unwrap();
        assert!(!output.copy());
        assert!(format!("{:#}", output.finish().unwrap_err()).contains("No space left"));
    }
}
