//! The records of one split of a file.

use std::fmt::Display;
use std::ops::Range;

use super::Source;
use super::advice::refuse_header;
use super::columns::{Columns, Mismatch};
use super::record::Record;
use super::rows::{Malformed, Rows};
use crate::Data;
use crate::io::bad_records::refuse;
use crate::io::fields::{Flaw, FolderFields, Null, Shape, shown};
use crate::io::pinned::Pinned;

pub(super) struct Reader {
    source: Source,
    rows: Rows,
    columns: Columns,
    /// The header as it is written, if it has several columns: one word may well be a value too.
    header: Option<String>,
    quoted_header: bool,
    /// Whether a record is one value.
    single: bool,
    refused: Vec<(usize, String)>,
    /// Whether the row may be a spreadsheet's filler.
    blank: bool,
}

impl Reader {
    /// `open` says that the range begins between quotes.
    pub(super) fn open(
        source: &Source,
        shape: &Shape,
        file: &Pinned,
        range: Range<u64>,
        open: bool,
    ) -> Self {
        let (mut rows, header) = Rows::past_head(source, file, &range);
        let folders = FolderFields::of(file.path_as_given(), shape);
        let columns = match header {
            None => Ok(Columns::in_order(shape, folders)),
            Some(Ok(())) => Columns::under(&rows.row, source, shape, folders),
            Some(Err(Malformed { why, .. })) => Err(Mismatch { why, cure: "" }),
        };
        let columns = columns.unwrap_or_else(|flaw| refuse_header(source, shape, &rows, &flaw));
        let header = (columns.header.len() > 1).then(|| rows.row.text.clone());
        let quoted_header = header.is_some() && rows.row.is_all_quoted();
        rows.go_to(range);
        if open {
            rows.leave_quotes();
        }
        let (source, single) = (source.clone(), *shape == Shape::Single);
        Self {
            source,
            rows,
            columns,
            header,
            quoted_header,
            single,
            refused: Vec::new(),
            blank: false,
        }
    }

    #[inline]
    pub(super) fn next<T: Data>(&mut self) -> Option<T> {
        self.advance()?;
        loop {
            let mut record = Record {
                row: &self.rows.row,
                columns: &self.columns,
                options: &self.source.options,
                refused: &self.refused,
                null: if self.blank { Null::Yes } else { Null::Maybe },
                all_quoted: self.quoted_header && self.rows.row.is_all_quoted(),
                given: 0,
                column: None,
            };
            let read = match self.single {
                true => T::deserialize(record.cell(0)),
                false => T::deserialize(&mut record),
            };
            match (read, record.column) {
                (Ok(record), _) => return Some(record),
                (Err(flaw), column) => self.recover(&flaw, column)?,
            }
        }
    }

    /// Moves to the next row that has a record's outline.
    fn advance(&mut self) -> Option<()> {
        loop {
            if let Err(Malformed { column, why, fatal }) = self.rows.next()? {
                self.reject(column, &why, fatal);
                continue;
            }
            let (row, width) = (&self.rows.row, self.columns.width);
            self.blank = row.is_blank() && self.may_be_filler();
            let text = row.text.strip_prefix('\u{feff}').unwrap_or(&row.text);
            match width {
                _ if self.blank && row.len() != width.unwrap_or(row.len().max(2)) => {}
                Some(width) if row.len() != width => {
                    self.reject(None, &self.miscount(width), false)
                }
                _ if self.header.as_deref() == Some(text) => {
                    self.reject(None, &"it repeats the header, as where files were joined", false);
                }
                _ => return Some(()),
            }
        }
    }

    /// Of a row with no text. Quotes show a value, and so does a folder that gives a field. But
    /// among several columns, no writer has an empty line for a record.
    #[cold]
    fn may_be_filler(&self) -> bool {
        let (row, columns) = (&self.rows.row, &self.columns);
        let is_empty_line = row.len() == 1 && columns.width != Some(1);
        !(0..row.len()).any(|at| row.is_quoted(at))
            && (is_empty_line || columns.folders.names().next().is_none())
    }

    /// Sets up the same row for another try, or else the next.
    #[cold]
    fn recover(&mut self, flaw: &Flaw, column: Option<usize>) -> Option<()> {
        // `""` is text if the field takes text. Only trying tells, since serde hides an `Option`'s type.
        if let Some(column) = column {
            let (options, row) = (&self.source.options, &self.rows.row);
            let (text, bare) = (row.field(column), !row.is_quoted(column));
            let was_null = bare && options.is_null(text)
                || self.refused.iter().any(|(at, refused)| *at == column && refused == text);
            if !was_null && options.is_null(text.trim()) {
                self.refused.retain(|(at, _)| *at != column);
                self.refused.push((column, text.to_owned()));
                return Some(());
            }
        }
        // What may be filler is a record only of a type that can be all null.
        if !self.blank {
            self.reject(column, flaw, flaw.is_of_the_type());
        }
        self.advance()
    }

    #[cold]
    fn miscount(&self, width: usize) -> String {
        let (row, headed) = (&self.rows.row, !self.columns.header.is_empty());
        let cure = match row.len() {
            1 if !headed && row.text.contains([',', ';', '\t', '|']) => {
                ". If it has another separator, give that with `Files::separator`"
            }
            len if len > width && row.text.contains("\\\"") => {
                ". If `\\\"` stands for a quote, as from Spark, say `Files::backslash_escapes`"
            }
            len if len == width + 1 && row.field(width).is_empty() => {
                ". If each row ends with a separator, give the type a last field of `()`, and read \
                 by position with `Files::no_header`. If a field holds one, it must be in quotes"
            }
            len if len > width && headed && width == 1 => {
                ". If the header is really a title, pass over it with `Files::skip_lines`"
            }
            len if len > width => {
                ". A field that holds the separator must begin and end with a quote"
            }
            _ => "",
        };
        let (len, whose) = (row.len(), if headed { "the header" } else { "the type" });
        let fields = if len == 1 { "field" } else { "fields" };
        format!("it has {len} {fields} where {whose} has {width}: {}{cure}", shown(&row.text))
    }

    /// Returns only if the row is to be skipped.
    #[cold]
    fn reject(&mut self, column: Option<usize>, why: &dyn Display, fatal: bool) {
        let (input, exact) = (&self.rows.input, fatal || !self.source.bad.are_skipped());
        let describe = || {
            let column =
                column.map(|at| format!(", {}", self.columns.name(at))).unwrap_or_default();
            format!("{}{column}: {why}", input.name(self.rows.place, exact))
        };
        if fatal {
            refuse(&input.file, describe());
        }
        self.source.bad.met(&input.file, describe);
    }
}
