//! Tests on real processes, one module a topic. `bobbin_tests` is their harness.

mod cleanup;
mod cluster;
mod commands;
mod examples;
mod failures;
mod local_cluster;
mod mistakes;
mod progress;
mod submitting;
mod trust;
