//! What the formats with named fields share: a record type's fields, and values as plain text.

mod cell;
mod each;
mod flatten;
mod flaw;
mod folders;
#[cfg_attr(not(feature = "parquet"), allow(dead_code, reason = "CSV needs only `made_up`"))]
pub(super) mod probe;
mod shape;
mod spelling;

pub(super) use cell::{Cell, Null};
pub(super) use each::{EachField, Without, each_field};
pub(super) use flatten::refuse_flatten;
pub(super) use flaw::{Flaw, shown};
pub(super) use folders::{FolderFields, folder_of};
pub(super) use shape::{Field, Shape, alike};
pub(super) use spelling::spell;
