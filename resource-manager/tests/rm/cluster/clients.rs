//! Submitters: their repeats, their rights, and the masters that they run themselves.

use bobbin_protocol::Role;
use bobbin_protocol::messages::{AppState, LogRequest, LogStream, RmRequest, Submission};

use super::bench::{Bench, NODE, NOTHING, assert_says};
use crate::samples::{client_job, job};

fn user(name: &str) -> Role {
    Role::User(name.to_owned())
}

#[test]
fn a_repeated_token_makes_no_second_application_even_after_the_end_and_a_restart() {
    let (mut bench, submission) = (Bench::new(&[]), job());
    bench.submit(submission.clone());
    assert_eq!(bench.submit(submission.clone()), ["user: submitted 1"]);
    bench.kill(1);
    bench.restart();
    assert_eq!(bench.submit(submission), ["user: submitted 1"]);
}

#[test]
fn a_unique_key_finds_the_same_users_live_twin() {
    let mut bench = Bench::new(&[]);
    let nightly = || Submission { unique: Some("nightly".to_owned()), ..job() };
    bench.submit(nightly());
    bench.restart();
    assert_eq!(bench.submit(nightly()), ["user: twin 1"]);
    let theirs = RmRequest::Submit(Box::new(nightly()));
    assert_eq!(bench.ask(user("ann"), theirs), ["store 2", "user: submitted 2"]);
    bench.kill(1);
    assert_eq!(bench.submit(nightly()), ["store 3", "user: submitted 3"]);
}

#[test]
fn a_client_mode_application_is_concluded_by_its_submitter() {
    let mut bench = Bench::new(&[("a", NODE)]);
    let conclude = |bench: &mut Bench, app, exit_code| {
        bench.ask(Role::Admin, RmRequest::Conclude { app: bench.app(app), exit_code })
    };
    assert_eq!(bench.submit(client_job()), ["store 1", "user: be master 1.1"]);
    assert_eq!(conclude(&mut bench, 1, 2), ["store 1 failed", "user: ok"]);
    assert_eq!(conclude(&mut bench, 1, 0), ["user: ok"]);
    assert_eq!(bench.status(1).exit_code, Some(2));
    bench.submit(job());
    assert_says(&conclude(&mut bench, 2, 0), "user: Invalid", "kill it");
}

#[test]
fn a_client_mode_application_fails_ten_seconds_after_its_session_whoever_waits_for_it() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(client_job());
    bench.attach(1);
    bench.watch(1);
    assert_eq!(bench.pass(60_000), NOTHING);
    bench.close("m1");
    assert_eq!(bench.pass(9_999), NOTHING);
    assert_says(&bench.pass(1), "w1: failed", "gone for 10s");
}

#[test]
fn a_driver_may_be_without_a_session_for_as_long_as_its_submitter_watches() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.submit(client_job());
    bench.watch_as_submitter(1);
    assert_eq!(bench.pass(60_000), NOTHING);
    bench.close("submitter");
    assert_eq!(bench.pass(10_000), ["store 1 failed"]);
}

#[test]
fn only_the_owner_and_the_admin_may_end_an_application_or_read_its_logs() {
    let mut bench = Bench::new(&[("a", NODE)]);
    bench.ask(user("ann"), RmRequest::Submit(Box::new(client_job())));
    let (app, container) = (bench.app(1), bench.container(1, 1));
    let kill = RmRequest::Kill { app, reason: "enough\n\x1b".to_owned() };
    let log = LogRequest { container, stream: LogStream::Stderr, offset: 0, follow: false };
    let conclude = RmRequest::Conclude { app, exit_code: 0 };
    for request in [kill.clone(), conclude, RmRequest::ReadLog(log)] {
        assert_says(&bench.ask(user("bob"), request), "user: Forbidden", "belongs to ann");
    }
    assert_eq!(bench.status(1).state, AppState::Running);
    assert_eq!(bench.ask(user("ann"), kill), ["store 1 killed", "user: ok"]);
    assert_eq!(bench.status(1).diagnostics, "enough  ");
}
