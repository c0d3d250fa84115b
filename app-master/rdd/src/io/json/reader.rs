//! The records of one split of a JSON Lines file.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::value::Json;
use super::{Source, keys};
use crate::Data;
use crate::io::bad_records::{BadRecords, refuse};
use crate::io::fields::{Field, Flaw, FolderFields, Shape, shown};
use crate::io::numbered::{Numbered, Place};
use crate::io::pinned::Pinned;

pub(super) const IF_LONG: &str = ". If the file is one JSON array, convert it with `jq -c '.[]'`";

pub(super) struct Reader {
    input: Numbered,
    bad: BadRecords,
    shape: Shape,
    folders: FolderFields,
    line: String,
    place: Place,
    /// Whether the file's top has been found to be like JSON Lines.
    looked: bool,
    /// Whether this split has yet to see that the file has any of the type's keys.
    unchecked: bool,
}

/// Files that were joined have a byte-order mark at the start of later lines.
pub(super) fn trimmed(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim_ascii()
}

impl Reader {
    pub(super) fn open(source: &Source, shape: &Shape, file: &Pinned, range: Range<u64>) -> Self {
        Self {
            unchecked: range.start == 0 && !source.missing_columns,
            input: Numbered::open(file, range, &source.decoding, IF_LONG),
            bad: source.bad.clone(),
            shape: shape.clone(),
            folders: FolderFields::of(file.path_as_given(), shape),
            line: String::new(),
            place: Place::default(),
            looked: false,
        }
    }

    #[inline]
    pub(super) fn next<T: Data>(&mut self) -> Option<T> {
        loop {
            let found = self.advance();
            if self.unchecked {
                self.check_keys::<T>();
            }
            found?;
            let folders = Some((&self.folders, self.shape.fields()));
            match T::deserialize(Json { text: trimmed(&self.line), depth: 0, folders }) {
                Ok(record) => return Some(record),
                Err(flaw) => self.reject(self.syntax_error().unwrap_or(flaw)),
            }
        }
    }

    /// A type that needs a key says so itself, and one that its folders fill needs none.
    #[cold]
    fn check_keys<T: Data>(&mut self) {
        self.unchecked = false;
        let (folders, fields) = (&self.folders, self.shape.fields());
        let is_given = |field: &Field| folders.names().any(|name| name == field.name());
        let empty = Json { text: "{}", depth: 0, folders: Some((folders, fields)) };
        if !fields.iter().all(is_given) && T::deserialize(empty).is_ok() {
            keys::check(&self.input, &self.line, fields);
        }
    }

    /// Moves to the next line that may be a record.
    fn advance(&mut self) -> Option<()> {
        while !self.input.lines.is_spent() {
            self.place = self.input.place();
            self.line.clear();
            let invalid = self.input.append(&mut self.line)?.invalid;
            // An object's syntax is checked as it is taken apart.
            let flaw = match (invalid, trimmed(&self.line).as_bytes()) {
                (Some(cause), _) => Some(Flaw::new(cause)),
                (None, []) => continue,
                (None, [b'{', ..]) => None,
                (None, _) => self.syntax_error(),
            };
            match flaw {
                Some(flaw) => self.reject(flaw),
                None => return Some(()),
            }
        }
        None
    }

    fn syntax_error(&self) -> Option<Flaw> {
        let line = self.line.trim_start_matches('\u{feff}');
        let error = serde_json::from_str::<IgnoredAny>(line).err()?;
        let (before, rest) =
            line.split_at(line.floor_char_boundary(error.column().saturating_sub(1)));
        let cure = match rest {
            _ if error.is_eof() => ". A record must be whole, and on one line",
            _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
                ". JSON has no such number: it must be in quotes, or null"
            }
            _ => "",
        };
        let (column, text) = (before.chars().count() + 1, error.to_string());
        let why = text.rsplit_once(" at line ").map_or(&*text, |(why, _)| why);
        Some(Flaw::new(format_args!(
            "it is not JSON at column {column} ({why}): {}{cure}",
            shown(line)
        )))
    }

    /// Returns only if the line is to be skipped.
    #[cold]
    fn reject(&mut self, flaw: Flaw) {
        if !std::mem::replace(&mut self.looked, true) {
            self.refuse_a_document();
        }
        let (input, exact) = (&self.input, !self.bad.are_skipped());
        self.bad.met(&input.file, || format!("{}: {flaw}", input.name(self.place, exact)));
    }

    /// In a file that is one JSON document, every line is bad, and skipping them is no cure.
    fn refuse_a_document(&self) {
        let Numbered { file, decoding, .. } = &self.input;
        let (mut top, mut line) =
            (Numbered::open(file, 0..file.len, decoding, IF_LONG), String::new());
        while trimmed(&line).is_empty() && top.append(&mut line).is_some() {}
        let of_objects = matches!(self.shape, Shape::Struct(_) | Shape::Map);
        let (what, filter) = match trimmed(&line) {
            "{" => ("JSON that is spread over lines", "."),
            "[" => ("one JSON array", ".[]"),
            line if of_objects
                && line
                    .strip_prefix('[')
                    .is_some_and(|rest| trimmed(rest).starts_with(['{', ']'])) =>
            {
                ("one JSON array", ".[]")
            }
            _ => return,
        };
        refuse(
            file,
            format_args!(
                "it is {what}, and JSON Lines has a record on each line: convert it with `jq -c '{filter}'`"
            ),
        )
    }
}
