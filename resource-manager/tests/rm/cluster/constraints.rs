//! Labels, racks, spreading, countable resources, and nodes that are kept.

use bobbin_protocol::messages::NodeInfo;

use super::job::{Job, SLOT, slots};
use super::sim::{Sim, node};

fn gpu_node(name: &str, gpus: u32) -> NodeInfo {
    NodeInfo { counted: [("gpu".to_owned(), gpus)].into(), ..node(name, slots(8)) }
}

fn racked(name: &str, rack: &str) -> NodeInfo {
    NodeInfo { rack: rack.to_owned(), ..node(name, slots(2)) }
}

#[test]
fn a_required_label_or_rack_is_waited_for() {
    let ssd =
        |name| NodeInfo { labels: [("disk".into(), "ssd".into())].into(), ..node(name, SLOT) };
    let mut sim = Sim::new("", [ssd("a"), racked("b", "east"), racked("c", "west")]);
    sim.start(Job::new("default", 2).requiring("disk", "ssd"));
    sim.start(Job::new("default", 3).requiring("rack", "west"));
    assert_eq!((sim.places(0), sim.places(1)), (vec!["a"], vec!["c", "c"]));
    sim.pass(60_000);
    sim.join(ssd("d"));
    assert_eq!(sim.places(0), ["a", "d"]);
}

#[test]
fn near_means_those_nodes_then_their_racks_then_any() {
    let mut sim = Sim::new("", [racked("a", "east"), racked("b", "west"), racked("c", "west")]);
    let near = ["gone", "c"].map(|name| name.parse().unwrap());
    sim.start(Job::new("default", 5).wanting(|want| want.near = near.into()));
    assert_eq!(sim.places(0), ["c", "c", "b", "b", "a"]);
}

#[test]
fn spread_containers_never_share_a_node() {
    let spread = |count| Job::new("default", count).wanting(|want| want.spread = Some(0));
    let mut sim = Sim::new("", [node("a", slots(16)), node("b", slots(2))]);
    sim.start(spread(3));
    sim.start(spread(2).gang());
    assert_eq!((sim.places(0), sim.held()), (vec!["a", "b"], vec![2, 2]));
    assert!(sim.places(1).contains(&"b"));
    sim.join(node("c", SLOT));
    assert_eq!(sim.places(0), ["a", "b", "c"]);
}

#[test]
fn countable_resources_are_counted_and_given_back() {
    let mut sim = Sim::new("", [node("a", slots(8)), gpu_node("g", 3), gpu_node("h", 1)]);
    sim.start(Job::new("default", 2).taking("gpu", 2).lasting(1000).rounds(2));
    assert_eq!(sim.places(0), ["g"]);
    assert_eq!(sim.queues()[0].used["gpu"], 2);
    sim.pass(4000);
    assert_eq!((sim.apps[0].done, sim.queues()[0].used.len()), (4, 0));
}

#[test]
fn a_node_kept_for_its_gpus_takes_neither_masters_nor_other_workers() {
    let kept = NodeInfo { only_for: vec!["gpu".to_owned()], ..gpu_node("g", 2) };
    let mut sim = Sim::new("preemption = 'off'", [node("a", slots(3)), kept]);
    sim.start(Job::new("default", 4).taking("gpu", 1).master(SLOT));
    sim.start(Job::new("default", 4));
    assert_eq!(sim.status(0).master.unwrap().node.as_str(), "a");
    assert_eq!((sim.places(0), sim.places(1)), (vec!["g"; 2], vec!["a"; 2]));
}

#[test]
fn a_node_kept_for_a_queue_takes_only_that_and_those_beneath_it() {
    let kept = NodeInfo { only_queues: vec!["ml".to_owned()], ..node("kept", slots(2)) };
    let mut sim = Sim::new("[queues.'ml/train']\n[queues.mlops]", [node("a", SLOT), kept]);
    sim.start(Job::new("mlops", 4));
    sim.start(Job::new("ml/train", 2));
    assert_eq!((sim.places(0), sim.places(1)), (vec!["a"], vec!["kept"; 2]));
}

#[test]
fn a_gpu_is_preempted_towards_a_guarantee_of_gpus() {
    let settings = "preemption = 'guarantees'\n[queues.a]\n[queues.b]\nguarantee = { gpu = 1 }";
    let mut sim = Sim::new(settings, [gpu_node("g", 4)]);
    sim.start(Job::new("a", 4).taking("gpu", 1));
    sim.start(Job::new("a", 2));
    sim.start(Job::new("b", 4).taking("gpu", 1));
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills.len()), (vec![3, 2, 1], 1));
}

#[test]
fn an_avoided_node_is_neither_used_nor_preempted_on() {
    let mut sim = Sim::new("", [node("a", slots(6)), node("b", slots(2))]);
    let avoiding = |name: &str, count| {
        Job::new("default", count).wanting(|want| want.avoid = vec![name.parse().unwrap()])
    };
    sim.start(avoiding("b", 8));
    assert_eq!(sim.places(0), ["a"; 6]);
    sim.start(avoiding("a", 8));
    sim.pass(60_000);
    assert_eq!((sim.held(), sim.kills), (vec![6, 2], vec![]));
}
