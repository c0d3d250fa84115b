//! A task's file, as a multipart upload to its final key. Nobody sees it until the driver
//! completes it.
//!
//! So that the driver can abort the uploads of a task that it never hears from again, each has a
//! record, `FOLDER/_bobbin-uploads/SAVE-TASK-FILE`. Version 1 is three lines: `bobbin-upload 1`,
//! the upload's id, and the file's path within the folder.

use std::io::{self, Write};

use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{Attribute, Attributes, PutMultipartOptions, PutPayload};
use tokio::task::JoinHandle;

use super::bucket::{Bucket, RUNTIME, ask, key, optional, wait};
use crate::io::parts::Sink;
use crate::limits::{S3_ABORT_TIME, S3_PIECE_BYTES, S3_PIECES};

/// The subfolder of the records.
pub(super) const RECORDS: &str = "_bobbin-uploads";
const FORMAT: &str = "bobbin-upload 1";
/// The metadata by which an object tells which upload it came from.
pub(super) const ORIGIN: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("bobbin-file"));

/// The id of a record's upload, and its file's name.
pub(super) fn parse_record(record: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(record).ok()?.strip_prefix(FORMAT)?.strip_prefix('\n')?.split_once('\n')
}

/// The file `name` in the folder at `url`. No other file of any save has this `id`.
pub(in crate::io) fn upload(url: &str, name: &str, id: &str) -> io::Result<Box<dyn Sink>> {
    let (bucket, folder) = Bucket::of(url)?;
    Ok(Box::new(Upload {
        bucket,
        key: key(&format!("{folder}/{name}"))?,
        record: key(&format!("{folder}/{RECORDS}/{id}"))?,
        name: name.to_owned(),
        open: None,
        piece: Vec::new(),
        begun: 0,
        sending: None,
        tags: Vec::new(),
    }))
}

/// One piece is sent while the next is filled.
struct Upload {
    bucket: Bucket,
    key: Key,
    record: Key,
    name: String,
    /// The upload's id, while it is this task's to abort.
    open: Option<String>,
    piece: Vec<u8>,
    begun: usize,
    sending: Option<JoinHandle<io::Result<PartId>>>,
    tags: Vec<String>,
}

/// Doubles ten times on the way to the most pieces that an upload may have.
fn piece_bytes(index: usize) -> usize {
    S3_PIECE_BYTES << (index / (S3_PIECES / 10)).min(9)
}

impl Upload {
    async fn open(&mut self) -> io::Result<String> {
        if let Some(id) = &self.open {
            return Ok(id.clone());
        }
        let origin = self.record.filename().unwrap_or_default().to_owned();
        let options = PutMultipartOptions::from(Attributes::from_iter([(ORIGIN, origin)]));
        let id =
            ask(|| self.bucket.store.create_multipart_opts(&self.key, options.clone())).await?;
        self.open = Some(id.clone());
        self.bucket.put(&self.record, &format!("{FORMAT}\n{id}\n{}", self.name)).await.map(|()| id)
    }

    async fn settle(&mut self) -> io::Result<()> {
        if let Some(sending) = &mut self.sending {
            let sent = sending.await;
            self.sending = None;
            self.tags.push(sent??.content_id);
        }
        Ok(())
    }

    async fn send(&mut self) -> io::Result<()> {
        if self.begun == S3_PIECES {
            return Err(io::Error::other("a file is too large for S3: use more partitions"));
        }
        let id = self.open().await?;
        self.settle().await?;
        let (store, key, index) = (self.bucket.store.clone(), self.key.clone(), self.begun);
        let piece = PutPayload::from(std::mem::take(&mut self.piece));
        let send = async move { ask(|| store.put_part(&key, &id, index, piece.clone())).await };
        (self.sending, self.begun) = (Some(RUNTIME.spawn(send)), index + 1);
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() == piece_bytes(self.begun) {
            wait(self.send())?;
        }
        let size = piece_bytes(self.begun);
        let count = bytes.len().min(size - self.piece.len());
        // A small file stays small, and a large one never takes more than the piece.
        let room = (self.piece.len() + count).next_power_of_two().min(size);
        self.piece.reserve_exact(room - self.piece.len());
        self.piece.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Upload {
    /// The upload's id, and then each piece's tag. An empty file has one empty piece.
    fn finish(mut self: Box<Self>) -> io::Result<Vec<String>> {
        wait(self.send())?;
        wait(self.settle())?;
        if self.tags.len() != self.begun {
            return Err(io::Error::other("a piece of it was not uploaded"));
        }
        Ok(self.open.take().into_iter().chain(self.tags.drain(..)).collect())
    }
}

impl Drop for Upload {
    /// A cancelled task may have begun this after the driver looked for records.
    fn drop(&mut self) {
        self.sending.iter().for_each(JoinHandle::abort);
        let Some(id) = &self.open else { return };
        let abort = async {
            abort(&self.bucket, &self.key, id).await?;
            self.bucket.delete(std::slice::from_ref(&self.record)).await
        };
        // If this fails, the record stays for the driver.
        let _ = RUNTIME.block_on(async { tokio::time::timeout(S3_ABORT_TIME, abort).await });
    }
}

/// One that is completed or aborted already is no error.
pub(super) async fn abort(bucket: &Bucket, key: &Key, id: &str) -> io::Result<()> {
    let id = id.to_owned();
    optional(ask(|| bucket.store.abort_multipart(key, &id)).await).map(drop)
}

#[cfg(any(test, fuzzing))]
bobbin_decoders::decoder!(
    upload_record,
    vec![b"bobbin-upload 1\nid\nk=1/part".to_vec()],
    |bytes| { parse_record(bytes).is_some() }
);

#[test]
fn the_pieces_hold_the_largest_object_and_none_is_too_large() {
    assert!((0..S3_PIECES).map(piece_bytes).sum::<usize>() > 5 << 40);
    assert!(piece_bytes(0) >= 5 << 20 && piece_bytes(S3_PIECES) <= 5 << 30);
}
