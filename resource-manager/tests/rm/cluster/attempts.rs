//! Masters that are lost, and the attempts that follow them.

use bobbin_protocol::ContainerId;
use bobbin_protocol::messages::{
    AppState, ContainerState, Exit, HeldContainer, NodeToRm, Submission,
};

use super::bench::{Bench, Lines, NODE, NOTHING, RUNNING, assert_says};
use crate::samples::{client_job, code, job, registration, want};

fn signal() -> Exit {
    Exit::Signal { signal: 9, stderr: String::new() }
}

/// The attempt and the node of the first application's master.
fn master(bench: &mut Bench) -> Option<(u32, String)> {
    bench.status(1).master.map(|it| (it.id.attempt.number, it.node.to_string()))
}

fn end_master(bench: &mut Bench, exit: Exit) -> Lines {
    let (attempt, node) = master(bench).unwrap();
    let id = bench.app(1).attempt(attempt).container(ContainerId::MASTER);
    let held = HeldContainer { id, ..bench.held(1, 1, ContainerState::Ended(exit)) };
    bench.node(&node, NodeToRm::Changed(held))
}

#[test]
fn a_master_that_is_lost_with_its_node_is_fenced_and_followed_once_its_workers_have_gone() {
    let mut bench = Bench::running(Submission { max_attempts: 1, ..job() });
    bench.beating.remove("a");
    let lines = bench.pass(10_000);
    assert_says(&lines, "b: stop", "1.2");
    assert_says(&lines, "m1: stop", "another attempt replaces it");
    assert_says(&bench.attach(1), "m1: NotFound", "is over");
    assert_eq!(master(&mut bench), None);

    let lines = bench.exit("b", 1, 2, Exit::Stopped(String::new()));
    assert_eq!(lines, ["store 1", "b: ack 1.2", "b: launch 1.1"]);
    assert_says(&bench.attach(1), "m1: NotFound", "is over");
    assert_says(&bench.rejoin("a", vec![bench.held(1, 1, RUNNING)]), "a: stop", "1.1");
    assert_eq!(bench.exit("a", 1, 1, code(0)), ["a: ack 1.1"]);
    assert_eq!(master(&mut bench), Some((2, "b".into())));
    assert_eq!(bench.status(1).state, AppState::Running);
}

#[test]
fn a_master_that_exits_or_passes_its_limit_is_not_tried_again() {
    for exit in [code(3), Exit::OverLimit("too much memory".into())] {
        let mut bench = Bench::running(job());
        assert_eq!(bench.exit("a", 1, 1, exit)[0], "store 1 failed");
    }
}

#[test]
fn signals_and_failed_starts_use_up_attempts_across_restarts_and_what_the_cluster_causes_does_not()
{
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(job());
    end_master(&mut bench, Exit::NotStarted("no".into()));
    for _ in 0..5 {
        end_master(&mut bench, Exit::Stopped("its disk is full".into()));
        bench.node("a", NodeToRm::Leaving);
        bench.join(registration("a", NODE));
    }
    end_master(&mut bench, signal());
    assert_eq!(master(&mut bench), Some((13, "a".into())));
    bench.restart();
    bench.rejoin("a", vec![]);
    assert_eq!(end_master(&mut bench, signal())[0], "store 1 failed");
    bench.removed("a", 1);
    let status = bench.status(1);
    assert_eq!(status.exit_code, Some(137));
    assert_eq!(
        status.diagnostics,
        "all 3 attempts (--max-attempts) failed; in the last, its master, on node a, was ended by \
         signal 9"
    );
}

#[test]
fn failures_count_for_a_day() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(Submission { max_attempts: 2, ..job() });
    for _ in 0..3 {
        bench.rig.now += 24 * 3_600_000;
        assert_eq!(end_master(&mut bench, signal())[0], "store 1");
    }
    bench.rig.now += 24 * 3_600_000 - 1;
    assert_eq!(end_master(&mut bench, signal())[0], "store 1 failed");
}

#[test]
fn a_master_that_the_cluster_loses_without_end_fails_at_last() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(job());
    let mut lose = || end_master(&mut bench, Exit::Stopped("no".into())).remove(0);
    assert_eq!((1..2000).find(|_| lose() == "store 1 failed"), Some(1000));
}

#[test]
fn attempts_go_round_the_nodes_though_the_broken_one_is_the_emptiest() {
    let mut bench = Bench::new(&[("a", NODE), ("b", NODE), ("c", NODE)]);
    bench.submit(Submission { max_attempts: 9, ..job() });
    bench.submit(job());
    bench.submit(job());
    let nodes = [(); 6].map(|()| {
        end_master(&mut bench, signal());
        master(&mut bench).unwrap().1
    });
    assert_eq!(nodes, ["b", "c", "a", "b", "c", "a"]);
}

#[test]
fn an_attempt_waits_ten_seconds_for_room_elsewhere_and_then_goes_back() {
    let mut bench = Bench::new(&[("a", NODE), ("b", NODE)]);
    bench.submit(job());
    bench.submit(client_job());
    bench.attach(2);
    bench.want(2, want([2], NODE));
    assert_eq!(end_master(&mut bench, signal()), ["store 1", "a: ack 1.1"]);
    assert_eq!(bench.pass(9_999), NOTHING);
    assert_eq!(bench.pass(1), ["store 1", "a: launch 1.1"]);
}

#[test]
fn a_master_killed_while_the_resource_manager_was_away_gets_one_successor() {
    let mut bench = Bench::running(job());
    bench.restart();
    let ended = vec![bench.held(1, 1, ContainerState::Ended(signal()))];
    assert_eq!(bench.rejoin("a", ended.clone())[0], "store 1");
    bench.restart();
    assert_eq!(bench.rejoin("a", ended)[2..], ["a: ack 1.1"]);
    assert_eq!(bench.rejoin("b", vec![bench.held(1, 2, RUNNING)])[2..], ["b: stop 1.2"]);
    bench.exit("b", 1, 2, Exit::Stopped(String::new()));
    assert_eq!(master(&mut bench), Some((2, "b".into())));
}

#[test]
fn a_master_whose_node_has_no_record_is_started_again() {
    let mut bench = Bench::new(&[("a", NODE), ("b", NODE)]);
    bench.submit(job());
    bench.rig.stored.nodes.pop_first();
    bench.restart();
    assert_says(&bench.rejoin("b", vec![]), "b: launch", "1.1");
    assert_eq!(master(&mut bench), Some((2, "b".into())));
}

#[test]
fn an_absurd_number_of_attempts_is_refused() {
    for max_attempts in [0, 1001] {
        let lines = Bench::new(&[("a", NODE)]).submit(Submission { max_attempts, ..job() });
        assert_eq!(lines, ["user: Invalid: --max-attempts must be from 1 to 1000"]);
    }
}
