//! Actions that write an RDD to a folder.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use bobbin_engine::{Error, Grain, Site};

use super::commit::Staging;
use super::parts::{Layout, Part, Parts};
use super::{Files, Folder, object};
use crate::data::Code;
use crate::step::Args;
use crate::{Data, Rdd, Records};

/// Saves.
impl<T: Data> Rdd<T> {
    /// Saves each record as a line of UTF-8; see [`Folder`].
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("out");
    /// ctx.range(0..2, 1).save_as_text_file(&path)?;
    /// assert_eq!(std::fs::read_to_string(path.join("part-00000"))?, "0\n1\n");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn save_as_text_file(&self, folder: impl Into<Folder>) -> Result<(), Error>
    where
        T: Display,
    {
        let site = Site::of("save_as_text_file");
        let saved = self.save_whole(site, &folder.into(), |mut records, out| {
            while let Some(slice) = records.next_slice() {
                slice.iter().try_for_each(|record| writeln!(out, "{record}"))?;
            }
            Ok(())
        });
        saved.map(drop)
    }

    /// Saves the records for [`Context::object_file`](crate::Context::object_file) to read.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("out");
    /// ctx.range(0..2, 1).save_as_object_file(&path)?;
    /// assert!(path.join("_SUCCESS").exists());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn save_as_object_file(&self, folder: impl Into<Folder>) -> Result<(), Error> {
        self.save_whole(Site::of("save_as_object_file"), &folder.into(), object::write).map(drop)
    }

    /// Saves it now as object files, and gives an RDD that reads them: the same partitions and
    /// partitioner, with no lineage. Once this one is dropped, its shuffles are deleted. The folder
    /// is yours to remove.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// let mut numbers = ctx.range(0..4, 2);
    /// for _ in 0..3 {
    ///     let place = bobbin::Folder::new(folder.path().join("latest")).overwrite();
    ///     numbers = numbers.map(|n| n + 1).checkpoint(place)?;
    /// }
    /// assert_eq!(numbers.collect()?, [3, 4, 5, 6]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn checkpoint(&self, folder: impl Into<Folder>) -> Result<Self, Error> {
        let site = Site::of("checkpoint");
        let path = self.save_whole(site, &folder.into(), object::write)?;
        Ok(self.context().objects(site, &Files::new(path))?.keyed_as(self))
    }

    /// Saves each partition as one file.
    fn save_whole(
        &self,
        site: Site,
        folder: &Folder,
        write: impl Fn(Records<T>, &mut Part) -> io::Result<()> + Code,
    ) -> Result<PathBuf, Error> {
        self.save(site, folder, Layout::PLAIN, (), move |(), records, parts| {
            let mut part = parts.create("")?;
            write(records, &mut part)?;
            part.finish()
        })
    }

    /// Has `write` make each partition's files, and gives the folder's whole path. An option of
    /// `folder` that `layout` does not take is an error.
    pub(super) fn save<A: Data>(
        &self,
        site: Site,
        folder: &Folder,
        layout: Layout,
        args: A,
        write: impl Fn(&A, Records<T>, &Parts) -> io::Result<()> + Code,
    ) -> Result<PathBuf, Error> {
        layout.check(folder).map_err(|flaw| Error::new(format_args!("{site}: {flaw}")))?;
        let staging = Staging::begin(self.context(), site, folder, self.partitions)?;
        let args = Args::new(&(layout.plan(folder, staging.outlet()), args));
        let written = self.each(site, Grain::Partition, &args, move |(plan, args), records| {
            let parts = Parts::begin(plan);
            let outcome = write(args, records, &parts);
            parts.end(outcome)
        });
        let written = written.map_err(|failure| staging.explain(failure))?;
        staging.commit(written.concat())
    }
}
