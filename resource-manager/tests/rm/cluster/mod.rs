//! Scenarios against the core. Each action gives all that was stored and sent, a line for each.

mod admission;
mod attempts;
mod bench;
mod clients;
mod constraints;
mod crowds;
mod drain;
mod ending;
mod ids;
mod interleavings;
mod job;
mod large;
mod limits;
mod metrics;
mod nodes;
mod placement;
mod preemption;
mod queues;
mod refusals;
mod restart;
mod rig;
mod shares;
mod sim;
mod sizes;
mod transcript;
mod waiting;
