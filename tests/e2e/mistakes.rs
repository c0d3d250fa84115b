//! Each common mistake gets one clear message and a non-zero exit.

use std::net::UdpSocket;
use std::path::{Path, PathBuf};

use bobbin_protocol::Profile;
use bobbin_tests::{Cluster, Mode, Sandbox, binary};

/// A copy of `test-job` with some bytes changed.
fn altered_job(sandbox: &Sandbox, alter: impl FnOnce(&mut [u8])) -> PathBuf {
    let mut bytes = std::fs::read(binary("test-job")).unwrap();
    alter(&mut bytes);
    let path = sandbox.write("altered", bytes);
    sandbox.shell("chmod +x altered");
    path
}

#[test]
fn no_profile() {
    Sandbox::default()
        .example(["pi", "1"])
        .run()
        .failed_saying(&["resource-manager serve", "--profile"]);
}

#[test]
fn no_resource_manager_at_that_address() {
    let cluster = Cluster::start(0);
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let mut profile = Profile::load(&cluster.profile("admin")).unwrap();
    profile.addresses = vec![address.clone()];
    profile.save(&cluster.path("stale")).unwrap();

    let outcome = cluster.example(["pi", "1"]).flag("--profile=stale").run();
    outcome.failed_saying(&["no resource manager answers", &address]);
}

#[test]
fn no_nodes() {
    let cluster = Cluster::start(0);
    for mode in Mode::SUBMITTED {
        cluster.example(["pi", "1"]).mode(mode).run().failed_saying(&["no node", "node-manager"]);
    }
}

#[test]
fn a_request_that_no_node_could_hold() {
    let cluster = Cluster::start(1);
    for (flag, asked) in [
        ("--executor-memory=1t", "1t"),
        ("--executor-cores=64", "63.9 cores"),
        ("--driver-memory=1t", "1t"),
    ] {
        cluster.example(["pi", "1"]).flag(flag).run().failed_saying(&[asked, "2g"]);
    }
    assert!(cluster.list().iter().all(|app| app.master.is_none()), "nothing should have started");
}

#[test]
fn a_missing_input() {
    let cluster = Cluster::start(1);
    for mode in Mode::ALL {
        for input in ["absent.txt", "absent/*.gz"] {
            cluster.example(["word-count", input]).mode(mode).run().failed_saying(&[input]);
        }
    }
}

#[test]
fn a_missing_program_or_file() {
    let sandbox = Sandbox::default();
    sandbox.job(Path::new("./absent"), []).run().failed_saying(&["no program at ./absent"]);
    sandbox.example([]).flag("--file=absent").run().failed_saying(&["cannot ship absent"]);
    sandbox.example([]).flag("--file=.").run().failed_saying(&["not a regular file"]);
    sandbox.write("a/same", "");
    sandbox.write("b/same", "");
    let twice = sandbox.example([]).flag("--file=a/same").flag("--file=b/same");
    twice.run().failed_saying(&["two shipped files are named same"]);
}

#[test]
fn a_program_that_is_not_a_job() {
    let sandbox = Sandbox::default();
    let script = sandbox.write("script", "#!/bin/sh\n");
    for program in [Path::new("/bin/sh"), &script, binary("app-master")] {
        sandbox.job(program, []).run().failed_saying(&["is not a Bobbin job", "bobbin::run"]);
    }
}

#[test]
fn a_program_for_another_architecture() {
    const MACHINE_OFFSET: usize = 18;
    const RISC_V: u16 = 243;
    let cluster = Cluster::start(1);
    let foreign = altered_job(&cluster, |elf| {
        elf[MACHINE_OFFSET..][..2].copy_from_slice(&RISC_V.to_le_bytes());
    });
    for mode in Mode::SUBMITTED {
        let outcome = cluster.job(&foreign, ["echo", "1", "0"]).mode(mode).run();
        outcome.failed_saying(&["cargo build", &format!("--target {}", std::env::consts::ARCH)]);
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn a_program_that_needs_a_newer_glibc() {
    let cluster = Cluster::start(1);
    let newer = altered_job(&cluster, |elf| {
        let version = elf.windows(9).position(|bytes| bytes == b"\0GLIBC_2.").unwrap();
        elf[version + 7] = b'9';
    });
    cluster.job(&newer, ["echo", "1", "0"]).run().failed_saying(&[
        "GLIBC_9.",
        "cargo build",
        "musl",
    ]);
}

#[test]
fn an_unknown_scheduler() {
    let cluster = Cluster::start(1);
    cluster
        .example(["pi", "1"])
        .flag("--scheduler=psychic")
        .run()
        .failed_saying(&["psychic", "fifo"]);
}

#[test]
fn a_port_in_use() {
    let cluster = Cluster::start(0);
    let (quic, http, free) =
        (cluster.rm.address.to_string(), cluster.rm.http.to_string(), "127.0.0.1:0");
    for (listen, web, words) in
        [(&*quic, free, [&*quic, "--listen"]), (free, &*http, [&*http, "--http"])]
    {
        let flags = ["--listen", listen, "--http", web];
        let rm = [&["serve", "--dir=second-rm"], &flags[..]].concat();
        cluster.run("resource-manager", &rm).failed_saying(&words);
        cluster.run("node-manager", &[&["--dir=node"], &flags[..]].concat()).failed_saying(&words);
    }
}

#[test]
fn another_clusters_profile() {
    let (ours, theirs) = (Cluster::start(0), Cluster::start(0));
    for name in ["admin", "node"] {
        let mut profile = Profile::load(&theirs.profile(name)).unwrap();
        profile.addresses = vec![ours.rm.address.to_string()];
        profile.save(&ours.path(name)).unwrap();
    }
    ours.example(["pi", "1"]).flag("--profile=admin").run().failed_saying(&["another cluster's"]);
    let flags = ["--profile=node", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"];
    ours.run("node-manager", &flags).failed_saying(&["another cluster's"]);
}
