//! Data larger than an executor's memory.

use bobbin_tests::{Cluster, Mode, Process, Sandbox, binary};

#[test]
fn a_key_four_times_the_executors_memory_streams_through_all_but_a_group() {
    let cluster = Cluster::start(1);
    let run = |operator| {
        let outcome =
            cluster.scenario(["hot-key", operator, "512"]).flag("--executor-memory=128m").run();
        let status = cluster.status(&outcome.app());
        assert_eq!(status.counter("executors_lost"), 0, "{operator}: {outcome:?}");
        outcome
    };
    assert_eq!(run("reduce").success(), "records 1\n");
    for operator in ["sort", "join-left", "join-right", "cache"] {
        assert_eq!(run(operator).success(), "records 32768\n", "{operator}");
    }
    run("group").failed_saying(&["the values of one key", "reduce_by_key", "--executor-memory"]);
}

#[test]
fn spilling_examples_give_the_answers_of_those_with_room() {
    let cluster = Cluster::start(2);
    for args in [&["sort", "4", "300000", "2"][..], &["group-by-test", "8", "25000", "1000", "2"]] {
        let example = cluster.example(args.iter().copied());
        let cramped = example.clone().flag("--executor-memory=64m").run();
        assert_eq!(cramped.success(), example.mode(Mode::Local).run().success());
        let status = cluster.status(&cramped.app());
        assert!(
            status.counter("spilled_bytes") > 0 && status.counter("executors_lost") == 0,
            "{status:#?}"
        );
    }
}

#[test]
fn a_sort_that_spills_a_thousand_times_needs_few_open_files() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("sh");
    command.args(["-c", r#"ulimit -n 256 && exec "$0" many-spills 2500"#]).arg(binary("test-job"));
    assert_eq!(
        Process::spawn(command).finish().success(),
        "2500 keys, sorted true, spilled true\n"
    );
}
