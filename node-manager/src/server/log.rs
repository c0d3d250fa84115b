//! Sends a container's output, and with `follow` whatever it writes next.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bobbin_protocol::limits::CHUNK_BYTES;
use bobbin_protocol::messages::{LogChunk, LogRequest};
use bobbin_protocol::{Error, Refusal, RefusalKind, Sender};

use super::ranges::read_at;
use crate::folder::blocking;
use crate::logs::Logs;

pub(super) async fn send(
    logs: &Logs,
    request: LogRequest,
    sender: &mut Sender,
) -> Result<(), Error> {
    let LogRequest { container, stream, mut offset, follow } = request;
    let refusal = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => Refusal::new(
            RefusalKind::NotFound,
            format!("its node has no log of {container}: only recent applications' logs are kept"),
        ),
        _ => Refusal::new(RefusalKind::Failed, format!("cannot read {container}'s log: {cause}")),
    };
    let mut growth = logs.growth(container).filter(|_| follow);
    let file = match File::open(logs.path(container, stream)) {
        Ok(file) => Arc::new(file),
        Err(cause) => return sender.refuse(refusal(cause)).await,
    };
    loop {
        // The length is fixed for a round, so that without `follow` a busy log still ends.
        let end = match file.metadata() {
            Ok(file) => file.len(),
            Err(cause) => return sender.refuse(refusal(cause)).await,
        };
        while offset < end {
            let (file, len) = (file.clone(), (end - offset).min(CHUNK_BYTES as u64));
            match blocking(move || read_at(&file, offset, len as usize)).await {
                Ok(bytes) => sender.reply(Ok(LogChunk::Data(bytes))).await?,
                Err(cause) => return sender.refuse(refusal(cause)).await,
            }
            offset += len;
        }
        let Some(news) = &mut growth else { return sender.reply(Ok(LogChunk::End)).await };
        tokio::select! {
            // Once the container has ended, one more round takes its last words.
            changed = news.changed() => growth = growth.filter(|_| changed.is_ok()),
            () = sender.abandoned() => return Ok(()),
        }
    }
}
