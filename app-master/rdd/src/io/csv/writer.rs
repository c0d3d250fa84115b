//! Writes records as CSV.

use std::io::{self, Write};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::Data;
use crate::io::fields::probe::made_up;
use crate::io::fields::{EachField, Flaw, Shape, each_field, spell};
use crate::io::parts::{Layout, Part};
use crate::io::record_save::{Format, Writer};

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Csv<T> {
    separator: u8,
    of: PhantomData<T>,
}

impl<T> Csv<T> {
    pub(super) fn new(separator: u8) -> Self {
        Self { separator, of: PhantomData }
    }
}

/// The header of a file with no records. Any other has its first record's names.
fn header_of<T: Data>() -> Vec<String> {
    column_names(&match Shape::of::<T>() {
        Shape::Struct(fields) => {
            saved_names::<T>().unwrap_or_else(|| fields.iter().map(|field| field.name()).collect())
        }
        Shape::Tuple(len) => vec![""; len],
        Shape::Single => vec![""],
        Shape::List | Shape::Map => Vec::new(),
    })
}

/// Only a value tells these: the names that a type reads include its aliases, and may differ.
fn saved_names<T: Data>() -> Option<Vec<&'static str>> {
    let mut line = Line::default();
    each_field(&made_up::<T>()?, &mut line).ok().map(|()| line.names)
}

/// Fields without names get those that Spark gives them.
fn column_names(fields: &[&str]) -> Vec<String> {
    let name = |(at, name): (usize, &&str)| match *name {
        "" if fields.len() == 1 => "value".to_owned(),
        "" => format!("_{}", at + 1),
        name => name.to_owned(),
    };
    fields.iter().enumerate().map(name).collect()
}

impl<T: Data> Format for Csv<T> {
    const LAYOUT: Layout =
        Layout { ending: ".csv", compresses: false, has_fields: true, has_separator: true };
    type Writer = CsvWriter;

    fn begin(&self, part: Part) -> io::Result<CsvWriter> {
        let line = Line { separator: self.separator, ..Line::default() };
        Ok(CsvWriter { part, line, header: None, if_empty: header_of::<T> })
    }
}

pub(super) struct CsvWriter {
    part: Part,
    line: Line,
    /// Once it is written, with its count of columns.
    header: Option<(String, usize)>,
    if_empty: fn() -> Vec<String>,
}

#[derive(Default)]
struct Line {
    separator: u8,
    text: String,
    names: Vec<&'static str>,
}

impl EachField for Line {
    #[inline]
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Result<(), Flaw> {
        if !self.names.is_empty() {
            self.text.push(self.separator.into());
        }
        self.names.push(name);
        let start = self.text.len();
        if spell(value, &mut self.text)? {
            self.quote_from(start);
        }
        Ok(())
    }
}

impl Line {
    /// Quotes the last field if it needs that. An empty one does, to differ from a null, and so do
    /// spaces at its ends, which some readers trim.
    fn quote_from(&mut self, start: usize) {
        let field = &self.text[start..];
        let special = |byte| matches!(byte, b'"' | b'\r' | b'\n') || byte == self.separator;
        let unseen = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
        if field.is_empty()
            || field.bytes().any(special)
            || field.starts_with(unseen)
            || field.ends_with(unseen)
        {
            let field = field.replace('"', "\"\"");
            self.text.truncate(start);
            self.text.extend(["\"", &field, "\""]);
        }
    }
}

impl CsvWriter {
    fn write_header(&mut self, names: &[String]) -> io::Result<()> {
        let mut line = Line { separator: self.line.separator, ..Line::default() };
        each_field(&names, &mut line)?;
        writeln!(self.part, "{}", line.text)?;
        self.header = Some((line.text, names.len()));
        Ok(())
    }

    fn write_line(&mut self) -> io::Result<()> {
        if self.line.names.is_empty() {
            Flaw::new("a record has no fields, and so can't be a row").refuse_save();
        }
        if self.header.is_none() {
            self.write_header(&column_names(&self.line.names))?;
        }
        let ((header, width), line) =
            (self.header.as_ref().expect("it is written"), &mut self.line);
        if line.names.len() != *width {
            let len = line.names.len();
            Flaw::new(format_args!("one record has {width} fields and another {len}"))
                .refuse_save();
        }
        // So that it is not taken for a repeated header, its first field gets quotes.
        if line.text == *header && !header.starts_with('"') {
            line.text.insert(header.find(char::from(line.separator)).unwrap_or(header.len()), '"');
            line.text.insert(0, '"');
        }
        line.text.push('\n');
        self.part.write_all(line.text.as_bytes())
    }
}

impl Writer for CsvWriter {
    fn write(&mut self, record: &impl Serialize) -> io::Result<()> {
        self.line.text.clear();
        self.line.names.clear();
        each_field(record, &mut self.line).unwrap_or_else(|flaw| flaw.refuse_save());
        self.write_line()
    }

    fn finish(mut self) -> io::Result<()> {
        let names = if self.header.is_none() { (self.if_empty)() } else { Vec::new() };
        if !names.is_empty() {
            self.write_header(&names)?;
        }
        self.part.finish()
    }
}
