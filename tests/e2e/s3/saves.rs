//! What a save leaves in a bucket, whatever befalls it.

use bobbin_tests::{Cluster, Mode, Process, Sandbox, eventually};
use rustix::process::{Signal, kill_process};

use super::proxy::{Fate, Proxy};
use super::server::Server;

const TWO_PARTS: [&str; 3] = ["_SUCCESS", "part-00000", "part-00001"];
const NONE: [&str; 0] = [];

pub(super) fn keep_a_folders_rules(server: &Server) {
    server.step(&["new", "s3://data/out"]).success();
    assert_eq!(server.names("out"), ["_SUCCESS", "part-00000", "part-00001", "part-00002"]);
    assert_eq!(
        ["0", "1", "2"].map(|n| server.get(&format!("out/part-0000{n}"))).concat(),
        "0\n1\n"
    );
    server.step(&["new", "s3://data/out"]).failed_saying(&["s3://data/out", "overwrite()"]);
    server.step(&["new", "s3://data/out/part-00002"]).failed_saying(&["not a folder"]);
    server.step(&["numbers", "s3://data/", "1", "1"]).failed_saying(&["whole bucket"]);

    server.put("outer", "stays");
    server.step(&["double", "s3://data/out"]).success();
    assert_eq!(server.step(&["print", "s3://data/out"]).success(), "00 11\n");
    assert!(server.names("out").iter().all(|name| name == "_SUCCESS" || name.ends_with(".zst")));
    assert_eq!(server.get("outer"), "stays");

    server.step(&["numbers", "s3://data/out", "1", "1"]).success();
    server.step(&["stale", "s3://data/out"]).failed_saying(&["out/part-00000", "replaced"]);
    assert_eq!(server.step(&["checkpoints", "s3://data/ck"]).success(), "[2, 3, 4, 5] 4\n");
    assert_eq!(server.open_uploads(), NONE);
}

pub(super) fn replace_only_the_partitions_written(server: &Server) {
    let odd = "São P/100%";
    server.step(&["cities", "s3://data/by", "1", "a", "a", "ab", odd]).success();
    let both = server.step(&["cities", "s3://data/by", "2", "a", "c"]);
    assert_eq!(both.success(), format!("{odd}:1|a:2|ab:1|c:2\n").repeat(2));
    assert_eq!(server.names("by").len(), 2 * 5, "{:?}", server.names("by"));
    assert_eq!(server.open_uploads(), NONE);
}

pub(super) fn cut_off_in_the_commit_are_refused_until_run_again(server: &Server) {
    server.step(&["numbers", "s3://data/cut", "9", "3"]).success();
    let proxy = Proxy::start(server.address, |line, _| {
        match line.starts_with("POST /data/cut/part-00001?uploadId") {
            true => Fate::Answer(403, "<Code>AccessDenied</Code>".into()),
            false => Fate::Pass,
        }
    });
    let save = ["numbers", "s3://data/cut", "2", "2"];
    server.step_with(&save, &[("AWS_ENDPOINT_URL", &proxy.url)]).failed_saying(&["cannot finish"]);
    assert!(!server.names("cut").contains(&"_SUCCESS".to_owned()));
    for url in ["s3://data/cut", "s3://data/cut/part-*", "s3://data/cu?/*"] {
        server.step(&["print", url]).failed_saying(&["s3://data/cut", "run it again"]);
    }
    server.step(&save).success();
    assert_eq!(server.names("cut"), TWO_PARTS);
    assert_eq!(server.step(&["print", "s3://data/cut"]).success(), "0 1\n");
    assert_eq!(server.open_uploads(), NONE);
}

/// A driver's requests at two moments of its commit: to mark, and to place.
const MOMENTS: [&str; 2] = ["PUT /data/mark/_bobbin-unf", "POST /data/place/part-00001?uploadId"];

pub(super) fn at_the_same_time_never_mix(server: &Server, sandbox: &Sandbox) {
    let [mark, place] = MOMENTS;
    let race = |moment: &str, slow: &[&str], quick: &[&str]| {
        let proxy = Proxy::start(server.address, |line, _| {
            if MOMENTS.iter().any(|it| line.starts_with(it)) { Fate::Hold } else { Fate::Pass }
        });
        let job = sandbox.scenario(["store"].iter().chain(slow).copied()).mode(Mode::Local);
        let mut command = server.command(&job);
        command.env("AWS_ENDPOINT_URL", &proxy.url);
        let slow = Process::spawn(command);
        eventually(|| match proxy.seen().iter().any(|head| head.starts_with(moment)) {
            true => Ok(()),
            false => Err(format!("{slow:?}")),
        });
        let quick = server.step(quick);
        proxy.release();
        (slow.finish(), quick)
    };
    let holds = |folder: &str, text: &str, parts: usize| {
        assert_eq!(server.step(&["print", &format!("s3://data/{folder}")]).success(), text);
        let parts = (0..parts).map(|part| format!("part-{part:05}"));
        assert_eq!(
            server.names(folder),
            Vec::from_iter(["_SUCCESS".to_owned()].into_iter().chain(parts))
        );
        assert_eq!(server.open_uploads(), NONE);
    };

    // Without `overwrite`, the first to mark the folder has it.
    let (slow, quick) = race(mark, &["new", "s3://data/mark"], &["new", "s3://data/mark"]);
    quick.success();
    slow.failed_saying(&["it exists"]);
    holds("mark", "0 1\n", 3);
    let (slow, quick) = race(place, &["new", "s3://data/place"], &["new", "s3://data/place"]);
    quick.failed_saying(&["it exists", "Another save"]);
    slow.success();
    holds("place", "0 1\n", 3);

    for (moment, folder) in [(mark, "mark"), (place, "place")] {
        let url = format!("s3://data/{folder}");
        let (slow, quick) =
            race(moment, &["numbers", &url, "9", "3"], &["numbers", &url, "4", "2"]);
        quick.success();
        slow.failed_saying(&["another save", "at the same time"]);
        holds(folder, "0 1 2 3\n", 2);
    }
}

pub(super) fn and_reads_outlast_a_flaky_network(server: &Server, sandbox: &Sandbox) {
    let proxy = Proxy::start(server.address, |_, earlier| match earlier {
        0 => Fate::Answer(503, "<Code>SlowDown</Code>".into()),
        1 | 3 => Fate::Cut,
        _ => Fate::Pass,
    });
    let (flaky, gate) = ([("AWS_ENDPOINT_URL", &*proxy.url)], sandbox.gate());
    gate.open();
    let saved = server.step_with(&["wide", "s3://data/flaky", gate.arg(), "false"], &flaky);
    saved.success();
    assert_eq!(server.names("flaky"), TWO_PARTS);
    let read = server.step_with(&["check-wide", "s3://data/flaky"], &flaky);
    assert_eq!(read.success(), "true\n");
    assert_eq!([saved.stderr, read.stderr], ["", ""]);
    assert!(proxy.seen().iter().any(|head| head.contains("partNumber=2")));
}

pub(super) fn outlast_a_killed_executor(server: &Server, cluster: &Cluster) {
    server.step(&["numbers", "s3://data/big", "3", "3"]).success();
    let is_old = || assert_eq!(server.step(&["print", "s3://data/big"]).success(), "0 1 2\n");
    let start = |fails| {
        let gate = cluster.gate();
        let save = cluster.scenario(["store", "wide", "s3://data/big", gate.arg(), fails]);
        let job = Process::spawn(server.command(&save));
        (gate.wait_for(2).remove(0), job, gate)
    };

    let (_, job, gate) = start("true");
    gate.open();
    job.finish().failed_saying(&["told to fail"]);
    is_old();

    // A killed driver leaves its uploads to the next save.
    let (_, job, _gate) = start("false");
    cluster.app_master(&["kill", &job.app()]).success();
    job.finish();
    let left = server.open_uploads().len();
    assert!(left >= 2);

    let (victim, job, gate) = start("false");
    assert_eq!(server.open_uploads().len(), left + 2);
    kill_process(victim.pid, Signal::KILL).unwrap();
    gate.wait_for(3);
    is_old();
    gate.open();
    let outcome = job.finish();
    outcome.success();
    assert_eq!(cluster.status(&outcome.app()).counter("executors_lost"), 1);
    assert_eq!(server.names("big"), TWO_PARTS);
    assert_eq!(server.open_uploads(), NONE);

    let proxy = Proxy::start(server.address, |_, _| Fate::Pass);
    let read = cluster.scenario(["store", "check-wide", "s3://data/big"]);
    let read = server.run(&read.flag(format!("--env=AWS_ENDPOINT_URL={}", proxy.url)));
    assert_eq!(read.success(), "true\n");
    let length = |head: &String| {
        let range = head.lines().find_map(|line| line.strip_prefix("range: bytes="))?;
        let (first, last) = range.split_once('-')?;
        Some(last.parse::<u64>().ok()? + 1 - first.parse::<u64>().ok()?)
    };
    let asked: u64 = proxy.seen().iter().filter_map(length).sum();
    assert!((20_000_000..22_000_000).contains(&asked), "{asked} bytes were asked for");
}
