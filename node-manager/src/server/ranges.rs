//! Sends byte ranges of an application's files: the data path of every shuffle.
//!
//! A long range is copied once, from the page cache into a buffer that QUIC then owns. Adjacent ranges
//! are one read, and one trip to a blocking thread reads a whole batch, across files, while QUIC is
//! still sending the one before.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use bobbin_protocol::messages::FileRanges;
use bobbin_protocol::{Error, Refusal, RefusalKind, Sender};
use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, pread, retry_on_intr};

use crate::folder::{blocking, lacks_files};
use crate::limits::{BATCH_BYTES, BATCH_PIECES, JOINED_BYTES};
use crate::metrics::METRICS;

/// Follows no link, and does not wait for a pipe's writer.
const PLAINLY: OFlags =
    OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub(super) async fn send(
    root: PathBuf,
    files: Vec<FileRanges>,
    sender: &mut Sender,
) -> Result<(), Error> {
    let opened = sender.frame(&Ok::<(), Refusal>(()))?.into();
    let mut reader = Reader { root, opened, files: files.into(), folder: None, current: None };
    while !reader.is_done() {
        let (pieces, stop);
        ((pieces, stop), reader) = blocking(move || (reader.batch(), reader)).await;
        for piece in pieces {
            sender.send_raw(piece).await?;
        }
        match stop {
            Some(Stop::Refused(refusal)) => return sender.refuse(refusal).await,
            Some(Stop::Cut) => break,
            None => {}
        }
    }
    Ok(())
}

/// Why no more is sent.
enum Stop {
    Refused(Refusal),
    /// A read failed amid raw bytes, where a refusal would pass for data. The stream ends short.
    Cut,
}

struct Reader {
    root: PathBuf,
    /// The reply which says that the next file has all of its ranges.
    opened: Bytes,
    files: VecDeque<FileRanges>,
    /// The last file's folder, which the next one mostly shares, and the owner of the root.
    folder: Option<(PathBuf, File, u32)>,
    /// The open file, and the start and end of each span that is still to be read. There is one.
    current: Option<(File, VecDeque<(u64, u64)>)>,
}

impl Reader {
    fn is_done(&self) -> bool {
        self.current.is_none() && self.files.is_empty()
    }

    fn batch(&mut self) -> (Vec<Bytes>, Option<Stop>) {
        let (mut pieces, mut joined, mut room) = (Vec::new(), Vec::new(), BATCH_BYTES);
        let (mut taken, mut stop) = (0, None);
        while room > 0
            && taken < BATCH_PIECES
            && stop.is_none()
            && let Some(piece) = self.next(room)
        {
            taken += 1;
            room = room.saturating_sub(piece.as_ref().map_or(0, Bytes::len));
            match piece {
                Ok(bytes) if bytes.len() < JOINED_BYTES => joined.extend_from_slice(&bytes),
                Ok(bytes) => pieces.extend([take(&mut joined).into(), bytes]),
                Err(reason) => stop = Some(reason),
            }
        }
        pieces.push(joined.into());
        pieces.retain(|piece| !piece.is_empty());
        (pieces, stop)
    }

    fn next(&mut self, room: usize) -> Option<Result<Bytes, Stop>> {
        let Some((file, mut spans)) = self.current.take() else {
            let wanted = self.files.pop_front()?;
            return Some(self.open(&wanted).map(|()| self.opened.clone()).map_err(Stop::Refused));
        };
        let (start, end) = spans.pop_front()?;
        let len = (end - start).min(room as u64);
        let read = read_at(&file, start, len as usize)
            .inspect(|_| METRICS.served_bytes.increment(len))
            .inspect_err(|cause| tracing::warn!("cannot read in {}: {cause}", self.root.display()));
        if start + len < end {
            spans.push_front((start + len, end));
        }
        self.current = (!spans.is_empty()).then_some((file, spans));
        Some(read.or(Err(Stop::Cut)))
    }

    /// The root's owner, and a file with its metadata.
    fn find(&mut self, path: &Path) -> io::Result<(u32, Metadata, File)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let (_, folder, owner) = match self.folder.take().filter(|last| last.0 == parent) {
            Some(last) => self.folder.insert(last),
            None => {
                let folder = open_beneath(&self.root, parent)?;
                self.folder.insert((parent.to_owned(), folder, self.root.metadata()?.uid()))
            }
        };
        let file = File::from(rustix::fs::openat(folder, name, PLAINLY, Mode::empty())?);
        Ok((*owner, file.metadata()?, file))
    }

    fn open(&mut self, FileRanges { path, ranges }: &FileRanges) -> Result<(), Refusal> {
        let opened = self.find(Path::new(path));
        let refusal = |kind, why: &dyn std::fmt::Display| {
            Refusal::new(kind, format!("cannot read {path:.256} in {}: {why}", self.root.display()))
        };
        let not_plain = "it must be a regular file below that folder, reached by no symbolic link";
        let (owner, metadata, file) =
            opened.map_err(|cause| match Errno::from_io_error(&cause) {
                Some(Errno::NOENT) => refusal(RefusalKind::NotFound, &"there is no such file"),
                Some(
                    Errno::INVAL | Errno::LOOP | Errno::NOTDIR | Errno::NAMETOOLONG | Errno::NXIO,
                ) => refusal(RefusalKind::Invalid, &not_plain),
                _ if lacks_files(&cause) => refusal(RefusalKind::Unavailable, &cause),
                _ => refusal(RefusalKind::Failed, &cause),
            })?;
        if !metadata.is_file() {
            return Err(refusal(RefusalKind::Invalid, &not_plain));
        }
        // A container can link or move here a file that it cannot read.
        if metadata.uid() != owner && metadata.mode() & 0o004 == 0 {
            return Err(refusal(RefusalKind::Forbidden, &"it is another user's"));
        }
        let mut spans = VecDeque::new();
        for &(start, len) in ranges {
            let end = start.saturating_add(len.into());
            if end > metadata.len() {
                let why = format!("it has {} bytes, and a range ends at {end}", metadata.len());
                return Err(refusal(RefusalKind::NotFound, &why));
            }
            match spans.back_mut() {
                Some((_, last)) if *last == start => *last = end,
                _ if len > 0 => spans.push_back((start, end)),
                _ => {}
            }
        }
        self.current = (!spans.is_empty()).then_some((file, spans));
        Ok(())
    }
}

/// Opens `path` one name at a time and follows no link, so that no container can lead it out of
/// `root`, not even by changing the folders meanwhile. A named pipe does not make it wait.
pub(crate) fn open_beneath(root: &Path, path: &Path) -> io::Result<File> {
    if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(Errno::INVAL.into());
    }
    let mut reached = rustix::fs::open(root, PLAINLY, Mode::empty())?;
    for name in path {
        reached = rustix::fs::openat(&reached, name, PLAINLY, Mode::empty())?;
    }
    Ok(reached.into())
}

/// Reads exactly `len` bytes, into memory that is not cleared first.
pub(crate) fn read_at(file: &File, offset: u64, len: usize) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(len);
    while bytes.len() < len {
        let at = offset + bytes.len() as u64;
        if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), at))? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(len);
    Ok(bytes.into())
}
