//! The two scheduling decisions of a Bobbin cluster, as traits, and the plugins that are built in.
//!
//! A plugin sees a read-only view and returns decisions, which its host validates. It has no
//! sockets, no clock and no other crate's state.

pub mod queue;
pub mod task;
