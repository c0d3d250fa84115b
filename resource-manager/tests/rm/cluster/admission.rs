//! Masters, gangs and large requests: nobody deadlocks, and nobody starves.

use bobbin_protocol::Resources;
use bobbin_protocol::messages::{AppState, NodeInfo};

use super::job::{Job, SLOT, slots};
use super::sim::{Sim, node};
use crate::samples::size;

fn two_nodes(settings: &str, each: u32) -> Sim {
    Sim::new(settings, ["m", "n"].map(|name| node(name, slots(each))))
}

#[track_caller]
fn assert_all_succeed(sim: &mut Sim, within: u64) {
    sim.pass(within);
    let left = sim.rig.list().into_iter().filter(|app| app.state != AppState::Succeeded);
    assert_eq!(left.map(|app| (app.id, app.diagnostics)).collect::<Vec<_>>(), []);
}

#[test]
fn twenty_applications_on_four_slots_all_finish_whatever_the_masters_share() {
    for (share, running) in [(0.5, 2), (1.0, 3), (0.01, 1)] {
        let mut sim = two_nodes(&format!("master_share = {share}"), 2);
        for _ in 0..20 {
            sim.start(Job::new("default", 2).master(SLOT).lasting(1000).rounds(2));
        }
        assert!(sim.rig.cluster.census().running_apps <= running);
        assert_all_succeed(&mut sim, 200_000);
    }
}

#[test]
fn the_masters_share_counts_their_real_sizes_and_always_lets_one_in() {
    let started = |sizes: &[Resources]| {
        let mut sim = Sim::new("", [node("n", slots(8))]);
        sizes.iter().for_each(|&size| _ = sim.start(Job::new("default", 0).master(size)));
        sim.rig.cluster.census().running_apps
    };
    assert_eq!(started(&[SLOT; 8]), 4);
    assert_eq!(started(&[slots(2); 8]), 2);
    assert_eq!(started(&[size(100, 128); 8]), 2);
    assert_eq!(started(&[slots(7), SLOT]), 1);
}

#[test]
fn masters_leave_room_for_workers_under_a_cap_too() {
    let mut sim = two_nodes("master_share = 1\n[queues.a]\ncap = { cores = 3 }", 8);
    for _ in 0..6 {
        sim.start(Job::new("a", 1).of(slots(2)).master(SLOT).lasting(1000).rounds(1));
    }
    assert_all_succeed(&mut sim, 60_000);
}

#[test]
fn a_gang_starts_all_at_once_or_not_at_all() {
    let mut sim = two_nodes("preemption = 'off'", 2);
    sim.start(Job::new("default", 2).lasting(5000).rounds(1));
    sim.start(Job::new("default", 3).gang());
    sim.pass(4999);
    assert_eq!(sim.held(), [2, 0]);
    sim.pass(1);
    assert_eq!(sim.held(), [0, 3]);
}

#[test]
fn gangs_that_each_need_most_of_the_cluster_take_turns() {
    let mut sim = two_nodes("master_share = 1", 3);
    for count in [5, 4, 5, 3, 4] {
        sim.start(Job::new("default", count).gang().master(SLOT).lasting(1000).rounds(2));
    }
    assert_all_succeed(&mut sim, 60_000);
}

#[test]
fn a_gang_that_could_never_fit_is_refused() {
    let mut sim = two_nodes("", 2);
    let refusal = sim.try_start(Job::new("default", 4).gang().master(SLOT)).unwrap_err();
    assert!(refusal.message.contains("has room for 3 beside the master"), "{refusal}");
    let app = sim.start(Job::new("default", 5).gang());
    assert!(sim.apps[app].refusals[0].contains("has room for 4"));
}

/// Both nodes are kept full by small containers that never end together.
fn churning(settings: &str) -> Sim {
    let mut sim = two_nodes(&format!("preemption = 'off'\n{settings}"), 4);
    sim.start(Job::new("default", 1).lasting(1000));
    for count in 2..12 {
        sim.pass(97);
        sim.demand(0, count);
    }
    sim
}

#[test]
fn under_endless_small_requests_a_large_one_starts_within_the_life_of_a_small_one() {
    let whole_node = || Job::new("default", 1).of(slots(4));
    for (job, held) in [(whole_node(), 1), (Job::new("default", 7).gang(), 7)] {
        let mut sim = churning("");
        sim.start(job);
        sim.pass(1500);
        assert_eq!(sim.held()[1], held);
    }
    let mut sim = churning("");
    sim.start(Job::new("default", 1).master(slots(4)));
    sim.pass(1500);
    assert_eq!(sim.status(1).state, AppState::Running);
}

#[test]
fn a_large_request_starts_under_a_cap_that_small_ones_keep_full_and_holds_no_node_meanwhile() {
    let mut sim = churning("[queues.default]\ncap = { cores = 4 }\n[queues.other]");
    sim.start(Job::new("other", 4).lasting(130));
    sim.start(Job::new("default", 3).gang());
    for _ in 0..30 {
        sim.pass(50);
        assert_eq!(sim.held()[1], 4);
    }
    assert_eq!(sim.held(), [1, 4, 3]);
}

#[test]
fn a_gang_that_needs_nearly_everything_starts_under_endless_small_applications() {
    for (settings, count) in [("", 7), ("[queues.default]\ncap = { cores = 6 }", 5)] {
        let mut sim = two_nodes(settings, 4);
        let small = || Job::new("default", 1).master(SLOT).lasting(1500).rounds(1);
        sim.start(small());
        sim.start(Job::new("default", count).gang().master(SLOT).lasting(100).rounds(1));
        for _ in 0..6 {
            sim.pass(1000);
            sim.start(small());
        }
        assert_eq!(sim.status(1).state, AppState::Succeeded, "{settings}");
    }
}

#[test]
fn a_large_request_starts_even_if_poorer_applications_keep_coming() {
    let mut sim = two_nodes("preemption = 'off'", 4);
    sim.start(Job::new("default", 1).of(slots(4)));
    for turn in 0..120 {
        sim.start(Job::new("default", 1).lasting(1100).rounds(1));
        if turn == 10 {
            sim.demand(0, 2);
        }
        sim.pass(250);
    }
    assert_eq!(sim.held()[0], 2);
}

#[test]
fn a_node_that_is_too_small_is_never_reserved() {
    let nodes = [node("large", slots(4)), node("small", slots(2))];
    let mut sim = Sim::new("preemption = 'off'", nodes);
    sim.start(Job::new("default", 1).of(slots(3)));
    sim.start(Job::new("default", 1).of(slots(4)));
    sim.start(Job::new("default", 3).lasting(100));
    for _ in 0..50 {
        sim.pass(700);
        assert_eq!(sim.places(2).iter().filter(|&&it| it == "small").count(), 2);
    }
    let tied = sim.start(Job::new("default", 1).of(slots(3)).requiring("node", "small"));
    assert!(sim.status(tied).diagnostics.ends_with("there is none"));
}

#[test]
fn a_reservation_lapses_for_those_whom_its_room_waits_for() {
    let mut sim = Sim::new("preemption = 'off'", [node("n", slots(4))]);
    sim.start(Job::new("default", 1));
    sim.start(Job::new("default", 1).of(slots(4)));
    sim.start(Job::new("default", 1).lasting(100).rounds(3));
    sim.pass(120_000);
    assert_eq!(sim.status(2).state, AppState::Succeeded);
}

#[test]
fn headroom_is_what_could_be_granted_beside_masters_caps_and_kept_nodes() {
    let kept = NodeInfo { only_queues: vec!["b".to_owned()], ..node("kept", slots(4)) };
    let settings = "[queues.a]\n[queues.b]\n[queues.c]\ncap = { cores = 3 }";
    for (queue, room) in [("a", 6), ("b", 10), ("c", 1)] {
        let mut sim = Sim::new(settings, [node("n", slots(8)), kept.clone()]);
        sim.start(Job::new("c", 0).master(slots(2)));
        sim.start(Job::new(queue, 0));
        assert_eq!(sim.apps[1].headroom.cores, slots(room).cores, "{queue}");
        sim.demand(1, 20);
        assert_eq!((sim.held()[1], sim.apps[1].headroom), (room as usize, Resources::default()));
    }
}
