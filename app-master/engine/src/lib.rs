//! Bobbin's engine: the DAG scheduler, the driver, the executor, shuffle files and the cache.
//!
//! It knows nothing of record types: it sees partitions, dependencies, opaque operators and bytes.
//! Jobs use it through the `bobbin` crate, and only what that crate exports is a stable API.

mod blocks;
mod code;
mod dag;
#[cfg(any(test, fuzzing))]
mod decoders;
mod driver;
mod error;
mod executor;
mod helm;
mod ids;
mod limits;
mod lineage;
mod link;
mod memory;
mod role;
pub mod settings;
mod sync;
mod wire;

pub use blocks::{Block, BlockFile, Blocks, Run, ShuffleWriter, SpillFile};
pub use bobbin_protocol::{ContainerContext, Memory};
pub use code::{Loaded, Operator, detach};
pub use dag::{JobOutput, JobReport, JobRequest};
pub use driver::Driver;
pub use error::Error;
pub use executor::{Cached, Found, Scope, Sink, Task, Update, fail, give_up};
pub use ids::RddId;
pub use limits::{PARTITIONS, VALUE_BYTES};
pub use lineage::{Grain, Link, Recipe, Site, Split, Storage};
pub use memory::{Counting, Gauge, prefetch};
pub use role::{Role, take_role};
pub use wire::{Extent, Output};
