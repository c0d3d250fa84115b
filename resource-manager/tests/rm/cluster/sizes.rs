//! Containers that are granted less than their most.

use bobbin_protocol::Resources;
use proptest::prelude::*;

use super::crowds::seeded;
use super::job::Job;
use super::sim::{Sim, node};
use crate::samples::{MASTER, size};

fn machine(cores: u32) -> Resources {
    size(u64::from(cores) * 1000, cores << 10)
}

/// A job as the engine asks for it: executors of up to four slots, with a gibibyte for each.
fn executors(queue: &str) -> Job {
    let job = Job::new(queue, 8);
    job.wanting(|want| (want.least, want.most) = (size(900, 256), machine(4))).master(MASTER)
}

fn slots(sim: &Sim, app: usize) -> u64 {
    sim.sizes(app).iter().map(|size| (size.cores.0 + 100) / 1000).sum()
}

#[test]
fn a_container_with_fewer_cores_takes_whole_ones_and_memory_in_proportion() {
    let mut sim = Sim::new("preemption = 'off'", [node("a", machine(4))]);
    let other = sim.start(Job::new("default", 1).of(size(2600, 64)));
    let job = sim.start(executors("default"));
    assert_eq!(sim.sizes(job), [machine(1)]);
    sim.kill(other);
    assert_eq!(sim.sizes(job), [machine(1), size(2900, 2560)]);
}

#[test]
fn a_masters_tenth_and_its_memory_cost_no_slot() {
    let mut sim = Sim::new("", [node("a", size(4000, 1024))]);
    let job = sim.start(executors("default"));
    assert_eq!(sim.sizes(job), [size(3900, 512)]);
}

#[test]
fn a_cap_of_one_core_does_not_hold_a_whole_node() {
    let settings = "preemption = 'guarantees'\n[queues.small]\ncap = { cores = 1 }\n[queues.big]";
    let mut sim = Sim::new(settings, [node("a", machine(4))]);
    let (small, big) = (sim.start(executors("small")), sim.start(executors("big")));
    assert_eq!([sim.sizes(small), sim.sizes(big)], [[size(900, 1024)], [size(2900, 2048)]]);
}

#[test]
fn a_gangs_members_take_memory_in_proportion_too() {
    let mut sim = Sim::new("", [node("a", size(5500, 16384))]);
    let gang = sim.start(Job { count: 2, ..executors("default") }.gang().master(MASTER));
    assert_eq!(sim.sizes(gang), [machine(4), machine(1)]);
}

#[test]
fn a_guarantee_or_a_fair_share_of_half_yields_half_of_the_cores() {
    for (settings, queues) in [
        ("[queues.u]\nguarantee = '50%'\n[queues.hi]\npriority = 1", ["hi", "u"]),
        ("", ["default"; 2]),
    ] {
        let mut sim = Sim::new(settings, [node("a", machine(8))]);
        let hog = sim.start(Job::new(queues[0], 50).of(size(1000, 32)));
        let job = sim.start(executors(queues[1]));
        sim.pass(60_000);
        assert_eq!(slots(&sim, job), 4, "{settings}: {:?}", sim.sizes(job));
        sim.kill(hog);
        assert_eq!(slots(&sim, job), 8, "{settings}: {:?}", sim.sizes(job));
    }
}

#[test]
fn a_job_that_has_shared_unlike_nodes_gets_all_of_their_slots_back() {
    let settings = "[queues.a]\nweight = 3\n[queues.b]\n[queues.c]\nguarantee = '50%'";
    let mut sim = Sim::new(settings, [node("n1", machine(8)), node("n2", size(2000, 8192))]);
    let jobs = ["b", "a", "c"].map(|queue| {
        let job = sim.start(Job { count: 16, ..executors(queue) });
        sim.pass(30_000);
        job
    });
    jobs[1..].iter().for_each(|&job| sim.kill(job));
    sim.pass(30_000);
    assert_eq!(slots(&sim, jobs[0]), 10, "{:?}", sim.sizes(jobs[0]));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_guarantee_is_reached_and_no_core_is_idle_while_somebody_waits(
        nodes in prop::collection::vec(2u32..9, 1..4),
        percent in 30u64..80,
        (half_cores, memory) in (1u64..5, 1u32..256),
    ) {
        let settings = format!("[queues.u]\nguarantee = '{percent}%'\n[queues.hi]\npriority = 1");
        let all = u64::from(nodes.iter().sum::<u32>());
        let infos = nodes.iter().enumerate().map(|(at, &it)| node(&format!("n{at}"), machine(it)));
        let mut sim = Sim::new(&settings, infos);
        let hog = sim.start(Job::new("hi", 64).of(size(half_cores * 500, memory)));
        let job = sim.start(Job { count: 32, ..executors("u") });
        sim.pass(60_000);
        prop_assert!(slots(&sim, job) >= all * percent / 100, "{:?}", sim.sizes(job));
        sim.kill(hog);
        sim.pass(60_000);
        prop_assert_eq!(slots(&sim, job), all, "{:?}", sim.sizes(job));
    }
}
