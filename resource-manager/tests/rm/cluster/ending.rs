//! How applications end, and what is kept of them.

use std::time::Duration;

use bobbin_protocol::Role;
use bobbin_protocol::messages::{
    AppState, ContainerState, Exit, LogRequest, LogStream, MasterToRm, NodeToRm, Progress,
    RmRequest, Submission,
};
use bobbin_resource_manager::{Config, limits};

use super::bench::{Bench, NODE, NOTHING, RUNNING, WORKER, assert_says};
use crate::samples::{code, job};

#[test]
fn the_final_state_is_shown_only_once_every_node_has_removed_the_application() {
    let mut bench = Bench::running(job());
    bench.watch(1);
    assert_eq!(
        bench.exit("a", 1, 1, code(0)),
        [
            "store 1 succeeded",
            "a: ack 1.1",
            "m1: stop: its application ended",
            "m1: end",
            "a: remove 1",
            "b: remove 1",
            "w1: running"
        ]
    );
    assert_eq!(bench.removed("a", 1), NOTHING);
    assert_eq!(bench.status(1).state, AppState::Running);
    assert_eq!(bench.removed("b", 1), ["b: ack 1.2", "w1: succeeded", "w1: end"]);
    assert_eq!(bench.rig.cluster.census().used, Default::default());
    assert_eq!(bench.watch(1), ["w1: succeeded", "w1: end"]);
}

#[test]
fn a_masters_exit_gives_the_code_and_the_diagnostics() {
    for (exit, exit_code, did) in [
        (code(3), Some(3), "exited with code 3"),
        (Exit::Signal { signal: 9, stderr: String::new() }, Some(137), "was ended by signal 9"),
        (Exit::NotStarted("it is for arm".into()), None, "could not start: it is for arm"),
    ] {
        let mut bench = Bench::new(&[("a", NODE)]);
        bench.submit(Submission { max_attempts: 1, ..job() });
        bench.exit("a", 1, 1, exit);
        bench.removed("a", 1);
        let report = bench.status(1);
        assert_eq!((report.state, report.exit_code), (AppState::Failed, exit_code));
        assert_eq!(report.diagnostics, format!("its master, on node a, {did}"));
    }
}

#[test]
fn a_kill_that_races_with_the_masters_exit_gives_one_outcome() {
    let mut bench = Bench::running(job());
    assert_says(&bench.kill(1), "m1: stop", "killed by the admin");
    assert_eq!(bench.exit("a", 1, 1, code(0)), ["a: ack 1.1"]);
    assert_eq!(bench.kill(1), ["user: ok"]);
    bench.removed("a", 1);
    bench.removed("b", 1);
    assert_eq!(bench.kill(1), ["user: ok"]);
    assert_eq!(bench.status(1).state, AppState::Killed);
    assert_says(&bench.attach(1), "m1: NotFound", "is over");
}

#[test]
fn an_application_that_never_started_ends_at_once() {
    let mut bench = Bench::new(&[]);
    bench.submit(job());
    bench.watch(1);
    assert_eq!(
        bench.kill(1),
        ["store 1 killed", "w1: killed: killed by the admin", "w1: end", "user: ok"]
    );
}

#[test]
fn a_timeout_counts_from_submission_and_through_a_restart() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(Submission { timeout: Some(Duration::from_secs(60)), ..job() });
    bench.pass(30_000);
    bench.restart();
    bench.rejoin("a", vec![bench.held(1, 1, RUNNING)]);
    assert_eq!(bench.pass(29_999), NOTHING);
    assert_eq!(bench.pass(1), ["store 1 killed", "a: remove 1"]);
    bench.removed("a", 1);
    assert_eq!(bench.status(1).diagnostics, "it ran past its --timeout of 1m");
}

#[test]
fn a_node_that_never_finishes_removing_delays_the_end_only_so_long_and_stays_charged() {
    let mut bench = Bench::running(job());
    bench.kill(1);
    bench.removed("a", 1);
    bench.watch(1);
    assert_eq!(bench.pass(29_999), NOTHING);
    assert_eq!(bench.pass(1), ["w1: killed: killed by the admin", "w1: end"]);
    assert_eq!(bench.nodes()[1].used, WORKER);
    assert_eq!(bench.exit("b", 1, 2, code(0)), ["b: ack 1.2"]);
    assert_eq!(bench.nodes()[1].containers, 0);
}

#[test]
fn only_the_latest_to_end_are_retained() {
    let mut config = Config::default();
    config.retained_applications = 2;
    let mut bench = Bench::configured(config, &[]);
    (0..4).for_each(|_| drop(bench.submit(job())));
    bench.kill(3);
    bench.kill(1);
    assert_eq!(bench.kill(2), ["store 2 killed", "forget 3", "user: ok"]);
    let listed: Vec<_> = bench.rig.list().iter().map(|app| app.id.number).collect();
    assert_eq!((listed, bench.rig.stored.apps.len()), (vec![1, 2, 4], 3));
    assert_says(&bench.kill(3), "user: NotFound", "ended too long ago");
}

#[test]
fn huge_reports_are_cut_before_they_are_kept() {
    let (mut bench, huge) = (Bench::running(job()), "é".repeat(1 << 20));
    let counters = (0..1000).map(|number| (number.to_string(), number)).collect();
    bench.master(1, MasterToRm::Progress(Progress { activities: Vec::new(), counters }));
    bench.exit("b", 1, 2, Exit::NotStarted(huge.clone()));
    bench.exit("a", 1, 1, Exit::Code { code: 1, stderr: huge + "the end" });
    bench.removed("a", 1);
    bench.removed("b", 1);
    let report = bench.status(1);
    assert_eq!(report.progress.counters.len(), limits::COUNTERS);
    assert!(postcard::to_stdvec(&report).unwrap().len() < 16 << 10);
    let state = report.master.unwrap().state;
    let ContainerState::Ended(Exit::Code { stderr, .. }) = state else { panic!("{state:?}") };
    assert!(stderr.ends_with("éthe end"));
}

#[test]
fn a_log_is_followed_once_its_container_has_started_and_is_found_after_the_end() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(job());
    let read = |bench: &mut Bench, number| {
        let container = bench.container(1, number);
        let request = LogRequest { container, stream: LogStream::Stdout, offset: 0, follow: true };
        bench.ask(Role::Admin, RmRequest::ReadLog(request))
    };
    assert_eq!(read(&mut bench, 1), NOTHING);
    assert_eq!(bench.node("a", NodeToRm::Changed(bench.held(1, 1, RUNNING))), ["user: log from a"]);
    bench.exit("a", 1, 1, code(0));
    bench.removed("a", 1);
    assert_eq!(read(&mut bench, 1), ["user: log from a"]);
    assert_says(&read(&mut bench, 2), "user: NotFound", "lists the containers");
    bench.close("a");
    assert_says(&read(&mut bench, 1), "user: Unavailable", "out of touch");
}
