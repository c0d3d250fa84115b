//! The files that a submission ships: an executable, `--file`s and archives.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bobbin_engine::settings::JOB_SECTION;
use bobbin_protocol::BlobHash;
use bobbin_protocol::messages::{Command, ShippedFile};
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Architecture, Endianness, Object, ReadCache, ReadRef};

use crate::hashes;

/// A file on this machine, and what the cluster will know it as.
#[derive(Clone)]
pub(crate) struct Upload {
    /// Absolute, so that it is never looked for on the `PATH`.
    pub(crate) path: PathBuf,
    pub(crate) file: ShippedFile,
}

impl Upload {
    /// Hashes the regular file at `path`.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        Self::hashed_by(path, BlobHash::of_file)
    }

    /// The same for a master's executable, whose hash may be remembered. That of other files is not:
    /// one that is written through a mapping, as a database is, can change and keep its times.
    pub(crate) fn of_program(path: &Path) -> Result<Self> {
        Self::hashed_by(path, hashes::of_program)
    }

    fn hashed_by(path: &Path, hash: fn(&Path) -> io::Result<(BlobHash, u64)>) -> Result<Self> {
        let read = || -> Result<Self> {
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            let name = path.file_name().and_then(|name| name.to_str());
            let name = name.context("its name is not UTF-8")?.to_owned();
            let (hash, len) = hash(path)?;
            Ok(Self {
                path: std::path::absolute(path)?,
                file: ShippedFile { name, hash, len, unpack: false },
            })
        };
        read().with_context(|| format!("cannot ship {}", path.display()))
    }

    pub(crate) fn all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        paths.iter().map(|path| Self::of(path)).collect()
    }

    /// Hashes the archive `PATH` or `PATH#FOLDER`, where a relative path starts from `base`.
    pub(crate) fn archive(base: &Path, text: &str) -> Result<Self> {
        let named = text.rsplit_once('#').filter(|_| !base.join(text).exists());
        let mut upload = Self::of(&base.join(named.map_or(text, |(path, _)| path)))?;
        let name = &upload.file.name;
        let stem =
            [".tar.gz", ".tgz", ".tar", ".zip"].iter().find_map(|end| name.strip_suffix(end));
        let folder = named.map(|(_, folder)| folder).or(stem).unwrap_or(name);
        ensure!(
            Path::new(folder).file_name().is_some_and(|plain| plain == folder),
            "the archive {text} needs a plain name for its folder, as in env.tar.gz#env"
        );
        (upload.file.name, upload.file.unpack) = (folder.to_owned(), true);
        Ok(upload)
    }
}

/// Checks that what a command ships can lie in one folder.
pub(crate) fn check_names(command: &Command) -> Result<()> {
    let mut names = BTreeSet::new();
    for ShippedFile { name, .. } in command.shipped() {
        ensure!(
            names.insert(name),
            "two shipped files are named {name}: they share one folder, so rename one"
        );
    }
    Ok(())
}

/// Checks that `path` is a Bobbin job, and one for this machine if its driver is to run here.
pub(crate) fn check_job(path: &Path, runs_here: bool) -> Result<()> {
    let shown = path.display();
    ensure!(
        path.is_file(),
        "there is no program at {shown}: give the path of a job's executable, such as \
         target/release/NAME, or one of the commands in `app-master --help`"
    );
    ensure!(
        is_job(&open(path)?),
        "{shown} is not a Bobbin job: a job is a Linux executable whose `main` calls \
         `bobbin::run`; for any other program use `app-master run -- {shown}`"
    );
    if runs_here {
        let (job, own) = (open(path)?, open(Path::new("/proc/self/exe"))?);
        if machine(&job) != machine(&own) {
            let here = std::env::consts::ARCH;
            let built = object::File::parse(&job).map(|elf| elf.architecture());
            bail!(
                "{shown} is built for {:?}, so its driver cannot run on this {here} \
                 machine: use --deploy-mode cluster, or build it with \
                 `cargo build --release --target {here}-unknown-linux-gnu`",
                built.unwrap_or(Architecture::Unknown)
            );
        }
    }
    Ok(())
}

fn open(path: &Path) -> Result<ReadCache<File>> {
    File::open(path).map(ReadCache::new).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads only the headers. [`object::File`] would read every symbol too, for milliseconds.
fn is_job(file: &ReadCache<File>) -> bool {
    fn has_section<Header: FileHeader>(file: &ReadCache<File>) -> Option<bool> {
        let header = Header::parse(file).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, file).ok()?;
        Some(sections.section_by_name(endian, JOB_SECTION.as_bytes()).is_some())
    }
    let wide = has_section::<FileHeader64<Endianness>>(file);
    wide.or_else(|| has_section::<FileHeader32<Endianness>>(file)) == Some(true)
}

/// The class and the byte order in an ELF header, and the machine.
fn machine(file: &ReadCache<File>) -> [Option<&[u8]>; 2] {
    [4, 18].map(|offset| file.read_bytes_at(offset, 2).ok())
}

/// An executable's header, and the headers of two sections: the empty one, and the one of names.
#[cfg(any(test, fuzzing))]
fn smallest_job() -> Vec<u8> {
    let mut elf = [&b"\x7fELF\x02\x01\x01"[..], &[0; 186], JOB_SECTION.as_bytes(), &[0]].concat();
    let header = [(16, 2), (18, 62), (20, 1), (40, 64), (52, 64), (58, 64), (60, 2), (62, 1)];
    let names = [(128, 1), (132, 3), (152, 192), (160, JOB_SECTION.len() as u8 + 2)];
    header.into_iter().chain(names).for_each(|(at, byte)| elf[at] = byte);
    elf
}

#[cfg(any(test, fuzzing))]
bobbin_decoders::decoder!(executable_headers, vec![smallest_job()], |bytes| {
    check_job(bobbin_decoders::on_disk(bytes, "").path(), false).is_ok()
});
