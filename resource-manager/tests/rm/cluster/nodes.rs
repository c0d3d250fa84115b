//! Nodes that join, fall silent, leave and come back.

use bobbin_protocol::Role;
use bobbin_protocol::messages::{ContainerState, NodeState, NodeToRm, Registration, RmRequest};
use bobbin_resource_manager::cluster::Message;

use super::bench::{Bench, NODE, NOTHING, RUNNING, WORKER, assert_says};
use crate::samples::{code, job, registration, want};

const B_IS_LOST: [&str; 4] =
    ["forget b", "b: end", "m1: nodes [a]", "m1: 2 was lost with its node"];

#[test]
fn masters_hear_of_a_new_node_before_a_grant_on_it() {
    let mut bench = Bench::running(job());
    bench.want(1, want([3], NODE));
    assert_eq!(
        bench.join(registration("c", NODE)),
        [
            "store c",
            "c: ok",
            "c: beat 2s",
            "m1: nodes [a b c]",
            "m1: granted 3 on c, 4/4g",
            "c: launch 1.3"
        ]
    );
}

#[test]
fn a_silent_node_is_lost_after_ten_seconds_and_masters_hear_that_before_the_ends() {
    let mut bench = Bench::running(job());
    bench.beating.remove("b");
    assert_eq!(bench.pass(9_999), NOTHING);
    assert_eq!(bench.pass(1), B_IS_LOST);
    assert_eq!(bench.nodes()[1].state, NodeState::Lost);
}

#[test]
fn a_node_that_leaves_is_lost_at_once() {
    assert_eq!(Bench::running(job()).node("b", NodeToRm::Leaving), B_IS_LOST);
}

#[test]
fn a_node_in_trouble_keeps_what_it_has_and_is_given_nothing_until_it_is_well() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(job());
    assert_eq!(bench.node("a", NodeToRm::Health(Some("its disk\nis full".into()))), NOTHING);
    assert_eq!(bench.nodes()[0].state, NodeState::Unavailable("its disk is full".into()));
    assert_eq!(bench.submit(job()), ["store 2", "user: submitted 2"]);
    let containers = vec![bench.held(1, 1, RUNNING)];
    let trouble = Some("its disk is full".into());
    let lines = bench.join(Registration { containers, trouble, ..registration("a", NODE) });
    assert_eq!((&lines[3..], bench.pass(60_000)), (&[][..], vec![]));
    assert_eq!(
        bench.status(2).diagnostics,
        "waiting for a node that it may use: node a is unavailable: its disk is full"
    );
    assert_eq!(bench.node("a", NodeToRm::Health(None)), ["store 2", "a: launch 2.1"]);
}

#[test]
fn the_resource_managers_own_pause_loses_no_node() {
    let mut bench = Bench::running(job());
    bench.rig.now += 3_600_000;
    assert_eq!(bench.step(Vec::new()), NOTHING);
    assert_eq!(bench.pass(60_000), NOTHING);
}

#[test]
fn a_pause_loses_no_node_however_short_the_timeout_and_a_dead_one_is_still_found() {
    for (pause, grace) in [(400, 200), (2_000, 200), (60_000, 4_999)] {
        let mut bench =
            Bench::configured("node_timeout = '500ms'".parse().unwrap(), &[("a", NODE)]);
        bench.beating.clear();
        bench.pass(100);
        bench.rig.now += pause;
        assert_eq!([bench.step(Vec::new()), bench.pass(grace)].concat(), NOTHING, "{pause}");
        assert_eq!(bench.pass(50), ["forget a", "a: end"], "{pause}");
    }
}

#[test]
fn a_node_that_speaks_after_a_pause_has_only_its_timeout_again() {
    let mut bench = Bench::configured("node_timeout = '500ms'".parse().unwrap(), &[("a", NODE)]);
    bench.beating.clear();
    bench.rig.now += 60_000;
    assert_eq!([bench.step(Vec::new()), bench.pass(1_000)].concat(), NOTHING);
    assert_eq!([bench.node("a", NodeToRm::Heartbeat), bench.pass(499)].concat(), NOTHING);
    assert_eq!(bench.pass(1), ["forget a", "a: end"]);
}

#[test]
fn a_second_node_cannot_take_a_name_in_use() {
    let mut bench = Bench::running(job());
    let second = Registration { instance: 2, ..registration("b", NODE) };
    let request = RmRequest::NodeSession(Box::new(second.clone()));
    assert_says(&bench.open("second", Role::Node, request), "second: Invalid", "--name");
    assert_eq!(bench.nodes()[1].used, WORKER);

    bench.close("b");
    let lines = bench.join(second);
    assert_eq!(lines[2..4], B_IS_LOST[2..]);
    assert_eq!(lines[4..], ["b: ok", "b: beat 2s", "m1: nodes [a b]"]);
}

#[test]
fn masters_hear_that_an_idle_node_was_replaced_since_its_files_are_gone() {
    let mut bench = Bench::running(job());
    bench.exit("b", 1, 2, crate::samples::code(0));
    bench.close("b");
    let mut lines = bench.join(Registration { instance: 2, ..registration("b", NODE) });
    lines.retain(|line| line.starts_with("m1"));
    assert_eq!(lines, ["m1: nodes [a]", "m1: nodes [a b]"]);
}

#[test]
fn a_registration_that_a_later_one_has_overtaken_changes_nothing() {
    let mut bench = Bench::running(job());
    let stale = RmRequest::NodeSession(Box::new(registration("b", NODE)));
    let (stream, late) = bench.rig.request(Role::Node, stale);
    bench.rejoin("b", vec![bench.held(1, 2, RUNNING)]);
    let effects = bench.rig.step(vec![late]);
    assert_eq!(effects.sends, [(stream, Message::End)]);
    assert_eq!(bench.nodes()[1].used, WORKER);
}

#[test]
fn a_node_that_is_out_of_touch_keeps_its_containers_and_is_given_no_more() {
    let mut bench = Bench::running(job());
    assert_eq!(bench.close("b"), NOTHING);
    assert!(matches!(bench.nodes()[1].state, NodeState::Unavailable(_)));
    assert_eq!(bench.want(1, want([3], crate::samples::size(3000, 3072)))[1], "a: launch 1.3");
    assert_eq!(bench.want(1, want([4], WORKER)), ["m1: considered"]);
    assert_eq!(
        bench.rejoin("b", vec![bench.held(1, 2, RUNNING)]),
        ["b: ok", "b: beat 2s", "m1: granted 4 on b, 1/1g", "b: launch 1.4"]
    );
}

#[test]
fn orders_that_a_broken_session_swallowed_are_given_again() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(job());
    assert_eq!(bench.rejoin("a", vec![]), ["a: end", "a: ok", "a: beat 2s", "a: launch 1.1"]);
    bench.close("a");
    assert_eq!(bench.kill(1), ["store 1 killed", "user: ok"]);
    assert_eq!(bench.rejoin("a", vec![bench.held(1, 1, RUNNING)])[2..], ["a: remove 1"]);
}

#[test]
fn an_end_that_is_reported_twice_is_told_once_a_session() {
    let mut bench = Bench::running(job());
    assert_eq!(bench.exit("b", 1, 2, code(1)), ["m1: 2 exited with code 1"]);
    let ended = bench.held(1, 2, ContainerState::Ended(code(1)));
    assert_eq!(bench.rejoin("b", vec![ended]), ["b: end", "b: ok", "b: beat 2s"]);
    assert_eq!(
        bench.attach(1),
        ["m1: end", "m1: welcome [a b]", "m1: granted 2 on b, 1/1g", "m1: 2 exited with code 1"]
    );
}

#[test]
fn a_lost_node_that_returns_must_stop_what_it_ran_and_is_charged_until_it_has() {
    let mut bench = Bench::running(job());
    bench.beating.remove("b");
    bench.pass(10_000);
    assert_says(&bench.rejoin("b", vec![bench.held(1, 2, RUNNING)]), "b: stop", "1.2");
    assert_eq!(bench.nodes()[1].used, WORKER);
    assert_eq!(bench.exit("b", 1, 2, code(0)), NOTHING);
    assert_eq!(bench.nodes()[1].containers, 0);
}
