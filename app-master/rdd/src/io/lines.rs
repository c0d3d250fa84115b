//! Finds the lines of a stream of bytes. LF, CRLF and CR each end one.

use std::io::{self, Read};
use std::ops::Range;

use super::decoding::{Decoding, Unit};
use crate::limits::FILE_BUFFER_BYTES;

/// The lines that begin within a range of offsets. The last may end past it.
pub(crate) struct Lines<R> {
    input: R,
    decoding: Decoding,
    unit: Unit,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet used.
    unused: Range<usize>,
    /// From the offset of the first unused byte.
    range: Range<u64>,
    ended: bool,
}

/// What there is to a line beside its text.
pub(super) struct Appended {
    pub(super) ending: &'static str,
    /// Why some of its bytes have become U+FFFD, unless that was allowed.
    pub(super) invalid: Option<io::Error>,
}

impl<R: Read> Lines<R> {
    /// `input` begins at the start of `range`.
    pub(crate) fn new(input: R, decoding: Decoding, range: Range<u64>) -> Self {
        let (unit, buffer) = (decoding.unit(), vec![0; FILE_BUFFER_BYTES]);
        Self { input, decoding, unit, buffer, unused: 0..0, range, ended: false }
    }

    /// Where the next line begins.
    pub(super) fn offset(&self) -> u64 {
        self.range.start
    }

    /// Whether the next line begins past the range.
    pub(super) fn is_spent(&self) -> bool {
        self.range.is_empty()
    }

    pub(super) fn end_at(&mut self, offset: u64) {
        self.range.end = offset;
    }

    /// Takes back the line that was read last, which began at `offset`.
    pub(super) fn unread(&mut self, offset: u64) {
        self.unused.start -= (self.range.start - offset) as usize;
        self.range.start = offset;
    }

    /// Passes over the rest of a line that began earlier, however long it is.
    pub(super) fn skip_line(&mut self) -> io::Result<()> {
        while !self.range.is_empty() {
            if let Some((_, end)) = self.find_break(0) {
                self.consume(end);
                break;
            }
            self.consume(self.searched());
            if self.ended {
                self.range.end = 0;
            }
            self.fill()?;
        }
        Ok(())
    }

    fn consume(&mut self, bytes: usize) {
        self.unused.start += bytes;
        self.range.start += bytes as u64;
    }

    /// How many of the unused bytes hold no break, if none was found. The last unit may be a CR.
    fn searched(&self) -> usize {
        let unit = self.unit.bytes();
        (self.unused.len() / unit).saturating_sub(1) * unit
    }

    /// Where the first break from `from` on begins and ends among the unused bytes. A CR counts
    /// only once it is known what follows it.
    #[inline]
    fn find_break(&self, from: usize) -> Option<(usize, usize)> {
        let (bytes, width) = (&self.buffer[self.unused.clone()], self.unit.bytes());
        let unit_at = |at: usize| match (self.unit, bytes.get(at..at + width)?) {
            (Unit::Byte, &[byte]) | (Unit::Little, &[byte, 0]) | (Unit::Big, &[0, byte]) => {
                Some(byte)
            }
            _ => Some(0),
        };
        let candidates = memchr::memchr2_iter(b'\n', b'\r', &bytes[from..]);
        let mut starts = candidates.map(|at| (from + at) & !(width - 1));
        let at = starts.find(|&at| matches!(unit_at(at), Some(b'\n' | b'\r')))?;
        match (unit_at(at), unit_at(at + width)) {
            (Some(b'\r'), Some(b'\n')) => Some((at, at + 2 * width)),
            (Some(b'\r'), None) if !self.ended => None,
            _ => Some((at, at + width)),
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        if self.unused.start > 0 {
            self.buffer.copy_within(self.unused.clone(), 0);
            self.unused = 0..self.unused.len();
        }
        if self.unused.end == self.buffer.len() {
            self.buffer.resize(2 * self.buffer.len(), 0);
        }
        let read = self.input.read(&mut self.buffer[self.unused.end..])?;
        self.unused.end += read;
        self.ended = read == 0;
        Ok(())
    }

    /// Brings the next line into the buffer, and gives its length without and with its break.
    #[inline]
    fn find_line(&mut self) -> io::Result<Option<(usize, usize)>> {
        let mut searched = 0;
        let (len, end) = loop {
            match self.find_break(searched) {
                Some(found) => break found,
                None if self.ended && self.unused.is_empty() => return Ok(None),
                None if self.ended => break (self.unused.len(), self.unused.len()),
                None => searched = self.searched(),
            }
            self.check_length(searched)?;
            self.fill()?;
        };
        self.check_length(len).map(|()| Some((len, end)))
    }

    /// Appends the next line to `out`, even if it begins past the range.
    #[inline]
    pub(super) fn append(&mut self, out: &mut String) -> io::Result<Option<Appended>> {
        let Some((len, end)) = self.find_line()? else {
            self.range.end = 0;
            return Ok(None);
        };
        let (line, ending) = self.buffer[self.unused.start..][..end].split_at(len);
        let ending = match ending.len() / self.unit.bytes() {
            0 => "",
            1 if ending.contains(&b'\r') => "\r",
            1 => "\n",
            _ => "\r\n",
        };
        let invalid = self.decoding.append(line, self.range.start, out).err();
        self.consume(end);
        Ok(Some(Appended { ending, invalid }))
    }

    fn read_line(&mut self) -> io::Result<Option<String>> {
        let Some((len, end)) = self.find_line()? else { return Ok(None) };
        let line =
            self.decoding.decode(&self.buffer[self.unused.start..][..len], self.range.start)?;
        self.consume(end);
        Ok(Some(line))
    }

    fn check_length(&self, len: usize) -> io::Result<()> {
        let (most, offset) = (self.decoding.longest_line, self.range.start);
        if len <= most {
            return Ok(());
        }
        Err(io::Error::new(
            io::ErrorKind::QuotaExceeded,
            format!(
                "the line at offset {offset} is longer than {most} bytes. If it is text, raise \
             `Files::longest_line`, or read it with `whole_text_files`"
            ),
        ))
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = io::Result<String>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.range.is_empty() { None } else { self.read_line().transpose() }
    }
}
