//! `app-master run` among other applications: preemption and priority.

use bobbin_tests::{Cluster, assert_mentions};

use crate::run::{AT_GATE, run, sorted, start};

const QUEUES: &str = r#"preemption_wait = "100ms"
[queues.default]
[queues.urgent]
guarantee = "100%"
"#;

/// What the copies print, and their submitter says, when `newcomer` takes its room meanwhile.
fn preempted(flags: &str, copies: usize, newcomer: &str) -> (String, String) {
    let cluster = Cluster::configured(QUEUES, 1);
    let gate = cluster.gate();
    let script = format!("{AT_GATE}; echo $BOBBIN_RESTARTS");
    let holder = start(&cluster, &format!("--containers={copies} {flags}"), &script, gate.arg());
    gate.wait_for(copies);
    let urgent = run(&cluster, &format!("--queue=urgent {newcomer}"), "echo urgent");
    assert_eq!(urgent.success(), "urgent\n");
    gate.open();
    let outcome = holder.finish();
    cluster.assert_clean();
    (sorted(outcome.success()).join(" "), outcome.stderr)
}

#[test]
fn a_preempted_copy_runs_again_without_a_retry() {
    let (restarts, said) = preempted("--cores=0.4", 2, "--cores=0.3");
    assert_eq!(restarts, "0 1");
    assert_mentions(&said, &["was preempted", "it runs again\n"]);
}

#[test]
fn a_preempted_gang_runs_again_as_a_whole_without_a_retry() {
    let (restarts, said) = preempted("--gang --cores=0.4", 2, "--cores=0.3");
    assert_eq!(restarts, "1 1");
    assert_mentions(&said, &["was preempted", "the gang runs again\n"]);
}

#[test]
fn the_submitter_follows_a_preempted_master_into_its_next_attempt() {
    let (restarts, said) = preempted("--cores=0.4", 1, "--cores=1");
    assert_eq!(restarts, "0");
    assert_mentions(&said, &["it was preempted for", "attempt 2 starts again"]);
}

#[test]
fn a_job_of_higher_priority_starts_before_an_older_one() {
    let cluster = Cluster::configured("[queues.default]\nmax_running = 1\n", 1);
    let (holding, gate) = (cluster.gate(), cluster.gate());
    let _holder = start(&cluster, "", AT_GATE, holding.arg());
    holding.wait_for(1);
    let low = cluster.example(["pi", "1"]).flag("--priority=-1").spawn();
    low.wait_for_stderr("may run 1 at once");
    let high = cluster.scenario(["hold", gate.arg()]).flag("--priority=5").spawn();
    high.wait_for_stderr("waiting");
    holding.open();
    gate.wait_for(1);
    assert_eq!(cluster.status(&low.app()).state, "accepted");
    gate.open();
    high.finish().success();
    low.finish().success();
}
