//! Whether the disk of the node's folder has room, and takes writes.

use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bobbin_protocol::Memory;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::folder::blocking;
use crate::host::{HostHandle, Node};
use crate::limits::{DISK_TIMEOUT, FREE_DISK, FREE_DISK_PERCENT, PROBE_BYTES, RETURN_PERCENT};
use crate::table::{Check, Event};

pub(crate) struct Disk {
    least_free: Option<Memory>,
    /// Whether the last check failed. It is held during one, so a disk that hangs takes one thread.
    failed: Mutex<bool>,
}

impl Disk {
    pub(crate) fn new(least_free: Option<Memory>) -> Self {
        Self { least_free, failed: Mutex::new(false) }
    }

    /// Only a disk that `failed` the last time must have a margin, so that the node does not flap.
    fn probe(&self, folder: &Path, failed: bool) -> Result<()> {
        let shown = folder.display();
        let unusable = || format!("it cannot write in {shown}");
        let system = rustix::fs::statvfs(folder).with_context(unusable)?;
        let [size, free] =
            [system.f_blocks, system.f_bavail].map(|blocks| blocks.saturating_mul(system.f_frsize));
        let least = self.least_free.map_or(default_least(size), |least| least.0);
        let enough = Memory(least.saturating_mul(RETURN_PERCENT) / 100);
        ensure!(
            free >= if failed { enough.0 } else { least },
            "its disk is full: {shown} fell below {} free (--min-free-disk), and needs {enough}",
            Memory(least)
        );
        let write = |mut file: std::fs::File| file.write_all(&[0; PROBE_BYTES]);
        tempfile::tempfile_in(folder).and_then(write).with_context(unusable)
    }
}

/// In whole mebibytes. It is 0 for a file system that states no size.
fn default_least(size: u64) -> u64 {
    FREE_DISK.0.min(size / 100 * FREE_DISK_PERCENT) >> 20 << 20
}

/// Checks the disk now, and has told the host what it found by the time that it returns.
pub(crate) async fn check_disk(node: &Arc<Node>, host: &HostHandle) {
    let mut failed = node.disk.failed.lock().await;
    let (shared, failed_before) = (node.clone(), *failed);
    let mut probing = pin!(blocking(move || {
        let probe = || shared.disk.probe(shared.folder.path(), failed_before);
        probe().or_else(|_| {
            // An idle node would otherwise be kept out for good by its own caches.
            shared.cache.evict(0);
            shared.archives.evict(0);
            probe()
        })
    }));
    let found = match timeout(DISK_TIMEOUT, &mut probing).await {
        Ok(found) => found,
        Err(_) => {
            let folder = node.folder.path().display();
            let why = format!("its disk hangs: a write in {folder} has taken {DISK_TIMEOUT:?}");
            host.tell(Event::Checked(Check::Disk, Some(why)));
            probing.await
        }
    };
    *failed = found.is_err();
    host.tell(Event::Checked(Check::Disk, found.err().map(|error| format!("{error:#}"))));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_disk_need_keep_less_free() {
        let least = |mebibytes| Memory(default_least(Memory::mib(mebibytes).0));
        assert_eq!([0, 64, 1 << 20].map(least), [0, 3, 256].map(Memory::mib));
    }

    #[test]
    fn a_folder_that_takes_no_file_fails_whatever_is_free() {
        let error = Disk::new(Some(Memory(0))).probe(Path::new("/proc"), false).unwrap_err();
        assert_eq!(error.to_string(), "it cannot write in /proc");
    }
}
