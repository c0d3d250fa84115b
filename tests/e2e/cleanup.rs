//! No process or temporary file outlives an application, however it ends.

use bobbin_tests::{Cluster, Mode, files_under};

#[test]
fn a_success_leaves_nothing() {
    let cluster = Cluster::start(2);
    for mode in Mode::ALL {
        cluster.example(["group-by-test", "4", "100", "100", "4"]).mode(mode).run().success();
        cluster.assert_clean();
    }
}

#[test]
fn a_failure_leaves_nothing() {
    let cluster = Cluster::start(2);
    cluster.write("input", "poison\n");
    for mode in Mode::ALL {
        cluster.scenario(["panic", "input", "99"]).mode(mode).run().exited_with(1);
        cluster.assert_clean();
    }
}

#[test]
fn a_kill_in_the_middle_of_a_shuffle_leaves_nothing() {
    let cluster = Cluster::start(2);
    for mode in Mode::SUBMITTED {
        let gate = cluster.gate();
        let job = cluster.scenario(["hold", gate.arg()]).mode(mode).spawn();
        gate.wait_for(2);
        let app = job.app();
        for node in &cluster.nodes {
            assert!(!files_under(&node.dir.join("apps").join(&app)).is_empty(), "{}", node.name);
        }

        cluster.app_master(&["kill", &app]).success();
        job.finish().exited_with(137).failed_saying(&[&app, "was killed", "app-master kill"]);
        cluster.assert_clean();
    }
}
