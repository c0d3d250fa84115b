//! A file as it was when it was listed.

use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bobbin_engine::{Task, fail};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::s3;
use crate::limits::{FILE_BUFFER_BYTES, IDENTITY_BYTES};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pinned {
    /// Where a task finds it.
    path: OsString,
    /// How many of the path's first names are the working folder's, and not the user's words.
    implied: usize,
    pub(super) len: u64,
    identity: Identity,
}

#[derive(Clone, Serialize, Deserialize)]
enum Identity {
    /// A checksum of both of a file's ends. An inode or a time would differ between copies and
    /// mounts.
    Ends(u32),
    /// An object's ETag.
    Tag(String),
}

pub(super) const REPLACED: &str = "it has been replaced or changed since the job listed it";

enum Compression {
    Gzip,
    Zstd,
    Other,
}

fn identify(file: &File, len: u64) -> io::Result<u32> {
    let (size, mut checksum) = (len.min(IDENTITY_BYTES), crc32fast::Hasher::new());
    let mut bytes = vec![0; size as usize];
    for offset in [0, len - size] {
        file.read_exact_at(&mut bytes, offset)?;
        checksum.update(&bytes);
    }
    Ok(checksum.finalize())
}

impl Pinned {
    /// The file that the driver has `here`, and a task `there`.
    pub(super) fn new(here: &Path, there: &Path) -> io::Result<Self> {
        let file = File::open(here)?;
        let len = file.metadata()?.len();
        Ok(Self {
            path: there.into(),
            implied: 0,
            len,
            identity: Identity::Ends(identify(&file, len)?),
        })
    }

    #[cfg(feature = "s3")]
    pub(super) fn object(url: &str, len: u64, tag: String) -> Self {
        Self { path: url.into(), implied: 0, len, identity: Identity::Tag(tag) }
    }

    /// The same, found by a path that starts from this folder.
    pub(super) fn relative_to(self, base: &Path) -> Self {
        Self { implied: base.iter().count(), ..self }
    }

    /// Its path from where the user's begins.
    pub(super) fn path_as_given(&self) -> &Path {
        let mut names = self.path().iter();
        names.by_ref().take(self.implied).for_each(drop);
        names.as_path()
    }

    /// Its path, or its `s3://` URL.
    pub(super) fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn compression(&self) -> Option<Compression> {
        match self.path().extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Compression::Gzip),
            "zst" | "zstd" => Some(Compression::Zstd),
            "bz2" | "xz" | "lz4" | "snappy" | "zip" => Some(Compression::Other),
            _ => None,
        }
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.compression().is_some()
    }

    /// Fails the task, naming this file.
    pub(super) fn fail(&self, cause: impl Display) -> ! {
        fail(format_args!("cannot read {self}: {cause}"))
    }

    fn open(&self, ends: u32) -> io::Result<File> {
        let file = File::open(&self.path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => io::Error::other(format!(
                "node {} does not see it. It has been removed, or its folder is not shared: put it \
                 in S3 or in one that every node shares, or ship it with --file",
                Task::current().as_ref().map_or("", Task::node),
            )),
            _ => cause,
        })?;
        match identify(&file, self.len) {
            Ok(found) if found == ends => Ok(file),
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause),
            _ => Err(io::Error::other(REPLACED)),
        }
    }

    fn stream(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        let mut file = match &self.identity {
            Identity::Ends(ends) => self.open(*ends)?,
            Identity::Tag(tag) => return s3::read(&self.to_string(), tag, self.len, range),
        };
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Box::new(Exact(file.take(self.len.saturating_sub(range.start)))))
    }

    /// Its bytes from `offset` on.
    pub(super) fn raw(&self, offset: u64) -> Box<dyn Read + Send> {
        self.raw_split(offset..self.len)
    }

    /// Its bytes from the range's start on, to the end of the file. Past the range's end they are
    /// fetched only a little ahead of the reader.
    pub(super) fn raw_split(&self, range: Range<u64>) -> Box<dyn Read + Send> {
        self.stream(range).unwrap_or_else(|cause| self.fail(cause))
    }

    /// Just these bytes, also on the driver. On S3 each call is a request, so make them large.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code, reason = "only Parquet needs it"))]
    pub(super) fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.len {
            return Err(io::Error::other(format!("it has no bytes {range:?}, but {}", self.len)));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.stream(range)?.read_exact(&mut bytes).map(|()| bytes.into())
    }

    /// Its contents, decompressed if its name says so.
    pub(super) fn contents(&self) -> Box<dyn Read> {
        let buffered = || BufReader::with_capacity(FILE_BUFFER_BYTES, self.raw(0));
        match self.compression() {
            None => Box::new(self.raw(0)),
            Some(Compression::Other) => {
                self.fail("only gzip and zstd are decompressed: unpack it, or use `binary_files`")
            }
            Some(Compression::Gzip) => {
                Box::new(Unpacked("gzip", flate2::bufread::MultiGzDecoder::new(buffered())))
            }
            Some(Compression::Zstd) => {
                let decoder = zstd::Decoder::with_buffer(buffered());
                Box::new(Unpacked("zstd", decoder.unwrap_or_else(|cause| self.fail(cause))))
            }
        }
    }
}

impl Display for Pinned {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

/// A file that ends early is an error, not a shorter file.
struct Exact(io::Take<File>);

impl Read for Exact {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::Error::other("it has been cut short since the job listed it"))
            }
            read => Ok(read),
        }
    }
}

/// Says of a decoder's terse errors what they are about.
struct Unpacked<R>(&'static str, R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|cause| {
            io::Error::other(format!("it is not a whole, undamaged {} file ({cause})", self.0))
        })
    }
}
