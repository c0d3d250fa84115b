//! What becomes of a record that can't be read.

use std::fmt::Display;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::Files;
use super::pinned::Pinned;
use crate::Accumulator;
use crate::limits::LOGGED_BAD_RECORDS;

/// Fails on a bad record, or skips and counts it. Each split of a file has a clone of its own.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct BadRecords {
    counter: Option<Accumulator<u64>>,
    logged: usize,
}

impl BadRecords {
    pub(super) fn of(files: &Files) -> Self {
        Self { counter: files.bad_records.clone(), logged: 0 }
    }

    pub(super) fn are_skipped(&self) -> bool {
        self.counter.is_some()
    }

    /// Returns only if the record is to be skipped. `describe` says where it is and what is wrong.
    #[cold]
    pub(super) fn met<D: Display>(&mut self, file: &Pinned, describe: impl FnOnce() -> D) {
        let Some(counter) = &self.counter else {
            let cure = "To skip and count such records, use `Files::skip_bad_records`";
            refuse(file, format_args!("{}. {cure}", describe()))
        };
        counter.add(1);
        if self.logged < LOGGED_BAD_RECORDS {
            self.logged += 1;
            // With stderr closed, the count still tells.
            let _ = writeln!(std::io::stderr(), "skipped a record of {file}: {}", describe());
        }
    }
}

/// Fails for what the file holds, which no other attempt would find different.
pub(super) fn refuse(file: &Pinned, cause: impl Display) -> ! {
    bobbin_engine::give_up(format_args!("cannot read {file}: {cause}"))
}
