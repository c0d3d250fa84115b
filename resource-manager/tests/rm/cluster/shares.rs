//! The known answers for dividing a cluster.

use bobbin_protocol::messages::NodeInfo;

use super::job::{Job, SLOT, slots};
use super::sim::{Sim, node};
use crate::samples::size;

/// The cluster once `jobs`, which were all waiting, have divided a node that has just joined.
fn divide(settings: &str, node: NodeInfo, jobs: impl IntoIterator<Item = Job>) -> Sim {
    let mut sim = Sim::new(settings, []);
    jobs.into_iter().for_each(|job| _ = sim.start(job));
    sim.join(node);
    sim
}

fn with(resources: &[(&str, u32)], node: NodeInfo) -> NodeInfo {
    NodeInfo {
        counted: resources.iter().map(|&(name, it)| (name.to_owned(), it)).collect(),
        ..node
    }
}

#[test]
fn dominant_resource_fairness_gives_three_and_two_among_applications_and_among_queues() {
    for (settings, [a, b]) in [("", ["default"; 2]), ("[queues.a]\n[queues.b]", ["a", "b"])] {
        let jobs = [Job::new(a, 9).of(size(1000, 4096)), Job::new(b, 9).of(size(3000, 1024))];
        let mut sim = divide(settings, node("n", size(9000, 18 << 10)), jobs);
        sim.pass(60_000);
        assert_eq!((sim.held(), sim.kills), (vec![3, 2], vec![]));
    }
}

/// Every container takes some cores and memory, so each resource here is a countable one.
fn taking(queue: &str, resource: &str) -> Job {
    Job::new(queue, 40).of(size(1, 1)).taking(resource, 1)
}

#[test]
fn a_queue_is_not_starved_by_a_sibling_that_holds_all_of_another_resource() {
    let settings = "[queues.n1]\n[queues.'n2/n21']\n[queues.'n2/n22']";
    let jobs = [taking("n1", "gpu"), taking("n2/n21", "cpu"), taking("n2/n22", "gpu")];
    let jobs = jobs.into_iter().zip([70, 110, 130]).map(|(job, millis)| job.lasting(millis));
    let mut sim = divide(settings, with(&[("cpu", 10), ("gpu", 10)], node("n", slots(64))), jobs);
    for _ in 0..100 {
        assert_eq!(sim.held(), [5, 10, 5]);
        sim.pass(50);
    }
    assert!(sim.apps.iter().all(|app| app.done > 100));
}

#[test]
fn the_same_holds_when_one_of_the_resources_is_cores() {
    let settings = "[queues.n1]\n[queues.'n2/n21']\n[queues.'n2/n22']";
    let jobs =
        [taking("n1", "gpu"), Job::new("n2/n21", 40).of(size(990, 1)), taking("n2/n22", "gpu")];
    let jobs = jobs.into_iter().zip([70, 110, 130]).map(|(job, millis)| job.lasting(millis));
    let mut sim = divide(settings, with(&[("gpu", 10)], node("n", slots(10))), jobs);
    for _ in 0..100 {
        assert_eq!(sim.held(), [5, 10, 5]);
        sim.pass(50);
    }
}

#[test]
fn a_resource_that_has_run_out_is_left_out_of_a_parents_share() {
    let queues = ["n1", "n2", "n3/n31", "n3/n32", "n4"];
    let settings = queues.map(|name| format!("[queues.'{name}']\n")).concat();
    let jobs = queues.into_iter().zip(["x", "x", "x", "y", "y"]).map(|(it, of)| taking(it, of));
    let mut sim = divide(&settings, with(&[("x", 30), ("y", 30)], node("n", slots(64))), jobs);
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills), (vec![10, 10, 10, 15, 15], vec![]));
}

#[test]
fn weights_caps_and_guarantees_divide_45_units_at_once_and_by_preemption() {
    for (key, limits, shares) in [
        ("cap", [45; 4], [20, 10, 10, 5]),
        ("cap", [10, 11, 30, 20], [10, 11, 16, 8]),
        ("guarantee", [20, 0, 5, 15], [20, 5, 5, 15]),
    ] {
        let queue = |(at, weight): (usize, f64)| match limits[at] {
            0 => format!("[queues.q{at}]\nweight = {weight}\n"),
            cores => format!("[queues.q{at}]\nweight = {weight}\n{key} = {{ cores = {cores} }}\n"),
        };
        let settings: String = [2.0, 1.0, 1.0, 0.5].into_iter().enumerate().map(queue).collect();
        let jobs = || (0..4).map(|at| Job::new(&format!("q{at}"), 45));
        let mut sim = divide(&settings, node("n", slots(45)), jobs());
        sim.pass(60_000);
        assert_eq!((sim.held(), sim.kills), (shares.to_vec(), vec![]), "{settings}");

        let mut sim = Sim::new(&settings, [node("n", slots(45))]);
        jobs().for_each(|job| _ = sim.start(job));
        sim.pass(60_000);
        assert_eq!(sim.held(), shares, "one after another, with {settings}");
    }
}

#[test]
fn a_queues_share_does_not_grow_with_its_number_of_applications() {
    let jobs = ["a", "b", "b", "b"].map(|queue| Job::new(queue, 12));
    assert_eq!(divide("[queues.a]\n[queues.b]", node("n", slots(12)), jobs).held(), [6, 2, 2, 2]);
}

#[test]
fn each_queue_has_its_own_policy() {
    let jobs = ["a", "a", "b", "b"].map(|queue| Job::new(queue, 12));
    let mut sim = divide("[queues.a]\npolicy = 'fifo'\n[queues.b]", node("n", slots(12)), jobs);
    sim.pass(60_000);
    assert_eq!(sim.held(), [6, 0, 3, 3]);
}

#[test]
fn a_queue_of_higher_priority_is_served_first_but_after_guarantees() {
    let settings = "[queues.a]\nguarantee = '25%'\n[queues.b]\npriority = 1\n[queues.c]";
    let mut sim = divide(settings, node("n", slots(8)), ["a", "b", "c"].map(|it| Job::new(it, 8)));
    sim.pass(60_000);
    assert_eq!(sim.held(), [2, 6, 0]);
}

#[test]
fn an_applications_priority_counts_only_within_its_queue() {
    let jobs = [Job::new("a", 8), Job::new("b", 8), Job::new("b", 8).priority(9).of(SLOT)];
    assert_eq!(divide("[queues.a]\n[queues.b]", node("n", slots(8)), jobs).held(), [4, 0, 4]);
}

#[test]
fn no_reservation_overrides_a_policy_among_requests_of_one_size() {
    for (policy, shares) in [("newest-first", [0, 0, 4]), ("fifo", [4, 0, 0])] {
        let jobs = [310, 430, 570].map(|millis| Job::new("default", 8).lasting(millis));
        let mut sim = divide(&format!("policy = '{policy}'"), node("n", slots(4)), jobs);
        for _ in 0..100 {
            sim.pass(300);
            assert_eq!(sim.held(), shares, "{policy}");
        }
    }
}
