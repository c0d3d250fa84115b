//! Tests on real processes, one module a topic. `bobbin_tests` is their harness.

mod cleanup;
mod cluster;
mod commands;
mod examples;
mod failures;
mod local_cluster;
mod memory;
mod mistakes;
mod newcomer;
mod progress;
mod rdds;
mod schedulers;
mod submitting;
mod trust;
