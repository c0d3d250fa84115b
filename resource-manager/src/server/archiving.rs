//! Journals and logs on their way into and out of the archive.

use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use bobbin_protocol::limits::CHUNK_BYTES;
use bobbin_protocol::messages::{EndedLogs, LogChunk, RmRequest};
use bobbin_protocol::{Error, Receiver, Refusal, RefusalKind, Role, Sender};
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::Services;
use crate::archive::Archive;
use crate::cluster::authorize_owner;
use crate::limits::{ARCHIVING_NODES, STALL_TIMEOUT, SWEEP_INTERVAL};

/// Whether `request` is for [`serve`].
pub(super) fn concerns(request: &RmRequest) -> bool {
    use RmRequest::{AppendJournal, ArchiveLogs, ReadArchivedLog, ReadJournal};
    matches!(request, AppendJournal { .. } | ArchiveLogs | ReadArchivedLog { .. } | ReadJournal(_))
}

pub(super) async fn serve(
    archive: &Arc<Archive>,
    (role, request): (Role, RmRequest),
    mut sender: Sender,
    receiver: Receiver,
) -> Result<(), Error> {
    let check = |archive: &Archive, role, app| authorize_owner(&role, app, &archive.owner(app)?);
    let file = match (request, role) {
        (RmRequest::AppendJournal { offset, bytes }, Role::Attempt(attempt)) => {
            let len = with(archive, move |it| it.append(attempt, offset, &bytes)).await;
            return sender.reply(len).await;
        }
        (RmRequest::ReadJournal(attempt), role) => {
            with(archive, move |it| {
                check(it, role, attempt.app)?;
                it.journal(attempt).map(Some)
            })
            .await
        }
        (RmRequest::ReadArchivedLog { container, stream }, role) => {
            with(archive, move |it| {
                check(it, role, container.app())?;
                it.log(container, stream)
            })
            .await
        }
        (RmRequest::ArchiveLogs, _) => return take_logs(archive, sender, receiver).await,
        _ => return Ok(()),
    };
    match file {
        Ok(file) => send(file, sender).await,
        Err(refusal) => sender.refuse(refusal).await,
    }
}

/// Does something with the archive on a thread that may wait for the disk.
pub(super) async fn with<T: Send + 'static>(
    archive: &Arc<Archive>,
    work: impl FnOnce(&Archive) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let archive = archive.clone();
    tokio::task::spawn_blocking(move || work(&archive)).await.map_err(unreadable)?
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalKind::Failed, format!("cannot read the archive: {cause}"))
}

async fn take_logs(
    archive: &Arc<Archive>,
    mut sender: Sender,
    mut receiver: Receiver,
) -> Result<(), Error> {
    static TURNS: Semaphore = Semaphore::const_new(ARCHIVING_NODES);
    let _turn = TURNS.acquire().await;
    sender.reply(Ok(())).await?;
    let batch = timeout(STALL_TIMEOUT, receiver.recv::<Vec<EndedLogs>>()).await;
    let Ok(Ok(Some(batch))) = batch else { return Ok(()) };
    sender.reply(with(archive, move |it| it.keep(&batch)).await).await
}

async fn send(file: Option<File>, mut sender: Sender) -> Result<(), Error> {
    let mut file = file.map(tokio::fs::File::from);
    while let Some(file) = &mut file {
        let mut piece = Vec::with_capacity(CHUNK_BYTES);
        match file.read_buf(&mut piece).await {
            Ok(0) => break,
            Ok(_) => sender.reply(Ok(LogChunk::Data(piece.into()))).await?,
            Err(cause) => return sender.refuse(unreadable(cause)).await,
        }
    }
    sender.reply(Ok(LogChunk::End)).await
}

/// Holds the archive to its retention, and the heap to what is in use, for as long as the term lasts.
pub(super) async fn sweep(term: Weak<Services>) {
    while let Some(services) = term.upgrade().filter(|it| it.tenure.holds()) {
        let (archive, epoch) = (services.archive.clone(), services.epoch);
        drop(services);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let sweep = move || {
            archive.sweep(epoch, now);
            crate::heap::trim();
        };
        let _ = tokio::task::spawn_blocking(sweep).await;
        sleep(SWEEP_INTERVAL).await;
    }
}
