//! Typed clients of the RM and the NMs. None of them retries: a caller knows how long to go on.

mod node;
mod rm;

pub use node::{LogReader, NodeClient, RangeReader};
pub use rm::{MasterSession, RmClient, Watch};
