//! Files: reading them as RDDs, and saving RDDs as them.

mod bad_records;
mod claim;
mod commit;
mod csv;
#[cfg(any(test, fuzzing))]
mod decoders;
mod decoding;
mod disk;
mod fields;
mod files;
mod folder;
mod json;
mod lines;
mod listing;
mod numbered;
mod object;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod pinned;
mod place;
mod record_save;
mod replace;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
mod s3;
mod save;
mod text;

pub(crate) use decoding::Decoding;
pub use files::Files;
pub use folder::Folder;
pub(crate) use lines::Lines;
