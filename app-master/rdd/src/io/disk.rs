//! A save to a disk. Tasks write in a hidden folder beside the target, and the driver renames.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bobbin_engine::{Error, Site};
use tempfile::TempDir;

use super::claim::{Claim, SUCCESS};
use super::commit::{Pending, Published};
use super::parts::{Outlet, Written};
use super::replace::{self, Shelf};
use crate::Context;
use crate::limits::{ABANDONED_SAVE, MARK_BYTES};

pub(super) struct DiskSave {
    target: PathBuf,
    claim: Claim,
    hidden: TempDir,
}

/// Says that a node can't see a save's folder of attempts.
pub(super) fn unshared(node: &str, attempts: &Path) -> String {
    let parent = attempts.ancestors().nth(2).unwrap_or(attempts).display();
    format!(
        "node {node} does not see what the driver writes in {parent}, so the parts would be \
         scattered over several disks: save to s3:// or to a folder that every node shares, or \
         `collect` the records and write them on the driver"
    )
}

/// Asks each node now, rather than after the stages that come before the writing.
pub(super) fn check_shared(context: &Context, site: Site, attempts: OsString) -> Result<(), Error> {
    let nodes = context.driver().nodes().into_iter().map(|node| (vec![()], vec![node]));
    let probes = context.parallelize_with_nodes(nodes).with(attempts.clone());
    let blind = probes.filter_map(|attempts, ()| {
        (!Path::new(attempts).exists()).then(|| crate::task().node().to_owned())
    });
    match context.job_name(&format!("{site}: checking the folder"), || blind.collect())?.pop() {
        Some(node) => Err(Error::new(format!("{site}: {}", unshared(&node, Path::new(&attempts))))),
        None => Ok(()),
    }
}

/// What the hidden folders of saves to `target` begin with.
fn prefix(target: &Path) -> String {
    let name = target.file_name().unwrap_or_default().as_encoded_bytes();
    format!(".bobbin-save-{:08x}-", crc32fast::hash(name))
}

/// Whether there is a folder that `claim` may change. Anything else in the way is an error.
fn check(claim: &Claim, target: &Path) -> io::Result<bool> {
    match target.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        Ok(kind) if !kind.is_dir() => {
            return Err(io::Error::other("it exists, and is not a folder"));
        }
        other => other?,
    };
    let tree = Tree { root: target, attempts: target };
    if claim.keys.is_empty() || replace::check(&tree, claim)?.is_empty() {
        claim.permit(&tree.read_mark(SUCCESS).unwrap_or_default())?;
    }
    Ok(true)
}

impl DiskSave {
    pub(super) fn begin(base: &Path, path: &Path, claim: Claim) -> io::Result<Box<dyn Pending>> {
        let path = base.join(path);
        let target = match fs::canonicalize(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => path,
            existing => existing?,
        };
        let parent = target.parent().filter(|_| !base.starts_with(&target)).ok_or_else(|| {
            io::Error::other("that would replace the working folder: name a new folder")
        })?;
        check(&claim, &target)?;
        fs::create_dir_all(parent)?;
        // The umask decides who may write there, as for any folder.
        let hidden = tempfile::Builder::new()
            .prefix(&prefix(&target))
            .permissions(fs::Permissions::from_mode(0o777))
            .tempdir_in(parent)?;
        let save = Self { target, claim, hidden };
        fs::create_dir(save.attempts())?;
        Ok(Box::new(save))
    }

    fn attempts(&self) -> PathBuf {
        self.hidden.path().join("attempts")
    }

    /// Makes a whole new folder, and gives it the target's name.
    fn swap(&mut self, written: &[Written]) -> io::Result<()> {
        let (new, old) = (self.hidden.path().join("new"), self.hidden.path().join("old"));
        let tree = Tree { root: &new, attempts: &self.attempts() };
        tree.place(written)?;
        tree.write_marks(&[SUCCESS.into()], &self.claim.signature())?;
        // Network file systems can't exchange two folders in one step. A partitioned save comes
        // here only if it found no folder, and must not remove one that has just been made.
        let replaces = self.claim.keys.is_empty() && check(&self.claim, &self.target)?;
        if replaces {
            fs::rename(&self.target, &old)?;
        }
        if let Err(cause) = fs::rename(&new, &self.target) {
            if replaces && fs::rename(&old, &self.target).is_err() {
                self.hidden.disable_cleanup(true);
                return Err(io::Error::other(format!("{cause}; the old one is {}", old.display())));
            }
            return Err(cause);
        }
        File::open(self.hidden.path().join(".."))?.sync_all()
    }

    /// Removes what killed jobs have left of earlier saves to the same folder. Saves of other
    /// partitions may be running.
    fn sweep(&self) {
        let is_old = |entry: &fs::DirEntry| {
            let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            age.is_some_and(|age| age > ABANDONED_SAVE)
        };
        let beside = self.target.parent().and_then(|parent| fs::read_dir(parent).ok());
        for entry in beside.into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix(&self.target))
                && (self.claim.keys.is_empty() || is_old(&entry))
            {
                // The save has succeeded, whatever stays.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

impl Pending for DiskSave {
    fn outlet(&self) -> Outlet {
        Outlet::Disk(self.attempts().into())
    }

    fn publish(&mut self, written: &[Written]) -> io::Result<Published> {
        let unfinished = if !self.claim.keys.is_empty() && self.target.is_dir() {
            let tree = Tree { root: &self.target, attempts: &self.attempts() };
            replace::replace(&tree, &self.claim, written)?
        } else {
            self.swap(written).map(|()| None)?
        };
        self.sweep();
        Ok(Published { path: self.target.clone(), unfinished })
    }
}

struct Tree<'a> {
    root: &'a Path,
    /// Where the files to place are.
    attempts: &'a Path,
}

impl Tree<'_> {
    fn make_room(&self, name: &str) -> io::Result<PathBuf> {
        fs::create_dir_all(self.root.join(replace::split(name).0)).map(|()| self.root.join(name))
    }

    /// Makes durable the entries of every folder on the way to these files.
    fn sync<'a>(&self, names: impl Iterator<Item = &'a String>) -> io::Result<()> {
        let folders: BTreeSet<_> = names.flat_map(|it| Path::new(it).ancestors().skip(1)).collect();
        folders.iter().try_for_each(|folder| File::open(self.root.join(folder))?.sync_all())
    }
}

impl Shelf for Tree<'_> {
    /// A link counts as a file, so that nothing outside the folder is ever deleted.
    fn names(&self) -> io::Result<Vec<String>> {
        let (mut names, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.root.join(&folder))? {
                let entry = entry?;
                let name = entry.file_name().into_string().map_err(|name| {
                    io::Error::other(format!("the name {folder}{} is not UTF-8", name.display()))
                })?;
                match entry.file_type()?.is_dir() {
                    true => folders.push(format!("{folder}{name}/")),
                    false => names.push(format!("{folder}{name}")),
                }
            }
        }
        Ok(names)
    }

    fn read_mark(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut mark = Vec::new();
        File::open(self.root.join(name))?.take(MARK_BYTES).read_to_end(&mut mark).map(|_| mark)
    }

    fn write_marks(&self, names: &[String], text: &str) -> io::Result<()> {
        for name in names {
            let mut mark = File::create(self.make_room(name)?)?;
            mark.write_all(text.as_bytes())?;
            // In a subfolder, only that it is there matters.
            if !text.is_empty() && !name.contains('/') {
                mark.sync_all()?;
            }
        }
        self.sync(names.iter())
    }

    fn place(&self, written: &[Written]) -> io::Result<()> {
        for file in written {
            fs::rename(self.attempts.join(&file.id), self.make_room(&file.name)?)?;
        }
        self.sync(written.iter().map(|file| &file.name))
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        for name in names {
            match fs::remove_file(self.root.join(name)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                other => other?,
            }
        }
        self.sync(names.iter())
    }
}
