//! Messages on a QUIC stream: postcard behind a capped, four-byte, little-endian length.

use bytes::Bytes;
use quinn::{RecvStream, SendStream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits::{FRAME_BYTES, TRUSTED_BYTES};
use crate::{Error, Refusal, RefusalKind};

/// The writing half of a stream. Dropping it ends the stream as cleanly as finishing does, so
/// whatever must arrive whole states its length or ends with a message that says so.
///
/// No method is cancel-safe: one that is dropped midway leaves half a frame behind.
pub struct Sender {
    stream: SendStream,
    cap: usize,
}

/// The reading half of a stream. No method is cancel-safe: give it a task of its own rather than
/// a branch of a `select!` that loops.
pub struct Receiver {
    stream: RecvStream,
    cap: usize,
}

pub(crate) fn halves((send, recv): (SendStream, RecvStream)) -> (Sender, Receiver) {
    (Sender { stream: send, cap: FRAME_BYTES }, Receiver { stream: recv, cap: FRAME_BYTES })
}

impl Sender {
    /// Allows frames of up to `cap` bytes. The reader must allow as much.
    pub fn with_cap(self, cap: u32) -> Self {
        Self { cap: cap as usize, ..self }
    }

    /// Sends one frame.
    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), Error> {
        self.send_raw(self.frame(message)?.into()).await
    }

    /// The bytes that [`send`](Self::send) would write, to be sent along with others.
    pub fn frame(&self, message: &impl Serialize) -> Result<Vec<u8>, Error> {
        let mut frame = postcard::to_io(message, vec![0; 4]).map_err(Error::Undecodable)?;
        let len = frame.len() - 4;
        if len > self.cap {
            return Err(Error::Oversized { len, cap: self.cap });
        }
        frame[..4].copy_from_slice(&(len as u32).to_le_bytes());
        Ok(frame)
    }

    /// Sends the answer to a request.
    pub async fn reply<T: Serialize>(&mut self, reply: Result<T, Refusal>) -> Result<(), Error> {
        self.send(&reply).await
    }

    /// Refuses a request, whatever the type of its answer.
    pub async fn refuse(&mut self, refusal: Refusal) -> Result<(), Error> {
        self.reply::<()>(Err(refusal)).await
    }

    /// Sends bytes as they are, without a copy. The reader must already know how many.
    pub async fn send_raw(&mut self, bytes: Bytes) -> Result<(), Error> {
        self.stream.write_chunk(bytes).await.map_err(|cause| match cause {
            quinn::WriteError::ConnectionLost(cause) => Error::closed(cause),
            other => Error::lost(other),
        })
    }

    /// Ends the stream, and waits until the peer has received all of it or has gone.
    pub async fn finish(mut self) {
        if self.stream.finish().is_ok() {
            self.abandoned().await;
        }
    }

    /// Completes when nobody is reading any more. This one is cancel-safe.
    pub async fn abandoned(&self) {
        // Every way for this to end means the same to the caller.
        let _ = self.stream.stopped().await;
    }
}

impl Receiver {
    /// Allows frames of up to `cap` bytes.
    pub fn with_cap(self, cap: u32) -> Self {
        Self { cap: cap as usize, ..self }
    }

    /// Reads one frame, or nothing if the stream has ended between frames.
    pub async fn recv<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        let Some(frame) = read_frame(&mut self.stream, self.cap).await? else { return Ok(None) };
        postcard::from_bytes(&frame).map(Some).map_err(Error::Undecodable)
    }

    /// Reads a session's next message, passing over those that only a newer release knows.
    pub async fn recv_known<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        loop {
            match self.recv().await {
                Err(Error::Undecodable(_)) => {}
                other => return other,
            }
        }
    }

    /// Reads the request that opens a stream. One that cannot be read is refused here.
    pub async fn request<T: DeserializeOwned>(&mut self, sender: &mut Sender) -> Option<T> {
        let refusal = match self.recv().await {
            Ok(request) => return request,
            Err(Error::Undecodable(_)) => Refusal::new(
                RefusalKind::Unsupported,
                "the daemon does not know this request: upgrade it to the client's release",
            ),
            Err(other) => Refusal::new(RefusalKind::Invalid, other.to_string()),
        };
        // A peer that has gone needs no answer.
        let _ = sender.refuse(refusal).await;
        None
    }

    /// Reads the answer to a request. A refusal, or the end of the stream, is an error.
    pub async fn reply<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let reply: Option<Result<T, Refusal>> = self.recv().await?;
        Ok(reply.ok_or_else(|| Error::lost("the peer gave no answer"))??)
    }

    /// Reads exactly `len` bytes that were sent without a frame.
    pub async fn recv_raw(&mut self, len: usize) -> Result<Vec<u8>, Error> {
        read_exactly(&mut self.stream, len).await
    }
}

/// Bytes that arrive in pieces.
pub(crate) trait Source {
    /// Up to `most` more of them, or nothing at their end.
    async fn next(&mut self, most: usize) -> Result<Option<Bytes>, Error>;
}

impl Source for RecvStream {
    async fn next(&mut self, most: usize) -> Result<Option<Bytes>, Error> {
        match self.read_chunk(most, true).await {
            Ok(chunk) => Ok(chunk.map(|chunk| chunk.bytes)),
            Err(quinn::ReadError::ConnectionLost(cause)) => Err(Error::closed(cause)),
            Err(other) => Err(Error::lost(other)),
        }
    }
}

pub(crate) async fn read_frame(
    source: &mut impl Source,
    cap: usize,
) -> Result<Option<Vec<u8>>, Error> {
    let mut len = [0; 4];
    let Some(start) = source.next(len.len()).await? else { return Ok(None) };
    let (first, rest) = len.split_at_mut(start.len());
    first.copy_from_slice(&start);
    rest.copy_from_slice(&read_exactly(source, rest.len()).await?);
    match u32::from_le_bytes(len) as usize {
        len if len > cap => Err(Error::Oversized { len, cap }),
        len => read_exactly(source, len).await.map(Some),
    }
}

/// Memory is taken as the bytes arrive, so stating a length costs the reader little.
async fn read_exactly(source: &mut impl Source, len: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while bytes.len() < len {
        if bytes.len() == bytes.capacity() {
            bytes.reserve_exact((len - bytes.len()).min(bytes.len().max(TRUSTED_BYTES)));
        }
        let piece = source.next(len.min(bytes.capacity()) - bytes.len()).await?;
        bytes.extend_from_slice(&piece.ok_or_else(|| Error::lost("it ended midway"))?);
    }
    Ok(bytes)
}
