//! The files that one task of a save writes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};

use bobbin_engine::{Task, fail};
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::disk::unshared;
use super::folder::{Compression, Folder};
use super::s3;
use crate::limits::FILE_BUFFER_BYTES;

/// What a format's files are like, and so which of a [`Folder`]'s options it takes.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// As in `.csv`.
    pub(super) ending: &'static str,
    /// Whether the format applies the folder's compression itself, within its files.
    pub(super) compresses: bool,
    /// Whether it takes `partition_by`.
    pub(super) has_fields: bool,
    /// Whether it takes `separator`.
    pub(super) has_separator: bool,
}

impl Layout {
    pub(super) const PLAIN: Self =
        Self { ending: "", compresses: false, has_fields: false, has_separator: false };

    pub(super) fn check(self, folder: &Folder) -> Result<(), &'static str> {
        if !folder.partition_by.is_empty() && !self.has_fields {
            return Err("`partition_by` needs named fields: save as CSV, JSON Lines or Parquet");
        }
        if folder.separator.is_some() && !self.has_separator {
            return Err("`separator` is only for `save_as_csv`: leave it out");
        }
        Ok(())
    }

    pub(super) fn plan(self, folder: &Folder, outlet: Outlet) -> Plan {
        let compression = folder.compression.filter(|_| !self.compresses);
        let packed = match compression {
            Some(Compression::Gzip) => ".gz",
            Some(Compression::Zstd) => ".zst",
            None => "",
        };
        Plan { outlet, ending: [self.ending, packed].concat(), compression }
    }
}

/// Where tasks write.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Outlet {
    /// In this folder of attempts.
    Disk(OsString),
    /// To uploads in the folder at `url`, whose ids begin with `token`.
    S3 { url: String, token: String },
}

/// A file being written, in one kind of storage.
pub(super) trait Sink: Write + Send {
    /// Makes it durable, and gives its receipt.
    fn finish(self: Box<Self>) -> io::Result<Vec<String>>;
}

impl Sink for File {
    fn finish(self: Box<Self>) -> io::Result<Vec<String>> {
        self.sync_all().map(|()| Vec::new())
    }
}

/// What a save tells its tasks.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    outlet: Outlet,
    ending: String,
    compression: Option<Compression>,
}

/// A finished file that is not in its place yet.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Written {
    /// Its path within the folder.
    pub(super) name: String,
    /// What tells it from other attempts' files of that name.
    pub(super) id: String,
    /// What else the driver needs to put it there.
    pub(super) receipt: Vec<String>,
}

/// Makes a task's files: none, one or many.
pub(super) struct Parts {
    plan: Plan,
    task: Task,
    /// How many have been begun in each subfolder, and in all.
    begun: RefCell<(HashMap<String, usize>, usize)>,
    finished: (Sender<Written>, Receiver<Written>),
}

impl Parts {
    pub(super) fn begin(plan: &Plan) -> Self {
        let task = Task::current().expect("a sink runs in a task");
        if let Outlet::Disk(attempts) = &plan.outlet
            && !Path::new(attempts).exists()
        {
            fail(unshared(task.node(), Path::new(attempts)));
        }
        Self { plan: plan.clone(), task, begun: RefCell::default(), finished: mpsc::channel() }
    }

    /// A new file in `subfolder`, which is empty or like `day=2026-01-31/city=x`.
    pub(super) fn create(&self, subfolder: &str) -> io::Result<Part> {
        let (counts, all) = &mut *self.begun.borrow_mut();
        let earlier = counts.entry(subfolder.to_owned()).or_default();
        let slash = if subfolder.is_empty() { "" } else { "/" };
        let again = if *earlier == 0 { String::new() } else { format!("-{earlier}") };
        let (partition, ending) = (self.task.partition(), &self.plan.ending);
        let name = format!("{subfolder}{slash}part-{partition:05}{again}{ending}");
        let mut id = format!("{}-{all}", self.task.number());
        let file = match &self.plan.outlet {
            Outlet::Disk(attempts) => Box::new(File::create(Path::new(attempts).join(&id))?),
            Outlet::S3 { url, token } => {
                id.insert_str(0, token);
                s3::upload(url, &name, &id)?
            }
        };
        let packer = match self.plan.compression {
            None => Packer::Plain(file),
            Some(Compression::Gzip) => Packer::Gzip(GzEncoder::new(file, Default::default())),
            Some(Compression::Zstd) => Packer::Zstd(zstd::Encoder::new(file, 0)?),
        };
        (*earlier, *all) = (*earlier + 1, *all + 1);
        let out = BufWriter::with_capacity(FILE_BUFFER_BYTES, packer);
        Ok(Part { out, name, id, finished: self.finished.0.clone() })
    }

    /// The task's result, or its failure.
    pub(super) fn end(self, outcome: io::Result<()>) -> Vec<Written> {
        if let Err(cause) = outcome {
            let folder = match &self.plan.outlet {
                Outlet::Disk(attempts) => Path::new(attempts),
                Outlet::S3 { url, .. } => Path::new(url),
            };
            fail(format_args!("cannot write in {}: {cause}", folder.display()));
        }
        let written: Vec<_> = self.finished.1.try_iter().collect();
        assert_eq!(written.len(), self.begun.borrow().1, "a format finishes each part");
        written
    }
}

/// A file being written, with a buffer. It counts once it is finished.
pub(super) struct Part {
    out: BufWriter<Packer>,
    name: String,
    id: String,
    finished: Sender<Written>,
}

impl Part {
    pub(super) fn finish(self) -> io::Result<()> {
        let packer = self.out.into_inner().map_err(io::IntoInnerError::into_error)?;
        let receipt = timed(|| match packer {
            Packer::Plain(file) => file.finish(),
            Packer::Gzip(gzip) => gzip.finish()?.finish(),
            Packer::Zstd(zstd) => zstd.finish()?.finish(),
        })?;
        self.finished
            .send(Written { name: self.name, id: self.id, receipt })
            .map_err(io::Error::other)
    }
}

impl Write for Part {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    /// Nobody reads a part before it is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Packer {
    Plain(Box<dyn Sink>),
    Gzip(GzEncoder<Box<dyn Sink>>),
    Zstd(zstd::Encoder<'static, Box<dyn Sink>>),
}

impl Write for Packer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        timed(|| match self {
            Self::Plain(file) => file.write(bytes),
            Self::Gzip(gzip) => gzip.write(bytes),
            Self::Zstd(zstd) => zstd.write(bytes),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Counts the time as the task's writing.
fn timed<T>(write: impl FnOnce() -> T) -> T {
    match Task::current() {
        Some(task) => task.writing(write),
        None => write(),
    }
}
