//! The rows of one split of a file, as text.

use std::ops::Range;

use super::Source;
use super::syntax::{Quoting, Row, Syntax, Unsplit};
use crate::io::fields::shown;
use crate::io::lines::Appended;
use crate::io::numbered::{Numbered, Place};
use crate::io::pinned::Pinned;
use crate::limits::{CSV_FIELDS, FILE_BUFFER_BYTES};

/// Reads the rows that begin in a range. The last may end past it.
pub(super) struct Rows {
    pub(super) input: Numbered,
    pub(super) syntax: Syntax,
    pub(super) row: Row,
    /// Where that begins.
    pub(super) place: Place,
}

/// Why a row's text is not a row.
pub(super) struct Malformed {
    /// From 0.
    pub(super) column: Option<usize>,
    pub(super) why: String,
    /// Whether it may have swallowed records, so that skipping it would lose them uncounted.
    pub(super) fatal: bool,
}

impl Rows {
    /// At the top of a file, to read on to about `end`.
    pub(super) fn at_top(source: &Source, file: &Pinned, end: u64) -> Self {
        let input = Numbered::open(file, 0..end, &source.decoding, "");
        Self { input, syntax: source.syntax, row: Row::default(), place: Place::default() }
    }

    /// At a file's first record, and with the header in `row` if this gives one. Each split needs
    /// that, since each file has its own columns. [`Self::go_to`] then leads to the split.
    pub(super) fn past_head(
        source: &Source,
        file: &Pinned,
        split: &Range<u64>,
    ) -> (Self, Option<Result<(), Malformed>>) {
        let end = if split.start == 0 { split.end } else { file.len.min(FILE_BUFFER_BYTES as u64) };
        let mut rows = Self::at_top(source, file, end);
        rows.follow_separator_line(source.options.skip_lines);
        while rows.input.place().line <= source.options.skip_lines && rows.next_line().is_some() {}
        let header = (!source.options.no_header).then(|| {
            loop {
                match rows.read()? {
                    Ok(()) if rows.row.is_blank() => {}
                    other => break Some(other),
                }
            }
        });
        if matches!(header, Some(Some(Ok(())))) && rows.row.is_padded() {
            rows.syntax.padded = true;
            let why = "the quotes after its spaces don't pair up".to_owned();
            let split = rows.row.split(rows.syntax).map_err(|_| Malformed {
                column: None,
                why,
                fatal: true,
            });
            return (rows, Some(split));
        }
        (rows, header.flatten())
    }

    /// Excel takes a first line of `sep=;` for the separator, and some programs write it one.
    fn follow_separator_line(&mut self, skip_lines: u64) {
        let place = self.input.place();
        if self.next_line().is_none() {
            return;
        }
        let named = match self.row.text.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', named] => {
                Syntax::with(char::from(*named)).ok()
            }
            _ => None,
        };
        match named {
            Some(named) => self.syntax.separator = named.separator,
            None if skip_lines == 0 => self.input.unread(place),
            None => {}
        }
    }

    /// Moves on to the first line that begins in `range`, unless it is past that.
    pub(super) fn go_to(&mut self, range: Range<u64>) {
        let Numbered { file, decoding, lines, .. } = &mut self.input;
        if range.start > lines.offset() {
            self.input = Numbered::open(file, range, decoding, "");
        } else if !file.is_compressed() {
            lines.end_at(range.end);
        }
    }

    /// Puts one line in `row`, whatever its quotes.
    #[inline]
    pub(super) fn next_line(&mut self) -> Option<Appended> {
        self.row.text.clear();
        self.input.append(&mut self.row.text)
    }

    /// The same, if the line begins in the range.
    #[inline]
    pub(super) fn next_own_line(&mut self) -> Option<&str> {
        let read = !self.input.lines.is_spent() && self.next_line().is_some();
        read.then_some(&self.row.text)
    }

    /// Passes over the rest of a row that began earlier, and is between quotes here.
    pub(super) fn leave_quotes(&mut self) {
        let syntax = self.syntax;
        while self.next_own_line().is_some_and(|line| syntax.ends_open(line, true)) {}
    }

    /// Reads the next row that begins in the range.
    #[inline]
    pub(super) fn next(&mut self) -> Option<Result<(), Malformed>> {
        if self.input.lines.is_spent() { None } else { self.read() }
    }

    fn read(&mut self) -> Option<Result<(), Malformed>> {
        self.place = self.input.place();
        let line = self.next_line()?;
        if line.invalid.is_none() && self.row.split(self.syntax).is_ok() {
            return Some(Ok(()));
        }
        Some(self.read_on(line))
    }

    /// Reads the rest of a row that is more than one plain line, and looks closer at it.
    fn read_on(&mut self, first: Appended) -> Result<(), Malformed> {
        let Appended { mut ending, mut invalid } = first;
        let (most, text) = (self.input.decoding.longest_line, &mut self.row.text);
        let mut open = self.syntax.ends_open(text, false);
        while open && text.len() <= most {
            text.push_str(ending);
            let from = text.len();
            let Some(line) = self.input.append(text) else { break };
            (ending, invalid) = (line.ending, invalid.or(line.invalid));
            open = self.syntax.ends_open(&text[from..], true);
        }
        let (long, lines) = (text.len() > most, self.input.place().line - self.place.line);
        let cure = self.quoting_cure();
        let why = match (self.row.split(self.syntax), invalid) {
            (Err(Unsplit::TextAfter), _) => {
                let on = if lines > 1 { ", which is on a later line" } else { "" };
                format!(
                    "there is text after its closing quote{on}, in {}. {cure}",
                    shown(&self.row.text)
                )
            }
            (Err(Unsplit::Unclosed), _) if long => format!(
                "its quote is not closed within {most} bytes. If the field is so long, raise \
                 `Files::longest_line`. {cure}"
            ),
            (Err(Unsplit::Unclosed), _) => format!("its quote is never closed. {cure}"),
            (Err(Unsplit::TooMany), _) => format!("the row has more than {CSV_FIELDS} fields"),
            (Ok(()), Some(cause)) => {
                let column = self.row.fields().position(|field| field.contains('\u{fffd}'));
                return Err(Malformed { column, why: cause.to_string(), fatal: false });
            }
            (Ok(()), None) => return Ok(()),
        };
        Err(Malformed { column: Some(self.row.len()), why, fatal: open || lines > 1 })
    }

    fn quoting_cure(&self) -> &'static str {
        match self.syntax.quoting == Quoting::Doubled && self.row.text.contains("\\\"") {
            true => "If `\\\"` stands for a quote, as from Spark, say `Files::backslash_escapes`",
            false => {
                "A quote between quotes is written twice. If quotes are only text in this file, \
                 say `Files::no_quoting`"
            }
        }
    }
}
