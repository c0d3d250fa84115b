//! Turns a path into the files that it stands for.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bobbin_engine::Error;
use globset::Glob;

use super::pinned::Pinned;
use super::place::{Place, WILD, is_hidden, marker, order, unfinished, wants_hidden};
use super::s3;
use crate::Context;
use crate::limits::PATTERNS;

/// The files, each part of the path's by name.
pub(super) fn list(context: &Context, path: &Path) -> Result<Vec<Pinned>, Error> {
    let (base, mut pinned) = (context.driver().submit_dir(), Vec::new());
    let parts: Vec<&Path> = match path.to_str() {
        Some(text) if !base.join(path).exists() => choices(text).map(Path::new).collect(),
        _ => vec![path],
    };
    // A key may hold a comma, as a file's name may.
    if let (Ok(Place::S3(url)), [_, _, ..]) = (Place::of(path), &parts[..])
        && url.matches("://").count() == 1
        && let Ok(objects) = s3::find(url)
    {
        return Ok(objects);
    }
    for part in parts {
        let part = match Place::of(part).map_err(unreadable(part))? {
            Place::Disk(part) => part,
            Place::S3(url) => {
                pinned.append(&mut s3::find(url).map_err(unreadable(part))?);
                continue;
            }
        };
        let name = part.strip_prefix(".").unwrap_or(part).to_str();
        if let Some(here) = name.and_then(|name| context.driver().shipped_file(name)) {
            pinned.push(Pinned::new(&here, part).map_err(unreadable(&here))?);
            continue;
        }
        let mut files = Vec::new();
        find(base, part)?.into_iter().try_for_each(|found| walk(found, &mut files))?;
        for file in files {
            let found = Pinned::new(&file, &file).map_err(unreadable(&file))?;
            pinned.push(if part.is_relative() { found.relative_to(base) } else { found });
        }
    }
    Ok(pinned)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::new(format_args!("cannot read {}: {cause}", path.display()))
}

/// What is at `part` or matches it. That there is nothing is an error.
fn find(base: &Path, part: &Path) -> Result<Vec<PathBuf>, Error> {
    let whole = base.join(part);
    if part.as_os_str().is_empty() {
        return Err(Error::new("an input's path is empty"));
    }
    match whole.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        other => return other.map(|_| vec![whole.clone()]).map_err(unreadable(&whole)),
    }
    let (text, mut found) = (part.to_string_lossy(), Vec::new());
    for pattern in expand(&text)? {
        found.append(&mut matches(base, Path::new(&pattern))?);
    }
    found.sort_by_cached_key(|at| Vec::from_iter(at.iter().map(|it| order(&it.to_string_lossy()))));
    found.dedup();
    if found.is_empty() {
        let verb = if text.contains(WILD) { "matches" } else { "exists at" };
        return Err(Error::new(format_args!(
            "no file {verb} {}. If it exists only where the job was submitted, put it in S3 or in a \
             folder that every node shares, or ship it with --file",
            whole.display()
        )));
    }
    Ok(found)
}

/// The pieces between the commas that are outside braces.
fn choices(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    })
}

/// Spells out the braces, whose choices may hold slashes.
pub(super) fn expand(pattern: &str) -> Result<Vec<String>, Error> {
    let (mut plain, mut stack) = (Vec::new(), vec![pattern.to_owned()]);
    while let Some(text) = stack.pop() {
        let innermost =
            text.split_once('}').and_then(|(to, after)| Some((to.rsplit_once('{')?, after)));
        match innermost {
            Some(((before, all), after)) => {
                stack.extend(all.split(',').map(|choice| format!("{before}{choice}{after}")));
            }
            None => plain.push(text),
        }
        if plain.len() > PATTERNS {
            return Err(Error::new(format_args!("{pattern} has more than {PATTERNS} choices")));
        }
    }
    Ok(plain)
}

fn matches(base: &Path, pattern: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut found, mut is_matched) = (vec![base.to_owned()], false);
    for name in pattern.iter().map(|name| name.to_string_lossy()) {
        if !name.contains(WILD) {
            for path in &mut found {
                // As in `day=*/part-00000`: a folder that a wildcard leads to may be marked.
                if is_matched && path.join(&*name).is_file() {
                    children(path, false)?;
                }
                path.push(&*name);
            }
            continue;
        }
        is_matched = true;
        let glob = Glob::new(&name).map_err(Error::new)?.compile_matcher();
        for folder in std::mem::take(&mut found).iter().filter(|path| path.is_dir()) {
            let inside = children(folder, wants_hidden(&name))?.into_iter();
            found
                .extend(inside.filter(|path| path.file_name().is_some_and(|at| glob.is_match(at))));
        }
    }
    found.retain(|path| path.symlink_metadata().is_ok());
    Ok(found)
}

fn children(folder: &Path, hidden_too: bool) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(unreadable(folder))?;
    if entries.iter().any(|entry| marker(&entry.file_name().to_string_lossy()).is_some()) {
        return Err(unreadable(folder)(unfinished("it")));
    }
    entries.retain(|entry| hidden_too || !is_hidden(&entry.file_name().to_string_lossy()));
    entries.sort_by_cached_key(|entry| order(&entry.file_name().to_string_lossy()));
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

/// A loop of links ends in the system's error for too many of them.
fn walk(path: PathBuf, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let kind = fs::metadata(&path).map_err(unreadable(&path))?;
    if kind.is_dir() {
        return children(&path, false)?.into_iter().try_for_each(|child| walk(child, files));
    }
    if !kind.is_file() {
        let cause =
            io::Error::other("it is a pipe, a socket or a device, which tasks can't reread");
        return Err(unreadable(&path)(cause));
    }
    files.push(path);
    Ok(())
}
