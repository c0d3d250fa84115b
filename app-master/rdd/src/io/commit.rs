//! Makes a save appear whole or not at all.
//!
//! Each attempt writes a file of its own in a hidden folder beside the target. The scheduler
//! accepts one attempt for each partition, and the driver alone renames those into place. So a
//! task that is repeated, late or presumed dead can't touch the output.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bobbin_engine::{Error, Site};
use tempfile::TempDir;

use super::Folder;
use super::listing::without_scheme;
use super::parts::Written;
use crate::Context;
use crate::limits::MARK_BYTES;

const SUCCESS: &str = "_SUCCESS";

/// A save under way. Dropping it removes all that was written.
pub(super) struct Staging {
    site: Site,
    target: PathBuf,
    claim: Claim,
    hidden: TempDir,
}

/// What a save may replace.
struct Claim {
    overwrite: bool,
    /// On a cluster, its application and the attempt. `_SUCCESS` has them as `APP attempt N`.
    author: Option<(String, u32)>,
}

/// Says that a node can't see a save's folder of attempts.
pub(super) fn unshared(node: &str, attempts: &Path) -> String {
    let parent = attempts.ancestors().nth(2).unwrap_or(attempts).display();
    format!(
        "node {node} does not see what the driver writes in {parent}, so the parts would be \
         scattered over several disks: save to a folder that every node shares, or `collect` the \
         records and write them on the driver"
    )
}

/// What the hidden folders of saves to `target` begin with.
fn prefix(target: &Path) -> String {
    let name = target.file_name().unwrap_or_default().as_encoded_bytes();
    format!(".bobbin-save-{:08x}-", crc32fast::hash(name))
}

impl Staging {
    /// Begins a save of so many parts.
    pub(super) fn begin(
        context: &Context,
        site: Site,
        folder: &Folder,
        parts: usize,
    ) -> Result<Self, Error> {
        let base = context.driver().submit_dir();
        let claim = Claim { overwrite: folder.overwrite, author: context.driver().attempt() };
        let staging = Self::create(site, base, folder, claim).map_err(|cause| {
            let path = without_scheme(&folder.path).map_or(folder.path.clone(), |to| base.join(to));
            Error::new(format_args!("{site}: cannot save to {}: {cause}", path.display()))
        })?;
        context.driver().wait_for_executors(parts)?;
        staging.check_shared(context)?;
        Ok(staging)
    }

    fn create(site: Site, base: &Path, folder: &Folder, claim: Claim) -> io::Result<Self> {
        let path = base.join(without_scheme(&folder.path)?);
        let target = match fs::canonicalize(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => path,
            existing => existing?,
        };
        let parent = target.parent().filter(|_| !base.starts_with(&target)).ok_or_else(|| {
            io::Error::other("that would replace the working folder: name a new folder")
        })?;
        claim.check(&target)?;
        fs::create_dir_all(parent)?;
        // The umask decides who may write there, as for any folder.
        let hidden = tempfile::Builder::new()
            .prefix(&prefix(&target))
            .permissions(fs::Permissions::from_mode(0o777))
            .tempdir_in(parent)?;
        let staging = Self { site, target, claim, hidden };
        fs::create_dir(staging.attempts()).map(|()| staging)
    }

    /// Where tasks write, each to a file named for its number.
    pub(super) fn attempts(&self) -> PathBuf {
        self.hidden.path().join("attempts")
    }

    pub(super) fn outlet(&self) -> OsString {
        self.attempts().into()
    }

    /// Asks each node now, rather than after the stages that come before the writing.
    fn check_shared(&self, context: &Context) -> Result<(), Error> {
        let nodes = context.driver().nodes().into_iter().map(|node| (vec![()], vec![node]));
        let probes = context.parallelize_with_nodes(nodes).with(OsString::from(self.attempts()));
        let blind = probes.filter_map(|attempts, ()| {
            (!Path::new(attempts).exists()).then(|| crate::task().node().to_owned())
        });
        match context
            .job_name(&format!("{}: checking the folder", self.site), || blind.collect())?
            .pop()
        {
            Some(node) => {
                Err(Error::new(format!("{}: {}", self.site, unshared(&node, &self.attempts()))))
            }
            None => Ok(()),
        }
    }

    /// Makes these attempts the parts, in order, and gives the folder.
    pub(super) fn commit(mut self, written: Vec<Written>) -> Result<PathBuf, Error> {
        self.publish(&written).map_err(|cause| {
            let target = self.target.display();
            Error::new(format_args!("{}: cannot finish {target}: {cause}", self.site))
        })?;
        self.sweep();
        Ok(self.target)
    }

    fn publish(&mut self, written: &[Written]) -> io::Result<()> {
        let (new, old) = (self.hidden.path().join("new"), self.hidden.path().join("old"));
        fs::create_dir(&new)?;
        for Written { name, receipt } in written {
            let part = new.join(name);
            fs::create_dir_all(part.parent().unwrap_or(&new))?;
            fs::rename(self.attempts().join(receipt), part)?;
        }
        let mut success = File::create(new.join(SUCCESS))?;
        if let Some((app, attempt)) = &self.claim.author {
            success.write_all(format!("{app} attempt {attempt}\n").as_bytes())?;
            success.sync_all()?;
        }
        File::open(&new)?.sync_all()?;
        // Network file systems can't exchange two folders in one step.
        let replaces = self.claim.check(&self.target)?;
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

    /// Removes what killed jobs have left of earlier saves to the same folder.
    fn sweep(&self) {
        let beside = self.target.parent().and_then(|parent| fs::read_dir(parent).ok());
        for entry in beside.into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix(&self.target)) {
                // The save has succeeded, whatever stays.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

impl Claim {
    /// Whether there is a folder to replace. Anything else that is in the way is an error.
    fn check(&self, target: &Path) -> io::Result<bool> {
        match target.symlink_metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
            Ok(kind) if !kind.is_dir() => {
                return Err(io::Error::other("it exists, and is not a folder"));
            }
            other => other?,
        };
        match self.age_of(target) {
            // A new attempt runs `main` again, and so meets its forerunner's saves.
            Some(Ordering::Less) => Ok(true),
            Some(Ordering::Greater) => Err(io::Error::other("a later attempt has saved there")),
            _ if self.overwrite => Ok(true),
            _ => Err(io::Error::other(
                "it exists. Name a new folder, or replace it with `Folder::new(path).overwrite()`",
            )),
        }
    }

    /// How the attempt that saved `folder` stands to this one, if it was of this application.
    fn age_of(&self, folder: &Path) -> Option<Ordering> {
        let (app, attempt) = self.author.as_ref()?;
        let text =
            io::read_to_string(File::open(folder.join(SUCCESS)).ok()?.take(MARK_BYTES)).ok()?;
        let saver = text.trim().strip_prefix(app.as_str())?.strip_prefix(" attempt ")?;
        Some(saver.parse::<u32>().ok()?.cmp(attempt))
    }
}

#[cfg(any(test, fuzzing))]
bobbin_decoders::decoder!(success_mark, vec![b"app_1 attempt 2\n".to_vec()], |bytes| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(SUCCESS), bytes).unwrap();
    let claim = Claim { overwrite: false, author: Some(("app_1".to_owned(), 3)) };
    let replaces = claim.check(folder.path()).is_ok();
    assert!(!replaces || String::from_utf8_lossy(bytes).trim().starts_with("app_1 attempt "));
    replaces
});

#[test]
fn an_attempt_replaces_only_earlier_ones_of_its_own_application_unless_told() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(SUCCESS), "app_1 attempt 2\n").unwrap();
    let may = |overwrite, app: &str, attempt| {
        Claim { overwrite, author: Some((app.to_owned(), attempt)) }.check(folder.path()).is_ok()
    };
    assert_eq!([1, 2, 3].map(|attempt| may(false, "app_1", attempt)), [false, false, true]);
    assert_eq!([1, 2, 3].map(|attempt| may(true, "app_1", attempt)), [false, true, true]);
    assert_eq!([may(false, "app_", 3), may(true, "app_", 1)], [false, true]);
}
