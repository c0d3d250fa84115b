//! Nodes that are drained, and put back.

use std::time::Duration;

use bobbin_protocol::Role;
use bobbin_protocol::messages::{Exit, NodeState, NodeToRm, RmRequest, Submission};

use super::bench::{Bench, Lines, NODE, NOTHING, RUNNING, WORKER, assert_says};
use crate::samples::{code, job, registration, size, want};

fn request(node: &str) -> RmRequest {
    RmRequest::Drain { node: node.parse().unwrap(), within: Duration::from_secs(60) }
}

fn drain(bench: &mut Bench, node: &str) -> Lines {
    bench.ask(Role::Admin, request(node))
}

fn undrain(bench: &mut Bench, node: &str) -> Lines {
    bench.ask(Role::Admin, RmRequest::Undrain(node.parse().unwrap()))
}

#[test]
fn a_drain_waits_for_containers_and_then_for_the_applications_with_files_there() {
    let mut bench = Bench::running(job());
    let draining = NodeState::Draining { deadline: bench.rig.now + 60_000 };
    assert_eq!(drain(&mut bench, "b"), ["store b", "user: ok"]);
    bench.exit("b", 1, 2, code(0));
    assert_eq!(bench.nodes()[1].state, draining);
    assert_eq!(bench.want(1, want([3], WORKER))[1], "a: launch 1.3");
    bench.exit("a", 1, 1, code(0));
    assert_eq!(bench.nodes()[1].state, draining);
    bench.removed("b", 1);
    assert_eq!(bench.nodes()[1].state, NodeState::Drained);
}

#[test]
fn the_deadline_survives_a_restart_and_files_are_served_until_then() {
    let mut bench = Bench::running(job());
    let draining = NodeState::Draining { deadline: bench.rig.now + 60_000 };
    drain(&mut bench, "b");
    bench.pass(20_000);
    bench.restart();
    assert_eq!(bench.nodes()[1].state, draining);
    bench.rejoin("a", vec![bench.held(1, 1, RUNNING)]);
    bench.rejoin("b", vec![bench.held(1, 2, RUNNING)]);
    assert_eq!(bench.attach(1)[0], "m1: welcome [a b]");
    assert_eq!(bench.pass(39_999), NOTHING);
    assert_eq!(bench.pass(1), ["b: stop 1.2", "m1: nodes [a]"]);
    bench.exit("b", 1, 2, Exit::Stopped(String::new()));
    assert_eq!(bench.nodes()[1].state, NodeState::Drained);
    assert_eq!(undrain(&mut bench, "b"), ["store b", "user: ok", "m1: nodes [a b]"]);
}

#[test]
fn a_deadline_that_passed_while_the_resource_manager_was_away_is_acted_on() {
    let mut bench = Bench::running(job());
    drain(&mut bench, "b");
    bench.rig.now += 60_000;
    bench.restart();
    assert_says(&bench.rejoin("b", vec![bench.held(1, 2, RUNNING)]), "b: stop", "1.2");
}

#[test]
fn a_master_is_moved_at_the_deadline_and_that_is_no_failure() {
    let mut bench = Bench::new(&[("a", NODE), ("b", NODE)]);
    bench.submit(Submission { max_attempts: 1, ..job() });
    drain(&mut bench, "a");
    assert_eq!(bench.pass(60_000), ["a: stop 1.1"]);
    assert_eq!(bench.exit("a", 1, 1, code(1)), ["store 1", "a: ack 1.1", "b: launch 1.1"]);
}

#[test]
fn what_waits_for_a_drained_node_says_so_and_starts_when_that_is_undone() {
    let mut bench = Bench::new(&[("a", NODE)]);
    drain(&mut bench, "a");
    bench.submit(job());
    bench.join(registration("a", size(8000, 8192)));
    bench.restart();
    assert_eq!(bench.rejoin("a", vec![])[..2], ["store a", "a: ok"]);
    assert_says(&[bench.status(1).diagnostics], "waiting", "node a is being drained");
    assert_eq!(undrain(&mut bench, "a"), ["store a", "store 1", "user: ok", "a: launch 1.1"]);
    assert_eq!(bench.pass(120_000), NOTHING);
}

#[test]
fn a_node_that_leaves_comes_back_in_service() {
    let mut bench = Bench::new(&[("a", NODE)]);
    drain(&mut bench, "a");
    bench.node("a", NodeToRm::Leaving);
    assert_says(&drain(&mut bench, "a"), "user: NotFound", "node a is lost");
    bench.rejoin("a", vec![]);
    bench.submit(job());
    assert_eq!((bench.pass(120_000), &bench.nodes()[0].state), (vec![], &NodeState::Running));
}

#[test]
fn only_the_admin_may_drain() {
    let mut bench = Bench::new(&[("a", NODE)]);
    for request in [request("a"), RmRequest::Undrain("a".parse().unwrap())] {
        assert_says(&bench.ask(Role::User("ann".into()), request), "user: Forbidden", "admin");
    }
}
