//! The lines of one split of a file, for formats whose errors name a line.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use super::Decoding;
use super::bad_records::refuse;
use super::lines::{Appended, Lines};
use super::pinned::Pinned;
use super::text::open_lines;
use crate::limits::BATCH_RECORDS;
use crate::stream::stop_if_cancelled;

/// Reads lines, and fails the task if the file can't be read.
pub(super) struct Numbered {
    pub(super) file: Pinned,
    pub(super) lines: Lines<Box<dyn Read>>,
    pub(super) decoding: Decoding,
    /// The offset of its first line, unless that is the file's first.
    start: Option<u64>,
    /// How many lines it has read.
    count: u64,
    /// What else than a long line it may be that passes `longest_line`.
    if_long: &'static str,
}

/// Where a line is in its split.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) line: u64,
    pub(super) offset: u64,
}

impl Numbered {
    pub(super) fn open(
        file: &Pinned,
        range: Range<u64>,
        decoding: &Decoding,
        if_long: &'static str,
    ) -> Self {
        let later = range.start > 0;
        let lines =
            open_lines(file, range, decoding.clone()).unwrap_or_else(|cause| file.fail(cause));
        let start = later.then(|| lines.offset());
        Self { file: file.clone(), lines, decoding: decoding.clone(), start, count: 0, if_long }
    }

    /// The place of the next line.
    #[inline]
    pub(super) fn place(&self) -> Place {
        Place { line: self.count + 1, offset: self.lines.offset() }
    }

    /// Appends the next line to `out`, even if it begins past the split's end.
    #[inline]
    pub(super) fn append(&mut self, out: &mut String) -> Option<Appended> {
        // Lines that make no record may go on for long.
        if self.count.is_multiple_of(BATCH_RECORDS as u64) {
            stop_if_cancelled();
        }
        let appended = self.lines.append(out).unwrap_or_else(|cause| self.give_up(&cause));
        self.count += u64::from(appended.is_some());
        appended
    }

    /// Takes back the line that was read last, which began at `place`.
    pub(super) fn unread(&mut self, place: Place) {
        self.lines.unread(place.offset);
        self.count = place.line - 1;
    }

    #[cold]
    fn give_up(&self, cause: &io::Error) -> ! {
        if cause.kind() != ErrorKind::QuotaExceeded {
            self.file.fail(cause)
        }
        let (line, most) = (self.name(self.place(), true), self.decoding.longest_line);
        refuse(
            &self.file,
            format_args!(
                "{line} is longer than {most} bytes: raise `Files::longest_line`{}",
                self.if_long
            ),
        )
    }

    /// `line 7`. In a later split it takes reading all that is before to know that, which is done
    /// only if it must be `exact`.
    #[cold]
    pub(super) fn name(&self, place: Place, exact: bool) -> String {
        let before =
            self.start.map_or(Some(0), |start| exact.then(|| self.lines_before(start).ok())?);
        match before {
            Some(before) => format!("line {}", before + place.line),
            None => format!("the line at byte {}", place.offset),
        }
    }

    fn lines_before(&self, offset: u64) -> io::Result<u64> {
        let (mut lines, mut count) =
            (open_lines(&self.file, 0..offset, self.decoding.clone())?, 0u64);
        while !lines.is_spent() {
            if count.is_multiple_of(BATCH_RECORDS as u64) {
                stop_if_cancelled();
            }
            lines.skip_line()?;
            count += 1;
        }
        Ok(count)
    }
}
