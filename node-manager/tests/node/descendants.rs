//! No process outlives its container, and no cgroup either.

use std::time::Duration;

use bobbin_protocol::messages::Exit;
use rustix::process::{Signal, kill_process};

use crate::rig::*;

/// An orphan in a session of its own, which has dropped its environment and its outputs.
const DAEMON: &str = "(env -i setsid sleep 60 >/dev/null 2>&1 &)";

under_both!(
    no_descendant_outlives_a_container_that_exits_or_is_stopped,
    no_process_of_a_stopped_container_sees_another_die,
    a_stop_on_the_heels_of_a_launch_leaves_nothing,
    a_killed_shim_takes_its_whole_container_and_no_other,
    a_shim_that_is_killed_as_its_container_starts_leaves_nothing,
    an_adopted_container_goes_whole_whether_it_is_stopped_or_its_shim_is_killed,
    what_a_shim_left_while_no_node_manager_ran_is_killed_by_the_next,
);

fn assert_shim_was_killed(exit: Exit) {
    assert_says(exit, &["was stopped", "the shim was killed"]);
}

async fn no_descendant_outlives_a_container_that_exits_or_is_stopped(mut rig: Rig) {
    rig.hold(1, &format!("{BROOD}; {DAEMON}"), "").await;
    assert_eq!(rig.processes().len(), 6);
    rig.open_gate().await;
    assert_eq!(rig.exit(1).await, SUCCESS);
    rig.assert_nothing_is_left();

    let churn = "while :; do (setsid sleep 0.2 &); sleep 0.005; done &";
    rig.hold(2, &format!("{BROOD}; {churn}"), "").await;
    assert_eq!(rig.stop(2, "released").await, Exit::Stopped("released".into()));
    rig.assert_nothing_is_left();
}

async fn no_process_of_a_stopped_container_sees_another_die(mut rig: Rig) {
    rig.hold(1, "for _ in $(seq 30); do sleep 60 | { read -r _; echo half; } & done", "").await;
    assert_eq!(rig.stop(1, "released").await, Exit::Stopped("released".into()));
    assert_eq!(rig.stdout(1).await, "");
}

async fn a_stop_on_the_heels_of_a_launch_leaves_nothing(mut rig: Rig) {
    for number in 1..20 {
        rig.launch(number, rig.script(&format!("{BROOD}; gate"))).await;
        // Each stop meets its launch at a later step.
        tokio::time::sleep(Duration::from_millis(u64::from(number) - 1)).await;
        assert_eq!(rig.stop(number, "released").await, Exit::Stopped("released".into()));
        rig.assert_nothing_is_left();
    }
}

async fn a_killed_shim_takes_its_whole_container_and_no_other(mut rig: Rig) {
    rig.hold(1, &format!("{BROOD}; {DAEMON}"), "").await;
    rig.hold(2, DAEMON, "").await;
    let others = processes_in(&rig.folder_of(2));
    kill_process(rig.shim_of(1), Signal::KILL).unwrap();
    assert_shim_was_killed(rig.exit(1).await);
    assert_eq!(rig.processes(), others);
    rig.open_gate().await;
    assert_eq!(rig.exit(2).await, SUCCESS);
    rig.assert_nothing_is_left();
}

/// The shim may not have recorded the start yet, and the first process ends too.
async fn a_shim_that_is_killed_as_its_container_starts_leaves_nothing(mut rig: Rig) {
    for number in 1..10 {
        assert_shim_was_killed(rig.run(number, &format!("{DAEMON}; kill -KILL $PPID")).await);
        rig.assert_nothing_is_left();
    }
}

async fn an_adopted_container_goes_whole_whether_it_is_stopped_or_its_shim_is_killed(mut rig: Rig) {
    for number in [1, 2] {
        rig.hold(number, &format!("{BROOD}; {DAEMON}"), "").await;
    }
    rig.daemon.kill().await;
    rig.start_again().await;
    assert_eq!(rig.stop(1, &"é".repeat(5000)).await, Exit::Stopped("é".repeat(1024)));
    kill_process(rig.shim_of(2), Signal::KILL).unwrap();
    assert_shim_was_killed(rig.exit(2).await);
    rig.assert_nothing_is_left();
}

async fn what_a_shim_left_while_no_node_manager_ran_is_killed_by_the_next(mut rig: Rig) {
    rig.hold(1, DAEMON, "").await;
    rig.daemon.kill().await;
    kill_process(rig.shim_of(1), Signal::KILL).unwrap();
    rig.open_gate().await;
    eventually(|| rig.processes().len() == 1).await;
    rig.start_again().await;
    assert_shim_was_killed(rig.exit(1).await);
    rig.assert_nothing_is_left();
}
