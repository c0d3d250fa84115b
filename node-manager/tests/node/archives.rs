//! Shipped archives, as the system's `tar` makes them.

use std::fs;

use bobbin_protocol::messages::{Command, Program, ShippedFile};

use crate::rig::*;

/// A tar.gz with a file, a program that prints it, and a link to the program.
fn archive() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let script = "mkdir bin; echo first >data; printf '#!/bin/sh\ncat env/data' >bin/show
                  chmod +x bin/show; ln -s bin/show run; tar -cz .";
    let mut tar = std::process::Command::new("sh");
    tar.args(["-ec", script]).current_dir(&folder).output().unwrap().stdout
}

fn with(archive: &[u8], command: Command) -> Command {
    Command { files: vec![ShippedFile { unpack: true, ..shipped("env", archive) }], ..command }
}

async fn assert_runs(rig: &mut Rig, numbers: &[u32], archive: &[u8]) {
    for &number in numbers {
        rig.launch(number, with(archive, command(Program::Installed("env/run".into())))).await;
    }
    if numbers[0] == 1 {
        rig.rm.deliver(archive, archive).await;
    }
    for &number in numbers {
        assert_eq!(rig.exit(number).await, SUCCESS);
        assert_eq!(rig.stdout(number).await, "first\n");
    }
}

#[tokio::test]
async fn an_archive_is_unpacked_once_and_no_container_spoils_it_for_a_later_one() {
    let (mut rig, archive) = (Rig::start().await, archive());
    assert_runs(&mut rig, &[1, 2, 3], &archive).await;
    rig.launch(4, with(&archive, rig.script("rm -rf env/bin env/data && echo own >env/data")))
        .await;
    assert_eq!(rig.exit(4).await, SUCCESS);
    assert_runs(&mut rig, &[5], &archive).await;
    assert_eq!(rig.metric("archives_unpacked_total").await, 1);

    rig.launch(6, with(&archive, rig.script("chmod +w env/data && echo other >env/data"))).await;
    assert_eq!(rig.exit(6).await, SUCCESS);
    assert_runs(&mut rig, &[7], &archive).await;
    assert_eq!(rig.metric("archives_unpacked_total").await, 2);
    assert_eq!(names_in(&rig.path("unpacked")).len(), 1);
}

#[tokio::test]
async fn a_restart_deletes_the_nodes_copy_and_spares_the_containers() {
    let (mut rig, archive) = (Rig::start().await, archive());
    assert_runs(&mut rig, &[1], &archive).await;
    rig.daemon.kill().await;
    rig.start_again().await;
    eventually(|| names_in(&rig.path("unpacked")).is_empty()).await;
    assert_eq!(fs::read(rig.folder_of(1).join("work/env/data")).unwrap(), b"first\n");
    assert_runs(&mut rig, &[2], &archive).await;
}

#[tokio::test]
async fn a_bad_archive_fails_only_its_container_and_leaves_nothing_unpacked() {
    let (mut rig, archive) = (Rig::start().await, archive());
    let cut = &archive[..archive.len() - 4];
    for (number, bad, said) in [(1, cut, "cut short"), (2, b"notes", "not a tar, tar.gz or zip")] {
        rig.launch(number, with(bad, rig.script(""))).await;
        rig.rm.deliver(bad, bad).await;
        assert_says(rig.exit(number).await, &["could not start: cannot unpack env", said]);
    }
    assert_eq!(names_in(&rig.path("unpacked")), [""; 0]);
    assert_eq!(rig.run(3, "true").await, SUCCESS);
}
