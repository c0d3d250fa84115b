//! What keeps a large, full cluster quick: held room is tried last and seldom, and planning rests.

use bobbin_resource_manager::limits::{HELD_NODES_TRIED, REVIEW_INTERVAL};

use super::job::{Job, slots};
use super::sim::{Sim, node};

const OWNER: &str = "[queues.a]\n[queues.b]\nguarantee = '100%'\n[queues.c]\npreemptable = false\n";

#[test]
fn a_request_that_may_pass_a_reservation_first_takes_room_that_is_not_held() {
    let mut sim = Sim::new("preemption = 'off'", [node("big", slots(8)), node("small", slots(2))]);
    sim.start(Job::new("default", 1).requiring("node", "big"));
    sim.start(Job::new("default", 1).of(slots(8)));
    // This overtakes the large request, which then reserves the less loaded node.
    sim.start(Job::new("default", 1).requiring("node", "small"));
    sim.pass(1000);
    let urgent = sim.start(Job::new("default", 1).priority(1));
    assert_eq!(sim.places(urgent), ["small"]);
    sim.demand(urgent, 2);
    assert_eq!(sim.places(urgent), ["small", "big"]);
}

#[test]
fn a_claimant_gets_its_room_however_many_others_have_tried_it_first() {
    let nodes = (0..40).map(|number| node(&format!("n{number}"), slots(2)));
    let mut sim = Sim::new(&format!("preemption = 'guarantees'\n{OWNER}"), nodes);
    let holder = sim.start(Job::new("a", 40).wanting(|want| want.spread = Some(0)));
    let others: Vec<_> =
        (0..HELD_NODES_TRIED / 40 + 2).map(|_| sim.start(Job::new("c", 0))).collect();
    let claimant = sim.start(Job::new("b", 40).of(slots(2)));
    sim.pass(1000);
    others.iter().for_each(|&other| sim.demand(other, 1));
    sim.pass(5000);
    assert_eq!((sim.held()[holder], sim.held()[claimant]), (0, 40));
    assert_eq!(sim.held().iter().sum::<usize>(), 40);
}

#[test]
fn a_large_plan_puts_the_next_review_off_and_a_small_one_does_not() {
    for (count, is_put_off) in [(2, false), (200, true)] {
        let mut sim = Sim::new(OWNER, [node("n", slots(count + 1))]);
        sim.start(Job::new("a", count + 1));
        sim.start(Job::new("b", count));
        sim.start(Job::new("b", 1));
        sim.pass(REVIEW_INTERVAL.as_millis() as u64);
        assert_eq!(sim.apps[0].warned.len() as u32, count + u32::from(!is_put_off));
        sim.pass(60_000);
        assert_eq!(sim.held(), [0, count as usize, 1]);
    }
}

#[test]
fn a_request_that_may_pass_a_reservation_does_so_though_others_use_up_the_tries() {
    let nodes = (0..40).map(|number| node(&format!("n{number}"), slots(2)));
    let mut sim = Sim::new("preemption = 'off'", nodes.chain([node("small", slots(1))]));
    sim.start(Job::new("default", 1).requiring("node", "small").lasting(500));
    let spread = || Job::new("default", 40).wanting(|want| want.spread = Some(0));
    let [_, leaver] = [sim.start(spread()), sim.start(spread())];
    sim.start(Job::new("default", 40).of(slots(2)).gang());
    // This overtakes the gang, which then reserves every large node.
    sim.start(Job::new("default", 1).requiring("node", "small"));
    sim.pass(2000);
    (0..HELD_NODES_TRIED / 40 + 2).for_each(|_| _ = sim.start(Job::new("default", 1)));
    let urgent = sim.start(Job::new("default", 1).priority(1));
    sim.kill(leaver);
    sim.pass(5000);
    assert_eq!((sim.held()[urgent], sim.held().iter().sum::<usize>()), (1, 42));
}

#[test]
fn a_large_gang_is_preempted_for_among_many_containers() {
    let nodes = (0..100).map(|number| node(&format!("n{number}"), slots(40)));
    let mut sim = Sim::new(OWNER, nodes);
    sim.start(Job::new("a", 4000));
    sim.start(Job::new("b", 300).gang());
    sim.pass(20_000);
    assert_eq!(sim.held(), [3700, 300]);
}
