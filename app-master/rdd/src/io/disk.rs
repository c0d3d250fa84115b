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
use super::replace::{self, Shelf, overtaken};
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
    let names = if claim.keys.is_empty() { Vec::new() } else { tree.names()? };
    match names.is_empty() {
        true => claim.permit(&tree.read_mark(SUCCESS).unwrap_or_default())?,
        false => replace::check(&tree, claim, &names)?,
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

    /// What its hidden folder's name ends with.
    fn token(&self) -> String {
        let name = self.hidden.path().file_name().unwrap_or_default().to_string_lossy();
        name[prefix(&self.target).len()..].to_owned()
    }

    /// Makes a whole new folder.
    fn gather(&self, written: &[Written]) -> io::Result<PathBuf> {
        let new = self.hidden.path().join("new");
        let tree = Tree { root: &new, attempts: &self.attempts() };
        fs::create_dir(&new)?;
        written.iter().try_for_each(|file| tree.make_room(&file.name))?;
        tree.place(written)?;
        tree.write_marks(&[SUCCESS.into()], &self.claim.signature()).map(|()| new)
    }

    /// Gives a whole new folder the target's name.
    fn swap(&mut self, written: &[Written]) -> io::Result<()> {
        let (new, old) = (self.gather(written)?, self.hidden.path().join("old"));
        let replaces = check(&self.claim, &self.target)?;
        self.sweep();
        // Network file systems can't exchange two folders in one step.
        if replaces {
            fs::rename(&self.target, &old)?;
        }
        if let Err(cause) = fs::rename(&new, &self.target) {
            if replaces && fs::rename(&old, &self.target).is_err() && old.exists() {
                self.hidden.disable_cleanup(true);
                return Err(io::Error::other(format!("{cause}; the old one is {}", old.display())));
            }
            return Err(cause);
        }
        self.sync_parent()
    }

    fn sync_parent(&self) -> io::Result<()> {
        self.target.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
    }

    /// Gives a mark of another save, if one is left.
    fn add_partitions(&self, written: &[Written]) -> io::Result<Option<String>> {
        let replace = |attempts: &Path, written: &[Written]| {
            let tree = Tree { root: &self.target, attempts };
            replace::replace(&tree, &self.claim, &self.token(), written)
        };
        self.sweep();
        if self.target.is_dir() {
            return replace(&self.attempts(), written);
        }
        let new = self.gather(written)?;
        match fs::rename(&new, &self.target) {
            // Another save has just made it.
            Err(_) if self.target.is_dir() => {
                let moved = |file: &Written| Written { id: file.name.clone(), ..file.clone() };
                replace(&new, &Vec::from_iter(written.iter().map(moved)))
            }
            renamed => renamed.and_then(|()| self.sync_parent()).map(|()| None),
        }
    }

    /// Takes away the hidden folders of other saves to the same folder, killed or not. But saves
    /// of other partitions may run on.
    fn sweep(&self) {
        let is_old = |entry: &fs::DirEntry| {
            let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            age.is_some_and(|age| age > ABANDONED_SAVE)
        };
        let tree = Tree { root: &self.target, attempts: &self.attempts() };
        let beside = self.target.parent().and_then(|parent| fs::read_dir(parent).ok());
        for entry in beside.into_iter().flatten().flatten() {
            if let Some(token) =
                entry.file_name().to_string_lossy().strip_prefix(&prefix(&self.target))
                && token != self.token()
                && (self.claim.keys.is_empty() || is_old(&entry))
            {
                // Another account's may have to stay.
                let _ = tree.stop(token);
            }
        }
    }
}

impl Pending for DiskSave {
    fn outlet(&self) -> Outlet {
        Outlet::Disk(self.attempts().into())
    }

    fn publish(&mut self, written: &[Written]) -> io::Result<Published> {
        let outcome = match self.claim.keys.is_empty() {
            true => self.swap(written).map(|()| None),
            false => self.add_partitions(written),
        };
        let is_stopped = || matches!(self.attempts().try_exists(), Ok(false));
        let unfinished = outcome.map_err(|cause| if is_stopped() { overtaken() } else { cause })?;
        Ok(Published { path: self.target.clone(), unfinished })
    }
}

struct Tree<'a> {
    root: &'a Path,
    /// Where the files to place are, in the save's hidden folder. What is to go is moved there too,
    /// so that a save whose hidden folder has been taken away can change no data.
    attempts: &'a Path,
}

/// That something is gone already is no error.
fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

impl Tree<'_> {
    fn make_room(&self, name: &str) -> io::Result<()> {
        match replace::split(name).0 {
            "" => Ok(()),
            folder => fs::create_dir_all(self.root.join(folder)),
        }
    }

    /// Makes durable the entries of every folder on the way to these files.
    fn sync<'a>(&self, names: impl Iterator<Item = &'a String>) -> io::Result<()> {
        let folders: BTreeSet<_> = names.flat_map(|it| Path::new(it).ancestors().skip(1)).collect();
        let sync = |folder| File::open(self.root.join(folder))?.sync_all();
        folders.iter().try_for_each(|folder| unless_gone(sync(folder)))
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
        for (at, name) in names.iter().enumerate() {
            self.make_room(name)?;
            let mut mark = File::create(self.root.join(name))?;
            mark.write_all(text.as_bytes())?;
            // Of the others, only that they are there matters.
            if !text.is_empty() && at == 0 {
                mark.sync_all()?;
            }
        }
        self.sync(names.iter())
    }

    /// It makes no subfolder: if the marked one is gone, the whole folder has been replaced.
    fn place(&self, written: &[Written]) -> io::Result<()> {
        for file in written {
            fs::rename(self.attempts.join(&file.id), self.root.join(&file.name))?;
        }
        self.sync(written.iter().map(|file| &file.name))
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| unless_gone(fs::remove_file(self.root.join(name))))?;
        self.sync(names.iter())
    }

    fn discard(&self, names: &[String]) -> io::Result<()> {
        for (at, name) in names.iter().enumerate() {
            unless_gone(fs::rename(self.root.join(name), self.attempts.join(format!("old-{at}"))))?;
        }
        self.sync(names.iter())
    }

    fn discards_when_stopped(&self) -> bool {
        false
    }

    fn stop(&self, token: &str) -> io::Result<()> {
        let name = prefix(self.root) + token;
        let hidden = self.root.with_file_name(&name);
        unless_gone(fs::rename(&hidden, self.attempts.join(name))).map_err(|cause| {
            io::Error::other(format!(
                "cannot take away another save's {}: {cause}",
                hidden.display()
            ))
        })
    }

    fn is_stopped(&self, _: &[Written]) -> io::Result<bool> {
        self.attempts.try_exists().map(|exists| !exists)
    }
}

#[test]
fn a_save_that_has_been_stopped_changes_no_data() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("out");
    let attempts = ["a", "b"].map(|it| folder.path().join(prefix(&root) + it).join("attempts"));
    for place in attempts.iter().chain([&root]) {
        fs::create_dir_all(place)
            .and(fs::write(place.join("part"), place.to_str().unwrap()))
            .unwrap();
    }
    let [a, b] = attempts.each_ref().map(|attempts| Tree { root: &root, attempts });
    b.stop("a").and(a.stop("b")).unwrap();
    assert_eq!([&a, &b].map(|it| it.is_stopped(&[]).unwrap()), [true, false]);
    a.discard(&["part".into()]).unwrap();
    a.place(&[Written { name: "part".into(), id: "part".into(), receipt: vec![] }]).unwrap_err();
    assert_eq!(a.read_mark("part").unwrap(), root.to_str().unwrap().as_bytes());
}
