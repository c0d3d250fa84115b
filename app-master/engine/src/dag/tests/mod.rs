//! The DAG scheduler against scripted executors.

mod failures;
mod interleavings;
mod jobs;
mod recovery;
mod rig;
