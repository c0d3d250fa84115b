//! Reads an object as it was when it was listed.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore};

use super::bucket::{Bucket, ask, key, wait};
use super::failure::explain;
use crate::io::pinned::REPLACED;
use crate::limits::{S3_BREAKS, S3_OVERRUN_BYTES, SPLIT_BYTES};

/// The bytes from the start of `expected` to the object's end, which is at `len`. Those past
/// `expected` are asked for only if they are read, in growing steps.
pub(in crate::io) fn read(
    url: &str,
    tag: &str,
    len: u64,
    expected: Range<u64>,
) -> io::Result<Box<dyn Read + Send>> {
    let (bucket, path) = Bucket::of(url)?;
    Ok(Box::new(Download {
        bucket,
        key: key(path)?,
        tag: tag.to_owned(),
        len,
        asked: expected.start..expected.end.min(len),
        step: S3_OVERRUN_BYTES,
        body: None,
        chunk: Bytes::new(),
    }))
}

struct Download {
    bucket: Bucket,
    key: Key,
    tag: String,
    len: u64,
    /// What has yet to arrive of the current request.
    asked: Range<u64>,
    step: u64,
    body: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    chunk: Bytes,
}

impl Download {
    async fn request(&self) -> io::Result<BoxStream<'static, object_store::Result<Bytes>>> {
        let options = GetOptions::new().with_if_match(Some(&self.tag));
        let options = options.with_range(Some(self.asked.clone()));
        match ask(|| self.bucket.store.get_opts(&self.key, options.clone())).await {
            Ok(answer) if answer.meta.size == self.len => Ok(answer.into_stream()),
            Err(cause) if cause.kind() == ErrorKind::Other => Err(cause),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(io::Error::other("it has been removed since the job listed it"))
            }
            _ => Err(io::Error::other(REPLACED)),
        }
    }

    /// The library resumes a body only in the request's first minutes, and a server may well hang
    /// up later on a task that reads slowly.
    async fn next_chunk(&mut self) -> io::Result<Bytes> {
        if self.asked.is_empty() {
            self.asked.end = self.len.min(self.asked.start + self.step);
            self.step = SPLIT_BYTES.min(self.step * 4);
        }
        let mut broken = io::Error::other("the server's answers end early");
        for _ in 0..=S3_BREAKS {
            let mut body = match self.body.take() {
                Some(body) => body,
                None => self.request().await?,
            };
            match body.next().await {
                Some(Ok(mut chunk)) => {
                    chunk.truncate((self.asked.end - self.asked.start) as usize);
                    self.asked.start += chunk.len() as u64;
                    self.body = (!self.asked.is_empty()).then_some(body);
                    return Ok(chunk);
                }
                Some(Err(cause)) => broken = explain(&cause),
                None => {}
            }
        }
        Err(broken)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.asked.start < self.len && !buffer.is_empty() {
            self.chunk = wait(self.next_chunk())?;
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
