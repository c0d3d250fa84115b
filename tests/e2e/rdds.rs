//! What only shows when an RDD's tasks run in several processes.

use bobbin_tests::{Cluster, Gate, assert_mentions, eventually, files_under};
use rustix::process::{Signal, kill_process};

#[test]
fn enum_option_and_string_keys_meet_across_processes() {
    let cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["keys", gate.arg()]).spawn();
    let mappers = gate.wait_for(2);
    assert_ne!(mappers[0].pid, mappers[1].pid);
    gate.open();
    let rows = r#"[(Plain, 100), (Named(None), 100), (Named(Some("x")), 100)]"#;
    assert_eq!(job.finish().success().trim(), rows);
}

#[test]
fn repeated_wide_shuffles_leave_no_file_and_open_no_more_descriptors() {
    let cluster = Cluster::start(2);
    let (first, last) = (cluster.gate(), cluster.gate());
    let job = cluster.scenario(["leftovers", first.arg(), last.arg()]).spawn();
    let descriptors = |gate: &Gate| {
        let executors = gate.wait_for(2).into_iter().map(|task| task.pid);
        let pids: Vec<_> =
            executors.chain(cluster.nodes.iter().map(|node| node.process.pid())).collect();
        eventually(|| {
            let data = |node: &bobbin_tests::Daemon| {
                files_under(&node.dir.join("apps").join(job.app()).join("data"))
            };
            let left: Vec<_> = cluster.nodes.iter().flat_map(data).collect();
            if left.is_empty() { Ok(()) } else { Err(format!("{} files are left", left.len())) }
        });
        let open =
            pids.iter().map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count());
        let open: usize = open.sum();
        gate.open();
        open
    };
    let (before, after) = (descriptors(&first), descriptors(&last));
    // A daemon may be reading a log or a process's memory just then.
    assert!(after <= before + 8, "{before} descriptors became {after}");
    assert_eq!(job.finish().success(), "65536\n".repeat(5));
}

#[test]
fn a_broadcast_reaches_each_node_once_and_a_large_value_without_one_draws_a_warning() {
    let mut cluster = Cluster::start(1);
    cluster.add_node(&["--cores=2", "--memory=2g"]);
    for (how, fetches, warnings) in [("broadcast", 2, 0), ("with", 0, 1)] {
        let gate = cluster.gate();
        let job = cluster.scenario(["values", how, gate.arg()]).flag("--executor-cores=1").spawn();
        gate.wait_for(3);
        gate.open();
        let outcome = job.finish();
        assert_eq!(outcome.success(), "2097152\n2097152\n");
        assert_eq!(cluster.status(&outcome.app()).counter("broadcast_bytes") / (2 << 20), fetches);
        assert_eq!(outcome.stderr.matches("`ctx.broadcast` it").count(), warnings, "{outcome:?}");
    }
}

#[test]
fn any_thread_may_run_jobs_even_inside_a_runtime_of_its_own() {
    let cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["callers", gate.arg()]).spawn();
    gate.wait_for(1);
    gate.open();
    assert_eq!(job.finish().success(), "[150, 150]\ntrue\n150\n");
}

#[test]
fn a_save_shows_nothing_until_it_is_whole_and_survives_a_dead_executor() {
    let cluster = Cluster::start(2);
    let old = cluster.write("out/old", "");
    let killed = cluster.gate();
    let job = cluster.scenario(["save", "out", killed.arg()]).spawn();
    killed.wait_for(2);
    job.ctrl_c();
    job.finish().exited_with(130);

    let gate = cluster.gate();
    let job = cluster.scenario(["save", "out", gate.arg()]).spawn();
    kill_process(gate.wait_for(2)[0].pid, Signal::KILL).unwrap();
    gate.wait_for(3);
    assert_eq!(cluster.shell("ls -A out"), "old\n");
    gate.open();
    job.finish().success();
    assert!(!old.exists());
    assert_eq!(cluster.shell("ls -A out"), "_SUCCESS\npart-00000\npart-00001\n");
    assert_eq!(cluster.shell("sort -n out/part-*"), cluster.shell("seq 0 99"));
    assert_eq!(
        cluster.shell("find . -name '.bobbin*'"),
        "",
        "the killed job's files should go too"
    );
}

#[test]
#[ignore = "needs root, to hide a folder from one node in a mount namespace"]
fn a_folder_that_one_node_cannot_see_fails_a_save_before_any_stage_and_a_read() {
    let mut cluster = Cluster::start(1);
    cluster.write("disk/words.txt", "one\ntwo\n");
    let hide = r#"mount -t tmpfs none disk && exec "$0" "$@""#;
    cluster
        .add_node_under(&["unshare", "--mount", "sh", "-c", hide], &["--cores=1", "--memory=2g"]);
    let gate = cluster.gate();
    gate.open();
    // The master lands on each node in turn.
    for _ in 0..2 {
        let outcome = cluster.scenario(["save", "disk/out", gate.arg()]).run();
        outcome.failed_saying(&["node node-", "does not see", "every node shares", "`collect`"]);
        assert_eq!(cluster.status(&outcome.app()).counter("shuffle_bytes_written"), 0);
        assert_eq!(cluster.shell("ls -A disk"), "words.txt\n");
    }
    let read =
        cluster.example(["word-count", "disk/words.txt"]).mode(bobbin_tests::Mode::Client).run();
    assert_mentions(&read.stderr, &["node node-2 does not see it", "--file"]);
}
