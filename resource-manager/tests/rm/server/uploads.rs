//! Files on their way from submitters to nodes.

use std::path::PathBuf;

use bobbin_protocol::messages::{Command, RmRequest, ShippedFile, Submission};
use bobbin_protocol::{BlobHash, Error, RefusalKind};

use super::daemon::{Daemon, refusal};
use crate::samples::{client_job, command};

fn file(rm: &Daemon, name: &str, len: usize) -> (PathBuf, ShippedFile) {
    let path = rm.home.path().join(name);
    std::fs::write(&path, name.bytes().cycle().take(len).collect::<Vec<_>>()).unwrap();
    let (hash, len) = BlobHash::of_file(&path).unwrap();
    (path, ShippedFile { name: name.to_owned(), hash, len, unpack: false })
}

fn shipping(file: &ShippedFile) -> Submission {
    Submission { command: Command { files: vec![file.clone()], ..command() }, ..client_job() }
}

async fn download(rm: &Daemon, file: &ShippedFile) -> Result<Vec<u8>, Error> {
    let node = rm.client("node").await;
    let (_, mut receiver) = node.connection().open(&RmRequest::Download(file.hash)).await?;
    let len: u64 = receiver.reply().await?;
    receiver.recv_raw(len as usize).await
}

#[tokio::test]
async fn a_file_is_sent_once_and_outlives_a_kill() {
    let mut rm = Daemon::start();
    for (name, len) in [("empty", 0), ("several-chunks", 700_001)] {
        let (path, file) = file(&rm, name, len);
        assert!(rm.client("admin").await.upload(&path, &file).await.unwrap());
        rm = rm.restart();
        assert!(!rm.client("admin").await.upload(&path, &file).await.unwrap());
        assert!(download(&rm, &file).await.unwrap() == std::fs::read(path).unwrap());
    }
}

#[tokio::test]
async fn a_file_that_changes_or_shrinks_on_its_way_leaves_nothing() {
    let rm = Daemon::start();
    let (admin, (path, file)) = (rm.client("admin").await, file(&rm, "job", 4));
    for bytes in ["same", "x"] {
        std::fs::write(&path, bytes).unwrap();
        assert!(refusal(admin.upload(&path, &file).await).message.contains("changed"));
    }
    assert_eq!(rm.path("uploads").read_dir().unwrap().count(), 0);
    assert!(refusal(admin.submit(shipping(&file)).await).message.contains("not been uploaded"));
}

#[tokio::test]
async fn a_damaged_upload_is_dropped_so_that_it_is_sent_again() {
    let rm = Daemon::start();
    let (admin, (path, file)) = (rm.client("admin").await, file(&rm, "job", 4));
    admin.upload(&path, &file).await.unwrap();
    std::fs::write(rm.path("uploads").join(file.hash.to_string()), "oops").unwrap();
    download(&rm, &file).await.unwrap();
    assert!(admin.upload(&path, &file).await.unwrap());
}

#[tokio::test]
async fn at_the_cap_only_files_that_no_live_application_needs_are_evicted() {
    let rm = Daemon::configured("upload_cap = '2k'");
    let [needed, idle, new] = ["needed", "idle", "new"].map(|name| file(&rm, name, 1000));
    let admin = rm.client("admin").await;
    for (path, file) in [&needed, &idle] {
        admin.upload(path, file).await.unwrap();
    }
    admin.submit(shipping(&needed.1)).await.unwrap();
    assert!(refusal(admin.upload(&new.0, &new.1).await).message.contains("upload_cap"));

    // A restart ends the lease that keeps a fresh upload for its submission.
    let rm = rm.restart();
    rm.client("admin").await.upload(&new.0, &new.1).await.unwrap();
    assert_eq!(download(&rm, &needed.1).await.unwrap().len(), 1000);
    assert_eq!(refusal(download(&rm, &idle.1).await).kind, RefusalKind::NotFound);
}
