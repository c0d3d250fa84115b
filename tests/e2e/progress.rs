//! What a waiting user sees.

use bobbin_tests::{Cluster, Mode, Process, assert_mentions};

#[test]
fn a_terminal_shows_a_bar_for_the_running_stage() {
    let cluster = Cluster::start(2);
    for mode in Mode::SUBMITTED {
        let gate = cluster.gate();
        let command = cluster.scenario(["hold", gate.arg()]).mode(mode).command();
        let job = Process::spawn_on_terminal(command);
        job.wait_for_stderr("stage 1: ");
        assert_mentions(&job.wait_for_stderr("2 running"), &["0/2", "░"]);
        gate.open();

        let outcome = job.finish();
        assert_eq!(outcome.success(), "before\nsum 4950\n");
        let (_, after_last_bar) = outcome.stderr.rsplit_once("stage").unwrap();
        assert!(after_last_bar.contains("\x1b[2K"), "the bar was not erased: {after_last_bar:?}");
    }
}

#[test]
fn without_a_terminal_there_is_the_id_and_a_line_for_each_slow_stage() {
    let cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["hold", gate.arg()]).spawn();
    job.wait_for_stderr("stage 1: ");
    gate.open();

    let outcome = job.finish();
    let lines: Vec<_> = outcome.exited_with(0).stderr.lines().collect();
    assert_eq!(lines[0], format!("submitted {}", outcome.app()));
    let slow: Vec<_> = lines.iter().filter(|line| line.starts_with("stage 1: ")).collect();
    assert_eq!(slow.len(), 1, "{outcome:?}");
    assert_mentions(slow[0], &["hold.rs:", "0 of 2 done, 2 running"]);
    assert!(!outcome.stderr.contains(['\x1b', '\r']), "{outcome:?}");
}
