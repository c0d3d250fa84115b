use proptest::prelude::*;

use super::*;
use crate::messages::{Command, Program};
use crate::{Cores, Memory};

fn request(arg: &str) -> Request {
    let (program, args) = (Program::Installed("echo".to_owned()), vec![arg.to_owned()]);
    let command = Command { program, args, env: BTreeMap::new(), files: Vec::new() };
    Request::new(command, Resources::new(Cores(1), Memory(1)))
}

fn success() -> Exit {
    Exit::Code { code: 0, stderr: String::new() }
}

fn granted(container: u32) -> RmToMaster {
    RmToMaster::Granted { container, node: "n".parse().unwrap(), resources: Resources::default() }
}

/// A ledger, and an RM that behaves as the protocol says, with messages in flight between them.
#[derive(Default)]
struct World {
    ledger: Ledger,
    up: VecDeque<MasterToRm>,
    down: VecDeque<RmToMaster>,
    waiting: BTreeSet<u32>,
    /// The granted containers, and whether each has ended.
    held: BTreeMap<u32, bool>,
    calls: usize,
}

impl World {
    fn serve(&mut self) {
        self.up.extend(self.ledger.take_messages());
        match self.up.pop_front() {
            Some(MasterToRm::Want(wants)) => {
                let numbers = wants.into_iter().flat_map(|want| want.containers);
                self.waiting.extend(numbers.filter(|number| !self.held.contains_key(number)));
                self.down.push_back(RmToMaster::Considered);
            }
            Some(MasterToRm::Release(numbers)) => numbers.into_iter().for_each(|number| {
                self.waiting.remove(&number);
                self.end(number);
            }),
            Some(MasterToRm::Acknowledge(numbers)) => {
                self.held.retain(|number, ended| !(*ended && numbers.contains(number)));
            }
            _ => {}
        }
    }

    fn deliver(&mut self) {
        self.down.pop_front().into_iter().for_each(|message| self.ledger.hear(message));
    }

    fn grant(&mut self) {
        if let Some(number) = self.waiting.pop_first() {
            self.held.insert(number, false);
            self.down.push_back(granted(number));
        }
    }

    fn end(&mut self, container: u32) {
        if let Some(ended @ false) = self.held.get_mut(&container) {
            *ended = true;
            self.down.push_back(RmToMaster::Ended { container, exit: success() });
        }
    }

    fn reconnect(&mut self) {
        (self.up, self.down) = Default::default();
        self.ledger.begin_session(Vec::new());
        for (&container, &ended) in &self.held {
            self.down.push_back(granted(container));
            self.down.extend(ended.then(|| RmToMaster::Ended { container, exit: success() }));
        }
    }

    fn step(&mut self, step: u8, number: u32) {
        match step {
            0 => {
                self.calls += 1;
                self.ledger.request(vec![request("").count(number % 3)], number > 6);
            }
            1 => self.ledger.release(&[number]),
            2 => self.grant(),
            3 => self.end(number),
            4 => self.reconnect(),
            // The RM restarts, and one container's node may not come back.
            5 => {
                self.waiting.clear();
                self.held.remove(&number);
                self.reconnect();
            }
            6..11 => self.serve(),
            _ => self.deliver(),
        }
    }

    fn settle(&mut self) {
        while !(self.up.is_empty() && self.down.is_empty() && self.ledger.session.outbox.is_empty())
        {
            self.serve();
            self.deliver();
        }
    }
}

proptest! {
    #[test]
    fn each_container_ends_once_whatever_is_dropped_repeated_or_restarted(
        steps in prop::collection::vec((0u8..16, 0u32..12), 0..150),
    ) {
        let mut world = World::default();
        steps.into_iter().for_each(|(step, number)| world.step(step, number));
        world.settle();
        let known = world.waiting.iter().chain(world.held.keys()).collect::<BTreeSet<_>>();
        prop_assert_eq!(known, world.ledger.open.keys().collect::<BTreeSet<_>>());
        for number in 2..2 + world.ledger.numbered {
            world.grant();
            world.end(number);
        }
        world.settle();

        let (mut grants, mut ends, mut considered) = (BTreeSet::new(), BTreeSet::new(), 0);
        for event in world.ledger.take_events() {
            match event {
                Event::Granted { container, .. } => {
                    prop_assert!(grants.insert(container) && !ends.contains(&container));
                }
                Event::Ended { container, .. } => prop_assert!(ends.insert(container)),
                Event::Considered { .. } => considered += 1,
                _ => {}
            }
        }
        prop_assert_eq!((ends.len(), considered), (world.ledger.numbered as usize, world.calls));
        prop_assert!(world.held.is_empty() && world.waiting.is_empty());
    }
}

#[test]
fn a_container_that_a_restarted_resource_manager_lacks_is_lost_and_not_run_again() {
    let mut world = World::default();
    assert_eq!(world.ledger.request(vec![request("").count(3)], false), [2, 3, 4]);
    world.settle();
    world.grant();
    world.grant();
    world.settle();
    world.ledger.take_events();
    world.step(5, 2);
    world.settle();
    let lost = Event::Ended { container: 2, exit: Exit::NodeLost, released: false };
    assert_eq!(world.ledger.take_events(), [Event::Nodes(Vec::new()), lost]);
    assert_eq!(world.waiting, [4].into());
}

#[test]
fn a_new_session_has_the_report_and_the_precious_again_and_no_old_warning() {
    let mut ledger = Ledger::default();
    ledger.request(vec![request("")], false);
    ledger.hear(granted(2));
    ledger.hear(RmToMaster::Preempting { containers: vec![2], wait: Default::default() });
    ledger.set_precious([2].into());
    let progress = Progress { counters: [("a".to_owned(), 1)].into(), ..Progress::default() };
    ledger.report(progress.clone());
    assert!(ledger.take_progress().is_some() && ledger.take_progress().is_none());

    ledger.begin_session(Vec::new());
    let withdrawn = Event::Preempting { containers: Vec::new(), wait: Default::default() };
    assert_eq!(ledger.take_events().last(), Some(&withdrawn));
    ledger.hear(granted(2));
    ledger.hear(RmToMaster::Considered);
    assert_eq!(ledger.take_messages().last(), Some(&MasterToRm::Precious(vec![2])));
    assert_eq!(ledger.take_progress(), Some(MasterToRm::Progress(progress)));
}

#[test]
fn wants_are_split_over_messages_but_a_gang_too_long_for_one_is_refused() {
    let long = vec![request(&"x".repeat(WANTS_BYTES / 2)); 2];
    let mut ledger = Ledger::default();
    ledger.request(long.clone(), false);
    assert_eq!(ledger.take_messages().len(), 2);
    ledger.request(long, true);
    assert_eq!(ledger.take_messages(), [MasterToRm::Want(Vec::new())]);
    let events = ledger.take_events();
    assert!(matches!(&events[..], [Event::Refused { containers, .. }] if containers == &[4, 5]));
}
