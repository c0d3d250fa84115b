//! The files that a submission ships: a job's executable, and its `--file`s.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bobbin_engine::settings::JOB_SECTION;
use bobbin_protocol::BlobHash;
use bobbin_protocol::messages::ShippedFile;
use object::{Architecture, Object, ReadCache};

/// A file on this machine, and what the cluster will know it as.
pub(crate) struct Upload {
    /// Absolute, so that it is never looked for on the `PATH`.
    pub(crate) path: PathBuf,
    pub(crate) file: ShippedFile,
}

impl Upload {
    /// Hashes the regular file at `path`.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            let name = path.file_name().and_then(|name| name.to_str());
            let name = name.context("its name is not UTF-8")?.to_owned();
            let (hash, len) = BlobHash::of_file(path)?;
            Ok(Self { path: std::path::absolute(path)?, file: ShippedFile { name, hash, len } })
        };
        read().with_context(|| format!("cannot ship {}", path.display()))
    }
}

/// Checks that `path` is a Bobbin job, and one for this machine if its driver is to run here.
pub(crate) fn check_job(path: &Path, runs_here: bool) -> Result<()> {
    let shown = path.display();
    ensure!(
        path.is_file(),
        "there is no program at {shown}: give the path of a job's executable, such as \
         target/release/NAME, or one of the commands in `app-master --help`"
    );
    let Some(Elf { architecture, is_job: true }) = Elf::read(path)? else {
        bail!(
            "{shown} is not a Bobbin job: a job is a Linux executable whose `main` calls \
             `bobbin::run`"
        );
    };
    if runs_here && let Some(own) = Elf::read(Path::new("/proc/self/exe"))? {
        let here = std::env::consts::ARCH;
        ensure!(
            architecture == own.architecture,
            "{shown} is built for {architecture:?}, so its driver cannot run on this {here} \
             machine: use --deploy-mode cluster, or build it with \
             `cargo build --release --target {here}-unknown-linux-gnu`"
        );
    }
    Ok(())
}

struct Elf {
    architecture: Architecture,
    is_job: bool,
}

impl Elf {
    /// Reads only the headers. Gives nothing for a file that is not ELF.
    fn read(path: &Path) -> Result<Option<Self>> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(object::File::parse(&ReadCache::new(file)).ok().map(|elf| Self {
            architecture: elf.architecture(),
            is_job: elf.section_by_name(JOB_SECTION).is_some(),
        }))
    }
}
