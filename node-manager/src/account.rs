//! The Unix accounts under which an NM that is root runs its users' containers.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Gid, Uid, User, getgrouplist, setgid, setgroups, setuid};
use serde::{Deserialize, Serialize};

/// The one user whose containers run as the NM itself. The RM gives nobody else this name.
const ADMIN: &str = "admin";

/// Whom a container runs as. It is part of a [`Plan`](crate::record::Plan).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
}

/// An account, and what its environment says of it.
pub(crate) struct Login {
    pub(crate) account: Account,
    /// Nothing if this machine lacks the folder.
    pub(crate) home: Option<PathBuf>,
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether `user`'s containers run as that user, rather than as the NM.
pub(crate) fn switches_account(user: &str) -> bool {
    is_root() && user != ADMIN
}

/// The login for such a user's containers on a node with this folder. The name service may block.
pub(crate) fn log_in(user: &str, min_uid: u32, folder: &Path) -> Result<Login> {
    let unknown = || format!("cannot look up the Unix account {user}");
    let found = User::from_name(user).with_context(unknown)?.with_context(|| {
        format!("the node has no Unix account named {user}: ask the admin to add it on every node")
    })?;
    let (uid, gid) = (found.uid.as_raw(), found.gid.as_raw());
    ensure!(
        uid >= min_uid.max(1),
        "the Unix account {user} has uid {uid}, and the node runs users' containers only from uid \
         {min_uid} up (--min-uid): ask the admin for a profile under another name"
    );
    let groups = getgrouplist(&CString::new(user)?, found.gid).with_context(unknown)?;
    let account = Account { uid, gid, groups: groups.into_iter().map(Gid::as_raw).collect() };
    for above in folder.ancestors() {
        let found = above.metadata()?;
        account.check_way(found.uid(), found.gid(), found.mode()).with_context(|| {
            let shown = above.display();
            format!("the node manager needs another --dir to run containers as {user}: {shown}")
        })?;
    }
    Ok(Login { account, home: Some(found.dir).filter(|home| home.is_dir()) })
}

impl Account {
    /// Checks a folder on the way to the containers'. Whoever could replace what is in it could
    /// have root run anything.
    fn check_way(&self, uid: u32, gid: u32, mode: u32) -> Result<()> {
        const STICKY: u32 = 0o1000;
        let is_safe = uid == 0 && (mode & 0o022 == 0 || mode & STICKY != 0);
        ensure!(is_safe, "someone other than root can change it");
        let search = if self.groups.contains(&gid) { 0o010 } else { 0o001 };
        ensure!(mode & search != 0, "that account cannot enter it");
        Ok(())
    }

    /// Gives it a file, or a folder without its contents.
    pub(crate) fn give(&self, path: &Path) -> io::Result<()> {
        lchown(path, Some(self.uid), Some(self.gid))
    }

    /// Gives it a pipe. Only then can it open that again, as `/dev/stderr`.
    pub(crate) fn give_pipe(&self, pipe: impl AsFd) -> io::Result<()> {
        fchown(pipe, Some(self.uid), Some(self.gid))
    }

    /// Gives it a folder that only root can enter, and the folders in that. The files are links to
    /// the cache's, and stay root's. The top goes last, so nothing can change under the walk.
    pub(crate) fn give_folders(&self, top: &Path) -> io::Result<()> {
        let mut unlisted = vec![top.to_owned()];
        while let Some(folder) = unlisted.pop() {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    self.give(&entry.path())?;
                    unlisted.push(entry.path());
                }
            }
        }
        self.give(top)
    }

    /// What turns a process of root's into one of this account's, for good. It makes three system
    /// calls and allocates nothing, so it may run between fork and exec.
    pub(crate) fn switch(&self) -> impl FnMut() -> io::Result<()> + Send + Sync + use<> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let groups: Vec<_> = self.groups.iter().copied().map(Gid::from_raw).collect();
        move || {
            setgroups(&groups)?;
            setgid(gid)?;
            Ok(setuid(uid)?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_to_a_container_must_be_roots_alone_and_open_to_its_account() {
        let account = Account { uid: 1000, gid: 50, groups: vec![50] };
        for (uid, gid, mode) in [(0, 0, 0o755), (0, 0, 0o711), (0, 0, 0o1777), (0, 50, 0o750)] {
            account.check_way(uid, gid, mode).unwrap();
        }
        for (uid, gid, mode) in [(7, 0, 0o755), (0, 0, 0o777), (0, 9, 0o775), (0, 0, 0o750)] {
            assert!(account.check_way(uid, gid, mode).is_err(), "{uid} {gid} {mode:o}");
        }
    }
}
