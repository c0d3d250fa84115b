//! Containers outlive their node manager, and the next one adopts them.

use std::fs;

use bobbin_protocol::messages::{ContainerState, Exit, LogStream, NodeToRm, RmToNode};
use rustix::process::{Signal, kill_process};

use crate::rig::*;

#[tokio::test]
async fn a_running_container_is_adopted_with_its_pid_its_output_and_its_limit() {
    let mut rig = Rig::start().await;
    let after = "printf during; gate; printf after; { head -c 64M /dev/zero; gate; } | tail";
    let pid = rig.hold(1, "printf before", after).await;
    let instance = rig.session.registration.instance;
    rig.daemon.kill().await;
    rig.open_gate().await;
    let log = rig.path(&format!("logs/{APP}/{}/stdout", id(1)));
    eventually(|| fs::read(&log).unwrap() == b"beforeduring").await;

    rig.start_again().await;
    let registration = &rig.session.registration;
    assert_eq!((registration.instance, &*registration.apps), (instance, &[APP][..]));
    let held = registration.containers.iter().map(|it| (it.id, it.resources, &it.state));
    assert_eq!(held.collect::<Vec<_>>(), [(id(1), SIZE, &ContainerState::Running { pid })]);
    let mut stdout = rig.follow(1, LogStream::Stdout).await;
    assert_eq!(soon(stdout.next()).await.unwrap().unwrap(), "beforeduring");
    rig.open_gate().await;
    assert_eq!(rest_of(&mut stdout).await, "after");
    assert!(matches!(rig.exit(1).await, Exit::OverLimit(_)));
}

#[tokio::test]
async fn an_end_that_was_not_acknowledged_or_came_meanwhile_is_reported() {
    let mut rig = Rig::start().await;
    rig.run(2, "true").await;
    rig.run(3, "true").await;
    rig.session.tell(RmToNode::Acknowledge(id(3))).await;
    eventually(|| !rig.folder_of(3).exists()).await;
    rig.hold(1, "setsid sleep 60 &", "printf sorry >&2; exit 7").await;
    rig.daemon.kill().await;
    rig.open_gate().await;
    eventually(|| rig.processes().is_empty()).await;

    rig.start_again().await;
    assert_eq!(rig.session.registration.containers.len(), 2);
    assert_eq!(rig.exit(1).await, Exit::Code { code: 7, stderr: "sorry".into() });
    assert_eq!(rig.exit(2).await, SUCCESS);
    rig.session.tell(RmToNode::RemoveApp(APP)).await;
    assert_eq!(rig.session.hear().await, NodeToRm::AppRemoved(APP));
    assert_eq!(names_in(&rig.path("apps")), [""; 0]);
}

#[tokio::test]
async fn a_killed_node_managers_peers_are_reset_by_the_next_and_need_not_time_out() {
    let mut rig = Rig::start().await;
    rig.hold(1, "printf before", "").await;
    let address = rig.session.registration.info.address;
    let mut stdout = rig.follow(1, LogStream::Stdout).await;
    assert_eq!(soon(stdout.next()).await.unwrap().unwrap(), "before");
    rig.daemon.kill().await;
    rig.start_again().await;
    assert_eq!(rig.session.registration.info.address, address);
    assert_says(soon(stdout.next()).await.unwrap_err(), &["reset"]);
}

#[tokio::test]
async fn a_container_that_died_with_its_machine_is_reported_as_stopped() {
    let mut rig = Rig::start().await;
    rig.hold(1, "", "").await;
    rig.daemon.kill().await;
    // The shim is frozen first, so that it records nothing.
    let processes = rig.processes();
    for signal in [Signal::STOP, Signal::KILL] {
        processes.iter().for_each(|&pid| _ = kill_process(pid, signal));
    }
    eventually(|| rig.processes().is_empty()).await;
    rig.start_again().await;
    assert_says(rig.exit(1).await, &["was stopped", "the machine was restarted"]);
}

#[tokio::test]
async fn a_damaged_record_harms_only_its_container() {
    let mut rig = Rig::start().await;
    rig.hold(1, "", "").await;
    rig.hold(2, "", "").await;
    rig.daemon.kill().await;
    fs::write(rig.folder_of(2).join("plan"), b"\x01\xff").unwrap();
    fs::write(rig.path("apps/notes.txt"), "an operator's").unwrap();

    rig.start_again().await;
    rig.daemon.logs("it is damaged").await;
    assert_eq!(rig.session.registration.containers.len(), 1);
    eventually(|| rig.processes().len() == 2).await;
    rig.open_gate().await;
    assert_eq!(rig.exit(1).await, SUCCESS);
    assert!(rig.path("apps/notes.txt").exists());
}
