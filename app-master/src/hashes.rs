//! Remembers programs' hashes, since reading a job's executable is much of a short job's time.
//!
//! An entry is a line: the file's stamp, and then its hash. One that is missing, damaged or cannot
//! be written only costs that time.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bobbin_protocol::BlobHash;
use tempfile::NamedTempFile;

use crate::limits::{HASH_ENTRY_BYTES, HASHES_REMEMBERED, SETTLED_AFTER};

/// As [`BlobHash::of_file`].
pub(crate) fn of_program(path: &Path) -> io::Result<(BlobHash, u64)> {
    let set = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let home = std::env::home_dir().map(|home| home.join(".cache"));
    match set.into_iter().chain(home).find(|folder| folder.is_absolute()) {
        Some(cache) => through(&cache.join("bobbin/hashes-v1"), path, SystemTime::now()),
        None => BlobHash::of_file(path),
    }
}

fn through(folder: &Path, path: &Path, now: SystemTime) -> io::Result<(BlobHash, u64)> {
    // Opening a file has a network file system ask its server afresh.
    let look = || File::open(path)?.metadata();
    let file = look()?;
    let entry = folder.join((file.ino() % HASHES_REMEMBERED).to_string());
    if let Some(hash) = recall(&entry, &stamp(&file)) {
        return Ok((hash, file.len()));
    }
    let (hash, len) = BlobHash::of_file(path)?;
    // Within the grain of its file system's clock, it could change again and keep its stamp.
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().max(0).cast_unsigned());
    let is_settled = now.duration_since(changed).is_ok_and(|age| age > SETTLED_AFTER);
    // An image's file system may give every file one whole second, whatever its contents.
    if is_settled
        && file.ctime_nsec() != 0
        && look().is_ok_and(|after| stamp(&after) == stamp(&file))
    {
        let _ = note(folder, &entry, &format!("{}{hash}\n", stamp(&file)));
    }
    Ok((hash, len))
}

/// No write leaves this as it was: unlike the time of modification, that of change cannot be set.
fn stamp(file: &Metadata) -> String {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    format!("{} {} {} {times:?} ", file.dev(), file.ino(), file.len())
}

fn recall(entry: &Path, stamp: &str) -> Option<BlobHash> {
    let found = fs::symlink_metadata(entry).ok()?;
    // Another user's word could make this one run any program that the cluster has.
    if !found.is_file() || found.uid() != rustix::process::geteuid().as_raw() {
        return None;
    }
    let line = io::read_to_string(File::open(entry).ok()?.take(HASH_ENTRY_BYTES)).ok()?;
    line.strip_prefix(stamp)?.strip_suffix('\n')?.parse().ok()
}

fn note(folder: &Path, entry: &Path, line: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(line.as_bytes())?;
    file.persist(entry)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_remembered_once_its_file_has_settled_and_until_that_changes() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, program) = (scratch.path().join("hashes"), scratch.path().join("job"));
        let hash_at = |now| through(&folder, &program, now).unwrap();
        let (now, later) = (SystemTime::now(), SystemTime::now() + 100 * SETTLED_AFTER);
        fs::write(&program, "one").unwrap();
        let first = BlobHash::of_file(&program).unwrap();
        assert_eq!((hash_at(now), folder.exists()), (first, false));
        assert_eq!(hash_at(later), first);

        let entry = folder.read_dir().unwrap().next().unwrap().unwrap().path();
        let (line, other) = (fs::read_to_string(&entry).unwrap(), "7".repeat(64));
        fs::write(&entry, line.replace(&first.0.to_string(), &other)).unwrap();
        assert_eq!(hash_at(later).0.to_string(), other);
        fs::write(&entry, &line[..line.len() - 2]).unwrap();
        assert_eq!(hash_at(later), first);

        // Only the time of change tells these two apart.
        let before = program.metadata().unwrap();
        while stamp(&program.metadata().unwrap()) == stamp(&before) {
            fs::write(&program, "two").unwrap();
            File::open(&program).unwrap().set_modified(before.modified().unwrap()).unwrap();
        }
        assert_eq!(hash_at(later), BlobHash::of_file(&program).unwrap());
    }
}
