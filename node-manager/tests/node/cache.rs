//! Shipped files: each is downloaded once, and none is used unless it is whole.

use std::fs;

use bobbin_protocol::BlobHash;
use bobbin_protocol::messages::{Command, Exit, Program};

use crate::rig::*;

/// A program of several chunks, which works only if its last one is there.
fn program() -> Vec<u8> {
    format!("#!/bin/sh\n{}echo whole\n", "# padding\n".repeat(60_000)).into_bytes()
}

fn job() -> Command {
    command(Program::Shipped(shipped("job", &program())))
}

fn hash() -> BlobHash {
    blake3::hash(&program()).into()
}

/// Launches container 1 and delivers half of its program. Gives the stream, still open.
async fn stall(rig: &mut Rig) -> bobbin_protocol::Sender {
    rig.launch(1, job()).await;
    let stream = rig.rm.deliver(&program(), &program()[..300_000]).await;
    let cache = rig.path("cache");
    let is_begun = |name: &String| cache.join(name).metadata().unwrap().len() > 0;
    eventually(|| names_in(&cache).iter().any(is_begun)).await;
    assert!(!cache.join(hash().to_string()).exists());
    stream
}

async fn runs_after_a_download(rig: &mut Rig, number: u32) {
    rig.rm.deliver(&program(), &program()).await;
    assert_eq!(rig.exit(number).await, SUCCESS);
    assert_eq!(rig.stdout(number).await, "whole\n");
    assert_eq!(names_in(&rig.path("cache")), [hash().to_string()]);
}

#[tokio::test]
async fn simultaneous_users_cause_one_download_and_delay_no_other_container() {
    let mut rig = Rig::start().await;
    let mut stream = stall(&mut rig).await;
    for number in 2..=8 {
        rig.launch(number, job()).await;
    }
    assert_eq!(rig.run(9, "true").await, SUCCESS);
    stream.send_raw(program()[300_000..].to_vec().into()).await.unwrap();
    for number in 1..=8 {
        assert_eq!(rig.exit(number).await, SUCCESS);
        assert_eq!(rig.stdout(number).await, "whole\n");
    }
    assert_eq!(rig.metric("cache_downloads_total").await, 1);
    assert_eq!(rig.metric("cache_hits_total").await, 7);
    assert_eq!(rig.metric("cache_bytes").await, program().len() as u64);
}

#[tokio::test]
async fn a_download_that_is_cut_is_begun_again() {
    let mut rig = Rig::start().await;
    drop(stall(&mut rig).await);
    runs_after_a_download(&mut rig, 1).await;
}

#[tokio::test]
async fn the_download_of_a_stopped_container_passes_to_the_next_user() {
    let mut rig = Rig::start().await;
    let _stream = stall(&mut rig).await;
    rig.launch(2, job()).await;
    assert_eq!(rig.stop(1, "released").await, Exit::Stopped("released".into()));
    runs_after_a_download(&mut rig, 2).await;
}

#[tokio::test]
async fn a_restart_drops_a_partial_file_and_keeps_a_whole_one() {
    let mut rig = Rig::start().await;
    let _stream = stall(&mut rig).await;
    rig.daemon.kill().await;
    rig.start_again().await;
    assert_eq!(rig.session.registration.containers, []);
    rig.launch(1, job()).await;
    runs_after_a_download(&mut rig, 1).await;

    rig.daemon.kill().await;
    rig.start_again().await;
    rig.launch(2, job()).await;
    assert_eq!(rig.exit(2).await, SUCCESS);
    assert_eq!(rig.metric("cache_downloads_total").await, 0);
}

#[tokio::test]
async fn wrong_bytes_or_repeated_cuts_fail_the_container_and_are_not_cached() {
    let mut rig = Rig::start().await;
    rig.launch(1, job()).await;
    rig.rm.deliver(&program(), &program().to_ascii_uppercase()).await;
    assert_says(rig.exit(1).await, &["could not start: cannot fetch job", "damaged"]);
    rig.launch(2, job()).await;
    for _ in 0..3 {
        rig.rm.deliver(&program(), b"#!").await;
    }
    assert_says(rig.exit(2).await, &["could not start: cannot fetch job", "ended midway"]);
    assert_eq!(names_in(&rig.path("cache")), [""; 0]);
}

#[tokio::test]
async fn a_file_that_a_container_has_changed_is_downloaded_again() {
    let mut rig = Rig::start().await;
    let files = vec![shipped("input", &program())];
    rig.launch(1, Command { files, ..rig.script("chmod +w input; echo >input; chmod 555 input") })
        .await;
    rig.rm.deliver(&program(), &program()).await;
    assert_eq!(rig.exit(1).await, SUCCESS);
    assert_eq!(fs::read(rig.path(&format!("cache/{}", hash()))).unwrap(), b"\n");
    rig.launch(2, job()).await;
    runs_after_a_download(&mut rig, 2).await;
}
