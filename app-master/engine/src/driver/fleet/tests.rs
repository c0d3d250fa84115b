use bobbin_protocol::messages::Program;

use super::*;

fn node(name: &str, cores: u32) -> NodeInfo {
    let address = "127.0.0.1:1".parse().unwrap();
    let capacity = Resources::new(Cores::whole(cores), Memory::mib(4096));
    let (name, rack, arch) = (name.parse().unwrap(), String::new(), String::new());
    NodeInfo { name, address, http: address, rack, capacity, arch }
}

fn fleet(settings: Settings) -> Fleet {
    let mut fleet = Fleet::new(settings, Memory::mib(512));
    fleet.set_nodes(vec![node("a", 4), node("b", 2)]);
    fleet
}

/// Each new container's number, node and most cores.
fn wanted(fleet: &mut Fleet) -> Vec<String> {
    let (args, env, files) = Default::default();
    let command = Command { program: Program::Installed("job".into()), args, env, files };
    let Some(MasterToRm::Want(wants)) = fleet.wants(&command) else { return Vec::new() };
    let each = |want: Want| {
        let node = want.node.map_or("any".to_owned(), |node| node.to_string());
        want.containers.into_iter().map(move |at| format!("{at} {node} {}", want.most.cores))
    };
    wants.into_iter().flat_map(each).collect()
}

#[test]
fn the_flags_shape_what_is_asked_for() {
    let two = NonZero::new(2);
    assert_eq!(wanted(&mut fleet(Settings::default())), ["2 a 4", "3 b 2"]);
    let by_cores = Settings { executor_cores: two, ..Settings::default() };
    assert_eq!(wanted(&mut fleet(by_cores)), ["2 a 2", "3 a 2", "4 b 2"]);
    let by_count = Settings { executors: two, ..Settings::default() };
    assert_eq!(wanted(&mut fleet(by_count)), ["2 any 4", "3 any 4"]);
}

#[test]
fn it_settles_once_all_that_was_granted_has_registered() {
    let mut fleet = fleet(Settings::default());
    wanted(&mut fleet);
    assert!(!fleet.is_settled());
    fleet.granted(2, "a".parse().unwrap());
    fleet.considered();
    assert!(!fleet.is_settled());
    assert_eq!(fleet.register(2, Cores(3900)), Some(4));
    assert!(fleet.is_settled());
    assert_eq!((fleet.register(2, Cores(3900)), fleet.register(9, Cores(1000))), (None, None));
}

#[test]
fn a_lost_executor_is_replaced_and_a_new_session_repeats_only_what_waits() {
    let mut fleet = fleet(Settings::default());
    wanted(&mut fleet);
    fleet.register(2, Cores(1000));
    fleet.reconnected();
    assert_eq!(wanted(&mut fleet), ["3 b 2"]);
    assert_eq!(fleet.ended(2, &Exit::NodeLost), None);
    assert_eq!(wanted(&mut fleet), ["4 a 4"]);
    assert_eq!(fleet.set_nodes(vec![node("a", 4)]), [3]);
}

#[test]
fn executors_that_never_start_end_the_application_with_their_last_words() {
    let mut fleet = Fleet::new(Settings::default(), Memory(0));
    fleet.set_nodes(vec![node("a", 1)]);
    for number in 2..2 + START_FAILURES {
        assert_eq!(wanted(&mut fleet).len(), 1);
        assert_eq!(fleet.despair(Duration::ZERO), None);
        fleet.granted(number, "a".parse().unwrap());
        fleet.ended(number, &Exit::Code { code: 3, stderr: "no config".to_owned() });
    }
    assert!(wanted(&mut fleet).is_empty());
    assert!(fleet.despair(Duration::ZERO).unwrap().ends_with("no config"));
}

#[test]
fn with_no_node_it_waits_a_while_and_then_gives_up() {
    let mut fleet = Fleet::new(Settings::default(), Memory(0));
    assert_eq!(fleet.despair(Duration::ZERO), None);
    assert!(fleet.despair(NODE_PATIENCE).unwrap().contains("start a node manager"));
}
