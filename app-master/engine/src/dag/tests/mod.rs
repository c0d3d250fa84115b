//! The DAG scheduler against scripted executors.

mod exclusion;
mod failures;
mod interleavings;
mod jobs;
mod placement;
mod recovery;
mod revision;
mod rig;
mod stragglers;
