//! The stream between a master and an executor. Messages that are ready together share a frame.

use std::path::Path;
use std::sync::LazyLock;

use bobbin_protocol::{BlobHash, Receiver, Sender};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::Error;
use crate::limits::{FRAME_MESSAGES, LINGER};

/// Sends what comes from `outgoing` and hands on what arrives, until either side has ended. What
/// `can_wait` lingers for another message, which spares both ends a packet and a waking.
pub(crate) async fn pump<Out: Serialize, In: DeserializeOwned>(
    sender: Sender,
    receiver: Receiver,
    mut outgoing: UnboundedReceiver<Out>,
    can_wait: impl Fn(&Out) -> bool,
    mut receive: impl FnMut(Vec<In>),
) -> Result<(), bobbin_protocol::Error> {
    let (mut sender, mut receiver) = (sender.with_cap(u32::MAX), receiver.with_cap(u32::MAX));
    let write = async {
        let mut ready = Vec::new();
        while outgoing.recv_many(&mut ready, FRAME_MESSAGES).await > 0 {
            if ready.iter().all(&can_wait) {
                let _ = timeout(LINGER, outgoing.recv_many(&mut ready, FRAME_MESSAGES)).await;
            }
            match sender.send(&ready).await {
                Err(bobbin_protocol::Error::Oversized { .. }) => {
                    for alone in ready.chunks(1) {
                        sender.send(&alone).await?;
                    }
                }
                other => other?,
            }
            ready.clear();
        }
        Ok(())
    };
    let read = async {
        while let Some(messages) = receiver.recv().await? {
            receive(messages);
        }
        Ok(())
    };
    tokio::select! {
        ended = write => ended,
        ended = read => ended,
    }
}

/// The hash of this process's binary. Both ends of a link must have the same.
pub(crate) static OWN_HASH: LazyLock<Result<BlobHash, Error>> = LazyLock::new(|| {
    let (hash, _) = BlobHash::of_file(Path::new("/proc/self/exe"))
        .map_err(|cause| Error::new(format_args!("cannot read the job's own binary: {cause}")))?;
    Ok(hash)
});

/// Has [`OWN_HASH`] worked out while this thread connects. Call it inside a runtime.
pub(crate) fn start_hashing() {
    tokio::task::spawn_blocking(|| LazyLock::force(&OWN_HASH));
}
