//! The work is really spread over the nodes.

use std::collections::BTreeSet;

use bobbin_tests::{Cluster, assert_mentions};

#[test]
fn masters_land_on_different_nodes() {
    let cluster = Cluster::start(2);
    let master_node = |_| {
        let app = cluster.scenario(["echo", "1", "0"]).run().exited_with(0).app();
        cluster.status(&app).master.unwrap().node
    };
    let nodes: BTreeSet<_> = (0..4).map(master_node).collect();
    assert_eq!(nodes, ["node-1".to_owned(), "node-2".to_owned()].into());
}

#[test]
fn shuffle_bytes_cross_between_node_managers() {
    let cluster = Cluster::start(2);
    let outcome = cluster.example(["group-by-test", "8", "500", "1000", "8"]).run();
    let status = cluster.status(&outcome.exited_with(0).app());

    let (local, remote) =
        (status.counter("shuffle_bytes_local"), status.counter("shuffle_bytes_remote"));
    assert_eq!(local + remote, status.counter("shuffle_bytes_written"));
    assert!(local > 0 && remote > 0 && local + remote >= 8 * 500 * 1000, "{status:#?}");
    let served = cluster.nodes.iter().map(|node| node.metric("bobbin_node_served_bytes_total"));
    let served: Vec<_> = served.collect();
    assert!(served.iter().all(|&bytes| bytes > 0.0), "{served:?}");
    assert!(served.iter().sum::<f64>() >= remote as f64, "{served:?} of {remote}");
}

#[test]
fn a_task_away_from_its_cached_block_fetches_it() {
    let cluster = Cluster::start(2);
    let gate = cluster.gate();
    let job = cluster.scenario(["remote-cache", gate.arg()]).spawn();
    gate.wait_for(2);
    gate.open();

    let outcome = job.finish();
    assert_eq!(outcome.success(), "same true\n");
    let status = cluster.status(&outcome.app());
    assert_eq!((status.counter("cache_hits_local"), status.counter("cache_hits_remote")), (1, 1));
}

#[test]
fn each_node_downloads_a_binary_once() {
    let cluster = Cluster::start(2);
    for _ in 0..3 {
        cluster.example(["pi", "1"]).run().success();
    }
    for node in &cluster.nodes {
        assert_eq!(node.metric("bobbin_node_cache_downloads_total"), 1.0, "{}", node.name);
    }
}

#[test]
fn nodes_lists_every_node() {
    let cluster = Cluster::start(2);
    assert_mentions(cluster.run("resource-manager", &["nodes"]).success(), &["node-1", "node-2"]);
    let json = cluster.run("resource-manager", &["nodes", "--json"]);
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(json.success()).unwrap().len(), 2);
}
