//! Objects in S3. The rest of the crate knows these four functions, which `no_s3` also has.

mod bucket;
mod download;
mod failure;
mod listing;
mod save;
mod settings;
mod upload;

pub(super) use download::read;
pub(super) use listing::find;
pub(super) use save::begin_save;
pub(super) use upload::upload;
