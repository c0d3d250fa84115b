//! Turns a URL into the objects that it stands for, by the rules for a disk's folders.

use std::collections::BTreeSet;
use std::io;

use globset::{Glob, GlobMatcher};
use object_store::ObjectMeta;

use super::bucket::{Bucket, for_all, key, wait};
use super::upload::RECORDS;
use crate::io::listing::expand;
use crate::io::pinned::Pinned;
use crate::io::place::{UNFINISHED, WILD, is_hidden, marker, order, unfinished, wants_hidden};
use crate::io::replace::split;

/// What is at `url` or matches it. That there is nothing is an error of the kind `NotFound`.
pub(in crate::io) fn find(url: &str) -> io::Result<Vec<Pinned>> {
    let (bucket, path) = Bucket::of(url)?;
    let mut found = literal(&bucket, path)?;
    if found.is_none() && path.contains(WILD) {
        for pattern in expand(path).map_err(io::Error::other)? {
            let more = match pattern.contains(WILD) {
                true => glob(&bucket, &pattern)?,
                false => literal(&bucket, &pattern)?,
            };
            more.into_iter().for_each(|more| found.get_or_insert_default().extend(more));
        }
    }
    let verb = if path.contains(WILD) { "matches it" } else { "is there" };
    let nothing = || io::Error::new(io::ErrorKind::NotFound, format!("no object {verb}"));
    let mut found = found.ok_or_else(nothing)?;
    found.sort_by_cached_key(|it| Vec::from_iter(it.location.as_ref().split('/').map(order)));
    found.dedup_by(|a, b| a.location == b.location);
    let pin = |object: ObjectMeta| {
        let url = format!("{}/{}", bucket.url, object.location);
        let lacking = || io::Error::other(format!("the server gives {url} no ETag"));
        let tag = object.e_tag.filter(|tag| tag.bytes().all(|byte| byte.is_ascii_graphic()));
        Ok(Pinned::object(&url, object.size, tag.ok_or_else(lacking)?))
    };
    found.into_iter().map(pin).collect()
}

/// The folder at `path`, or else the object.
fn literal(bucket: &Bucket, path: &str) -> io::Result<Option<Vec<ObjectMeta>>> {
    let exact = key(path)?;
    let folder = bucket.list(&if path.is_empty() { String::new() } else { format!("{path}/") });
    let names: Vec<_> = path.split_terminator('/').map(Name::Exact).collect();
    match folder {
        Ok(listed) if !listed.is_empty() || path.is_empty() => select(bucket, listed, &names),
        Ok(_) => Ok(wait(bucket.head(&exact))?.map(|object| vec![object])),
        // One may be allowed to read an object, and not to list.
        Err(cause) if cause.to_string().contains("AccessDenied") && !path.is_empty() => {
            wait(bucket.head(&exact)).ok().flatten().map(|object| Some(vec![object])).ok_or(cause)
        }
        Err(cause) => Err(cause),
    }
}

fn glob(bucket: &Bucket, pattern: &str) -> io::Result<Option<Vec<ObjectMeta>>> {
    let names: Vec<_> = pattern.split('/').map(Name::new).collect::<io::Result<_>>()?;
    let mut prefix = &pattern[..pattern.find(WILD).unwrap_or(pattern.len())];
    let (folder, begun) = split(prefix);
    // In a glob a backslash stands for the character after it.
    prefix = &prefix[..prefix.len() - begun.len() + begun.find('\\').unwrap_or(begun.len())];
    let found = select(bucket, bucket.list(prefix)?, &names)?;
    // A listing of `out/part-` does not show the mark in `out`.
    let marks = || bucket.list(format!("{folder}/{UNFINISHED}").trim_start_matches('/'));
    if !begun.is_empty() && !marks()?.is_empty() {
        return Err(unfinished(format_args!("{}/{folder}", bucket.url)));
    }
    Ok(found)
}

/// What lies between two slashes of a pattern.
enum Name<'a> {
    Exact(&'a str),
    Glob(&'a str, GlobMatcher),
}

impl<'a> Name<'a> {
    fn new(text: &'a str) -> io::Result<Self> {
        Ok(match text.contains(WILD) {
            true => Self::Glob(text, Glob::new(text).map_err(io::Error::other)?.compile_matcher()),
            false => Self::Exact(text),
        })
    }

    fn fits(&self, name: &str) -> bool {
        match self {
            Self::Exact(text) => *text == name,
            Self::Glob(text, glob) => {
                (wants_hidden(text) || !is_hidden(name)) && glob.is_match(name)
            }
        }
    }
}

/// The files that `pattern` matches, or that are in a folder that it matches, if it matches at all.
fn select(
    bucket: &Bucket,
    listed: Vec<ObjectMeta>,
    pattern: &[Name],
) -> io::Result<Option<Vec<ObjectMeta>>> {
    let (folders, mut found) = (folders(&listed), None::<Vec<_>>);
    for object in listed {
        let path = object.location.as_ref();
        let names: Vec<_> = path.split('/').collect();
        // A save that has only begun, or was killed early, has made no folder yet.
        if names.contains(&RECORDS) {
            continue;
        }
        let fit = |names: &[&str]| pattern.iter().zip(names).all(|(it, name)| it.fits(name));
        let is_shown = |names: &[&str]| !names.iter().skip(pattern.len()).any(|it| is_hidden(it));
        if let [folder @ .., last] = &names[..]
            && marker(last).is_some()
            && fit(folder)
            && is_shown(folder)
        {
            return Err(unfinished(format_args!("{}/{}", bucket.url, split(path).0)));
        }
        if names.len() >= pattern.len() && fit(&names) {
            let is_shown = is_shown(&names);
            found.get_or_insert_default().extend(is_shown.then_some(object));
        }
    }
    found.map(|found| only_files(bucket, found, &folders)).transpose()
}

/// Every folder that has something in it.
pub(super) fn folders(listed: &[ObjectMeta]) -> BTreeSet<String> {
    let keys = listed.iter().map(|object| object.location.as_ref());
    let all: BTreeSet<_> =
        keys.flat_map(|it| it.match_indices('/').map(|(at, _)| &it[..at])).collect();
    all.into_iter().map(String::from).collect()
}

/// Leaves out the empty objects that consoles and Hadoop make to stand for folders.
pub(super) fn only_files(
    bucket: &Bucket,
    mut objects: Vec<ObjectMeta>,
    folders: &BTreeSet<String>,
) -> io::Result<Vec<ObjectMeta>> {
    let is_marker = |key: &str| folders.contains(key) || key.ends_with("_$folder$");
    objects.retain(|it| it.size > 0 || !is_marker(it.location.as_ref()));
    // Only a request tells an empty folder from an empty file. Saves leave many of those, by name.
    let is_saved = |name: &str| name.starts_with("part-") || name == "_SUCCESS";
    let (doubtful, mut files): (Vec<_>, Vec<_>) = objects
        .into_iter()
        .partition(|it| it.size == 0 && !is_saved(split(it.location.as_ref()).1));
    let answers = for_all(&doubtful, |object| bucket.head(&object.location))?;
    files.extend(answers.into_iter().flatten());
    Ok(files)
}
