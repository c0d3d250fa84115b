//! Object files: records as they travel, for a later job to read back.
//!
//! Version 1 is the bytes `bobbin-objects\n`, the version as one byte, and then frames. A frame is
//! three little-endian `u32`s and a body: a checksum, the body's length, and a count. The
//! checksum is the CRC-32 of the lengths, counts and bodies up to the frame's end, so that a lost
//! frame shows. The first frame's body is the name of the records' type. Each later one holds up to
//! 1,024 records in postcard, and the last holds none, so that a cut file shows.

use std::any::type_name;
use std::io::{self, BufReader, Read, Write};

use bobbin_engine::{Error, Site, fail};

use super::Files;
use super::listing::list;
use super::pinned::Pinned;
use crate::limits::{FILE_BUFFER_BYTES, OBJECT_FRAME_RECORDS};
use crate::step::Args;
use crate::stream::{self, Batch, Stream};
use crate::{Context, Data, Rdd, Records, codec};

pub(super) const MAGIC: &[u8] = b"bobbin-objects\n";
pub(super) const VERSION: u8 = 1;

/// Object files.
impl Context {
    /// The records that [`Rdd::save_as_object_file`] saved, with a partition for each file. `T`
    /// must have the same fields in the same order as then: no names are stored.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("squares");
    /// ctx.range(0..3, 2).map(|n| (n, n * n)).save_as_object_file(&path)?;
    /// assert_eq!(ctx.object_file::<(u64, u64)>(&path)?.collect()?, [(0, 0), (1, 1), (2, 4)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn object_file<T: Data>(&self, files: impl Into<Files>) -> Result<Rdd<T>, Error> {
        let files = files.into();
        files.only("object_file", &[])?;
        self.objects(Site::of("object_file"), &files)
    }

    pub(super) fn objects<T: Data>(&self, site: Site, files: &Files) -> Result<Rdd<T>, Error> {
        let splits = list(self, &files.path)?.into_iter().map(|file| (file.to_string(), file));
        self.over(site, &Args::none(), splits.collect(), |(), file| read(file))
    }
}

pub(super) fn write<T: Data>(mut records: Records<T>, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[MAGIC, &[VERSION]].concat())?;
    let (mut frames, mut body) = (Frames::new(out), Vec::new());
    frames.write(0, type_name::<T>().as_bytes())?;
    while let Some(slice) = records.next_slice() {
        for chunk in slice.chunks(OBJECT_FRAME_RECORDS) {
            body.clear();
            chunk.iter().for_each(|record| codec::encode(record, &mut body));
            frames.write(chunk.len(), &body)?;
        }
    }
    frames.write(0, &[])
}

/// A file's frames, being written or read.
pub(super) struct Frames<F> {
    file: F,
    checksum: crc32fast::Hasher,
}

impl<F> Frames<F> {
    pub(super) fn new(file: F) -> Self {
        Self { file, checksum: crc32fast::Hasher::new() }
    }

    fn checksum_with(&mut self, fields: &[u8], body: &[u8]) -> [u8; 4] {
        self.checksum.update(fields);
        self.checksum.update(body);
        self.checksum.clone().finalize().to_le_bytes()
    }
}

impl<F: Write> Frames<F> {
    pub(super) fn write(&mut self, count: usize, body: &[u8]) -> io::Result<()> {
        let len = u32::try_from(body.len()).unwrap_or_else(|_| fail("a record is larger than 4g"));
        let fields = [len.to_le_bytes(), (count as u32).to_le_bytes()].concat();
        let checksum = self.checksum_with(&fields, body);
        [&checksum, &fields[..], body].iter().try_for_each(|bytes| self.file.write_all(bytes))
    }
}

impl<F: Read> Frames<F> {
    fn read(&mut self) -> io::Result<(usize, Vec<u8>)> {
        let header = read_bytes(&mut self.file, 12)?;
        let field = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]) as usize;
        let body = read_bytes(&mut self.file, field(1))?;
        if self.checksum_with(&header[4..], &body) != header[..4] {
            return Err(io::Error::other("it is damaged: a checksum is wrong"));
        }
        // A record may take no bytes, so nothing else bounds the count.
        match field(2) {
            count @ 0..=OBJECT_FRAME_RECORDS => Ok((count, body)),
            _ => Err(io::Error::other("it is damaged: a frame has too many records")),
        }
    }
}

/// Exactly `len` bytes. No more is allocated than the file has.
fn read_bytes(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match input.take(len as u64).read_to_end(&mut bytes)? == len {
        true => Ok(bytes),
        false => Err(io::Error::other("it is cut short")),
    }
}

/// The name of the type that was saved.
fn read_header(frames: &mut Frames<impl Read>) -> io::Result<String> {
    let mut start = Vec::new();
    frames.file.by_ref().take(MAGIC.len() as u64 + 1).read_to_end(&mut start)?;
    match start.strip_prefix(MAGIC) {
        Some([VERSION]) => Ok(String::from_utf8_lossy(&frames.read()?.1).into_owned()),
        Some([version]) => Err(io::Error::other(format!(
            "its format is version {version}, and this job reads {VERSION}: build it with a newer Bobbin"
        ))),
        _ => Err(io::Error::other("it is not a file that `save_as_object_file` wrote")),
    }
}

/// Whether two types' names are alike but for a number's type, whose bytes would be misread without
/// an error. Nothing else can be told from names: a type may have been moved or renamed.
fn differ_in_a_number(saved: &str, wanted: &str) -> bool {
    let words = |name| Vec::from_iter(str::split(name, |c: char| !c.is_alphanumeric()));
    let is_number = |word: &str| {
        let width = word.strip_prefix(['u', 'i', 'f']);
        width.is_some_and(|width| width == "size" || width.parse::<u8>().is_ok())
    };
    let (saved, wanted) = (words(saved), words(wanted));
    saved.len() == wanted.len()
        && saved.iter().zip(wanted).any(|(&a, b)| a != b && is_number(a) && is_number(b))
}

pub(super) fn read<T: Data>(file: Pinned) -> Stream<T> {
    let mut frames = Frames::new(BufReader::with_capacity(FILE_BUFFER_BYTES, file.contents()));
    let saved = read_header(&mut frames).unwrap_or_else(|cause| file.fail(cause));
    let unfit = format!("it holds `{saved}`, which can't be read as `{}`", type_name::<T>());
    if differ_in_a_number(&saved, type_name::<T>()) {
        file.fail(unfit);
    }
    let batches = std::iter::from_fn(move || {
        stream::stop_if_cancelled();
        let (count, body) = frames.read().unwrap_or_else(|cause| file.fail(cause));
        if count == 0 {
            let more = frames.file.read(&mut [0]).unwrap_or_else(|cause| file.fail(cause));
            return (more > 0).then(|| file.fail("it goes on after its last record"));
        }
        Some(Batch::Owned(
            codec::try_decode_all(&body, count).unwrap_or_else(|_| file.fail(&unfit)),
        ))
    });
    Box::new(batches.fuse())
}
