//! Jobs under their nodes' limits, and across a restart of a node manager.

use bobbin_tests::{Cluster, Mode};

use crate::run::{AT_GATE, run, start};

const NODE: [&str; 2] = ["--cores=1", "--memory=2g"];

fn cluster_with(flag: &str) -> Cluster {
    let mut cluster = Cluster::start(0);
    cluster.add_node(&[&NODE[..], &[flag]].concat());
    cluster
}

fn a_greedy_task_fails_its_job(cluster: &Cluster) {
    let outcome = cluster.scenario(["hog"]).flag("--executor-memory=128m").run();
    let told = ["partition 0", "of memory at its peak", "its limit is 128m", "--executor-memory"];
    outcome.failed_saying(&told);
    cluster.assert_clean();
}

#[test]
fn a_task_that_always_passes_a_polled_limit_fails_its_job_with_the_peak_and_the_limit() {
    a_greedy_task_fails_its_job(&cluster_with("--limits=polling"));
}

#[test]
#[ignore = "needs root and cgroups v1"]
fn a_task_that_always_passes_a_cgroups_limit_fails_its_job_with_the_peak_and_the_limit() {
    a_greedy_task_fails_its_job(&cluster_with("--limits=cgroups"));
}

#[test]
#[ignore = "needs root and cgroups v1"]
fn an_executor_in_a_cgroup_may_write_files_of_several_times_its_memory() {
    let cluster = cluster_with("--limits=cgroups");
    let example = cluster.example(["group-by-test", "8", "1250", "100000", "16"]);
    let outcome = example.flag("--executor-memory=256m").run();
    outcome.success();
    let status = cluster.status(&outcome.app());
    assert!(status.counter("shuffle_bytes_written") > 3 * (256 << 20), "{status:#?}");
    assert_eq!(status.counter("executors_lost"), 0);
}

#[test]
fn a_job_loses_nothing_when_a_node_manager_is_killed_and_started_again() {
    let mut cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["hold", gate.arg()]).mode(Mode::Cluster).spawn();
    gate.wait_for(2);
    for node in 0..2 {
        cluster.restart_node(node, &NODE);
    }
    gate.open();

    let outcome = job.finish();
    assert_eq!(outcome.success(), "before\nsum 4950\n");
    assert_eq!(cluster.status(&outcome.app()).counter("executors_lost"), 0);
    cluster.assert_clean();
}

#[test]
fn a_gpu_stays_its_containers_when_the_node_manager_is_killed_and_started_again() {
    let (mut cluster, flags) = (cluster_with("--resource=gpu=2"), "--cores=0.1 --resource=gpu=1");
    let (gate, show) = (cluster.gate(), "echo $CUDA_VISIBLE_DEVICES");
    let first = start(&cluster, flags, &format!("{AT_GATE}; {show}"), gate.arg());
    gate.wait_for(1);
    cluster.restart_node(0, &[&NODE[..], &["--resource=gpu=2"]].concat());
    assert_eq!(run(&cluster, flags, show).success(), "1\n");
    gate.open();
    assert_eq!(first.finish().success(), "0\n");
}
