//! Parquet files.

mod damage;
mod peers;
mod reading;
mod saving;

use std::path::{Path, PathBuf};

use bobbin::{Data, Error, Files};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tempfile::TempDir;

use crate::local;

/// Defines a struct that can be a record, and be compared.
macro_rules! record {
    ($name:ident { $($(#[$option:meta])* $field:ident: $of:ty),* $(,)? }) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        struct $name { $($(#[$option])* $field: $of),* }
    };
}
use record;

/// One saved file, which is removed with this.
struct Saved {
    _folder: TempDir,
    file: PathBuf,
}

fn saved<T: Data>(records: impl IntoIterator<Item = T>) -> Saved {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    local().parallelize(records, 1).save_as_parquet(&out).unwrap();
    Saved { _folder: folder, file: out.join("part-00000.parquet") }
}

fn read<T: Data>(files: impl Into<Files>) -> Result<Vec<T>, Error> {
    local().parquet(files)?.collect()
}

fn footer(file: &Path) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(file).unwrap()).unwrap()
}
