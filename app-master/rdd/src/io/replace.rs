//! Finishes a save file by file, where no one rename can: on S3, and among a folder's partitions.
//!
//! Every folder that will change first gets a mark that readers refuse, and keeps it until all the
//! new files are in place and all the old ones gone. So wherever the driver is killed, a folder
//! without a mark holds one save's files, all of them. The mark's name ends with the save's token,
//! and its text is the line `bobbin-unfinished 1` and the claim's signature.
//!
//! A save lists the folder after it has marked it, so of two saves at least one sees the other.
//! Nothing tells a killed save from a slow one. So the one that sees a mark either withdraws, or
//! takes away the other's files that are not yet in place, and removes that mark with its own.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};

use percent_encoding::percent_decode_str;

use super::claim::{Claim, SUCCESS};
use super::parts::Written;
use super::place::{UNFINISHED, is_hidden, marker};
use crate::limits::SUCCESS_LOOKS;

/// A folder, as one save sees it. Each name is a path within it, and each change is durable when it
/// returns.
pub(super) trait Shelf {
    /// Its files, to any depth.
    fn names(&self) -> io::Result<Vec<String>>;
    /// The beginning of a file.
    fn read_mark(&self, name: &str) -> io::Result<Vec<u8>>;
    fn write_marks(&self, names: &[String], text: &str) -> io::Result<()>;
    /// Each takes the place of any file of its name. It fails once this save has been stopped.
    fn place(&self, written: &[Written]) -> io::Result<()>;
    /// One that is gone already is no error.
    fn remove(&self, names: &[String]) -> io::Result<()>;
    /// The same, for old data.
    fn discard(&self, names: &[String]) -> io::Result<()>;
    /// Whether `discard` still works once this save has been stopped.
    fn discards_when_stopped(&self) -> bool;
    /// Takes away the files that the save of this token has not placed yet.
    fn stop(&self, token: &str) -> io::Result<()>;
    /// Whether another save has done that to this one.
    fn is_stopped(&self, written: &[Written]) -> io::Result<bool>;
}

/// Why a save that another has stopped fails.
pub(super) fn overtaken() -> io::Error {
    io::Error::other(
        "its new files are gone, as when another save to the same folder or partitions runs at the \
         same time. Run one at a time, and this one again with `Folder::new(path).overwrite()`",
    )
}

/// The subfolder of `name`, and the rest.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('/').unwrap_or(("", name))
}

/// The token of the save whose mark this is, if it is one.
fn owner(name: &str) -> Option<&str> {
    marker(split(name).1)
}

fn is_data(name: &str) -> bool {
    !name.split('/').any(is_hidden)
}

fn shows_a_save(names: &[String]) -> bool {
    names.iter().any(|name| name == SUCCESS || owner(name).is_some())
}

/// Whether `claim` may change a folder that has these files.
pub(super) fn check(shelf: &dyn Shelf, claim: &Claim, names: &[String]) -> io::Result<()> {
    let permit = |mark| match shelf.read_mark(mark) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => claim.permit(&[]),
        text => claim.permit(&text?),
    };
    let mut marks = BTreeMap::new();
    for (token, name) in names.iter().filter_map(|name| Some((owner(name)?, name))) {
        marks.entry(token).and_modify(|first| *first = name.min(*first)).or_insert(name);
    }
    for mark in marks.values() {
        permit(mark).map_err(|cause| {
            io::Error::other(format!("{cause}. Another save is finishing there, or was cut off"))
        })?;
    }
    if marks.is_empty() && !names.is_empty() {
        permit(SUCCESS)?;
    }
    let counts = |name: &&String| is_data(if owner(name).is_some() { split(name).0 } else { name });
    let is_other = |name: &&String| !claim.keys.is_empty() && !is_partitioned_by(name, &claim.keys);
    match names.iter().filter(counts).find(is_other) {
        Some(other) => Err(io::Error::other(format!(
            "it holds {other}, which is not partitioned by {}. An overwrite with `partition_by` \
             replaces only its own subfolders, so this would mix two layouts: name a new folder, \
             or delete this one",
            claim.keys.join(" and then ")
        ))),
        None => Ok(()),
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

/// Gives a mark of another save, if there is one and therefore no `_SUCCESS`.
pub(super) fn replace(
    shelf: &dyn Shelf,
    claim: &Claim,
    token: &str,
    written: &[Written],
) -> io::Result<Option<String>> {
    let names = shelf.names()?;
    check(shelf, claim, &names)?;
    let is_saved = names.is_empty() || shows_a_save(&names);
    let (folders, stopped) = Default::default();
    let mut commit = Commit { shelf, claim, token, written, folders, stopped, is_saved };
    // After a failure, the first error is the one to tell.
    let old = commit.take_over().inspect_err(|_| drop(commit.withdraw()))?;
    if let Err(cause) = commit.exchange(&old) {
        let _ = settle(shelf, None);
        let gone =
            cause.kind() == ErrorKind::NotFound || shelf.is_stopped(written).unwrap_or(false);
        return Err(if gone { overtaken() } else { cause });
    }
    commit.unmark(&old)?;
    settle(shelf, Some(claim))
}

struct Commit<'a> {
    shelf: &'a dyn Shelf,
    claim: &'a Claim,
    token: &'a str,
    written: &'a [Written],
    /// Those that it has marked.
    folders: BTreeSet<String>,
    /// The tokens of the saves that it has stopped.
    stopped: BTreeSet<String>,
    /// Whether any data there is a save's, and not what a program has left with no `_SUCCESS`.
    is_saved: bool,
}

fn marks<'a>(folders: impl IntoIterator<Item = &'a String>, token: &str) -> Vec<String> {
    let slash = |folder: &str| if folder.is_empty() { "" } else { "/" };
    folders.into_iter().map(|it| format!("{it}{}{UNFINISHED}{token}", slash(it))).collect()
}

impl Commit<'_> {
    fn write_marks(&self, marks: &[String]) -> io::Result<()> {
        self.shelf.write_marks(marks, &format!("bobbin-unfinished 1\n{}", self.claim.signature()))
    }

    fn mark<'a>(&mut self, folders: impl Iterator<Item = &'a str>) -> io::Result<()> {
        let more = folders.filter(|it| !self.folders.contains(*it)).map(String::from);
        let more: BTreeSet<_> = more.collect();
        self.folders.extend(more.iter().cloned());
        self.write_marks(&marks(&more, self.token))
    }

    /// The files but for its own marks, and whether those are all there still.
    fn look(&self) -> io::Result<(Vec<String>, bool)> {
        let mut names = self.shelf.names()?;
        let own = names.extract_if(.., |name| owner(name) == Some(self.token)).count();
        Ok((names, own == self.folders.len()))
    }

    /// Marks what will change, stops the saves that are in the way, and gives the files to replace.
    fn take_over(&mut self) -> io::Result<Vec<String>> {
        let (shelf, written) = (self.shelf, self.written);
        let top = self.claim.keys.is_empty().then_some("");
        self.mark(written.iter().map(|file| split(&file.name).0).chain(top))?;
        let (names, is_marked) = self.look()?;
        self.is_saved |= !is_marked || shows_a_save(&names);
        check(shelf, self.claim, &names)?;
        if !is_marked || shelf.is_stopped(written)? {
            return Err(overtaken());
        }
        let replaces = scope(self.claim, written);
        let rivals = names.iter().filter(|name| replaces(name)).filter_map(|name| owner(name));
        self.stopped = rivals.map(String::from).collect();
        self.stopped.iter().try_for_each(|rival| shelf.stop(rival))?;
        // Another save may have placed files while that listing was made, or since.
        let mut old = self.look()?.0;
        old.retain(|name| replaces(name));
        self.mark(old.iter().filter(|name| owner(name).is_none()).map(|name| split(name).0))?;
        Ok(old)
    }

    /// Only before any file has changed.
    fn withdraw(&self) -> io::Result<()> {
        self.shelf.remove(&marks(&self.folders, self.token))?;
        // Its marks may have kept another save from writing `_SUCCESS`.
        if self.is_saved { settle(self.shelf, None).map(drop) } else { Ok(()) }
    }

    /// The last file is placed after the old ones are discarded. If that works, no other save had
    /// taken over by then, and so none of them was that save's new file.
    fn exchange(&self, old: &[String]) -> io::Result<()> {
        let (shelf, written) = (self.shelf, self.written);
        let new: BTreeSet<_> = written.iter().map(|file| file.name.as_str()).collect();
        let is_stale = |name: &&String| {
            !new.contains(name.as_str()) && *name != SUCCESS && owner(name).is_none()
        };
        let stale: Vec<_> = old.iter().filter(is_stale).cloned().collect();
        shelf.remove(&[SUCCESS.into()])?;
        if stale.is_empty() {
            return shelf.place(written);
        }
        let (most, last) = written.split_at(written.len().saturating_sub(1));
        shelf.place(most)?;
        if shelf.is_stopped(last)? {
            return Err(overtaken());
        }
        let outcome = shelf.discard(&stale).and_then(|()| match last {
            [] => self.check_alone(),
            last => shelf.place(last),
        });
        if outcome.is_err() && shelf.discards_when_stopped() {
            // A save that has taken over removes the marks that it has seen, and not these.
            self.write_marks(&marks(&self.folders, &format!("{}-late", self.token)))?;
        }
        outcome
    }

    /// Whether `name` is the mark of a save that it has stopped.
    fn has_stopped(&self, name: &str) -> bool {
        owner(name).is_some_and(|token| self.stopped.contains(token))
    }

    /// How a save of no files learns that another has taken over.
    fn check_alone(&self) -> io::Result<()> {
        let (names, is_marked) = self.look()?;
        let is_new = |name: &String| owner(name).is_some() && !self.has_stopped(name);
        if is_marked && !names.iter().any(is_new) { Ok(()) } else { Err(overtaken()) }
    }

    fn unmark(&self, old: &[String]) -> io::Result<()> {
        let mended: Vec<_> = old.iter().filter(|name| self.has_stopped(name)).cloned().collect();
        self.shelf.remove(&mended)?;
        // `_SUCCESS` comes before the marks go, so that the next attempt always finds a signature.
        let (names, is_marked) = self.look()?;
        if is_marked && names.iter().all(|name| owner(name).is_none()) {
            self.shelf.write_marks(&[SUCCESS.into()], &self.claim.signature())?;
        }
        self.shelf.remove(&marks(&self.folders, self.token))
    }
}

/// Sees that there is a `_SUCCESS` just if there is no mark, and gives a mark if there is one. It
/// looks again after each change, since other saves begin and end meanwhile. A save that has failed
/// gives no claim: it only restores what another's data is due.
fn settle(shelf: &dyn Shelf, claim: Option<&Claim>) -> io::Result<Option<String>> {
    let (success, signature) = ([SUCCESS.to_owned()], claim.map(Claim::signature));
    for _ in 0..SUCCESS_LOOKS {
        let names = shelf.names()?;
        let mark = names.iter().find(|name| owner(name).is_some());
        let is_due = mark.is_none() && (claim.is_some() || names.iter().any(|name| is_data(name)));
        match names.contains(&success[0]) {
            true if mark.is_some() => shelf.remove(&success)?,
            false if is_due => shelf.write_marks(&success, signature.as_deref().unwrap_or(""))?,
            _ => return Ok(mark.cloned()),
        }
    }
    Err(io::Error::other(
        "its files are in place, but _SUCCESS comes and goes: other saves keep changing the folder, \
         or its listings lag behind its files",
    ))
}
