//! The task schedulers, and executors that come and go with the work.

use bobbin_tests::{Cluster, Mode, eventually};

#[test]
fn a_short_job_waits_for_a_long_one_under_the_fifo_orders_only() {
    let cluster = Cluster::start(2);
    let overtaking = ["fair", "locality-fair", "shortest-first"];
    for scheduler in ["fifo", "locality"].iter().chain(&overtaking) {
        let example = cluster.example(["short-beside-long", "300", "4", "20"]);
        let outcome = example.flag(format!("--scheduler={scheduler}")).run();
        let done: u32 = outcome.success().trim().rsplit(' ').next().unwrap().parse().unwrap();
        // The long job's last task may still run beside the short job.
        assert_eq!(done < 299, overtaking.contains(scheduler), "{scheduler}: {done}");
    }
}

#[test]
fn queries_of_one_table_leave_its_node_under_fifo_and_wait_for_it_under_locality() {
    let cluster = Cluster::start(2);
    let run = |scheduler: &str| {
        let example = cluster.example(["queries", "1", "100000", "4", "10"]);
        let outcome = example.flag("--locality-wait=1m").flag(scheduler).run();
        (outcome.success().to_owned(), cluster.status(&outcome.app()).counter("cache_hits_remote"))
    };
    let (fifo, locality) = (run("--scheduler=fifo"), run("--scheduler=locality"));
    assert!(fifo.1 > 0);
    assert_eq!(locality, (fifo.0, 0));
}

#[test]
fn a_small_job_takes_one_executor() {
    let cluster = Cluster::start(3);
    let gate = cluster.gate();
    gate.open();
    let outcome = cluster.scenario(["placed", gate.arg(), "nowhere"]).run();
    outcome.success();
    assert_eq!(cluster.status(&outcome.app()).containers.len(), 1);
}

#[test]
fn executors_are_asked_for_on_the_nodes_that_tasks_prefer() {
    let mut cluster = Cluster::start(3);
    // Left to itself, the RM would choose the nodes with the most room.
    cluster.add_node(&["--cores=1", "--memory=1g"]);
    let gate = cluster.gate();
    let job = cluster.scenario(["placed", gate.arg(), "node-4", "node-4"]).spawn();
    gate.wait_for(2);
    gate.open();
    let outcome = job.finish();
    assert!(outcome.success().ends_with(" node-4\n"), "{outcome:?}");
}

#[test]
fn in_client_mode_too_a_missing_label_is_explained_and_waited_for() {
    let mut cluster = Cluster::start(1);
    let job = cluster.example(["pi", "1"]).mode(Mode::Client).flag("--require=disk=ssd").spawn();
    job.wait_for_stderr("disk=ssd");
    cluster.add_node(&["--cores=1", "--memory=2g", "--label=disk=ssd"]);
    assert_eq!(job.finish().success(), "pi 3.144000\n");
}

#[test]
fn idle_executors_are_given_back_unless_they_cache_and_no_shuffle_output_is_lost() {
    let cluster = Cluster::start(2);
    for (cache, kept) in [("false", 0), ("true", 1)] {
        let (gate, rest) = (cluster.gate(), cluster.gate());
        let job = cluster.scenario(["elastic", cache, gate.arg(), rest.arg()]);
        let job = job.flag("--executor-idle=10ms").spawn();
        gate.wait_for(2);
        gate.open();
        job.wait_for_stdout("sum 4950");
        eventually(|| {
            let status = cluster.status(&job.app());
            let live = status.containers.iter().filter(|at| at.pid.is_some()).count();
            if live == kept { Ok(()) } else { Err(format!("{live} executors run")) }
        });
        rest.open();
        let outcome = job.finish();
        let expected = format!("sum 4950\nsum 4950 in 1 stage\nsame executor {cache}\n");
        assert_eq!(outcome.success(), expected);
        assert_eq!(cluster.status(&outcome.app()).counter("executors_lost"), 0);
        assert!(!outcome.stderr.contains("warning"), "{outcome:?}");
    }
}
