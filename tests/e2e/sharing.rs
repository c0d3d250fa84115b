//! Queues, preemption and reloading.

use bobbin_tests::{Cluster, Mode, Process, assert_mentions, eventually};

const PI: &str = "pi 3.144000\n";

/// Waits until `app-master status` says that a job waits, and why.
#[track_caller]
fn assert_waits(cluster: &Cluster, job: &Process, reason: &str) {
    let app = job.app();
    eventually(|| {
        let status = cluster.app_master(&["status", &app]).success().to_owned();
        if status.contains(reason) { Ok(()) } else { Err(status) }
    });
}

fn reload(cluster: &Cluster, settings: &str) -> bobbin_tests::Outcome {
    cluster.write("rm.toml", settings);
    cluster.run("resource-manager", &["reload"])
}

fn queues(cluster: &Cluster) -> serde_json::Value {
    serde_json::from_str(cluster.run("resource-manager", &["queues", "--json"]).success()).unwrap()
}

#[test]
fn a_queue_that_holds_the_whole_cluster_yields_a_newcomer_its_guarantee() {
    let settings = "preemption = 'guarantees'\npreemption_wait = '200ms'\n\
                    [queues.batch]\n[queues.urgent]\nguarantee = '50%'";
    for mode in Mode::SUBMITTED {
        let cluster = Cluster::configured(settings, 2);
        let gate = cluster.gate();
        let batch = cluster.scenario(["hold", gate.arg()]).flag("--queue=batch").spawn();
        gate.wait_for(2);
        assert_eq!(queues(&cluster)[0]["used"]["cores"], 2.0);

        let urgent = cluster.example(["pi", "1"]).mode(mode).flag("--queue=urgent");
        // With a second executor, a client-mode job would claim the last tenth of its core too.
        assert_eq!(urgent.flag("--executors=1").run().success(), PI);
        assert_eq!(cluster.rm.metric("bobbin_containers_preempted_total"), 1.0);

        gate.open();
        let batch = batch.finish();
        assert_eq!(batch.success(), "before\nsum 4950\n");
        let status = cluster.status(&batch.app());
        assert_eq!((status.counter("task_failures"), status.counter("stages")), (0, 2));
        cluster.assert_clean();
    }
}

#[test]
fn with_no_settings_a_job_that_fills_the_only_node_shares_it_with_the_next() {
    let mut cluster = Cluster::start(0);
    cluster.add_node(&["--cores=2", "--memory=2g"]);
    let gate = cluster.gate();
    let first = cluster.scenario(["hold", gate.arg()]).spawn();
    gate.wait_for(2);
    assert_eq!(cluster.example(["pi", "1"]).run().success(), PI);
    gate.open();
    assert_eq!(first.finish().success(), "before\nsum 4950\n");
}

#[test]
fn a_job_whose_master_is_preempted_runs_again_and_succeeds() {
    let settings = "preemption_wait = '200ms'\n[queues.batch]\n[queues.urgent]\nguarantee = '100%'";
    let cluster = Cluster::configured(settings, 1);
    let gate = cluster.gate();
    let batch = cluster.scenario(["hold", gate.arg()]).flag("--queue=batch").spawn();
    gate.wait_for(1);
    let first_master = cluster.status(&batch.app()).master.unwrap().id;
    assert_eq!(cluster.example(["pi", "1"]).flag("--queue=urgent").run().success(), PI);

    gate.open();
    let batch = batch.finish();
    assert_eq!(batch.success(), "before\nbefore\nsum 4950\n");
    assert_ne!(cluster.status(&batch.app()).master.unwrap().id, first_master);
    cluster.assert_clean();
}

#[test]
fn twenty_jobs_submitted_at_once_to_two_one_core_nodes_all_finish() {
    let cluster = Cluster::start(2);
    let pi = cluster.example(["pi", "1"]);
    // With the program uploaded, the twenty arrive together and not as their uploads end.
    assert_eq!(pi.run().success(), PI);
    let mut jobs: Vec<_> = (0..20).map(|_| pi.spawn()).collect();
    jobs.sort_by_cached_key(Process::app);
    for job in jobs {
        assert_eq!(job.finish().success(), PI);
    }
    assert_eq!(cluster.list().iter().filter(|app| app.state == "succeeded").count(), 21);
    cluster.assert_clean();
}

#[test]
fn a_reload_applies_a_good_file_and_keeps_the_old_settings_for_a_bad_one() {
    let cluster = Cluster::configured("[queues.etl]\nmax_running = 0", 1);
    let job = cluster.example(["pi", "1"]).flag("--queue=etl").spawn();
    assert_waits(&cluster, &job, "queue etl may run 0 at once");

    let before = queues(&cluster);
    for (settings, says) in [
        ("[queues.etl]\ncap = 'half'", &["rm.toml", "line 2", "`half` is not a percentage"][..]),
        ("[queues.etl]\npolicy = 'lottery'", &["`lottery`", "fair, fifo"]),
    ] {
        reload(&cluster, settings).failed_saying(says).failed_saying(&["old settings stay"]);
        assert_eq!(queues(&cluster), before);
    }
    std::fs::remove_file(cluster.path("rm.toml")).unwrap();
    cluster.run("resource-manager", &["reload"]).failed_saying(&["rm.toml", "No such file"]);
    let to_ml = cluster.example(["pi", "1"]).flag("--queue=ml");
    to_ml.run().failed_saying(&["no queue `ml`", "--queue etl"]);

    // As Notepad saves it.
    assert_eq!(reload(&cluster, "\u{feff}[queues.etl]\r\n[queues.ml]\r\n").success(), "reloaded\n");
    assert_eq!(job.finish().success(), PI);
    assert_eq!(to_ml.run().success(), PI);
}

#[test]
fn a_reload_with_no_settings_file_says_how_to_give_one() {
    Cluster::start(0).run("resource-manager", &["reload"]).failed_saying(&["--config FILE"]);
}

#[test]
fn status_says_why_each_application_waits_and_each_runs_once_that_has_passed() {
    let settings = "preemption = 'off'\n[queues.default]\n[queues.small]\ncap = { cores = 1 }";
    let mut cluster = Cluster::configured(settings, 1);
    let gate = cluster.gate();
    let holder = cluster.scenario(["hold", gate.arg()]).flag("--queue=small").spawn();
    gate.wait_for(1);

    let pi = |flag| cluster.example(["pi", "1"]).flag(flag).spawn();
    let jobs =
        ["--queue=small", "--queue=default", "--require=disk=ssd", "--resource=gpu=1"].map(pi);
    let [capped, behind, labelled, gpu] = &jobs;
    assert_waits(&cluster, capped, "waiting for room under the cap of queue small");
    assert_waits(&cluster, behind, &format!("behind {} (admin, queue small)", holder.app()));
    assert_waits(&cluster, labelled, "waiting for a node with the label disk=ssd: there is none");
    assert_waits(&cluster, gpu, "waiting for a node with 1 gpu");

    cluster.add_node(&["--cores=1", "--memory=2g", "--label=disk=ssd", "--resource=gpu=1"]);
    assert_mentions(cluster.run("resource-manager", &["nodes"]).success(), &["disk=ssd", "gpu"]);
    gate.open();
    assert_eq!(holder.finish().success(), "before\nsum 4950\n");
    for job in jobs {
        assert_eq!(job.finish().success(), PI);
    }
}
