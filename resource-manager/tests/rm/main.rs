//! The resource manager's tests: of its core, with no socket or clock, and of its server.

mod cluster;
mod samples;
mod server;
