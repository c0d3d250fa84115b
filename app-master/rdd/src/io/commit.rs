//! Makes a save appear whole or not at all.
//!
//! Each attempt writes files that no reader sees yet. The scheduler accepts one attempt for each
//! partition, and the driver alone puts those in place. So a task that is repeated, late or
//! presumed dead can't touch the output.

use std::path::{Path, PathBuf};

use bobbin_engine::{Error, Site};

use super::claim::Claim;
use super::disk::{DiskSave, check_shared};
use super::parts::{Outlet, Written};
use super::place::Place;
use super::replace::overtaken;
use super::{Folder, s3};
use crate::Context;

/// A save under way in one kind of storage. Dropping it removes all that is not in place.
pub(super) trait Pending {
    /// Where tasks write.
    fn outlet(&self) -> Outlet;

    /// Puts these files in place, and gives the folder's whole path.
    fn publish(&mut self, written: &[Written]) -> std::io::Result<Published>;
}

pub(super) struct Published {
    pub(super) path: PathBuf,
    /// The mark of another save that has not finished, so that there is no `_SUCCESS`.
    pub(super) unfinished: Option<String>,
}

pub(super) struct Staging<'a> {
    context: &'a Context,
    site: Site,
    shown: String,
    pending: Box<dyn Pending>,
}

impl<'a> Staging<'a> {
    /// Begins a save of so many partitions.
    pub(super) fn begin(
        context: &'a Context,
        site: Site,
        folder: &Folder,
        partitions: usize,
    ) -> Result<Self, Error> {
        let base = context.driver().submit_dir();
        let claim = Claim::new(folder, context.driver().attempt());
        let mut shown = folder.path.display().to_string();
        let pending = Place::of(&folder.path).and_then(|place| match place {
            Place::Disk(path) => {
                shown = base.join(path).display().to_string();
                DiskSave::begin(base, path, claim)
            }
            Place::S3(url) => s3::begin_save(url, claim),
        });
        let pending = pending
            .map_err(|cause| Error::new(format_args!("{site}: cannot save to {shown}: {cause}")))?;
        let staging = Self { context, site, shown, pending };
        if let Outlet::Disk(attempts) = staging.outlet() {
            context.driver().wait_for_executors(partitions)?;
            check_shared(context, site, attempts).map_err(|failure| staging.explain(failure))?;
        }
        Ok(staging)
    }

    pub(super) fn outlet(&self) -> Outlet {
        self.pending.outlet()
    }

    /// Why its tasks failed: they can't know that another save has taken their folder away.
    pub(super) fn explain(&self, failure: Error) -> Error {
        let (site, shown) = (self.site, &self.shown);
        match self.outlet() {
            Outlet::Disk(attempts) if matches!(Path::new(&attempts).try_exists(), Ok(false)) => {
                Error::new(format_args!("{site}: cannot save to {shown}: {}", overtaken()))
            }
            _ => failure,
        }
    }

    /// Gives the folder's whole path.
    pub(super) fn commit(mut self, written: Vec<Written>) -> Result<PathBuf, Error> {
        let (site, shown) = (self.site, &self.shown);
        let Published { path, unfinished } = (self.pending.publish(&written))
            .map_err(|cause| Error::new(format_args!("{site}: cannot finish {shown}: {cause}")))?;
        if let Some(other) = unfinished {
            self.context.driver().warn(&format!(
                "{site}: {shown} is saved, but gets no _SUCCESS while another save has not \
                 finished there and removed its {other}"
            ));
        }
        Ok(path)
    }
}
