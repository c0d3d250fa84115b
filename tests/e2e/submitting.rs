//! A submission behaves as if the job ran on the submitter's machine.

use bobbin_tests::{Cluster, Mode, Process, assert_mentions};
use rustix::process::Signal;

#[test]
fn the_drivers_output_and_exit_code_reach_the_submitter() {
    let cluster = Cluster::start(1);
    let lines: String = (0..200_000).map(|line| format!("{line}\n")).collect();
    for mode in Mode::SUBMITTED {
        let outcome = cluster.scenario(["echo", "200000", "7"]).mode(mode).run();
        assert!(outcome.exited_with(7).stdout == lines, "{outcome:?}");
        assert_eq!(outcome.stderr, format!("submitted {}\nthe driver is done\n", outcome.app()));
        assert_eq!(cluster.status(&outcome.app()).exit_code, Some(7));
    }
}

#[test]
fn a_reader_that_has_had_enough_ends_the_application_quietly() {
    let cluster = Cluster::start(1);
    for mode in Mode::SUBMITTED {
        let endless = cluster.scenario(["echo", "1000000000", "0"]).mode(mode);
        let outcome = Process::spawn_into_head(endless.command(), 4).finish();
        assert_eq!(outcome.exited_with(141).stdout, "0\n1\n");
        assert_eq!(outcome.stderr, format!("submitted {}\n", outcome.app()));
        assert_eq!(cluster.status(&outcome.app()).state, "killed");
        cluster.assert_clean();
    }
}

#[test]
fn a_signal_kills_the_application_and_says_so() {
    let cluster = Cluster::start(2);
    let ctrl_c: fn(&Process) = Process::ctrl_c;
    let ways = [(ctrl_c, "SIGINT", 130), (|job| job.signal(Signal::TERM), "SIGTERM", 143)];
    for mode in Mode::SUBMITTED {
        for (send, name, code) in ways {
            let gate = cluster.gate();
            let job = cluster.scenario(["hold", gate.arg()]).mode(mode).spawn();
            gate.wait_for(2);
            send(&job);

            let outcome = job.finish();
            let app = outcome.exited_with(code).app();
            assert_mentions(&outcome.stderr, &[&format!("{app} was killed"), name]);
            assert_eq!(cluster.status(&app).state, "killed");
            cluster.assert_clean();
        }
    }
}

#[test]
fn a_timeout_ends_the_application() {
    let cluster = Cluster::start(1);
    let gate = cluster.gate();
    for mode in Mode::SUBMITTED {
        let outcome = cluster.scenario(["hold", gate.arg()]).mode(mode).flag("--timeout=1s").run();
        outcome.exited_with(137);
        assert_mentions(&outcome.stderr, &[&format!("{} was killed", outcome.app()), "timeout"]);
        cluster.assert_clean();
    }
}

#[test]
fn a_unique_key_attaches_to_the_live_twin() {
    let cluster = Cluster::start(1);
    let gate = cluster.gate();
    let nightly = cluster.scenario(["hold", gate.arg()]).flag("--unique=nightly");
    let first = nightly.spawn();
    gate.wait_for(1);
    let (second, impatient) = (nightly.spawn(), nightly.spawn());
    assert_eq!([second.app(), impatient.app()], [first.app(), first.app()]);

    impatient.ctrl_c();
    assert_mentions(&impatient.finish().exited_with(130).stderr, &["left", "running"]);
    gate.open();
    for submitter in [first, second] {
        assert_eq!(submitter.finish().success(), "before\nsum 4950\n");
    }
    assert_eq!(cluster.list().len(), 1);

    nightly.run().success();
    assert_eq!(cluster.list().len(), 2, "a twin that has ended holds no key");
}

#[test]
fn detaching_prints_the_id_alone_and_leaves_the_application_running() {
    let cluster = Cluster::start(1);
    let gate = cluster.gate();
    let outcome = cluster.scenario(["hold", gate.arg()]).flag("--detach").run();
    let app = outcome.app();
    assert_eq!((outcome.success(), &*outcome.stderr), (&*format!("{app}\n"), ""));

    gate.wait_for(1);
    let waiting = cluster.spawn("app-master", &["wait", &app]);
    gate.open();
    assert_eq!(waiting.finish().success(), "");
    assert_eq!(cluster.app_master(&["logs", &app]).success(), "before\nsum 4950\n");
}

#[test]
fn files_and_variables_reach_the_tasks() {
    let cluster = Cluster::start(2);
    cluster.write("elsewhere/words.txt", "shipped\n");
    cluster.write("words.txt", "beside the submitter\n");
    for mode in Mode::SUBMITTED {
        let read = cluster.scenario(["read", "words.txt", "COLOUR"]).mode(mode);
        assert_eq!(read.run().success(), "unset beside the submitter\n");
        let read = read.flag("--file=elsewhere/words.txt").flag("--env=COLOUR=a=b");
        assert_eq!(read.run().success(), "a=b shipped\n");
    }
}

#[test]
fn sizing_flags_shape_the_executors() {
    let mut cluster = Cluster::start(0);
    cluster.add_node(&["--cores=8", "--memory=4g"]);
    let flags = ["--executors=3", "--executor-cores=2", "--executor-memory=300m"];
    let job = flags.into_iter().fold(cluster.example(["pi", "1"]), |job, flag| job.flag(flag));
    let app = job.flag("--driver-memory=200m").run().exited_with(0).app();

    let status = cluster.status(&app);
    assert_eq!(status.master.unwrap().resources.memory_bytes, 200 << 20);
    let size = |it: &bobbin_tests::Container| (it.resources.cores, it.resources.memory_bytes);
    assert_eq!(status.containers.iter().map(size).collect::<Vec<_>>(), [(2.0, 300 << 20); 3]);
}
