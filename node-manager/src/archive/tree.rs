//! One archive's contents: its files on disk, by number, and their paths in memory.
//!
//! No path from an archive reaches the file system until all of them are known to form a tree whose
//! inner nodes are folders. So none can lead outside, by `..` or through a symbolic link.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use bobbin_protocol::Memory;
use tempfile::TempDir;

use crate::cache::Stamp;
use crate::limits::{ARCHIVE_ENTRY_BYTES, ARCHIVE_NAME_BYTES, PATH_BYTES};

/// Dropping it deletes its files, but for containers' links to them.
pub(crate) struct Tree {
    store: TempDir,
    /// Of the files, by their numbers.
    stamps: Vec<Stamp>,
    /// Each entry's parent is here too, and sorts before it.
    entries: BTreeMap<PathBuf, Entry>,
    bytes: u64,
    name_bytes: usize,
    cap: u64,
}

#[derive(Clone, PartialEq)]
enum Entry {
    Folder,
    File(usize),
    Symlink(PathBuf),
}

impl Tree {
    /// An empty one, which keeps up to `cap` bytes in a new folder within `parent`.
    pub(super) fn new(parent: &Path, cap: u64) -> Result<Self> {
        let (store, entries) =
            (TempDir::with_prefix_in("", parent)?, [(PathBuf::new(), Entry::Folder)]);
        Ok(Self {
            store,
            stamps: Vec::new(),
            entries: entries.into(),
            bytes: 0,
            name_bytes: 0,
            cap,
        })
    }

    /// About what it takes on disk.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn add_folder(&mut self, path: &Path) -> Result<()> {
        self.add(path, Entry::Folder)
    }

    pub(super) fn add_symlink(&mut self, path: &Path, target: &Path) -> Result<()> {
        self.count_name(target)?;
        self.add(path, Entry::Symlink(target.to_owned()))
    }

    pub(super) fn add_hard_link(&mut self, path: &Path, target: &Path) -> Result<()> {
        match self.entries.get(&inner(target)?).cloned() {
            Some(Entry::Symlink(target)) => self.add_symlink(path, &target),
            Some(file @ Entry::File(_)) => self.add(path, file),
            _ => bail!("it links to {target:?}, which is no earlier file of the archive"),
        }
    }

    /// Adds a file of `len` bytes. Of its `mode`, only whether it is executable is kept.
    pub(super) fn add_file(
        &mut self,
        path: &Path,
        (content, len): (impl Read, u64),
        mode: u32,
        modified: Option<SystemTime>,
    ) -> Result<()> {
        self.add(path, Entry::File(self.stamps.len()))?;
        self.count_bytes(len)?;
        let stored = self.stored(self.stamps.len());
        let mut file = File::create_new(&stored)?;
        // A reader checks its sum only when it is read past its end.
        let copied = io::copy(&mut content.take(len + 1), &mut file)?;
        ensure!(copied == len, "it is cut short or damaged: make the archive again");
        file.set_permissions(Permissions::from_mode(if mode & 0o111 == 0 {
            0o444
        } else {
            0o555
        }))?;
        modified.map_or(Ok(()), |time| file.set_modified(time))?;
        self.stamps.push(Stamp::of(&stored).context("its copy has been deleted")?);
        Ok(())
    }

    /// A later file takes the place of an earlier one, as in an archive that was appended to.
    fn add(&mut self, path: &Path, entry: Entry) -> Result<()> {
        let path = inner(path)?;
        let mut entry = entry;
        for path in path.ancestors() {
            let is_folder = entry == Entry::Folder;
            self.count_name(path)?;
            if let Some(earlier) = self.entries.insert(path.to_owned(), entry) {
                ensure!(
                    is_folder == (earlier == Entry::Folder),
                    "{path:?} is both a folder and a file or link: make the archive again"
                );
                break;
            }
            self.count_bytes(ARCHIVE_ENTRY_BYTES)?;
            entry = Entry::Folder;
        }
        Ok(())
    }

    fn count_bytes(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        let cap = Memory(self.cap);
        ensure!(
            self.bytes <= self.cap,
            "the contents pass {cap}: ship less, or install it on the nodes"
        );
        Ok(())
    }

    fn count_name(&mut self, name: &Path) -> Result<()> {
        let len = name.as_os_str().len();
        ensure!(len <= PATH_BYTES, "a path has {len} bytes, and may have {PATH_BYTES}");
        self.name_bytes += len + size_of::<(PathBuf, Entry, Stamp)>();
        ensure!(self.name_bytes <= ARCHIVE_NAME_BYTES, "there are too many entries: ship fewer");
        Ok(())
    }

    fn stored(&self, number: usize) -> PathBuf {
        self.store.path().join(number.to_string())
    }

    /// Whether no container has changed a file through its link.
    pub(super) fn is_intact(&self) -> bool {
        let mut stamps = self.stamps.iter().enumerate();
        stamps.all(|(number, stamp)| Stamp::of(&self.stored(number)) == Some(*stamp))
    }

    /// Makes the folder `top`, with the contents.
    pub(crate) fn link_at(&self, top: &Path) -> Result<()> {
        self.entries.iter().try_for_each(|(path, entry)| {
            let made = match entry {
                Entry::Folder => fs::create_dir(top.join(path)),
                Entry::File(number) => fs::hard_link(self.stored(*number), top.join(path)),
                Entry::Symlink(target) => symlink(target, top.join(path)),
            };
            made.with_context(|| format!("cannot make {path:?}"))
        })
    }
}

/// `path` without any `.`, if it stays within the folder.
fn inner(path: &Path) -> Result<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let checked = parts.map(|part| match part {
        Component::Normal(name) => Ok(name),
        _ => bail!("it leads outside the archive's folder: use relative paths without `..`"),
    });
    checked.collect()
}
