//! Parquet files, read into and saved from serde types.

mod cell;
mod column;
#[cfg(any(test, fuzzing))]
mod decoders;
mod delta;
mod deserialize;
mod fetch;
mod footer;
mod pages;
mod save;
mod scan;
mod schema;
mod types;
mod values;

use std::ops::Range;

use bobbin_engine::{Error, Site};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::cell::Cell;
use self::deserialize::Row;
use self::scan::{Rows, Scan};
use self::types::Type;
use super::Files;
use super::bad_records::{BadRecords, refuse};
use super::fields::{Flaw, FolderFields, Shape, refuse_flatten};
use super::pinned::Pinned;
use crate::step::Args;
use crate::{Context, Data, Rdd, stream};

impl Context {
    /// The rows of Parquet files. It needs the feature `parquet`.
    ///
    /// A struct's fields take the columns of their names, and no other column is read. Folders such
    /// as `day=2026-01-31` give fields too. A value is converted only if nothing of it is lost.
    /// A large file is divided between its row groups.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("sales");
    /// # #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// # struct Whole { item: String, price: Decimal<2> }
    /// # let sale = Whole { item: "tea".into(), price: "9.50".parse()? };
    /// # ctx.parallelize([sale.clone(), sale], 1).save_as_parquet(&path)?;
    /// use bobbin::Decimal;
    ///
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Sale {
    ///     price: Decimal<2>,
    /// }
    ///
    /// let prices = ctx.parquet::<Sale>(&path)?.map(|sale| sale.price);
    /// assert_eq!(prices.fold(Decimal::ZERO, |a, b| a + b)?.to_string(), "19.00");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn parquet<T: Data>(&self, files: impl Into<Files>) -> Result<Rdd<T>, Error> {
        let (site, files) = (Site::of("parquet"), files.into());
        files.only("parquet", &["skip_bad_records", "allow_missing_columns"])?;
        refuse_flatten::<T>(site)?;
        let source = Args::new(&Source::of(&files));
        // A piece takes the row groups whose middles it holds, so the driver reads no footer.
        self.over(site, &source, self.line_splits(&files)?, |source, pieces| {
            let source = source.clone();
            let records = move |((file, split), ())| source.records::<T>(file, &split);
            Box::new(pieces.into_iter().map(records).flat_map(stream::of))
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Source {
    bad: BadRecords,
    /// Whether a field may have no column.
    lenient: bool,
}

impl Source {
    fn of(files: &Files) -> Self {
        Self { bad: BadRecords::of(files), lenient: files.missing_columns }
    }

    fn records<T: DeserializeOwned>(
        &self,
        file: Pinned,
        split: &Range<u64>,
    ) -> impl Iterator<Item = T> + use<T> {
        let mut reader = self.open(file, split, &Type::of::<T>(), &Shape::of::<T>());
        std::iter::from_fn(move || reader.next())
    }

    fn open(&self, file: Pinned, split: &Range<u64>, of: &Type, shape: &Shape) -> Reader {
        let folders = FolderFields::of(file.path_as_given(), shape);
        let scan = Scan::open(file, split, of, folders, self.lenient);
        let form = match schema::is_single(of) {
            true => Form::Single,
            false if scan.folders.names().next().is_some() => Form::WithFolders,
            false => Form::Row,
        };
        Reader { scan, form, rows: Rows::default(), next: 0, bad: self.bad.clone() }
    }
}

enum Form {
    Row,
    WithFolders,
    /// The record is the value of the only column.
    Single,
}

struct Reader {
    scan: Scan,
    form: Form,
    rows: Rows,
    next: usize,
    bad: BadRecords,
}

impl Reader {
    #[inline]
    fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if self.next == self.rows.count {
                self.next_rows()?;
            }
            let (children, row) = (&self.rows.children, self.next);
            self.next += 1;
            let record = match self.form {
                Form::Row => T::deserialize(Row::new(children, row)),
                Form::WithFolders => {
                    T::deserialize(self.scan.folders.added_to(Row::new(children, row)))
                }
                Form::Single => T::deserialize(Cell { column: &children[0].column, row })
                    .map_err(|flaw| flaw.within(&children[0].name)),
            };
            match record {
                Ok(record) => return Some(record),
                Err(flaw) => self.met(&flaw),
            }
        }
    }

    fn next_rows(&mut self) -> Option<()> {
        (self.rows, self.next) = (Rows::default(), 0);
        self.scan.next().map(|rows| self.rows = rows)
    }

    #[cold]
    fn met(&mut self, flaw: &Flaw) {
        if flaw.is_of_the_type() {
            refuse(&self.scan.file, in_columns(flaw));
        }
        let row = self.rows.before + self.next as u64;
        self.bad.met(&self.scan.file, || format!("row {row}: {}", in_columns(flaw)));
    }
}

/// The paths in these flaws are made of the file's names, and not the type's.
fn in_columns(flaw: &Flaw) -> String {
    let text = flaw.to_string();
    text.strip_prefix("field ").map(|rest| format!("column {rest}")).unwrap_or(text)
}
