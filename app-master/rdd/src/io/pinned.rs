//! A file as it was when it was listed.

use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bobbin_engine::{Task, fail};
use serde::{Deserialize, Serialize};

use crate::limits::{FILE_BUFFER_BYTES, IDENTITY_BYTES};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pinned {
    /// Where a task finds it.
    path: OsString,
    pub(super) len: u64,
    /// A checksum of both of its ends. An inode or a time would differ between copies and mounts.
    identity: u32,
}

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
        Ok(Self { path: there.into(), len, identity: identify(&file, len)? })
    }

    fn compression(&self) -> Option<Compression> {
        match Path::new(&self.path).extension()?.to_ascii_lowercase().to_str()? {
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

    /// Its bytes from `offset` on.
    pub(super) fn raw(&self, offset: u64) -> impl Read + use<> {
        let mut file = File::open(&self.path).unwrap_or_else(|cause| match cause.kind() {
            ErrorKind::NotFound => self.fail(format_args!(
                "node {} does not see it. It has been removed, or its folder is not shared: put it \
                 in one that every node shares, or ship it with --file",
                Task::current().as_ref().map_or("", Task::node),
            )),
            _ => self.fail(cause),
        });
        match identify(&file, self.len) {
            Ok(identity) if identity == self.identity => {}
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => self.fail(cause),
            _ => self.fail("it has been replaced or changed since the job listed it"),
        }
        file.seek(SeekFrom::Start(offset)).unwrap_or_else(|cause| self.fail(cause));
        Exact(file.take(self.len.saturating_sub(offset)))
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
