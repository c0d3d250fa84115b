//! Finishes a save file by file, where no one rename can: on S3, and among a folder's partitions.
//!
//! Every folder that will change first gets a mark that readers refuse, and keeps it until all the
//! new files are in place and all the old ones gone. So wherever the driver is killed, a folder
//! without a mark holds one save's files, all of them. The mark is the line `bobbin-unfinished 1`
//! and the claim's signature.

use std::collections::BTreeSet;
use std::io;

use percent_encoding::percent_decode_str;

use super::claim::{Claim, SUCCESS};
use super::parts::Written;
use super::place::{UNFINISHED, is_hidden};

/// A folder. Each name is a path within it, and each change is durable when it returns.
pub(super) trait Shelf {
    /// Its files, to any depth.
    fn names(&self) -> io::Result<Vec<String>>;
    /// The beginning of a file.
    fn read_mark(&self, name: &str) -> io::Result<Vec<u8>>;
    fn write_marks(&self, names: &[String], text: &str) -> io::Result<()>;
    /// Each takes the place of any file of its name.
    fn place(&self, written: &[Written]) -> io::Result<()>;
    /// One that is gone already is no error.
    fn remove(&self, names: &[String]) -> io::Result<()>;
}

/// The subfolder of `name`, and the rest.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('/').unwrap_or(("", name))
}

/// Gives the folder's files, if `claim` may change them.
pub(super) fn check(shelf: &dyn Shelf, claim: &Claim) -> io::Result<Vec<String>> {
    let names = shelf.names()?;
    if names.is_empty() {
        return Ok(names);
    }
    let mark = [UNFINISHED, SUCCESS].into_iter().find(|mark| names.iter().any(|name| name == mark));
    let mark = match mark.map(|name| shelf.read_mark(name)) {
        // A save to other partitions has just removed it.
        Some(Err(cause)) if cause.kind() == io::ErrorKind::NotFound => None,
        mark => mark.transpose()?,
    };
    claim.permit(&mark.unwrap_or_default())?;
    let mut visible = names.iter().filter(|name| !name.split('/').any(is_hidden));
    match visible.find(|name| !claim.keys.is_empty() && !is_partitioned_by(name, &claim.keys)) {
        Some(other) => Err(io::Error::other(format!(
            "it holds {other}, which is not partitioned by {}. An overwrite with `partition_by` \
             replaces only its own subfolders, so this would mix two layouts: name a new folder, \
             or delete this one",
            claim.keys.join(" and then ")
        ))),
        None => Ok(names),
    }
}

fn is_partitioned_by(name: &str, keys: &[String]) -> bool {
    let found = split(name).0.split('/').map(|level| {
        level.split_once('=').map(|(key, _)| percent_decode_str(key).decode_utf8_lossy())
    });
    found.eq(keys.iter().map(|key| Some(key.into())))
}

/// Whether a save is one that replaces the file `name`.
pub(super) fn scope<'a>(claim: &Claim, written: &'a [Written]) -> impl Fn(&str) -> bool + use<'a> {
    let whole = claim.keys.is_empty();
    let folders: BTreeSet<_> = written.iter().map(|file| split(&file.name).0).collect();
    move |name| whole || name.match_indices('/').any(|(at, _)| folders.contains(&name[..at]))
}

/// Gives a subfolder that another save has left unfinished, if there is one.
pub(super) fn replace(
    shelf: &dyn Shelf,
    claim: &Claim,
    written: &[Written],
) -> io::Result<Option<String>> {
    let (old, kept): (Vec<_>, Vec<_>) = {
        let replaces = scope(claim, written);
        check(shelf, claim)?.into_iter().partition(|name| replaces(name))
    };
    let new: BTreeSet<_> = written.iter().map(|file| file.name.as_str()).collect();
    let changed = new.iter().copied().chain(old.iter().map(String::as_str));
    let folders: BTreeSet<_> = changed.map(|name| split(name).0).collect();
    let marks = folders.iter().filter(|it| !it.is_empty()).map(|it| format!("{it}/{UNFINISHED}"));
    let (marks, top, success) = (Vec::from_iter(marks), [UNFINISHED.into()], [SUCCESS.into()]);
    let is_stale = |name: &&String| !new.contains(name.as_str()) && split(name).1 != UNFINISHED;
    let stale: Vec<_> = old.iter().filter(is_stale).cloned().collect();

    let text = format!("bobbin-unfinished 1\n{}", claim.signature());
    shelf.write_marks(&top, &text)?;
    shelf.remove(&success)?;
    shelf.write_marks(&marks, &text)?;
    shelf.place(written)?;
    shelf.remove(&stale)?;
    shelf.remove(&marks)?;
    // A save to other partitions, at the same time, may have finished meanwhile.
    let others = match marked_subfolder(&kept) {
        Some(_) => marked_subfolder(&shelf.names()?),
        None => None,
    };
    if others.is_none() {
        shelf.write_marks(&success, &claim.signature())?;
    }
    shelf.remove(&top).map(|()| others)
}

fn marked_subfolder(names: &[String]) -> Option<String> {
    let mut marks = names.iter().map(|name| split(name));
    marks.find(|&(folder, name)| name == UNFINISHED && !folder.is_empty()).map(|it| it.0.to_owned())
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::collections::BTreeMap;

    use super::*;
    use crate::Folder;

    /// Files in memory, whose driver is killed after so many changes.
    struct Mortal(RefCell<BTreeMap<String, String>>, Cell<usize>);

    impl Mortal {
        fn set(&self, name: &str, text: Option<&str>) -> io::Result<()> {
            self.1.set(self.1.get().checked_sub(1).ok_or(io::ErrorKind::Interrupted)?);
            match text {
                Some(text) => self.0.borrow_mut().insert(name.to_owned(), text.to_owned()),
                None => self.0.borrow_mut().remove(name),
            };
            Ok(())
        }

        /// The texts of the files in these subfolders, unless a reader refuses them.
        fn read(&self, prefix: &str) -> Option<String> {
            let all = self.0.borrow();
            let files = all.iter().filter(|(name, _)| name.starts_with(prefix) && *name != SUCCESS);
            files.map(|(name, text)| (split(name).1 != UNFINISHED).then_some(&**text)).collect()
        }
    }

    impl Shelf for Mortal {
        fn names(&self) -> io::Result<Vec<String>> {
            Ok(self.0.borrow().keys().cloned().collect())
        }

        fn read_mark(&self, name: &str) -> io::Result<Vec<u8>> {
            Ok(self.0.borrow()[name].clone().into())
        }

        fn write_marks(&self, names: &[String], text: &str) -> io::Result<()> {
            names.iter().try_for_each(|name| self.set(name, Some(text)))
        }

        fn place(&self, written: &[Written]) -> io::Result<()> {
            written.iter().try_for_each(|file| self.set(&file.name, Some("N")))
        }

        fn remove(&self, names: &[String]) -> io::Result<()> {
            names.iter().try_for_each(|name| self.set(name, None))
        }
    }

    fn save(shelf: &Mortal, names: &[&str], changes: usize) -> io::Result<Option<String>> {
        let file = |name: &&str| Written { name: (*name).into(), id: "".into(), receipt: vec![] };
        shelf.1.set(changes);
        let claim = Claim::new(&Folder::new("out").overwrite().partition_by("k"), None);
        replace(shelf, &claim, &Vec::from_iter(names.iter().map(file)))
    }

    #[test]
    fn wherever_the_driver_is_killed_a_read_is_old_new_or_refused_and_a_rerun_mends_it() {
        let (old, new) = (["k=1/a", "k=1/b", "k=2/a", SUCCESS], ["k=1/a", "k=1/c", "k=3/a"]);
        for changes in 0.. {
            let files = old.map(|name| (name.to_owned(), "o".to_owned()));
            let shelf = Mortal(RefCell::new(files.into()), Cell::new(0));
            let finished = save(&shelf, &new, changes).is_ok();
            assert!(matches!(shelf.read("").as_deref(), None | Some("ooo" | "NNoN")));
            assert!(matches!(shelf.read("k=1").as_deref(), None | Some("oo" | "NN")));
            assert_eq!(shelf.read("k=2").unwrap(), "o");

            // A save of another partition does not pass the damage off as finished.
            let damaged = shelf.read("k=").is_none();
            assert_eq!(save(&shelf, &["k=4/a"], usize::MAX).unwrap().is_some(), damaged);
            assert_eq!(shelf.0.borrow().contains_key(SUCCESS), !damaged);

            assert_eq!(save(&shelf, &new, usize::MAX).unwrap(), None);
            assert_eq!(shelf.read("").unwrap(), "NNoNN");
            if finished {
                return assert!(changes > new.len());
            }
        }
    }
}
