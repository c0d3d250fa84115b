//! Reads tar, tar.gz and zip, which are told apart by their first bytes.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;
use zip::ZipArchive;
use zip::read::ZipFile;

use super::Tree;
use crate::limits::{ARCHIVE_HEADER_BYTES, PATH_BYTES};

pub(super) const DAMAGED: &str = "it is cut short or damaged, so make it again";
const UNKNOWN: &str = "it is not a tar, tar.gz or zip archive: make it one, or ship it with --file";

pub(super) fn read(archive: File, tree: &mut Tree) -> Result<()> {
    let mut archive = BufReader::new(archive);
    match archive.fill_buf()? {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => read_zip(archive, tree),
        [0x1f, 0x8b, ..] => read_tar(MultiGzDecoder::new(archive), tree),
        _ => read_tar(archive, tree),
    }
}

fn read_zip(archive: BufReader<File>, tree: &mut Tree) -> Result<()> {
    let mut zip = ZipArchive::new(archive).context(DAMAGED)?;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).context("only plain or deflated zips can be read")?;
        // Most tools write UTF-8 without saying so.
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        add_zipped(Path::new(&name), &mut entry, tree).with_context(|| at(&name))?;
    }
    Ok(())
}

fn add_zipped(path: &Path, entry: &mut ZipFile<impl Read>, tree: &mut Tree) -> Result<()> {
    if entry.is_dir() {
        tree.add_folder(path)
    } else if entry.is_symlink() {
        let target = io::read_to_string(entry.take(PATH_BYTES as u64 + 1))?;
        tree.add_symlink(path, Path::new(&target))
    } else {
        let (len, mode) = (entry.size(), entry.unix_mode().unwrap_or(0));
        tree.add_file(path, (entry, len), mode, None)
    }
}

fn read_tar(mut archive: impl Read, tree: &mut Tree) -> Result<()> {
    let mut start = Vec::new();
    archive.by_ref().take(512).read_to_end(&mut start).context(DAMAGED)?;
    if !start.get(257..).is_some_and(|magic| magic.starts_with(b"ustar")) {
        bail!(UNKNOWN);
    }
    let ration = Cell::new(ARCHIVE_HEADER_BYTES);
    let mut tar = tar::Archive::new(Rationed { inner: start.chain(archive), left: &ration });
    for entry in tar.entries()? {
        let mut entry = entry.context(DAMAGED)?;
        let path = entry.path()?.into_owned();
        ration.set(u64::MAX);
        add_tarred(&path, &mut entry, tree).with_context(|| at(&path.to_string_lossy()))?;
        ration.set(ARCHIVE_HEADER_BYTES);
    }
    // A gzip's checksum comes after the padding.
    ration.set(ARCHIVE_HEADER_BYTES);
    io::copy(&mut tar.into_inner(), &mut io::sink()).context(DAMAGED)?;
    Ok(())
}

fn add_tarred(path: &Path, entry: &mut tar::Entry<impl Read>, tree: &mut Tree) -> Result<()> {
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    let header = entry.header();
    match header.entry_type() {
        EntryType::Directory => tree.add_folder(path),
        EntryType::Symlink => tree.add_symlink(path, &target),
        EntryType::Link => tree.add_hard_link(path, &target),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let seconds = header.mtime().ok().map(Duration::from_secs);
            let modified = seconds.and_then(|since| UNIX_EPOCH.checked_add(since));
            let (len, mode) = (entry.size(), header.mode().unwrap_or(0));
            tree.add_file(path, (entry, len), mode, modified)
        }
        // `git archive` writes its commit there.
        EntryType::XGlobalHeader => Ok(()),
        _ => bail!("it is not a file, a folder or a link: leave it out of the archive"),
    }
}

fn at(path: &str) -> String {
    format!("at `{:.200}`", path.escape_debug().to_string())
}

/// Bounds what `tar` reads between two entries, since it holds an entry's headers in memory.
struct Rationed<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(len as u64);
        self.left.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(len)
    }
}
