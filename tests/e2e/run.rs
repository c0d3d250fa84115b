//! `app-master run`: copies of any command, their output and their failures.

use bobbin_tests::{Cluster, Outcome, Process, Sandbox, assert_mentions};
use rustix::process::Signal;

/// A script's line that holds its container at the gate in `$1`, under its rank.
pub(crate) const AT_GATE: &str =
    r#"touch "$1/$BOBBIN_RANK-$$"; until [ -e "$1/open" ]; do sleep 0.02; done"#;

/// Starts `app-master run FLAGS -- sh -c SCRIPT sh ARG`.
pub(crate) fn start(sandbox: &Sandbox, flags: &str, script: &str, arg: &str) -> Process {
    let flags = flags.split_whitespace();
    let args = ["run"].into_iter().chain(flags).chain(["--", "sh", "-c", script, "sh", arg]);
    sandbox.spawn("app-master", &args.collect::<Vec<_>>())
}

#[track_caller]
pub(crate) fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Outcome {
    start(sandbox, flags, script, "").finish()
}

pub(crate) fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn each_copy_has_its_rank_and_the_count_and_its_outputs_stay_apart() {
    let cluster = Cluster::start(2);
    let script = "printf '%s' \"$BOBBIN_RANK of $BOBBIN_COUNT $WORD\"; echo aside >&2";
    let outcome = run(&cluster, "--containers=3 --env=WORD=hi --tag", script);
    assert_eq!(sorted(outcome.success()), ["0: 0 of 3 hi", "1: 1 of 3 hi", "2: 2 of 3 hi"]);
    assert_mentions(&outcome.stderr, &["0: aside\n", "1: aside\n", "2: aside\n"]);
    let status = cluster.status(&outcome.app());
    assert_eq!((&*status.name, status.counter("containers_succeeded")), ("sh", 3));
    cluster.assert_clean();
}

#[test]
fn a_lone_containers_output_passes_byte_for_byte_even_on_a_local_cluster() {
    let sandbox = Sandbox::default();
    let outcome = run(&sandbox, "--local-cluster=1", r"printf 'a\000b\rc'; printf d >&2; exit 3");
    assert_eq!(outcome.exited_with(3).stdout, "a\0b\rc");
    assert_mentions(&outcome.stderr, &["d\nerror: rank 0"]);
    sandbox.assert_only_these_run(&[]);
}

#[test]
fn more_copies_than_fit_run_in_waves_and_each_runs_once() {
    let cluster = Cluster::start(2);
    let outcome = run(&cluster, "--containers=300 --cores=0.2 --memory=16m", "echo $BOBBIN_RANK");
    let mut ranks: Vec<u32> = outcome.success().lines().map(|it| it.parse().unwrap()).collect();
    ranks.sort_unstable();
    assert_eq!(ranks, (0..300).collect::<Vec<_>>());
}

#[test]
fn no_line_is_lost_torn_or_out_of_order() {
    let cluster = Cluster::start(2);
    let script =
        r#"seq -f "$BOBBIN_RANK %g" 50000; head -c 700000 /dev/zero | tr '\0' $BOBBIN_RANK"#;
    let outcome = run(&cluster, "--containers=4 --cores=0.4", script);
    assert_eq!(outcome.success().lines().count(), 4 * 50_001);
    for rank in ["0", "1", "2", "3"] {
        let sent = (1..=50_000).map(|n| format!("{rank} {n}")).chain([rank.repeat(700_000)]);
        assert!(outcome.stdout.lines().filter(|line| line.starts_with(rank)).eq(sent), "{rank}");
    }
}

#[test]
fn output_past_the_nodes_cap_is_not_dropped_in_silence() {
    let cluster = Cluster::start(1);
    let outcome = run(&cluster, "", "head -c 65m /dev/zero; echo end");
    assert!(outcome.code == 0 && outcome.stdout.ends_with("end\n"), "{}", outcome.stderr);
    assert_mentions(&outcome.stderr, &["warning: rank 0", "more than the 64m"]);
}

#[test]
fn a_failure_gives_its_code_and_is_named_while_the_others_finish() {
    let cluster = Cluster::start(1);
    let outcome = run(
        &cluster,
        "--containers=3",
        "echo $BOBBIN_RANK; echo so long >&2; exit $((BOBBIN_RANK % 2 * 7))",
    );
    let words = ["rank 1 (container 3 on node-1) exited with code 7, after \"so long\""];
    assert_eq!(sorted(&outcome.exited_with(7).failed_saying(&words).stdout), ["0", "1", "2"]);
    cluster.app_master(&["wait", &outcome.app()]).exited_with(7).failed_saying(&words);
    assert_mentions(cluster.app_master(&["status", &outcome.app()]).success(), &words);
}

#[test]
fn fail_fast_stops_the_others() {
    let cluster = Cluster::start(2);
    let script = "[ $BOBBIN_RANK = 1 ] && kill -SEGV $$; sleep 1000";
    let outcome = run(&cluster, "--containers=5 --fail-fast", script);
    outcome.exited_with(128 + 11).failed_saying(&[
        "rank 1",
        "signal 11",
        "4 of 5 ranks were called off",
    ]);
    cluster.assert_clean();
}

#[test]
fn a_failed_copy_runs_again_up_to_its_retries() {
    let cluster = Cluster::start(1);
    let script = "echo $BOBBIN_RESTARTS; [ $BOBBIN_RESTARTS = 2 ]";
    let outcome = run(&cluster, "--retries=2", script);
    assert_eq!(outcome.success(), "0\n1\n2\n");
    assert_mentions(&outcome.stderr, &["retry 1 of 2", "retry 2 of 2"]);
    assert_eq!(run(&cluster, "--retries=1", script).exited_with(1).stdout, "0\n1\n");
}

#[test]
fn a_retry_goes_to_another_node() {
    let cluster = Cluster::start(2);
    let outcome = run(&cluster, "--retries=1 --cores=0.1", "[ $BOBBIN_RESTARTS = 1 ]");
    let containers = cluster.status(&outcome.exited_with(0).app()).containers;
    assert_ne!(containers[0].node, containers[1].node);
}

#[test]
fn a_memory_kill_is_reported_with_the_peak_and_the_limit() {
    let cluster = Cluster::start(1);
    let outcome = run(&cluster, "--memory=32m", "(head -c 200m /dev/zero; sleep 1000) | tail");
    outcome.exited_with(137).failed_saying(&["rank 0", "node-1", "at its peak", "limit is 32m"]);
}

#[test]
fn the_time_limit_ends_every_copy() {
    let cluster = Cluster::start(1);
    let outcome = run(&cluster, "--containers=2 --timeout=1s", "sleep 1000");
    outcome.exited_with(137).failed_saying(&["timeout"]);
    cluster.assert_clean();
}

#[test]
fn scripts_files_and_archives_are_shipped() {
    let cluster = Cluster::start(2);
    cluster.write("tools/show.sh", "#!/bin/sh\necho $(cat a.txt kit/b.txt other/b.txt) $1\n");
    cluster.write("in/a.txt", "one\n");
    cluster.write("tools/b.txt", "two\n");
    cluster.shell("chmod +x tools/show.sh; tar -C tools -czf kit.tar.gz .");
    let shipped = ["--file=in/a.txt", "--archive=kit.tar.gz", "--archive=kit.tar.gz#other"];
    for program in ["tools/show.sh", "kit/show.sh"] {
        for flag in ["--spread", "--gang"] {
            let args = [&["run", "--containers=2", flag], &shipped[..], &["--", program, "three"]];
            assert_eq!(
                cluster.app_master(&args.concat()).success(),
                "one two two three\n".repeat(2)
            );
        }
    }
    cluster.assert_clean();
}

#[test]
fn what_cannot_run_is_named() {
    let cluster = Cluster::start(1);
    cluster.write("bad.zip", "not an archive");
    for (args, code, words) in [
        ("--containers=1000 -- no-such-program", 127, &["no-such-program", "called off"][..]),
        ("--gang -- no-such-program", 127, &["cannot start no-such-program"]),
        ("-- ./missing", 1, &["cannot ship ./missing"]),
        ("--archive=bad.zip -- true", 127, &["cannot unpack bad"]),
        ("--archive=bad.zip#a/b -- true", 1, &["plain name"]),
        ("--file=bad.zip --file=./bad.zip -- true", 1, &["two shipped files"]),
        ("--memory=3g -- true", 1, &["3g"]),
        ("--containers=0 -- true", 2, &["--containers"]),
        ("--spec=s.toml --cores=2", 2, &["--cores"]),
        ("--spec=s.toml", 1, &["s.toml", "No such file"]),
    ] {
        let args: Vec<_> = ["run"].into_iter().chain(args.split(' ')).collect();
        cluster.app_master(&args).exited_with(code).failed_saying(words);
    }
}

#[test]
fn copies_get_the_nodes_and_the_resources_that_they_ask_for() {
    let mut cluster = Cluster::start(1);
    cluster.add_node(&["--cores=4", "--memory=4g", "--resource=gpu=2", "--label=disk=ssd"]);
    let nodes = |flags: &str| {
        let (gate, flags) = (cluster.gate(), format!("--containers=2 --cores=0.1 {flags}"));
        let script = format!("echo \"[$CUDA_VISIBLE_DEVICES]\"; {AT_GATE}");
        let job = start(&cluster, &flags, &script, gate.arg());
        gate.wait_for(2);
        gate.open();
        let outcome = job.finish();
        let containers = cluster.status(&outcome.app()).containers;
        let mut nodes: Vec<_> = containers.into_iter().map(|it| it.node).collect();
        nodes.sort();
        format!("{} {}", nodes.join(" "), sorted(outcome.success()).join(" "))
    };
    assert_eq!(nodes("--resource=gpu=1"), "node-2 node-2 [0] [1]");
    assert_eq!(nodes("--require=disk=ssd"), "node-2 node-2 [] []");
    assert_eq!(nodes("--spread"), "node-1 node-2 [] []");
}

#[test]
fn a_submitter_and_status_say_why_it_waits() {
    let cluster = Cluster::configured("preemption = \"off\"", 1);
    let gate = cluster.gate();
    let first = start(&cluster, "--cores=0.6", AT_GATE, gate.arg());
    gate.wait_for(1);
    let second = start(&cluster, "--cores=0.4", "echo second", "");
    let said = second.wait_for_stderr(&format!("behind {}", first.app()));
    let reason = said.lines().find(|line| line.contains("behind")).unwrap();
    assert_mentions(reason, &["waiting for 0.4 cores"]);
    assert_mentions(cluster.app_master(&["status", &second.app()]).success(), &[reason]);
    gate.open();
    assert_eq!(second.finish().success(), "second\n");
}

#[test]
fn a_copy_whose_node_leaves_runs_again_without_a_retry() {
    let mut cluster = Cluster::start(1);
    let gate = cluster.gate();
    let script = format!("{AT_GATE}; echo $BOBBIN_RANK $BOBBIN_RESTARTS");
    let job = start(&cluster, "--containers=2", &script, gate.arg());
    gate.wait_for(1);
    cluster.add_node(&["--cores=1", "--memory=2g"]);
    gate.wait_for(2);
    cluster.nodes[1].process.signal(Signal::TERM);
    job.wait_for_stderr("rank 1 (container 3 on node-2)");
    gate.open();
    assert_eq!(sorted(job.finish().success()), ["0 0", "1 1"]);
}

#[test]
fn copies_run_once_and_lose_no_output_across_a_restart_of_the_resource_manager() {
    let mut cluster = Cluster::start(2);
    let gate = cluster.gate();
    let script = format!("echo a$BOBBIN_RANK; {AT_GATE}; echo b$BOBBIN_RANK");
    let job = start(&cluster, "--containers=3", &script, gate.arg());
    gate.wait_for(2);
    cluster.rm.process.signal(Signal::KILL);
    gate.open();
    cluster.restart_rm();
    assert_eq!(sorted(job.finish().success()), ["a0", "a1", "a2", "b0", "b1", "b2"]);
}
