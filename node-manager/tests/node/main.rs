//! The real `node-manager`, with real containers, against an RM that each test plays itself.

mod cache;
mod containers;
mod logs;
mod membership;
mod ranges;
mod restart;
mod rig;
