//! Who is given room, and where.

use bobbin_protocol::messages::{MasterToRm, RmRequest, Submission, Want};
use bobbin_protocol::{Resources, Role};
use bobbin_resource_manager::Config;
use bobbin_resource_manager::cluster::{Cluster, Event, Message, Stored, StreamId};
use bobbin_resource_manager::queue::{QueuePolicy, QueueView};

use super::bench::{Bench, NODE, WORKER};
use crate::samples::{client_job, code, job, registration, size, want, workers};

#[test]
fn a_submission_is_stored_in_the_step_that_acknowledges_and_launches_it() {
    let mut bench = Bench::new(&[("a", NODE)]);
    assert_eq!(bench.submit(job()), ["store 1", "user: submitted 1", "a: launch 1.1"]);
}

#[test]
fn the_masters_of_successive_submissions_take_turns_on_idle_nodes() {
    let mut bench = Bench::new(&[("a", NODE), ("b", NODE), ("c", NODE)]);
    for (app, node) in (1..).zip(["a", "b", "c", "a", "b"]) {
        assert_eq!(bench.submit(job())[2], format!("{node}: launch {app}.1"));
        bench.exit(node, app, 1, code(0));
        bench.removed(node, app);
    }
}

#[test]
fn a_master_goes_to_the_least_loaded_node_even_if_that_had_the_last_one() {
    let mut bench = Bench::running(job());
    assert_eq!(bench.submit(job())[2], "a: launch 2.1");
}

#[test]
fn two_one_core_nodes_hold_a_master_and_two_workers_that_may_shrink() {
    let mut bench = Bench::new(&[("a", size(1000, 2048)), ("b", size(1000, 2048))]);
    bench.submit(Submission { workers: workers(1, size(900, 1024)), ..job() });
    assert_eq!(bench.attach(1), ["m1: welcome [a b]"]);
    assert_eq!(
        bench.want(1, Want { least: size(900, 1024), ..want([2, 3, 4], WORKER) }),
        [
            "m1: granted 2 on b, 1/1g",
            "b: launch 1.2",
            "m1: granted 3 on a, 0.9/1g",
            "a: launch 1.3",
            "m1: considered"
        ]
    );
    assert_eq!(
        bench.exit("b", 1, 2, code(0)),
        ["m1: 2 exited with code 0", "m1: granted 4 on b, 1/1g", "b: launch 1.4"]
    );
}

#[test]
fn workers_are_spread_unless_they_name_a_node() {
    let mut bench = Bench::new(&[("a", NODE), ("b", NODE), ("c", NODE)]);
    bench.submit(client_job());
    bench.attach(1);
    bench.want(1, want(2..8, WORKER));
    bench.want(1, Want { node: "b".parse().ok(), ..want(8..12, WORKER) });
    let counts: Vec<_> = bench.nodes().iter().map(|node| node.containers).collect();
    assert_eq!(counts, [2, 4, 2]);
}

#[test]
fn repeating_a_want_grants_nothing_twice() {
    let mut bench = Bench::running(job());
    assert_eq!(bench.want(1, want([2], WORKER)), ["m1: considered"]);
    bench.exit("b", 1, 2, code(0));
    bench.master(1, MasterToRm::Acknowledge(vec![2]));
    assert_eq!(bench.want(1, want([2], WORKER)), ["m1: considered"]);
}

#[test]
fn a_release_stops_what_runs_and_forgets_what_waits() {
    let mut bench = Bench::running(job());
    assert_eq!(bench.want(1, want([3], NODE)), ["m1: considered"]);
    assert_eq!(bench.master(1, MasterToRm::Release(vec![1, 2, 3, 99])), ["b: stop 1.2"]);
    assert_eq!(bench.nodes()[1].used, WORKER);
    assert_eq!(bench.exit("b", 1, 2, code(0)), ["m1: 2 exited with code 0"]);
    assert_eq!(bench.master(1, MasterToRm::Acknowledge(vec![2])), ["b: ack 1.2"]);
}

/// How many containers each application has once a full node of 9 cores and 18g is freed.
fn shares(policy: &str, apps: [(i32, Resources); 2]) -> [usize; 2] {
    let (mut config, whole) = (Config::default(), size(9000, 18 << 10));
    config.policy = policy.to_owned();
    let mut bench = Bench::configured(config, &[("a", whole)]);
    for (app, (priority, each)) in (1..).zip([(0, whole), apps[0], apps[1]]) {
        bench.submit(Submission { priority, ..client_job() });
        bench.attach(app);
        bench.want(app, want(2..20, each));
    }
    bench.kill(1);
    bench.removed("a", 1);
    [2, 3].map(|app| bench.status(app).containers.len())
}

#[test]
fn the_policy_and_the_priorities_divide_freed_room() {
    let (hungry, busy) = (size(1000, 4 << 10), size(3000, 1 << 10));
    assert_eq!(shares("fair", [(0, hungry), (0, busy)]), [3, 2]);
    assert_eq!(shares("fifo", [(0, hungry), (0, busy)]), [4, 1]);
    assert_eq!(shares("fair", [(0, hungry), (1, busy)]), [0, 3]);
    assert_eq!(shares("fifo", [(0, hungry), (1, busy)]), [0, 3]);
}

#[test]
fn ten_thousand_wants_that_cannot_be_placed_do_not_hold_up_one_that_can() {
    let mut bench = Bench::running(job());
    let mut wants: Vec<_> = (3..10_003).map(|number| want([number], NODE)).collect();
    wants.push(want([10_003], WORKER));
    assert_eq!(
        bench.master(1, MasterToRm::Want(wants)),
        ["m1: granted 10003 on a, 1/1g", "a: launch 1.10003", "m1: considered"]
    );
}

#[test]
fn ten_thousand_nodes_get_one_worker_each() {
    let mut bench = Bench::just_started(Config::default());
    let joins = (0..10_000).map(|number| {
        let node = Box::new(registration(&format!("n{number}"), NODE));
        bench.rig.request(Role::Node, RmRequest::NodeSession(node)).1
    });
    let joins = joins.collect();
    bench.rig.step(joins);
    bench.submit(client_job());
    bench.attach(1);
    let session = bench.stream("m1");
    let wants = MasterToRm::Want(vec![want(2..10_002, WORKER)]);
    bench.rig.step(vec![Event::FromMaster(session, wants)]);
    assert!(bench.nodes().iter().all(|node| node.used == WORKER));
}

#[test]
fn a_policy_that_picks_nobody_gets_the_oldest_served() {
    struct Broken;
    impl QueuePolicy for Broken {
        fn name(&self) -> &str {
            "broken"
        }
        fn pick(&mut self, _: &QueueView<'_>) -> usize {
            usize::MAX
        }
    }
    let config: Config = "policy = 'broken'".parse().unwrap();
    let mut cluster = Cluster::new(&config, vec![Box::new(Broken)], Stored::default(), 0).unwrap();
    let submit = || (Role::Admin, RmRequest::Submit(Box::new(job())));
    let join = RmRequest::NodeSession(Box::new(registration("a", size(100, 512))));
    let events = (0..).zip([submit(), submit(), (Role::Node, join)]).map(|(number, it)| {
        Event::Request { stream: StreamId { connection: 0, number }, role: it.0, request: it.1 }
    });
    let launched = cluster.step(events, 0).sends.into_iter().filter_map(|(_, sent)| match sent {
        Message::Launch { id, .. } => Some(id.app().number),
        _ => None,
    });
    assert_eq!(launched.collect::<Vec<_>>(), [1]);
}
