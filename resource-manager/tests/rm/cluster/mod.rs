//! Scenarios against the core. Each action gives all that was stored and sent, a line for each.

mod bench;
mod clients;
mod ending;
mod interleavings;
mod nodes;
mod placement;
mod refusals;
mod restart;
mod rig;
mod transcript;
