//! A shim goes on to the next container, and keeps nothing of the last.

use std::fs;

use bobbin_protocol::messages::Exit;
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::*;

under_both!(a_shim_runs_the_next_container_as_a_new_one_would_and_then_goes);

/// What differs from one container to the next is last: its mark.
const DESCRIBE: &str =
    "echo $PPID; ls /proc/self/fd; grep SigBlk /proc/self/status; grep locks /proc/self/limits";

async fn shim_of_ended(rig: &Rig, number: u32) -> Pid {
    let pid = rig.stdout(number).await.lines().next().unwrap().parse().unwrap();
    Pid::from_raw(pid).unwrap()
}

fn is_gone(pid: Pid) -> bool {
    !fs::exists(format!("/proc/{pid}")).unwrap()
}

async fn a_shim_runs_the_next_container_as_a_new_one_would_and_then_goes(mut rig: Rig) {
    // On a slow machine, a shim may be dismissed before the next container comes.
    for number in (1..100).step_by(2) {
        rig.hold(number, &format!("{DESCRIBE}; {BROOD}"), "").await;
        assert_eq!(rig.stop(number, "released").await, Exit::Stopped("released".into()));
        assert_eq!(rig.run(number + 1, DESCRIBE).await, SUCCESS);
        let shim = shim_of_ended(&rig, number).await;
        if shim == shim_of_ended(&rig, number + 1).await {
            let outputs = [rig.stdout(number).await, rig.stdout(number + 1).await];
            let [first, second] = outputs.each_ref().map(|it| it.split_once("Max").unwrap());
            assert_eq!(first.0, second.0);
            assert_ne!(first.1, second.1);
            rig.assert_nothing_is_left();
            return eventually(|| is_gone(shim)).await;
        }
    }
    panic!("no shim ran two containers");
}

#[tokio::test]
async fn what_a_container_does_to_its_shim_reaches_no_other_application() {
    let mut rig = Rig::start().await;
    assert_eq!(rig.run(1, "renice -n 19 -p $PPID").await, SUCCESS);
    rig.attempt = bobbin_protocol::AppId { number: 2, ..APP }.attempt(1);
    assert_eq!(rig.run(2, "test $(nice) -lt 19").await, SUCCESS);
}

#[tokio::test]
async fn an_idle_shim_that_has_died_costs_no_container() {
    let mut rig = Rig::start().await;
    rig.hold(1, "", "").await;
    let shim = rig.shim_of(1);
    // Frozen, the node manager cannot dismiss the shim and free its pid.
    kill_process(rig.daemon.pid(), Signal::STOP).unwrap();
    rig.open_gate().await;
    eventually(|| rig.processes().is_empty()).await;
    kill_process(shim, Signal::KILL).unwrap();
    let state = || fs::read_to_string(format!("/proc/{shim}/stat")).unwrap();
    eventually(|| state().contains(") Z ")).await;
    kill_process(rig.daemon.pid(), Signal::CONT).unwrap();
    assert_eq!(rig.exit(1).await, SUCCESS);
    assert_eq!(rig.run(2, "true").await, SUCCESS);
}

#[tokio::test]
async fn an_idle_shim_does_not_outlive_a_node_manager_that_is_killed() {
    let mut rig = Rig::start().await;
    assert_eq!(rig.run(1, "echo $PPID").await, SUCCESS);
    let shim = shim_of_ended(&rig, 1).await;
    rig.daemon.kill().await;
    eventually(|| fs::read_link(format!("/proc/{shim}/exe")).is_err()).await;
}
