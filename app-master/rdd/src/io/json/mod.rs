//! JSON Lines files.

#[cfg(any(test, fuzzing))]
mod decoders;
mod exact;
mod keys;
mod members;
mod reader;
mod value;

use std::io::{self, Write};

use bobbin_engine::{Error, Site};
use serde::{Deserialize, Serialize};

use super::bad_records::BadRecords;
use super::fields::{Flaw, Shape};
use super::parts::{Layout, Part};
use super::record_save::{Format, Writer};
use super::{Decoding, Files, Folder};
use crate::step::Args;
use crate::{Context, Data, Rdd, stream};
use reader::Reader;

/// What each task needs to read the files.
#[derive(Clone, Serialize, Deserialize)]
struct Source {
    decoding: Decoding,
    bad: BadRecords,
    missing_columns: bool,
}

impl Source {
    fn of(files: &Files) -> Result<Self, Error> {
        let options =
            ["encoding", "lossy", "longest_line", "skip_bad_records", "allow_missing_columns"];
        files.only("json_lines", &options)?;
        let (bad, missing_columns) = (BadRecords::of(files), files.missing_columns);
        Ok(Self { decoding: Decoding::of(files)?, bad, missing_columns })
    }
}

/// JSON Lines.
impl Context {
    /// The records of files with a JSON value on each line. A struct's fields are found by their
    /// keys, whatever the letter case, or in `key=value` folders. An `Option` whose key is missing
    /// is `None`, but a file in which no record has any of the fields is an error. Files are decoded
    /// and divided as by [`text_file`](Self::text_file).
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("posts.jsonl");
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Post {
    ///     tags: Vec<String>,
    /// }
    /// std::fs::write(&path, r#"{"id": 7, "tags": ["new", "long"]}"#)?;
    /// let tags = ctx.json_lines::<Post>(&path)?.flat_map(|post| post.tags);
    /// assert_eq!(tags.collect()?, ["new", "long"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn json_lines<T: Data>(&self, files: impl Into<Files>) -> Result<Rdd<T>, Error> {
        let (site, files) = (Site::of("json_lines"), files.into());
        self.over(
            site,
            &Args::new(&Source::of(&files)?),
            self.line_splits(&files)?,
            |source, group| {
                let (source, shape) = (source.clone(), Shape::of::<T>());
                Box::new(group.into_iter().flat_map(move |((file, range), ())| {
                    let mut reader = Reader::open(&source, &shape, &file, range);
                    stream::of(std::iter::from_fn(move || reader.next()))
                }))
            },
        )
    }
}

/// JSON Lines.
impl<T: Data> Rdd<T> {
    /// Saves each record as a line of JSON; see [`Folder`]. JSON has no NaN or infinity, so those
    /// are saved as the texts `"NaN"`, `"Infinity"` and `"-Infinity"`, which read back as floats.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("out");
    /// ctx.range(1..3, 1).map(|n| (n, vec![0.5; n as usize])).save_as_json_lines(&path)?;
    /// let saved = std::fs::read_to_string(path.join("part-00000.jsonl"))?;
    /// assert_eq!(saved, "[1,[0.5]]\n[2,[0.5,0.5]]\n");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn save_as_json_lines(&self, folder: impl Into<Folder>) -> Result<(), Error> {
        self.save_records(Site::of("save_as_json_lines"), &folder.into(), JsonLines)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct JsonLines;

struct JsonWriter(Part);

impl Format for JsonLines {
    const LAYOUT: Layout =
        Layout { ending: ".jsonl", compresses: false, has_fields: true, has_separator: false };
    type Writer = JsonWriter;

    fn begin(&self, part: Part) -> io::Result<JsonWriter> {
        Ok(JsonWriter(part))
    }
}

impl Writer for JsonWriter {
    fn write(&mut self, record: &impl Serialize) -> io::Result<()> {
        match serde_json::to_writer(&mut self.0, &exact::Exact(record)) {
            Ok(()) => self.0.write_all(b"\n"),
            Err(cause) if cause.is_io() => Err(cause.into()),
            Err(cause) => Flaw::new(format_args!("JSON can't hold it ({cause})")).refuse_save(),
        }
    }

    fn finish(self) -> io::Result<()> {
        self.0.finish()
    }
}
