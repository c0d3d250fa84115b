//! `--local-cluster` runs a job on real daemons, and removes everything.

use bobbin_tests::{Mode, Sandbox, assert_mentions, binary};

#[test]
fn a_job_runs_and_nothing_is_left() {
    let sandbox = Sandbox::default();
    for mode in Mode::SUBMITTED {
        let outcome = sandbox.example(["join-dag"]).mode(mode).flag("--local-cluster=3").run();
        assert_eq!(outcome.success(), "rows 40\nsum 69110\nstages 3\n");
        sandbox.assert_only_these_run(&[]);
    }
}

#[test]
fn ctrl_c_leaves_nothing() {
    let sandbox = Sandbox::default();
    for mode in Mode::SUBMITTED {
        let gate = sandbox.gate();
        let job =
            sandbox.scenario(["hold", gate.arg()]).mode(mode).flag("--local-cluster=2").spawn();
        gate.wait_for(2);
        job.ctrl_c();
        assert_mentions(&job.finish().exited_with(130).stderr, &["was killed"]);
        sandbox.assert_only_these_run(&[]);
    }
}

#[test]
fn a_missing_daemon_is_named_and_nothing_is_left() {
    let sandbox = Sandbox::default();
    sandbox.shell(&format!("cp '{}' .", binary("app-master").display()));
    std::os::unix::fs::symlink(binary("resource-manager"), sandbox.path("resource-manager"))
        .unwrap();

    let mut command = sandbox.command(sandbox.path("app-master"));
    command.arg("--local-cluster=1").arg(binary("run-example")).args(["pi", "1"]);
    bobbin_tests::Process::spawn(command)
        .finish()
        .failed_saying(&["node-manager beside app-master"]);
    sandbox.assert_only_these_run(&[]);
}
