//! What happens in a job's master, as one stream of [`Event`]s, and the [`Tally`] kept of it.

mod event;
mod tally;

pub use event::{Event, TaskMetrics, TaskOutcome};
pub use tally::{StageProgress, Tally};
