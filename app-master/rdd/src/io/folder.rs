//! Where a save goes, and how.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A folder to save to, with options. A save also takes a plain path in its place.
///
/// With the feature `s3` it may be `s3://BUCKET/KEY`. On a disk, every node must see the folder that
/// holds it, and a relative path starts from the submitter's working folder. Nothing shows in it
/// until all is written: a `part-NNNNN` for each partition, and then `_SUCCESS`.
///
/// ```
/// # let ctx = bobbin::Context::local()?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("out");
/// ctx.range(0..2, 1).save_as_text_file(&path)?;
/// assert!(ctx.range(2..4, 1).save_as_text_file(&path).is_err());
/// ctx.range(2..4, 1).save_as_text_file(bobbin::Folder::new(&path).overwrite().gzip())?;
/// assert_eq!(ctx.text_file(&path)?.collect()?, ["2", "3"]);
/// # bobbin::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "pass it to a save"]
pub struct Folder {
    pub(super) path: PathBuf,
    pub(super) overwrite: bool,
    pub(super) compression: Option<Compression>,
    pub(super) partition_by: Vec<String>,
    pub(super) separator: Option<char>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Folder {
    /// The folder at `path`, which must not exist yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            overwrite: false,
            compression: None,
            partition_by: Vec::new(),
            separator: None,
        }
    }

    /// Replaces the folder if it exists, with all that it holds; or with
    /// [`partition_by`](Self::partition_by), only the subfolders that the save has records for. The
    /// old files stay until the new ones are whole, so a job may overwrite its own input.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// Compresses each file with gzip, and ends its name with `.gz`. Parquet compresses its pages
    /// instead.
    pub fn gzip(self) -> Self {
        Self { compression: Some(Compression::Gzip), ..self }
    }

    /// Compresses each file with zstd, and ends its name with `.zst`. Parquet compresses its pages
    /// instead.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("out");
    /// ctx.range(0..2, 1).save_as_text_file(bobbin::Folder::new(&path).zstd())?;
    /// assert_eq!(ctx.text_file(path.join("part-00000.zst"))?.collect()?, ["0", "1"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn zstd(self) -> Self {
        Self { compression: Some(Compression::Zstd), ..self }
    }

    /// Puts each record in a subfolder named for this field and its value, such as
    /// `day=2026-01-31`, and leaves the field out of the files. A read restores it. Repeat it for
    /// folders within folders. It is for CSV, JSON Lines and Parquet.
    pub fn partition_by(mut self, field: &str) -> Self {
        self.partition_by.push(field.to_owned());
        self
    }

    /// Separates a CSV file's fields with this instead of a comma.
    pub fn separator(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Folder {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
