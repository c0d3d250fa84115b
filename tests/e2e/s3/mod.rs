//! Sources and saves on a real S3 server. Starting one takes seconds, so each test has many steps.

mod access;
mod formats;
mod proxy;
mod saves;
mod server;
mod sources;

use bobbin_tests::{Cluster, Sandbox};
use server::Server;

#[test]
#[ignore = "needs SeaweedFS's weed, curl and openssl"]
fn a_job_on_its_own_reads_and_saves_objects() {
    let sandbox = Sandbox::default();
    let server = Server::start(&sandbox);
    sources::are_listed_as_on_a_disk(&server);
    saves::keep_a_folders_rules(&server);
    saves::replace_only_the_partitions_written(&server);
    saves::cut_off_in_the_commit_are_refused_until_run_again(&server);
    saves::at_the_same_time_never_mix(&server, &sandbox);
    saves::and_reads_outlast_a_flaky_network(&server, &sandbox);
    access::mistakes_name_their_cure(&server);
    access::an_instances_role_is_used_only_when_asked_for(&server);
}

#[test]
#[ignore = "needs SeaweedFS's weed, curl and openssl"]
fn a_cluster_reads_and_saves_objects() {
    let cluster = Cluster::start(2);
    let server = Server::start(&cluster);
    sources::may_be_more_than_a_page(&server, &cluster);
    saves::outlast_a_killed_executor(&server, &cluster);
    access::credentials_reach_tasks_and_show_nowhere(&server, &cluster);
}

#[test]
#[ignore = "needs SeaweedFS's weed, curl, openssl, and tests/requirements.txt on the PATH"]
fn tables_in_a_bucket_are_what_duckdb_finds_on_a_disk() {
    let cluster = Cluster::start(2);
    let server = Server::start(&cluster);
    formats::tpch_gives_duckdbs_answers(&server, &cluster);
    formats::every_type_is_read_and_saved(&server, &cluster);
}
