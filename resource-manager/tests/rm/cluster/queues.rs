//! Caps, limits, submit lists and reloading.

use bobbin_protocol::messages::AppState;
use bobbin_protocol::{RefusalKind, Role};
use bobbin_resource_manager::Config;
use bobbin_resource_manager::cluster::Message;

use super::job::{Job, SLOT, slots};
use super::sim::{Sim, node};

fn eight_slots(settings: &str) -> Sim {
    Sim::new(settings, [node("n", slots(8))])
}

#[test]
fn a_parents_cap_binds_its_children_together_and_they_share_what_it_leaves() {
    let mut sim = eight_slots("[queues.p]\ncap = '50%'\n[queues.'p/a']\n[queues.'p/b']");
    sim.start(Job::new("p/a", 8));
    sim.start(Job::new("p/b", 8));
    assert_eq!(sim.held(), [4, 0]);
    sim.pass(60_000);
    assert_eq!(sim.held(), [2, 2]);
    sim.join(node("m", slots(8)));
    assert_eq!(sim.held(), [4, 4]);
}

#[test]
fn a_container_that_may_shrink_is_cut_to_the_whole_cores_under_the_cap() {
    let mut sim = eight_slots("[queues.a]\ncap = { cores = 2.5 }");
    sim.start(Job::new("a", 2).wanting(|want| want.most = slots(8)));
    assert_eq!(sim.status(0).allocated, slots(2));
}

#[test]
fn a_users_cap_binds_all_of_that_users_applications() {
    let mut sim = eight_slots("[queues.a]\nuser_cap = { cores = 3 }");
    for (user, count) in [("ann", 2), ("ann", 8), ("bob", 8)] {
        sim.start(Job::new("a", count).by(user));
    }
    assert_eq!(sim.held(), [2, 1, 3]);
}

#[test]
fn applications_past_a_running_limit_wait_their_turn() {
    let mut sim = eight_slots("[queues.a]\nmax_running = 2\nmax_running_per_user = 1");
    sim.start(Job::new("a", 1).master(SLOT));
    for user in ["ann", "bob", "cat"] {
        sim.start(Job::new("a", 1).by(user));
    }
    assert_eq!(sim.held(), [1, 0, 1, 0]);
    assert_eq!((sim.queues()[0].running_apps, sim.queues()[0].waiting_apps), (2, 2));
    sim.kill(2);
    assert_eq!(sim.held(), [1, 0, 0, 1]);
    sim.kill(0);
    assert_eq!(sim.held(), [0, 1, 0, 1]);
}

#[test]
fn a_submission_that_its_queue_does_not_take_is_refused_with_the_cure() {
    let mut sim = eight_slots(
        "[queues.p]\nsubmitters = ['ann']\n[queues.'p/a']\nmax_applications = 1\n\
         [queues.small]\ncap = { cores = 1 }",
    );
    sim.start(Job::new("p/a", 1));
    for (job, kind, says) in [
        (Job::new("default", 1), RefusalKind::Invalid, "use --queue p/a or small"),
        (Job::new("p", 1), RefusalKind::Invalid, "no queue `p` that takes"),
        (Job::new("", 1), RefusalKind::Invalid, "no queue `` that takes"),
        (Job::new("p/a", 1), RefusalKind::Failed, "is full"),
        (Job::new("small", 1).master(SLOT), RefusalKind::Invalid, "cap of queue small is 1 core"),
    ] {
        let refusal = sim.try_start(job).unwrap_err();
        assert!(refusal.kind == kind && refusal.message.contains(says), "{refusal:?}");
    }
    sim.kill(0);
    assert_eq!(
        sim.try_start(Job::new("p/a", 1).by("bob")).unwrap_err().kind,
        RefusalKind::Forbidden
    );
    sim.start(Job { role: Role::Admin, ..Job::new("p/a", 1) });
}

#[test]
fn a_reload_takes_effect_at_once_and_a_lowered_cap_kills_nothing() {
    let capped = |cores| format!("[queues.a]\ncap = {{ cores = {cores} }}");
    let mut sim = eight_slots(&capped(2));
    sim.start(Job::new("a", 8).lasting(60_000));
    assert_eq!(sim.reload(&capped(6)), Message::Reloaded(Vec::new()));
    assert_eq!(sim.held(), [6]);
    sim.reload(&capped(1));
    sim.pass(59_000);
    assert_eq!(sim.held(), [6]);
    sim.pass(1000);
    assert_eq!(sim.held(), [1]);
}

#[test]
fn a_reload_that_names_no_known_policy_changes_nothing() {
    let mut sim = eight_slots("[queues.a]");
    let before = sim.queues();
    let answer = sim.reload("[queues.b]\npolicy = 'lottery'");
    assert!(matches!(answer, Message::Refused(it) if it.message.contains("`lottery`")));
    assert_eq!(sim.queues(), before);
}

#[test]
fn a_queue_that_is_removed_or_made_a_parent_lets_its_applications_finish() {
    let mut sim = eight_slots("[queues.a]\n[queues.b]");
    for queue in ["a", "b"] {
        sim.start(Job::new(queue, 8).lasting(1000).rounds(5));
    }
    let Message::Reloaded(notes) = sim.reload("node_timeout = '1m'\n[queues.'b/c']") else {
        panic!()
    };
    assert_eq!(notes.len(), 3, "{notes:?}");
    assert!(["a", "b"].iter().all(|queue| sim.try_start(Job::new(queue, 1)).is_err()));
    sim.start(Job::new("b/c", 8).lasting(1000).rounds(5));
    sim.pass(60_000);
    assert!(sim.rig.list().iter().all(|app| app.state == AppState::Succeeded));
    assert_eq!(sim.queues().iter().map(|it| &it.name).collect::<Vec<_>>(), ["b", "b/c"]);
}

#[test]
fn mistakes_in_the_queues_are_named() {
    for (queues, says) in [
        ("[queues.a]\nwieght = 2", "unknown field `wieght`"),
        ("[queues.a.b]", "[queues.\"a/b\"]"),
        ("[queues.'a b']", "a name is"),
        ("[queues.'a//b']", "a name is"),
        ("[queues.a]\nweight = 0", "weight must be"),
        ("[queues.a]\nweight = nan", "weight must be"),
        ("[queues.a]\ncap = 4", "a table such as"),
        ("[queues.a]\ncap = '150%'", "from 0% to 100%"),
        ("[queues.a]\ncap = { memory = 4096 }", "a size with a unit"),
        ("[queues.a]\ncap = { gpu = 0.5 }", "not a whole number"),
        ("[queues.a]\ncap = { cpu = 4 }", "write `cores`"),
        ("[queues.a]\ncap = { Memory = 4 }", "write `memory`"),
        ("[queues.a]\ncap = '10%'\nguarantee = '20%'", "above its cap"),
        ("[queues.a]\nguarantee = '60%'\n[queues.'b/c']\nguarantee = '60%'", "more than 100%"),
        ("[queues.a]\nguarantee = { gpu = 1 }\n[queues.'a/b']\nguarantee = { gpu = 2 }", "of `a`"),
        ("[queues.a]\ncap = { gpu = 1 }\n[queues.'a/b']\nguarantee = { gpu = 2 }", "cap of `a`"),
        ("master_share = 50", "at most 1"),
        ("preemption = 'on'", "expected one of `fair`, `guarantees`, `off`"),
    ] {
        let error = format!("{:#}", queues.parse::<Config>().unwrap_err());
        assert!(error.contains(says), "{queues}: {error}");
    }
}

#[test]
fn guarantees_that_pass_the_cluster_and_resources_that_no_node_has_are_noted() {
    let mut sim = Sim::new("", [node("a", slots(2)), node("b", slots(2))]);
    let settings = "[queues.a]\nguarantee = { cores = 4 }\n[queues.b]\nguarantee = '50%'\n\
                    [queues.c]\ncap = { gpus = 1 }";
    let over = "the guarantees come to 6 cores, and the cluster has 4 cores: not all can be met";
    let absent = "queue c names `gpus`, which no node has: is it misspelt?";
    assert_eq!(sim.reload(settings), Message::Reloaded(vec![absent.into(), over.into()]));
    let notes =
        |sim: &mut Sim| sim.queues().into_iter().flat_map(|it| it.notes).collect::<Vec<_>>();
    assert_eq!(notes(&mut sim), [over, over, absent]);
    sim.join(node("c", slots(4)));
    assert_eq!(notes(&mut sim), [absent]);
}
