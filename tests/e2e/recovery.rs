//! Jobs that give the right answer though a task, a node or the driver lets them down.

use bobbin_tests::{Cluster, Mode, Process, assert_mentions};
use rustix::process::{Pid, Signal, kill_process};

#[test]
fn a_copy_overtakes_a_straggler_and_its_save_and_its_count_are_there_once() {
    let cluster = Cluster::start(2);
    let mut by_default = cluster.scenario(["straggler"]).command();
    by_default.env_remove("BOBBIN_SPECULATE");
    let outcome = Process::spawn(by_default).finish();
    assert_eq!(outcome.success(), "seen 100\n");
    assert!(cluster.status(&outcome.app()).counter("tasks_copied") > 0);
    assert_eq!(cluster.shell("cat out/part-*"), cluster.shell("seq 0 99"));
}

#[test]
fn by_default_small_shuffles_need_no_node_to_serve_them() {
    let cluster = Cluster::start(2);
    let chain = cluster.example(["chain", "20"]).flag("--executors=2");
    let serve = || {
        let none = "\nbobbin_node_served_bytes_total 0\n";
        cluster.nodes.iter().any(|node| !node.get("/metrics").contains(none))
    };
    let mut by_default = chain.command();
    by_default.env_remove("BOBBIN_CARRIED_SHUFFLE");
    let carried = Process::spawn(by_default).finish();
    assert!(!serve());
    assert_eq!(carried.success(), chain.run().success());
    assert!(serve());
}

#[test]
fn a_node_that_fails_every_task_is_given_up() {
    let cluster = Cluster::start(2);
    let outcome = cluster.scenario(["bad-node", "node-1"]).run();
    assert_eq!(outcome.success().trim(), format!("{:?}", [4950; 10]));
    assert_mentions(&outcome.stderr, &["node node-1 is not used for 10 minutes"]);
    assert!(cluster.status(&outcome.app()).counter("task_failures") < 10);
}

#[test]
fn a_task_that_fails_on_its_jobs_only_node_gets_an_executor_on_another() {
    let cluster = Cluster::start(2);
    let outcome = cluster.scenario(["bad-first-node"]).run();
    assert_eq!(outcome.success(), "attempts [3]\n");
}

#[test]
fn each_record_is_there_once_though_a_lost_nodes_maps_come_out_in_another_order() {
    let mut cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["unsteady", gate.arg()]).mode(Mode::Client).spawn();
    gate.wait_for(2);
    cluster.nodes[0].process.terminate();
    gate.open();
    let outcome = job.finish();
    assert_eq!(outcome.success(), "each once true\n");
    assert_mentions(&outcome.stderr, &["gave other output when it ran again"]);
}

#[test]
fn a_new_attempt_replaces_its_applications_saves_and_another_application_does_not() {
    let cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["two-saves", gate.arg()]).spawn();
    gate.wait_for(2);
    let driver = cluster.status(&job.app()).master.unwrap().pid.unwrap();
    kill_process(Pid::from_raw(driver).unwrap(), Signal::KILL).unwrap();
    gate.open();
    assert_eq!(job.finish().success(), "a third is refused true\n");
    assert_eq!(
        cluster.shell("cat first/part-* second/part-*"),
        cluster.shell("seq 0 99; seq 0 99")
    );
    assert_eq!(cluster.shell("find . -name '.bobbin*'"), "");
    cluster.scenario(["two-saves", gate.arg()]).run().failed_saying(&["first", "it exists"]);
}
