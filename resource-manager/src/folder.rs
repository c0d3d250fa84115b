//! The RM's folder: its lock, the cluster's authority, and the profiles.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bobbin_protocol::{Authority, Profile, Role};

/// A folder that no other RM can use while this lives.
pub(crate) struct Folder {
    path: PathBuf,
    locked: File,
}

impl Folder {
    /// Makes the folder if need be. One that exists keeps its mode: all that is put in it is private.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        let shown = path.display();
        let unusable = || format!("cannot use the folder {shown} (choose another with --dir)");
        let locked = create_private(path).and_then(|()| File::open(path)).with_context(unusable)?;
        match locked.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), locked }),
            Err(TryLockError::WouldBlock) => bail!(
                "another resource manager is using {shown}: stop it, or choose another folder \
                 with --dir"
            ),
            Err(TryLockError::Error(cause)) => Err(cause).with_context(unusable),
        }
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The cluster's authority, which is made the first time. Its file has a profile's format.
    pub(crate) fn authority(&self) -> Result<Authority> {
        let path = self.join("authority.toml");
        if path.try_exists()? {
            let open = || anyhow::Ok(Authority::open(&Profile::load(&path)?.credential)?);
            return open().with_context(|| {
                format!(
                    "cannot read the cluster's authority (restore {} from a backup, or delete it \
                     and hand out the new profiles)",
                    path.display()
                )
            });
        }
        let authority = Authority::generate()?;
        let credential = authority.credential();
        Profile::new(Vec::new(), credential.certificate.clone(), credential).save(&path)?;
        Ok(authority)
    }

    /// Writes the profiles, and makes the names of everything in the folder durable.
    pub(crate) fn publish(&self, authority: &Authority, address: &str) -> Result<()> {
        for (name, role) in [("admin.profile", Role::Admin), ("node.profile", Role::Node)] {
            authority.profile(&role, vec![address.to_owned()])?.save(&self.join(name))?;
        }
        self.locked.sync_all().with_context(|| format!("cannot sync {}", self.path.display()))
    }
}

pub(crate) fn create_private(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
