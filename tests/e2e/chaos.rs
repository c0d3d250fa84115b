//! Jobs whose executors, masters, NMs and RM are killed, frozen and restarted at random.
//!
//! `CHAOS_ROUNDS=100` runs more rounds, and `CHAOS_FIRST` says with which to begin. A round's number
//! seeds its faults, though not where in the job they fall.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::thread::sleep;
use std::time::Duration;

use bobbin_tests::{Cluster, Job, Mode, Process, Status, eventually};
use rustix::process::{Pid, Signal, kill_process};

const NODE: [&str; 2] = ["--cores=1", "--memory=2g"];
/// Fewer than the times that a task may fail.
const FAULTS: u64 = 3;
/// Some freezes outlast it.
const NODE_TIMEOUT_MS: u64 = 2000;
const SAVED: u64 = 2_000_000;

struct Dice(DefaultHasher);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        bound.hash(&mut self.0);
        self.0.finish() % bound
    }
}

/// The application once an executor of it runs, or nothing if it has ended.
fn under_way(cluster: &Cluster, app: &str) -> Option<Status> {
    eventually(|| match cluster.status(app) {
        status if !["accepted", "running"].contains(&&*status.state) => Ok(None),
        status if status.containers.iter().any(|it| it.pid.is_some()) => Ok(Some(status)),
        status => Err(format!("{status:#?}")),
    })
}

fn strike(cluster: &mut Cluster, status: &Status, dice: &mut Dice) {
    let executors = Vec::from_iter(status.containers.iter().filter_map(|it| it.pid));
    let executor = executors[dice.below(executors.len() as u64) as usize];
    let (node, freeze) = (dice.below(3) as usize, dice.below(2 * NODE_TIMEOUT_MS));
    let (kind, pid) = match dice.below(4) {
        0 => ("an executor", Pid::from_raw(executor)),
        1 => ("the master", status.master.as_ref().and_then(|it| Pid::from_raw(it.pid?))),
        2 => ("a node", Some(cluster.nodes[node].process.pid())),
        _ => ("the RM", Some(cluster.rm.process.pid())),
    };
    let (kills, Some(pid)) = (dice.below(2) == 0, pid) else { return };
    eprintln!("{kind} is {}", if kills { "killed".into() } else { format!("frozen {freeze} ms") });
    // A container may have ended by itself since it was listed.
    let signal = |signal| kill_process(pid, signal).is_ok();
    match kind {
        "a node" if kills => cluster.restart_node(node, &NODE),
        "the RM" if kills => cluster.restart_rm(),
        _ if kills => drop(signal(Signal::KILL)),
        _ => {
            signal(Signal::STOP);
            sleep(Duration::from_millis(freeze));
            signal(Signal::CONT);
        }
    }
}

fn workload<'a>(cluster: &'a Cluster, round: u64, folder: &str) -> Job<'a> {
    match round % 3 {
        0 => cluster.example(["sort", "12", "20000", "12"]),
        1 => cluster.example(["page-rank", "8000", "10", "8", "6"]),
        _ => cluster.scenario(["long-save", &SAVED.to_string(), folder]),
    }
}

#[test]
fn every_round_gives_the_right_answer_and_leaves_nothing() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, mut answers) = (setting("CHAOS_FIRST", 0), [None, None, None]);
    for round in first..first + setting("CHAOS_ROUNDS", 3) {
        eprintln!("round {round}");
        let mut cluster = Cluster::configured(&format!("node_timeout = '{NODE_TIMEOUT_MS}ms'"), 3);
        let answer = answers[round as usize % 3].get_or_insert_with(|| {
            workload(&cluster, round, "calm").mode(Mode::Local).run().success().to_owned()
        });
        let mut command = workload(&cluster, round, "out").flag("--max-attempts=9").command();
        command.env_remove("BOBBIN_SPECULATE");
        if round % 2 == 1 {
            command.env_remove("BOBBIN_CARRIED_SHUFFLE");
        }
        let (job, mut dice) = (Process::spawn(command), Dice(DefaultHasher::new()));
        round.hash(&mut dice.0);
        for _ in 0..FAULTS {
            sleep(Duration::from_millis(dice.below(500)));
            let Some(status) = under_way(&cluster, &job.app()) else { break };
            strike(&mut cluster, &status, &mut dice);
        }

        // An attempt that is lost at its very end has printed already.
        let outcome = job.finish();
        assert!(outcome.success().ends_with(&**answer), "{outcome:?}\nis not {answer}");
        if round % 3 == 2 {
            let last = SAVED - 1;
            cluster.shell(&format!("seq 0 {last} >all; sort -n out/part-* | cmp - all"));
        }
        // A node that was lost hears of the end only once it is back.
        for node in &cluster.nodes {
            eventually(|| match node.dir.join("apps").read_dir().map_or(0, Iterator::count) {
                0 => Ok(()),
                _ => Err(format!("{} keeps the application's folder", node.name)),
            });
        }
        cluster.assert_clean();
    }
}
