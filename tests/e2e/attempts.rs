//! Masters that are lost, daemons that pause, and nodes that are drained.

use bobbin_tests::{Cluster, Container, Process, assert_mentions, eventually};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};

/// Waits until a master other than `last` runs.
fn next_master(cluster: &Cluster, job: &Process, last: Option<&Container>) -> Container {
    eventually(|| {
        let status = cluster.status(&job.app());
        let is_new = |it: &Container| it.pid.is_some() && last.is_none_or(|last| last.id != it.id);
        status.master.clone().filter(is_new).ok_or(format!("{status:?}"))
    })
}

fn pid(container: &Container) -> Pid {
    Pid::from_raw(container.pid.unwrap()).unwrap()
}

fn states(cluster: &Cluster) -> Vec<String> {
    let nodes = cluster.run("resource-manager", &["nodes", "--json"]);
    let nodes: Vec<serde_json::Value> = serde_json::from_str(nodes.success()).unwrap();
    nodes.iter().map(|node| node["state"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_killed_driver_starts_again_on_another_node_and_its_submitter_follows() {
    let cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["hold", gate.arg()]).spawn();
    gate.wait_for(2);
    let first = next_master(&cluster, &job, None);
    kill_process(pid(&first), Signal::KILL).unwrap();
    assert_ne!(next_master(&cluster, &job, Some(&first)).node, first.node);

    let said = job.wait_for_stderr("attempt 2 starts again");
    assert_mentions(&said, &[&first.node, "signal 9"]);
    gate.open();
    assert_eq!(job.finish().success(), "before\nbefore\nsum 4950\n");
    cluster.assert_clean();
}

#[test]
fn one_node_gives_a_driver_all_of_its_attempts_and_no_more() {
    let cluster = Cluster::start(1);
    let gate = cluster.gate();
    let job = cluster.scenario(["hold", gate.arg()]).spawn();
    let mut last = None;
    for _ in 0..3 {
        let master = next_master(&cluster, &job, last.as_ref());
        kill_process(pid(last.insert(master)), Signal::KILL).unwrap();
    }
    job.finish().exited_with(128 + 9).failed_saying(&["all 3 attempts", "signal 9"]);
    cluster.assert_clean();
}

#[test]
fn a_driver_whose_node_freezes_is_fenced_and_replaced_without_using_an_attempt() {
    let cluster = Cluster::configured("node_timeout = '2s'", 2);
    let gate = cluster.gate();
    let job = cluster.scenario(["hold", gate.arg()]).flag("--max-attempts=1").spawn();
    gate.wait_for(2);
    job.wait_for_stdout("before");
    let first = next_master(&cluster, &job, None);
    let node = &cluster.nodes.iter().find(|node| node.name == first.node).unwrap().process;
    node.signal(Signal::STOP);
    assert_ne!(next_master(&cluster, &job, Some(&first)).node, first.node);
    // No node manager has told it to go.
    eventually(|| test_kill_process(pid(&first)).err().ok_or("the old driver runs".to_owned()));

    gate.open();
    let outcome = job.finish();
    node.signal(Signal::CONT);
    assert_eq!(outcome.success(), "before\nbefore\nsum 4950\n");
    assert_mentions(&outcome.stderr, &["was lost with its node; attempt 2 starts again"]);
}

#[test]
fn a_frozen_node_delays_no_launch_on_another() {
    let cluster = Cluster::configured("node_timeout = '1h'", 2);
    cluster.nodes[1].process.signal(Signal::STOP);
    let run = ["run", "--cores=0.1", "--memory=32m"];
    let stuck = ["--detach", "--containers=8", "--require=node=node-2", "--", "true"];
    let stuck = cluster.app_master(&[&run[..], &stuck].concat()).success().trim().to_owned();
    eventually(|| {
        let status = cluster.status(&stuck);
        (status.containers.len() == 8).then_some(()).ok_or(format!("{status:?}"))
    });
    let other = [&run[..], &["--require=node=node-1", "--", "echo", "ran"]].concat();
    assert_mentions(cluster.app_master(&other).success(), &["ran"]);
    cluster.nodes[1].process.signal(Signal::CONT);
    cluster.app_master(&["wait", &stuck]).success();
}

#[test]
fn a_drain_outlasts_a_restart_and_ends_with_the_job_that_has_files_there() {
    let mut cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["hold", gate.arg()]).spawn();
    gate.wait_for(2);
    let drain = cluster.spawn("resource-manager", &["drain", "node-2"]);
    drain.wait_for_stderr("node-2 is draining: waiting for its containers");
    cluster.restart_rm();
    assert_eq!(states(&cluster)[1], "draining");
    eventually(|| {
        let status = cluster.status(&job.app());
        status.counters.get("stages").map(|_| ()).ok_or(format!("no report yet: {status:?}"))
    });
    assert_eq!(states(&cluster), ["running", "draining"]);

    gate.open();
    let outcome = job.finish();
    assert_eq!(outcome.success(), "before\nsum 4950\n");
    assert_eq!(cluster.status(&outcome.app()).counter("stages"), 2);
    assert_eq!(drain.finish().success(), "node-2 is drained\n");
    assert_eq!(states(&cluster), ["running", "drained"]);

    let there = cluster.example(["pi", "1"]).flag("--require=node=node-2").spawn();
    there.wait_for_stderr("node node-2 is being drained");
    cluster.run("resource-manager", &["undrain", "node-2"]).success();
    there.finish().success();
    cluster.run("resource-manager", &["drain", "node-3"]).failed_saying(&["node-3", "never"]);
}

#[test]
fn a_job_goes_on_elsewhere_when_a_drain_runs_out_of_time() {
    for holds_master in [false, true] {
        let cluster = Cluster::start(2);
        let gate = cluster.gate();
        let job = cluster.scenario(["hold", gate.arg()]).flag("--max-attempts=1").spawn();
        gate.wait_for(2);
        let master = next_master(&cluster, &job, None);
        let node = cluster.nodes.iter().find(|it| (it.name == master.node) == holds_master);
        cluster.run("resource-manager", &["drain", &node.unwrap().name, "--timeout=0s"]).success();
        gate.open();
        let printed = "before\n".repeat(1 + usize::from(holds_master)) + "sum 4950\n";
        assert_eq!(job.finish().success(), printed);
        cluster.assert_clean();
    }
}
