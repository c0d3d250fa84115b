//! Tests on real processes, one module a topic. `bobbin_tests` is their harness.

mod archive;
mod attempts;
mod browser;
mod chaos;
mod cleanup;
mod cluster;
mod commands;
mod dask;
mod examples;
mod failures;
mod gangs;
mod http;
mod limits;
mod local_cluster;
mod memory;
mod mistakes;
mod monitoring;
mod network;
mod newcomer;
mod nodes;
mod packages;
mod progress;
mod rdds;
mod recovery;
mod renewal;
mod rest;
mod rm_disk;
mod run;
mod run_in_queues;
mod s3;
mod schedulers;
mod sharing;
#[cfg(feature = "etcd")]
mod standby;
mod submitting;
mod trust;
