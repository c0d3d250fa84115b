//! The node's content-addressed file cache.
//!
//! A container gets a hard link to each of its files. So a file's link count says whether it is in
//! use and its change time when it last was, and no index has to survive a restart.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use bobbin_protocol::BlobHash;
use tempfile::NamedTempFile;

use crate::folder::{blocking, entries_named};
use crate::metrics::METRICS;

const PARTIAL: &str = "partial-download-";
const MODE: u32 = 0o555;

pub(crate) struct Cache {
    folder: PathBuf,
    cap: u64,
    entries: Mutex<BTreeMap<BlobHash, Entry>>,
}

/// Held while a file is checked, fetched, linked or evicted. It has the file's stamp at its last
/// check: nothing is synced, and a container can write through its link, so none is taken on trust.
type Entry = Arc<tokio::sync::Mutex<Option<Stamp>>>;

/// What a write to a file changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    len: u64,
    modified: SystemTime,
    mode: u32,
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self { len: file.len(), modified: file.modified().ok()?, mode: file.mode() & 0o777 })
    }
}

impl Cache {
    /// Opens the folder, and deletes the downloads that an earlier NM did not finish.
    pub(crate) fn open(folder: PathBuf, cap: u64) -> Arc<Self> {
        for name in entries_named::<String>(&folder).iter().filter(|it| it.starts_with(PARTIAL)) {
            // One that stays is never served.
            let _ = fs::remove_file(folder.join(name));
        }
        let cache = Self { folder, cap, entries: Mutex::default() };
        cache.evict(cap);
        Arc::new(cache)
    }

    /// Puts the file `hash` at `link`. If the cache lacks it, `fetch` must write and verify it; of
    /// callers that want one file at once, only one fetches. Cancel-safe.
    pub(crate) async fn place(
        self: &Arc<Self>,
        hash: BlobHash,
        link: &Path,
        fetch: impl AsyncFnOnce(&fs::File) -> Result<()>,
    ) -> Result<()> {
        let (path, entry) = (self.path(hash), self.entry(hash));
        let mut checked = entry.lock().await;
        let cached = is_sound(&path, hash, *checked).await;
        if cached {
            METRICS.cache_hits.increment(1);
        } else {
            let unwritable = || format!("cannot write in {}", self.folder.display());
            let partial = NamedTempFile::with_prefix_in(PARTIAL, &self.folder);
            let partial = partial.with_context(unwritable)?;
            fetch(partial.as_file()).await?;
            partial.as_file().set_permissions(Permissions::from_mode(MODE))?;
            partial.persist(&path).map_err(|failed| failed.error).with_context(unwritable)?;
            METRICS.cache_downloads.increment(1);
        }
        *checked = Stamp::of(&path);
        fs::hard_link(&path, link)
            .with_context(|| format!("cannot link {} to {}", link.display(), path.display()))?;
        if !cached {
            let cache = self.clone();
            blocking(move || cache.evict(cache.cap)).await;
        }
        Ok(())
    }

    fn path(&self, hash: BlobHash) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    fn entry(&self, hash: BlobHash) -> Entry {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.entry(hash).or_default().clone()
    }

    /// Deletes unused files, the longest unused first, until the cache fits in `room`.
    pub(crate) fn evict(&self, room: u64) {
        let hashes = entries_named::<BlobHash>(&self.folder).into_iter();
        let mut files: Vec<_> =
            hashes.filter_map(|hash| Some((hash, self.path(hash).metadata().ok()?))).collect();
        files.sort_by_key(|(_, file)| (file.ctime(), file.ctime_nsec()));
        let mut total: u64 = files.iter().map(|(_, file)| file.len()).sum();
        for (hash, file) in files.iter().filter(|(_, file)| file.nlink() == 1) {
            if total > room
                && let Ok(mut checked) = self.entry(*hash).try_lock()
                && fs::remove_file(self.path(*hash)).is_ok()
            {
                *checked = None;
                total -= file.len();
            }
        }
        METRICS.cache_bytes.set(total as f64);
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|_, entry| {
            Arc::strong_count(entry) > 1 || entry.try_lock().is_ok_and(|it| it.is_some())
        });
    }
}

async fn is_sound(path: &Path, hash: BlobHash, checked: Option<Stamp>) -> bool {
    match Stamp::of(path).filter(|stamp| stamp.mode == MODE) {
        None => false,
        same if same == checked => true,
        Some(_) => {
            let path = path.to_owned();
            blocking(move || BlobHash::of_file(&path).is_ok_and(|(found, _)| found == hash)).await
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn past_its_cap_the_cache_evicts_only_files_that_no_container_has() {
        let (folder, work) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let cache = Cache::open(folder.path().into(), 8);
        let hash = |text: &str| BlobHash::from(blake3::hash(text.as_bytes()));
        let place = async |text: &str| {
            let fetch = async |mut into: &fs::File| Ok(into.write_all(text.as_bytes())?);
            cache.place(hash(text), &work.path().join(text), fetch).await.unwrap();
        };
        let cached = || ["used", "idle", "next", "last"].map(|it| cache.path(hash(it)).exists());

        place("used").await;
        place("idle").await;
        fs::remove_file(work.path().join("idle")).unwrap();
        assert_eq!(cached(), [true, true, false, false]);
        place("next").await;
        assert_eq!(cached(), [true, false, true, false]);
        place("last").await;
        assert_eq!(cached(), [true, false, true, true]);
    }
}
