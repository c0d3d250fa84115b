//! Saving records as Parquet files.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow_schema::Schema;
use bobbin_engine::{Error, Gauge, Site};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression as Codec, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use serde_arrow::ArrayBuilder;

use super::schema::{Known, columns, is_single};
use super::types::Type;
use crate::io::Folder;
use crate::io::fields::{Flaw, each_field};
use crate::io::folder::Compression;
use crate::io::parts::{Layout, Part};
use crate::io::record_save::{Format, Writer};
use crate::limits::{PARQUET_BATCH_BYTES, PARQUET_BATCH_ROWS, PARQUET_GROUP_BYTES};
use crate::{Data, Rdd};

impl<T: Data> Rdd<T> {
    /// Saves the records as Parquet files, with a column for each field. It needs the feature
    /// `parquet`.
    ///
    /// The columns' types come from `T`, and one that Parquet can't hold is an error before any
    /// work is done. The files are compressed with snappy, unless the [`Folder`] says `zstd` or
    /// `gzip`.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let out = folder.path().join("sales");
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Sale {
    ///     day: bobbin::Date,
    ///     price: bobbin::Decimal<2>,
    /// }
    ///
    /// let sales = ctx.parallelize([Sale { day: "2026-01-31".parse()?, price: "9.50".parse()? }], 1);
    /// sales.save_as_parquet(bobbin::Folder::new(&out).zstd().partition_by("day"))?;
    /// assert!(out.join("day=2026-01-31/part-00000.parquet").exists());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn save_as_parquet(&self, folder: impl Into<Folder>) -> Result<(), Error> {
        let (site, folder) = (Site::of("save_as_parquet"), folder.into());
        let in_folders = folder.partition_by.clone();
        columns(&Type::of::<T>(), &in_folders).map_err(|flaw| {
            let name = std::any::type_name::<T>();
            Error::new(format_args!("{site}: cannot save a {name}: {flaw}"))
        })?;
        let format = Parquet::<T> { in_folders, compression: folder.compression, of: PhantomData };
        self.save_records(site, &folder, format)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
struct Parquet<T> {
    in_folders: Vec<String>,
    compression: Option<Compression>,
    of: PhantomData<T>,
}

impl<T: Data> Format for Parquet<T> {
    const LAYOUT: Layout =
        Layout { ending: ".parquet", compresses: true, has_fields: true, has_separator: false };
    type Writer = File;

    fn begin(&self, part: Part) -> io::Result<File> {
        File::begin(Type::of::<T>(), &self.in_folders, self.compression, part)
    }
}

struct File {
    of: Type,
    /// Whether the next record may show a field that no earlier one has.
    unchecked: bool,
    batch: ArrayBuilder,
    rows: usize,
    bytes: isize,
    out: ArrowWriter<Part>,
}

impl File {
    fn begin(
        of: Type,
        in_folders: &[String],
        compression: Option<Compression>,
        part: Part,
    ) -> io::Result<Self> {
        let columns = columns(&of, in_folders)?;
        let batch = ArrayBuilder::from_arrow(&columns).map_err(io::Error::other)?;
        let codec = match compression {
            None => Codec::SNAPPY,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(ZstdLevel::try_new(3)?),
        };
        // Parquet's own schema says it all, so Arrow's is left out.
        let options = ArrowWriterOptions::new()
            .with_properties(WriterProperties::builder().set_compression(codec).build())
            .with_skip_arrow_metadata(true);
        let out = ArrowWriter::try_new_with_options(part, Arc::new(Schema::new(columns)), options)?;
        Ok(Self { of, unchecked: true, batch, rows: 0, bytes: 0, out })
    }

    fn encode_batch(&mut self) -> io::Result<()> {
        (self.rows, self.bytes) = (0, 0);
        self.out.write(&self.batch.to_record_batch().map_err(io::Error::other)?)?;
        if self.out.memory_size() >= PARQUET_GROUP_BYTES {
            self.out.flush()?;
        }
        Ok(())
    }
}

impl Writer for File {
    fn write(&mut self, record: &impl Serialize) -> io::Result<()> {
        if self.unchecked {
            self.unchecked = Known::has_structs(&self.of);
            if self.unchecked || matches!(self.of, Type::Struct(_)) {
                each_field(record, &mut Known(&self.of, 0))
                    .unwrap_or_else(|flaw| flaw.refuse_save());
            }
        }
        let gauge = Gauge::start();
        let pushed = match is_single(&self.of) {
            true => self.batch.push((record,)),
            false => self.batch.push(record),
        };
        pushed.unwrap_or_else(|cause| unlike(&cause).refuse_save());
        (self.rows, self.bytes) = (self.rows + 1, self.bytes + gauge.grown());
        if self.rows == PARQUET_BATCH_ROWS || self.bytes >= PARQUET_BATCH_BYTES as isize {
            self.encode_batch()?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        self.encode_batch()?;
        self.out.into_inner()?.finish()
    }
}

#[cold]
fn unlike(cause: &serde_arrow::Error) -> Flaw {
    let cause = cause.to_string();
    Flaw::new(format_args!(
        "it does not serialize as its type deserializes, which gives the columns: {}",
        cause.trim_start_matches("Error: ")
    ))
}
