//! Which files a source reads, and how.

use std::path::{Path, PathBuf};

use bobbin_engine::Error;

use crate::Accumulator;
use crate::limits::{LEAST_FILE_PARTITIONS, LINE_BYTES};

/// Files to read, with options. A source also takes a plain path in its place.
///
/// The path is a file, a folder, a glob (`*`, `?`, `[a-c]`, `{a,b}`), or several with commas
/// between. A folder is read to any depth. Names that begin with `.` or `_` are passed over,
/// unless the path spells that out. A relative path is a file that was shipped with `--file`, or
/// else starts from the submitter's working folder. Every node must see the other files there too.
///
/// Each file's length is fixed when the source is made. What is appended later is not read, and a
/// file that has been replaced fails the job.
///
/// ```
/// # let ctx = bobbin::Context::local()?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("menu.txt");
/// std::fs::write(&path, b"caf\xe9\n")?;
/// let lines = ctx.text_file(bobbin::Files::new(&path).encoding("windows-1252"))?;
/// assert_eq!(lines.collect()?, ["café"]);
/// # bobbin::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "pass it to a source"]
pub struct Files {
    pub(super) path: PathBuf,
    pub(super) min_partitions: usize,
    pub(super) encoding: Option<String>,
    pub(super) lossy: bool,
    pub(super) longest_line: usize,
    pub(super) bad_records: Option<Accumulator<u64>>,
    pub(super) missing_columns: bool,
    pub(super) csv: super::csv::Options,
    /// The options that were given, of those that only some sources take.
    pub(super) given: Vec<&'static str>,
}

impl Files {
    /// The files at `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            min_partitions: LEAST_FILE_PARTITIONS,
            encoding: None,
            lossy: false,
            longest_line: LINE_BYTES,
            bad_records: None,
            missing_columns: false,
            csv: Default::default(),
            given: Vec::new(),
        }
    }

    /// Divides the input into at least this many partitions, as far as its files can be divided.
    /// The default is 2, or one for each 64 MiB.
    pub fn min_partitions(self, min_partitions: usize) -> Self {
        Self { min_partitions, ..self }
    }

    /// Reads text in this encoding instead of UTF-8, by its name on the web: `windows-1252`,
    /// `shift_jis`, `utf-16le`. A byte-order mark overrules it.
    pub fn encoding(self, name: &str) -> Self {
        Self { encoding: Some(name.to_owned()), ..self }.with("encoding")
    }

    /// Reads bytes that are not valid in the encoding as U+FFFD, instead of failing.
    pub fn lossy(self) -> Self {
        Self { lossy: true, ..self }.with("lossy")
    }

    /// Allows lines of up to this many bytes. The default is 16 MiB.
    pub fn longest_line(self, bytes: usize) -> Self {
        Self { longest_line: bytes, ..self }.with("longest_line")
    }

    /// Skips each record that can't be read, and adds 1 to `counter`, instead of failing. The first
    /// few are logged. As with any [`Accumulator`], each job that reads the files counts again.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("ages.csv");
    /// std::fs::write(&path, "name,age\nAda,36\nBob,old\n")?;
    /// let bad = ctx.accumulator();
    /// let ages = ctx.csv::<(String, u8)>(bobbin::Files::new(&path).skip_bad_records(&bad))?;
    /// assert_eq!((ages.count()?, bad.value()), (1, 1));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn skip_bad_records(self, counter: &Accumulator<u64>) -> Self {
        Self { bad_records: Some(counter.clone()), ..self }.with("skip_bad_records")
    }

    /// Lets a file lack the column of a field that is an `Option` or has `#[serde(default)]`, as
    /// files do that are older than the field. Without this, it may be a misspelling, and fails.
    /// A JSON Lines file needs it only if no record has any of the fields.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("people.csv");
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Person {
    ///     name: String,
    ///     age: Option<u8>,
    /// }
    /// std::fs::write(&path, "name\nAda\n")?;
    /// let people = ctx.csv::<Person>(bobbin::Files::new(&path).allow_missing_columns())?;
    /// assert_eq!(people.first()?.age, None);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn allow_missing_columns(self) -> Self {
        Self { missing_columns: true, ..self }.with("allow_missing_columns")
    }

    pub(super) fn with(mut self, option: &'static str) -> Self {
        self.given.push(option);
        self
    }

    /// Refuses any option but these, and `min_partitions`, which every source takes.
    pub(super) fn only(&self, source: &str, options: &[&str]) -> Result<(), Error> {
        match self.given.iter().find(|given| !options.contains(given)) {
            Some(option) => Err(Error::new(format_args!(
                "`Files::{option}` means nothing to `{source}`: leave it out"
            ))),
            None => Ok(()),
        }
    }
}

impl<P: AsRef<Path>> From<P> for Files {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
