//! CSV files.

mod advice;
mod columns;
#[cfg(any(test, fuzzing))]
mod decoders;
mod options;
mod reader;
mod record;
mod rows;
mod scan;
mod syntax;
mod writer;

use bobbin_engine::{Error, Site};
use serde::{Deserialize, Serialize};

use super::bad_records::BadRecords;
use super::fields::{Shape, refuse_flatten};
use super::text::{Splits, share};
use super::{Decoding, Files, Folder};
use crate::step::Args;
use crate::{Context, Data, Rdd, stream};
pub(super) use options::Options;
use reader::Reader;
use syntax::Syntax;

/// What each task needs to read the files.
#[derive(Clone, Serialize, Deserialize)]
struct Source {
    options: Options,
    syntax: Syntax,
    decoding: Decoding,
    missing_columns: bool,
    bad: BadRecords,
}

impl Source {
    fn of(files: &Files, shape: &Shape) -> Result<Self, Error> {
        let given = |option| files.given.contains(&option);
        let (options, missing_columns) = (files.csv.clone(), files.missing_columns);
        let conflict = match shape {
            Shape::Map if options.no_header => "a map takes its keys from the header: read a `Vec`",
            _ if missing_columns && (options.no_header || shape.fields().is_empty()) => {
                "`Files::allow_missing_columns` needs a header and a struct: leave it out"
            }
            _ if given("no_quoting") && given("backslash_escapes") => {
                "`Files::backslash_escapes` is for quoted fields: leave it or `no_quoting` out"
            }
            _ => {
                let (syntax, decoding) =
                    (options.syntax().map_err(Error::new)?, Decoding::of(files)?);
                return Ok(Self {
                    options,
                    syntax,
                    decoding,
                    missing_columns,
                    bad: BadRecords::of(files),
                });
            }
        };
        Err(Error::new(conflict))
    }
}

/// CSV.
impl Context {
    /// The records of CSV files. A struct's fields are found by the header's names, whatever their
    /// order, letter case and spaces, or in `key=value` folders. A tuple takes the columns in order.
    /// An empty field is `None`. [`Files`] has the options, and text is decoded as by
    /// [`text_file`](Self::text_file).
    ///
    /// A file is read in parallel. Since a quoted field may hold line breaks, this first runs a
    /// small job that finds where each partition's first record begins.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("people.csv");
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Person {
    ///     first_name: String,
    ///     age: Option<u8>,
    /// }
    /// std::fs::write(&path, "Age,City,First Name\n36,London,Ada\n,Oslo,Bob\n")?;
    /// let ages = ctx.csv::<Person>(&path)?.map(|person| person.age);
    /// assert_eq!(ages.collect()?, [Some(36), None]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn csv<T: Data>(&self, files: impl Into<Files>) -> Result<Rdd<T>, Error> {
        let site = Site::of("csv");
        refuse_flatten::<T>(site)?;
        let (source, splits) = self.plan_csv(site, &files.into(), &Shape::of::<T>())?;
        self.over(site, &Args::new(&source), splits, |source, group| {
            let (source, shape) = (source.clone(), Shape::of::<T>());
            Box::new(group.into_iter().flat_map(move |((file, range), open)| {
                let mut reader = Reader::open(&source, &shape, &file, range, open);
                stream::of(std::iter::from_fn(move || reader.next()))
            }))
        })
    }

    fn plan_csv(
        &self,
        site: Site,
        files: &Files,
        shape: &Shape,
    ) -> Result<(Source, Splits<bool>), Error> {
        let (source, pieces) = (Source::of(files, shape)?, self.pieces(files)?);
        let open = scan::begin_open(self, site, files, &source, &pieces)?;
        Ok((source, share(pieces.into_iter().zip(open).collect(), files)))
    }
}

/// CSV.
impl<T: Data> Rdd<T> {
    /// Saves the records as CSV, with a header in each file; see [`Folder`]. A record is a struct or
    /// a tuple of plain values, or one such value. `None` is an empty field, and empty text `""`.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("out");
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Square {
    ///     side: u64,
    ///     area: u64,
    /// }
    /// ctx.range(2..4, 1).map(|side| Square { side, area: side * side }).save_as_csv(&path)?;
    /// assert_eq!(std::fs::read_to_string(path.join("part-00000.csv"))?, "side,area\n2,4\n3,9\n");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn save_as_csv(&self, folder: impl Into<Folder>) -> Result<(), Error> {
        let (site, folder) = (Site::of("save_as_csv"), folder.into());
        let syntax = Syntax::with(folder.separator.unwrap_or(',')).map_err(Error::new)?;
        self.save_records(site, &folder, writer::Csv::<T>::new(syntax.separator))
    }
}
