//! Bobbin's resource manager (RM): it stores applications, and places their containers on nodes.
//!
//! Its core decides, with no socket, disk or clock of its own, and [`Server`] does what that says.
//! An operator's own [`QueuePolicy`] needs only a `main` of its own:
//!
//! ```no_run
//! use bobbin_resource_manager::queue::{QueuePolicy, QueueView};
//!
//! struct SmallestFirst;
//!
//! impl QueuePolicy for SmallestFirst {
//!     fn name(&self) -> &str {
//!         "smallest-first"
//!     }
//!
//!     fn pick(&mut self, view: &QueueView<'_>) -> usize {
//!         view.least_by(|candidate| candidate.usage.memory_bytes)
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     bobbin_resource_manager::main(vec![Box::new(SmallestFirst)])
//! }
//! ```
//!
//! [`QueuePolicy`]: queue::QueuePolicy

mod admin;
mod archive;
mod backup;
mod blobs;
mod cli;
// This and `limits` are public only for the tests, the simulator and the benchmarks. Any release
// may change them.
#[doc(hidden)]
pub mod cluster;
mod config;
#[cfg(any(test, fuzzing))]
mod decoders;
mod folder;
mod heap;
mod job_history;
#[doc(hidden)]
pub mod limits;
mod metrics;
mod roster;
mod server;
mod store;
mod users;

pub use bobbin_scheduler_plugins::queue;
pub use cli::main;
pub use config::Config;
pub use server::{Server, ServerOptions};

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: bobbin_decoders::Watched = bobbin_decoders::Watched;
