//! `list`, `status`, `wait`, `logs` and `kill`.

use bobbin_tests::{Cluster, Mode, assert_mentions};

#[test]
fn list_and_status_show_what_ran() {
    let cluster = Cluster::start(1);
    let good = cluster.example(["pi", "1"]).flag("--name=circle").run().app();
    let bad = cluster.scenario(["echo", "0", "3"]).run().app();

    let listed: Vec<_> =
        cluster.list().into_iter().map(|app| [app.id, app.name, app.state]).collect();
    assert_eq!(listed, [[&*good, "circle", "succeeded"], [&*bad, "test-job", "failed"]]);
    let table = cluster.app_master(&["list"]);
    assert_mentions(table.success().lines().nth(1).unwrap(), &[&good, "succeeded", "circle"]);
    let page = cluster.app_master(&["status", &good]);
    assert_mentions(page.success(), &["succeeded", "master's node  node-1", "container_", "tasks"]);
    assert_mentions(cluster.app_master(&["status", &bad]).success(), &["failed", "code 3"]);
}

#[test]
fn wait_exits_as_the_application_did() {
    let cluster = Cluster::start(1);
    let app = cluster.scenario(["echo", "1", "3"]).flag("--detach").run().app();
    cluster.app_master(&["wait", &app]).exited_with(3).failed_saying(&[&app, "failed"]);
}

#[test]
fn logs_gives_a_live_containers_output_and_can_follow_it() {
    let cluster = Cluster::start(1);
    let gate = cluster.gate();
    let app = cluster.scenario(["hold", gate.arg()]).flag("--detach").run().app();
    let follower = cluster.spawn("app-master", &["logs", &app, "--follow"]);
    follower.wait_for_stdout("before");
    assert_eq!(cluster.app_master(&["logs", &app]).success(), "before\n");
    gate.open();
    assert_eq!(follower.finish().success(), "before\nsum 4950\n");

    cluster.app_master(&["wait", &app]).success();
    for executor in [&cluster.status(&app).containers[0].id, "2"] {
        let logs = cluster.app_master(&["logs", &app, "--container", executor]);
        assert_mentions(&logs.exited_with(0).stderr, &["a task is at the gate"]);
    }
    cluster.app_master(&["logs", &app, "--container=99"]).failed_saying(&["000099"]);
}

#[test]
fn logs_says_where_a_client_mode_drivers_output_went() {
    let cluster = Cluster::start(1);
    let app = cluster.scenario(["echo", "1", "0"]).mode(Mode::Client).run().app();
    cluster.app_master(&["logs", &app]).failed_saying(&["client mode", "--container"]);
}

#[test]
fn killing_what_has_ended_changes_nothing() {
    let cluster = Cluster::start(1);
    let app = cluster.scenario(["echo", "1", "0"]).run().app();
    assert_mentions(&cluster.app_master(&["kill", &app]).exited_with(0).stderr, &["already ended"]);
    assert_eq!(cluster.status(&app).state, "succeeded");
}

#[test]
fn an_unknown_application_is_named() {
    let cluster = Cluster::start(0);
    for command in ["status", "wait", "logs", "kill"] {
        cluster.app_master(&[command, "application_1_0001"]).failed_saying(&["application_1_0001"]);
        cluster.app_master(&[command, "17"]).failed_saying(&["is not an application id"]);
    }
}

#[test]
fn acknowledged_applications_are_listed_after_the_resource_manager_is_killed() {
    let mut cluster = Cluster::start(1);
    let app = cluster.example(["pi", "1"]).run().app();
    cluster.restart_rm();
    assert_eq!(cluster.status(&app).state, "succeeded");
}
