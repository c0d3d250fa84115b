//! The DAG scheduler against scripted executors.

mod failures;
mod interleavings;
mod jobs;
mod placement;
mod recovery;
mod rig;
