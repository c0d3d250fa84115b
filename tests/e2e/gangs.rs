//! Gangs and specs of `app-master run`, and a master of the user's own.

use std::net::SocketAddr;

use bobbin_tests::{Cluster, assert_mentions, binary};
use rustix::process::Signal;

use crate::run::{AT_GATE, run, sorted, start};

#[test]
fn each_member_knows_every_peers_address_and_its_own() {
    let cluster = Cluster::start(2);
    let script = "echo $BOBBIN_RANK $BOBBIN_HOST:$BOBBIN_PORT $BOBBIN_PEERS";
    let outcome = run(&cluster, "--gang --containers=4 --cores=0.4", script);
    let lines = sorted(outcome.success());
    let own: Vec<_> = lines.iter().map(|line| line.split(' ').nth(1).unwrap()).collect();
    for (rank, line) in lines.iter().enumerate() {
        assert_eq!(*line, format!("{rank} {} {}", own[rank], own.join(",")));
        assert!(own[rank].parse::<SocketAddr>().unwrap().ip().is_loopback());
        assert!(!own[..rank].contains(&own[rank]));
    }
    assert_eq!(lines.len(), 4);
    cluster.assert_clean();
}

#[test]
fn a_gang_starts_none_until_all_fit_and_one_that_never_could_is_refused() {
    let cluster = Cluster::start(2);
    let (holding, gate) = (cluster.gate(), cluster.gate());
    let holder = start(&cluster, "--cores=0.5", AT_GATE, holding.arg());
    holding.wait_for(1);
    let gang = start(&cluster, "--gang --containers=2 --cores=0.8", AT_GATE, gate.arg());
    gang.wait_for_stderr("waiting for");
    assert!(cluster.status(&gang.app()).containers.is_empty());
    holding.open();
    gate.wait_for(2);
    gate.open();
    holder.finish().success();
    gang.finish().success();
    run(&cluster, "--gang --containers=3", "true").exited_with(1).failed_saying(&["3"]);
}

#[test]
fn a_gang_restarts_as_a_whole_and_fails_as_a_whole() {
    let cluster = Cluster::start(2);
    let script = "[ $BOBBIN_RANK = 1 ] && exit 4; sleep 1000";
    let outcome = run(&cluster, "--gang --containers=2 --retries=1", script);
    outcome.exited_with(4).failed_saying(&["error: rank 1"]);
    assert_mentions(&outcome.stderr, &["the gang runs again (retry 1 of 1)"]);
    assert_eq!(cluster.status(&outcome.app()).containers.len(), 4);
    cluster.assert_clean();
}

#[test]
fn a_gang_that_loses_a_node_starts_again_without_a_retry() {
    let mut cluster = Cluster::start(0);
    cluster.add_node(&["--cores=4", "--memory=4g"]);
    cluster.add_node(&["--cores=1", "--memory=1g"]);
    let gate = cluster.gate();
    let script = format!("{AT_GATE}; echo $BOBBIN_RANK $BOBBIN_RESTARTS");
    let gang = start(&cluster, "--gang --containers=2 --spread --cores=0.5", &script, gate.arg());
    gate.wait_for(2);
    let masters = cluster.status(&gang.app()).master.unwrap().node;
    cluster.add_node(&["--cores=1", "--memory=1g"]);
    cluster.nodes.iter().find(|node| node.name != masters).unwrap().process.signal(Signal::TERM);
    gate.wait_for(4);
    gate.open();
    assert_eq!(sorted(gang.finish().success()), ["0 1", "1 1"]);
}

const SPEC: &str = r#"
until = "client"
files = ["greeting"]

[roles.server]
containers = 2
command = 'echo $BOBBIN_HOST:$BOBBIN_PORT; touch $GATE/$BOBBIN_RANK-$$; exec $THEN'
cores = 0.3

[roles.client]
command = 'until [ -e $GATE/open ]; do sleep 0.02; done; echo $(cat greeting) $BOBBIN_ROLE $BOBBIN_PEERS_SERVER'
cores = 0.3
"#;

#[test]
fn a_specs_roles_find_each_other_and_end_with_the_awaited_one() {
    let cluster = Cluster::start(2);
    cluster.write("app/greeting", "hello");
    cluster.write("app/pair.toml", SPEC);
    let submit = |gate: &str, then: &str| {
        let env = [format!("--env=GATE={gate}"), format!("--env=THEN={then}")];
        cluster.spawn("app-master", &["run", "--spec=app/pair.toml", "--tag", &env[0], &env[1]])
    };
    let gate = cluster.gate();
    let app = submit(gate.arg(), "sleep 1000");
    gate.wait_for(2);
    gate.open();
    let outcome = app.finish();
    let [client, first, second] = sorted(outcome.success())[..] else { panic!("{outcome:?}") };
    let first = first.strip_prefix("server 0: ").unwrap();
    let second = second.strip_prefix("server 1: ").unwrap();
    assert_eq!(client, format!("client 0: hello client {first},{second}"));
    assert_eq!(cluster.status(&outcome.app()).name, "pair");

    let failed = submit(cluster.gate().arg(), "false").finish();
    failed.exited_with(1).failed_saying(&["error: server rank"]);
    cluster.assert_clean();
}

#[test]
fn a_custom_master_runs_its_own_containers() {
    let cluster = Cluster::start(2);
    let primes = binary("primes").to_str().unwrap();
    let outcome =
        cluster.app_master(&["custom", "--cores=0.5", "--memory=32m", primes, "100000", "7"]);
    assert_eq!(outcome.success(), "9592 primes below 100000\n");
    assert_eq!(cluster.status(&outcome.app()).counter("pieces"), 7);
    assert_mentions(&cluster.app_master(&["custom", primes]).exited_with(1).stderr, &["usage"]);
    cluster.assert_clean();
}

#[test]
fn a_master_that_is_killed_for_memory_is_told_the_flag() {
    let cluster = Cluster::start(1);
    cluster.write("greedy.sh", "#!/bin/sh\n(head -c 200m /dev/zero; sleep 1000) | tail\n");
    let outcome = cluster.app_master(&["custom", "--master-memory=32m", "./greedy.sh"]);
    outcome.failed_saying(&["limit is 32m", "--master-memory", "--driver-memory"]);
}
