//! Warn, wait, kill.

use bobbin_protocol::messages::{AppState, ContainerState, Exit, MasterToRm, Submission};

use super::bench::{Bench, WORKER, assert_says};
use super::job::{Job, SLOT, slots};
use super::sim::{Sim, node};
use crate::samples::{client_job, code, job, size, want};

const HALVES: &str = "[queues.a]\nguarantee = '50%'\n[queues.b]\nguarantee = '50%'\n";
/// Queue `b` is guaranteed everything.
const OWNER: &str = "[queues.a]\n[queues.b]\nguarantee = '100%'\n";

/// Queue `a` holds four slots of four, and has been warned for the two that `b` wants.
fn warned(settings: &str) -> Sim {
    let mut sim = Sim::new(settings, [node("n", slots(4))]);
    sim.start(Job::new("a", 4));
    sim.start(Job::new("b", 2));
    sim
}

#[test]
fn two_queues_guaranteed_five_of_twelve_go_from_ten_and_two_to_seven_and_five() {
    let limits = "guarantee = { cores = 5 }\ncap = { cores = 10 }";
    for (aim, shares) in [("guarantees", [7, 5]), ("fair", [6, 6]), ("off", [10, 2])] {
        let settings = format!("preemption = '{aim}'\n[queues.a]\n{limits}\n[queues.b]\n{limits}");
        let mut sim = Sim::new(&settings, [node("n", slots(12))]);
        sim.start(Job::new("a", 12));
        sim.start(Job::new("b", 12));
        assert_eq!(sim.held(), [10, 2]);
        sim.pass(600_000);
        assert_eq!((sim.held(), sim.kills.len()), (shares.to_vec(), 10 - shares[0]), "{aim}");
    }
}

#[test]
fn the_newest_containers_are_warned_and_killed_only_after_the_wait() {
    let mut sim = warned(&format!("preemption_wait = '20s'\n{HALVES}"));
    assert_eq!(sim.apps[0].warned, [4, 5]);
    sim.pass(19_999);
    assert_eq!(sim.held(), [4, 0]);
    sim.pass(1);
    assert_eq!((sim.held(), &sim.kills), (vec![2, 2], &vec![(0, 4), (0, 5)]));
    assert_eq!(sim.rig.cluster.census().totals.preempted, 2);
}

#[test]
fn room_that_is_released_on_a_warning_goes_to_the_claimant_at_once() {
    let mut sim = warned(HALVES);
    sim.say(0, MasterToRm::Release(vec![4, 5]));
    assert_eq!(sim.held(), [2, 2]);
    sim.pass(60_000);
    assert_eq!(sim.kills, []);
}

#[test]
fn a_warning_is_withdrawn_when_the_need_passes() {
    let reliefs: [fn(&mut Sim); 4] = [
        |sim| sim.kill(1),
        |sim| sim.say(1, MasterToRm::Release(vec![2, 3])),
        |sim| sim.join(node("m", slots(2))),
        |sim| drop(sim.reload(&format!("preemption = 'off'\n{HALVES}"))),
    ];
    for relief in reliefs {
        let mut sim = warned(HALVES);
        relief(&mut sim);
        sim.pass(60_000);
        assert_eq!((sim.held()[0], sim.apps[0].warned.len(), sim.kills), (4, 0, vec![]));
    }
}

#[test]
fn with_no_settings_applications_are_preempted_towards_equal_shares() {
    let mut sim = Sim::new("", [node("m", slots(6)), node("n", slots(6))]);
    for shares in [&[12][..], &[6, 6], &[4, 4, 4]] {
        sim.start(Job::new("default", 12));
        sim.pass(60_000);
        assert_eq!(sim.held(), shares);
    }
    assert_eq!(sim.kills.len(), 10);
}

#[test]
fn a_container_that_took_a_whole_node_is_shrunk_to_its_share() {
    let mut sim = Sim::new("", [node("n", slots(8))]);
    let elastic = || Job::new("default", 1).wanting(|it| it.most = slots(8)).master(size(100, 1));
    sim.start(elastic());
    sim.start(elastic());
    sim.pass(60_000);
    let cores = [0, 1].map(|app| sim.status(app).allocated.cores.0);
    assert!(cores.iter().all(|held| (3000..=5000).contains(held)), "{cores:?}");
    assert_eq!(sim.kills.len(), 1);
}

#[test]
fn nothing_is_taken_under_fifo_from_a_higher_priority_or_from_a_protected_queue() {
    for settings in [
        "policy = 'fifo'\n[queues.a]\n[queues.b]",
        "[queues.a]\npriority = 1\n[queues.b]",
        "[queues.a]\npreemptable = false\n[queues.b]\nguarantee = '50%'",
        "[queues.a]\nguarantee = '100%'\n[queues.b]",
    ] {
        let mut sim = warned(settings);
        sim.pass(60_000);
        assert_eq!((sim.held(), sim.kills), (vec![4, 0], vec![]), "{settings}");
    }
}

#[test]
fn siblings_do_not_evict_each_other_over_an_odd_slot() {
    for settings in ["[queues.a]\n[queues.b]", HALVES] {
        let mut sim = Sim::new(settings, [node("n", slots(5))]);
        sim.start(Job::new("a", 5));
        sim.start(Job::new("b", 5));
        sim.pass(600_000);
        assert_eq!((sim.held(), sim.kills.len()), (vec![3, 2], 2), "{settings}");
    }
}

#[test]
fn kills_stop_among_containers_and_gangs_that_take_all_that_is_free() {
    let settings =
        "[queues.a]\nweight = 2\n[queues.b]\nguarantee = '21%'\n[queues.c]\nguarantee = '50%'";
    let mut sim = Sim::new(settings, [node("m", size(6000, 4096)), node("n", size(4000, 6144))]);
    for (job, least, master) in [
        (Job::new("a", 2).gang(), size(1000, 512), size(1000, 512)),
        (Job::new("b", 2), size(500, 512), size(100, 128)),
        (Job::new("c", 1), size(2000, 1024), size(1000, 512)),
    ] {
        sim.start(job.of(least).wanting(|it| it.most = size(8000, 8192)).master(master));
    }
    sim.pass(60_000);
    sim.kills.clear();
    sim.pass(60_000);
    assert_eq!(sim.kills, []);
}

#[test]
fn kills_stop_when_what_is_left_of_a_victim_sends_several_round_in_a_circle() {
    let nodes = [("l", 3000, 7), ("m", 4000, 3), ("n", 2000, 5)];
    let nodes = nodes.map(|(name, cores, gibibytes)| node(name, size(cores, gibibytes << 10)));
    let mut sim = Sim::new("[queues.a]\nguarantee = '50%'\n[queues.b]", nodes);
    let (small, master) = (size(500, 512), size(100, 128));
    sim.start(Job::new("a", 3).of(size(2000, 1536)).master(size(100, 512)));
    sim.start(Job::new("b", 4).of(small).wanting(|it| it.most = size(8000, 8192)).master(master));
    sim.start(Job::new("b", 1).of(size(1500, 512)).master(master));
    sim.start(Job::new("a", 3).of(small).master(master));
    sim.pass(120_000);
    sim.kills.clear();
    sim.pass(120_000);
    assert_eq!(sim.kills, []);
}

#[test]
fn nobody_is_pushed_below_a_guarantee_even_for_another_guarantee() {
    let mut sim = Sim::new(HALVES, [node("n", slots(4))]);
    sim.start(Job::new("a", 1).of(slots(3)));
    sim.start(Job::new("b", 1).of(slots(2)));
    sim.pass(600_000);
    assert_eq!((sim.held(), sim.kills), (vec![1, 0], vec![]));
}

#[test]
fn victims_are_taken_from_one_node_and_their_room_is_held() {
    let mut sim = Sim::new(HALVES, ["l", "m", "n"].map(|name| node(name, slots(3))));
    sim.start(Job::new("a", 20));
    sim.start(Job::new("b", 1).of(slots(3)));
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills.len()), (vec![6, 1], 3));
}

#[test]
fn nothing_is_killed_for_scraps_that_would_not_make_the_request_fit() {
    let settings = format!("{HALVES}[queues.kept]\npreemptable = false");
    let mut sim = Sim::new(&settings, ["l", "m", "n"].map(|name| node(name, slots(4))));
    sim.start(Job::new("kept", 3));
    sim.start(Job::new("a", 9));
    sim.start(Job::new("b", 1).of(slots(4)));
    sim.pass(600_000);
    assert_eq!((sim.held(), sim.kills), (vec![3, 9, 0], vec![]));
}

#[test]
fn only_containers_on_nodes_that_suit_the_claimant_are_taken() {
    let mut sim = Sim::new(HALVES, ["m", "n"].map(|name| node(name, slots(2))));
    sim.start(Job::new("a", 4));
    sim.start(Job::new("b", 4).requiring("node", "m"));
    sim.pass(60_000);
    assert_eq!((sim.places(0), sim.places(1), sim.kills.len()), (vec!["n"; 2], vec!["m"; 2], 2));
}

#[test]
fn a_gang_is_preempted_whole_and_preempts_only_if_all_of_it_then_fits() {
    let mut sim = Sim::new(OWNER, [node("n", slots(4))]);
    sim.start(Job::new("a", 4).gang());
    sim.start(Job::new("b", 1));
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills.len()), (vec![0, 1], 4));

    let mut sim = Sim::new(HALVES, [node("n", slots(4))]);
    sim.start(Job::new("a", 4));
    sim.start(Job::new("b", 3).gang());
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills), (vec![4, 0], vec![]));
}

#[test]
fn precious_containers_go_after_the_others_and_masters_last() {
    for nodes in [vec![node("n", slots(4))], ["k", "l", "m", "n"].map(|it| node(it, SLOT)).into()] {
        let mut sim = Sim::new(OWNER, nodes);
        sim.start(Job::new("a", 3).master(SLOT));
        sim.say(0, MasterToRm::Precious(vec![4]));
        sim.start(Job::new("b", 1));
        for count in 1..=4 {
            sim.demand(1, count);
            sim.pass(60_000);
        }
        let order: Vec<_> = sim.kills.iter().map(|&(_, number)| number).collect();
        assert_eq!((&order[2..], sim.held()), (&[4, 1][..], vec![0, 4]), "{order:?}");
    }
}

#[test]
fn a_master_is_never_taken_for_a_fair_share() {
    let mut sim = Sim::new("", [node("n", slots(4))]);
    sim.start(Job::new("default", 0).master(slots(3)));
    sim.start(Job::new("default", 4));
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills), (vec![0, 1], vec![]));
}

#[test]
fn a_preempted_master_is_started_again_however_often_and_nothing_counts_as_failed() {
    let mut sim = Sim::new(OWNER, [node("n", slots(2))]);
    sim.start(Job::new("a", 1).master(SLOT).lasting(100_000).rounds(1));
    for attempt in 2..8 {
        let owner = sim.start(Job::new("b", 2));
        sim.pass(30_000);
        assert_eq!((sim.status(0).state, sim.held()[owner]), (AppState::Accepted, 2));
        sim.kill(owner);
        assert_eq!(sim.status(0).master.unwrap().id.attempt.number, attempt);
    }
    sim.pass(100_000);
    assert_eq!(sim.status(0).state, AppState::Succeeded);
    assert_eq!(sim.rig.cluster.census().totals.failed, 0);
}

/// The node has been told to stop the first application's master and its worker.
fn stopping_a_master() -> Bench {
    let mut bench = Bench::configured(OWNER.parse().unwrap(), &[("a", super::bench::NODE)]);
    bench.submit(Submission { queue: "a".to_owned(), ..job() });
    bench.attach(1);
    bench.want(1, want([2], WORKER));
    bench.submit(Submission { queue: "b".to_owned(), ..client_job() });
    bench.attach(2);
    bench.want(2, want([2], super::bench::NODE));
    assert_says(&bench.pass(4000), "a: stop", "1.1");
    bench
}

#[test]
fn a_master_that_succeeds_as_it_is_preempted_is_not_run_again() {
    let mut bench = stopping_a_master();
    assert_eq!(bench.exit("a", 1, 1, code(0))[0], "store 1 succeeded");
}

#[test]
fn the_next_attempt_waits_until_the_last_one_has_gone() {
    let mut bench = stopping_a_master();
    bench.kill(2);
    bench.exit("a", 1, 1, code(1));
    assert_eq!(bench.status(1).diagnostics, "waiting for its last attempt to end");
    assert_says(&bench.exit("a", 1, 2, code(1)), "a: launch", "1.1");
}

#[test]
fn a_restarted_resource_manager_learns_from_the_node_that_a_master_was_preempted() {
    let mut bench = stopping_a_master();
    bench.restart();
    let exit = Exit::Stopped(format!("it was preempted for {} of queue b", bench.app(2)));
    let held = [1, 2].map(|number| bench.held(1, number, ContainerState::Ended(exit.clone())));
    assert_says(&bench.rejoin("a", held.into()), "a: launch", "1.1");
    assert_eq!(bench.status(1).master.unwrap().id.attempt.number, 2);
}
