//! The real `node-manager`, with real containers, against an RM that each test plays itself.

mod accounts;
mod archives;
mod cache;
mod cgroups;
mod containers;
mod descendants;
mod gpus;
mod health;
mod limits;
mod logs;
mod membership;
mod metrics;
mod ranges;
mod restart;
mod rig;
mod shims;
