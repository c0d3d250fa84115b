//! The sentence on why an application waits.

use bobbin_protocol::messages::NodeInfo;

use super::job::{Job, SLOT, slots};
use super::sim::{Sim, node};

/// Why the last of `jobs` waits, with the first application's id as `FIRST`.
fn reason(settings: &str, node: NodeInfo, jobs: &[Job]) -> String {
    let mut sim = Sim::new(settings, [node]);
    jobs.iter().for_each(|job| _ = sim.start(job.clone()));
    sim.status(jobs.len() - 1).diagnostics.replace(&sim.apps[0].id.to_string(), "FIRST")
}

#[test]
fn each_limit_of_a_queue_is_named() {
    for (limit, says) in [
        (
            "cap = { cores = 3 }",
            "for room under the cap of queue a: its master would pass its 3 cores",
        ),
        (
            "user_cap = { cores = 3 }",
            "for room under the cap of ann in queue a: its master would pass its 3 cores",
        ),
        ("max_running = 1", "for another application to end: queue a may run 1 at once"),
        (
            "max_running_per_user = 1",
            "for another application to end: ann in queue a may run 1 at once",
        ),
        ("master_share = 0.1", "for another application to end: masters may take 10% of queue a"),
    ] {
        let settings = format!("preemption = 'off'\nmaster_share = 1\n[queues.a]\n{limit}");
        let jobs = [2, 1].map(|count| Job::new("a", count).master(SLOT));
        assert_eq!(reason(&settings, node("n", slots(8)), &jobs), format!("waiting {says}"));
    }
}

#[test]
fn what_no_node_offers_is_named() {
    let (plain, job) = (|| node("n", slots(8)), || Job::new("default", 2));
    let gpus = NodeInfo { counted: [("gpu".into(), 1)].into(), ..plain() };
    for (node, job, says) in [
        (
            plain(),
            job().requiring("disk", "ssd").master(SLOT),
            "with the label disk=ssd: there is none",
        ),
        (plain(), job().taking("gpu", 1), "with 1 gpu, 1 core and 64m of memory: there is none"),
        (
            NodeInfo { only_queues: vec!["ml".into()], ..plain() },
            job(),
            "that it may use: node n is kept for queue ml",
        ),
        (
            NodeInfo { only_for: vec!["gpu".into()], ..gpus },
            job(),
            "that it may use: node n is kept for containers that use gpu",
        ),
        (
            plain(),
            job().wanting(|it| it.spread = Some(0)),
            "for a container: each that suits has one already",
        ),
    ] {
        assert_eq!(reason("", node, &[job]), format!("waiting for a node {says}"));
    }
}

#[test]
fn whoever_is_in_the_way_is_named() {
    let jobs = [Job::new("default", 4).by("bob"), Job::new("default", 2).gang()];
    assert_eq!(
        reason("preemption = 'off'", node("n", slots(4)), &jobs),
        "waiting for 2 cores and 128m of memory to be free for a gang of 2, behind FIRST (bob, queue default)"
    );
    assert_eq!(
        reason("", node("n", slots(4)), &jobs),
        "waiting for other containers to be preempted, to make room for a gang of 2"
    );
}

#[test]
fn a_master_that_would_crowd_workers_out_says_so() {
    let jobs =
        [Job::new("default", 0).of(slots(3)).master(SLOT), Job::new("default", 1).master(SLOT)];
    assert_eq!(
        reason("", node("n", slots(4)), &jobs),
        "waiting for another application to end: one more master would leave no room for workers"
    );
}

#[test]
fn one_that_has_a_worker_gives_its_reason_only_in_its_status() {
    let mut sim = Sim::new("[queues.a]\ncap = { cores = 1 }", [node("n", slots(4))]);
    sim.start(Job::new("a", 2));
    assert!(sim.status(0).diagnostics.contains("the cap of queue a"));
    assert_eq!(sim.rig.list()[0].diagnostics, "");
}
