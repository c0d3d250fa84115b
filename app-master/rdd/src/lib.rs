//! Resilient distributed datasets: the library that Bobbin jobs link.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     bobbin::run(|ctx| {
//!         let shortest = 3;
//!         let counts = ctx
//!             .text_file("logs/*.gz")?
//!             .flat_map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())
//!             .with(shortest)
//!             .filter(|shortest, word| word.len() >= *shortest)
//!             .map(|word| (word, 1u64))
//!             .reduce_by_key(|a, b| a + b);
//!         println!("{}", counts.count()?);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Started directly, that runs on this machine's threads. `app-master --deploy-mode cluster` runs
//! the same binary on a cluster. [`Context`] makes RDDs, and [`Rdd`] has the operators, under
//! Spark's names.

mod accumulator;
mod actions;
mod broadcast;
mod byte_string;
mod cache;
mod codec;
mod context;
mod data;
mod hash;
mod io;
mod job;
mod limits;
mod ops;
mod partitioner;
mod rdd;
mod records;
mod shuffle;
mod source;
mod spill;
mod step;
mod stream;
mod table;
mod task;
mod values;

pub use accumulator::Accumulator;
pub use actions::{LocalIter, Stats};
pub use bobbin_engine::{Counting, Error, JobReport, Storage};
pub use bobbin_scheduler_plugins::task as scheduler;
pub use broadcast::Broadcast;
pub use byte_string::Bytes;
pub use context::Context;
pub use data::{Closure, Data, Key};
pub use io::{Files, Folder};
pub use job::{Job, run};
pub use ops::{Emitter, Order, With};
pub use partitioner::{PartitionRule, Partitioner, Partitioning};
pub use rdd::Rdd;
pub use records::Records;
pub use source::Source;
pub use task::{Task, task};
pub use values::{Date, Decimal, ParseError, Timestamp};

/// What a job's own code returns. `?` works in it on any error, an action's [`Error`] too.
pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/programming-guide.md")]
struct ProgrammingGuide;

#[cfg(all(doctest, feature = "parquet"))]
#[doc = include_str!("../../../docs/data.md")]
struct DataPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/schedulers.md")]
struct SchedulersPage;

#[cfg(all(feature = "mimalloc", not(test)))]
#[global_allocator]
static ALLOCATOR: Counting<mimalloc::MiMalloc> = Counting::new(mimalloc::MiMalloc);

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: bobbin_decoders::Watched = bobbin_decoders::Watched;
