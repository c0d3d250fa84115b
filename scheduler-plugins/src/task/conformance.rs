//! The suite that every task scheduler must pass.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::{Decision, Executor, Place, Pool, TaskScheduler, TaskSet, View};

const HISTORIES: u64 = 100;
/// How many jobs, cancellations, joins and losses a history has.
const UPSETS: u32 = 30;
/// The longest that a scheduler may leave every slot empty.
const LONGEST_IDLE: Duration = Duration::from_secs(600);
/// The most decisions in one history, which has a few hundred tasks.
const DECISIONS: usize = 200_000;

/// How a scheduler failed [`check_conformance`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation(String);

impl Display for Violation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Violation {}

/// Plays a master to schedulers from `new`, through a hundred seeded histories in which
/// jobs come and are cancelled, tasks fail, and executors join and are lost.
///
/// A scheduler passes if it never panics, makes no decision with a [flaw](View::flaw), leaves no
/// task waiting for ten minutes beside an idle cluster, and decides the same when a history is
/// played again.
///
/// ```
/// use bobbin_scheduler_plugins::task::{Fifo, check_conformance};
/// check_conformance(Fifo::default).unwrap();
/// ```
pub fn check_conformance<S: TaskScheduler>(mut new: impl FnMut() -> S) -> Result<(), Violation> {
    for seed in 0..HISTORIES {
        let mut play = || Host { random: seed, ..Host::default() }.play(&mut new());
        let flaw = match (play(), play()) {
            (Ok(first), Ok(second)) if first == second => continue,
            (Err(flaw), _) | (_, Err(flaw)) => flaw,
            _ => "decided otherwise when the same history was played again".to_owned(),
        };
        return Err(Violation(format!("in history {seed}, the scheduler {flaw}")));
    }
    Ok(())
}

#[derive(Default)]
struct Host {
    random: u64,
    now: Duration,
    sets: Vec<TaskSet>,
    executors: Vec<Executor>,
    /// By when they end, and then by the order of their launch.
    running: BTreeMap<(Duration, usize), Running>,
    last_busy: Duration,
    decisions: Vec<Decision>,
    /// The next number for a job, a stage or an executor.
    next: u32,
}

struct Running {
    stage: u32,
    task: u32,
    executor: u32,
}

impl Host {
    /// A number below `bound`, from the high bits of a linear congruential generator.
    fn below(&mut self, bound: usize) -> u32 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.random >> 33) % bound as u64) as u32
    }

    fn soon(&mut self) -> Duration {
        let longest = 10usize.pow(self.below(5));
        self.now + Duration::from_millis(self.below(longest).into())
    }

    fn number(&mut self) -> u32 {
        self.next += 1 + self.below(3);
        self.next
    }

    fn play(mut self, scheduler: &mut impl TaskScheduler) -> Result<Vec<Decision>, String> {
        self.join();
        let mut upsets = UPSETS;
        let mut upset = Some(Duration::ZERO);
        loop {
            let alarm = self.fill(scheduler)?;
            let end = self.running.first_key_value().map(|((end, _), _)| *end);
            let Some(next) = [alarm, end, upset].into_iter().flatten().min() else {
                return Ok(self.decisions);
            };
            self.now = next;
            if alarm.is_none() || end.is_some() {
                self.last_busy = next;
            } else if next - self.last_busy > LONGEST_IDLE {
                return Err(self.explain("left every slot empty for ten minutes"));
            }
            if end == Some(next) {
                let (_, task) = self.running.pop_first().expect("it has an end");
                let failed = self.below(10) == 0;
                self.end(&task, failed);
            } else if upset == Some(next) {
                self.upset();
                upsets -= 1;
                upset = Some(self.soon()).filter(|_| upsets > 0);
            }
        }
    }

    /// Asks for launches while there can be any, and gives the time at which to ask again.
    fn fill(&mut self, scheduler: &mut impl TaskScheduler) -> Result<Option<Duration>, String> {
        loop {
            let view = View::new(self.now, &self.sets, &self.executors);
            if !view.has_choice() {
                return Ok(None);
            }
            let decision = catch_unwind(AssertUnwindSafe(|| scheduler.decide(&view)));
            let decision = decision.map_err(|_| self.explain("panicked"))?;
            if let Some(flaw) = view.flaw(&decision) {
                return Err(self.explain(&format!("{flaw}: {decision:?}")));
            }
            self.decisions.push(decision);
            if self.decisions.len() > DECISIONS {
                return Err(self.explain("asks to be woken over and over, and launches too little"));
            }
            match decision {
                Decision::Launch { stage, task, executor } => {
                    let running = Running { stage, task, executor };
                    self.count(&running, 1);
                    self.set(stage).into_iter().for_each(|set| set.remove(task));
                    let end = self.soon();
                    self.running.insert((end, self.decisions.len()), running);
                }
                Decision::WaitUntil(time) => return Ok(Some(time)),
                Decision::Wait => return Ok(None),
            }
        }
    }

    fn explain(&self, flaw: &str) -> String {
        let set = |set: &TaskSet| {
            let (stage, pending, running) = (set.stage(), set.pending(), set.running());
            format!("stage {stage} with {pending} pending and {running} running")
        };
        let sets = self.sets.iter().map(set).collect::<Vec<_>>().join(", ");
        format!("{flaw}\nat {:?}, it saw {sets}\nand {:?}", self.now, self.executors)
    }

    fn set(&mut self, stage: u32) -> Option<&mut TaskSet> {
        self.sets.iter_mut().find(|set| set.stage() == stage)
    }

    /// Counts a slot as taken, or with -1 as given back.
    fn count(&mut self, task: &Running, change: i32) {
        if let Some(on) = self.executors.iter_mut().find(|on| on.id == task.executor) {
            on.free = on.free.strict_sub_signed(change);
        }
        if let Some(set) = self.set(task.stage) {
            set.set_running(set.running().strict_add_signed(change));
        }
    }

    fn end(&mut self, task: &Running, failed: bool) {
        self.count(task, -1);
        let places = self.places();
        let node = self.executors.iter().find(|on| on.id == task.executor).map(|on| on.node);
        let barred = node.filter(|node| self.executors.iter().any(|on| on.node != *node));
        if let Some(set) = self.set(task.stage).filter(|_| failed) {
            set.insert(task.task, places);
            set.bar(task.task, Vec::from_iter(barred));
        }
        self.sets.retain(|set| set.pending() > 0 || set.running() > 0);
    }

    fn upset(&mut self) {
        match self.below(8) {
            0 | 1 => self.join(),
            2 => {
                let at = self.below(self.executors.len());
                let lost = self.executors.remove(at as usize).id;
                let own = self.running.extract_if(.., |_, task| task.executor == lost);
                own.collect::<Vec<_>>().into_iter().for_each(|(_, task)| self.end(&task, true));
                for set in &mut self.sets {
                    Vec::from_iter(set.barred()).into_iter().for_each(|it| set.insert(it, vec![]));
                }
                if self.executors.is_empty() {
                    self.join();
                }
            }
            3 if !self.sets.is_empty() => {
                let at = self.below(self.sets.len());
                let cancelled = self.sets[at as usize].job();
                self.sets.retain(|set| set.job() != cancelled);
            }
            _ => self.submit(),
        }
    }

    fn join(&mut self) {
        let (id, node, slots) = (self.number(), self.below(5), 1 + self.below(3));
        self.executors.push(Executor::new(id, node, node / 2, slots));
    }

    fn submit(&mut self) {
        let (job, name) = (self.number(), self.below(3).to_string());
        let pool = Pool::new(&name).with_weight(self.below(3)).with_min_share(self.below(3));
        for _ in 0..=self.below(2) {
            let mut set = TaskSet::new(self.number(), job);
            set.set_pool(pool.clone());
            (0..=self.below(20)).for_each(|task| set.insert(3 * task, self.places()));
            self.sets.push(set);
        }
    }

    /// Where a task's data is. The node may have no executor, and the executor may be lost later.
    fn places(&mut self) -> Vec<Place> {
        let (kind, node) = (self.below(3), self.below(7));
        let holder = self.executors.iter().find(|on| on.node == node && kind == 1);
        let around = [Place::Node(node), Place::Rack(node / 2)];
        let places = holder.map(|on| Place::Executor(on.id)).into_iter().chain(around);
        places.filter(|_| kind > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{BUILT_IN, Fifo, built_in};
    use super::*;

    struct Ruled<F>(F);

    impl<F: FnMut(&View<'_>) -> Decision + Send> TaskScheduler for Ruled<F> {
        fn decide(&mut self, view: &View<'_>) -> Decision {
            self.0(view)
        }
    }

    #[test]
    fn every_built_in_scheduler_conforms() {
        for name in BUILT_IN {
            for wait in [None, Some(Duration::ZERO)] {
                let new = || {
                    let mut scheduler = built_in(name, wait).unwrap();
                    Ruled(move |view: &View<'_>| scheduler.decide(view))
                };
                assert_eq!(check_conformance(new), Ok(()), "{name}");
            }
        }
    }

    #[test]
    fn each_kind_of_mistake_is_caught() {
        type Rule = fn(&View<'_>) -> Decision;
        let mistakes: [(Rule, &str); 6] = [
            (|view| Decision::launch(&view.sets[0], 0, &view.executors[0]), "not pending"),
            (|view| view.nearest(&view.sets[0]).unwrap().0, "panicked"),
            (|_| Decision::Wait, "for ever"),
            (|view| Decision::WaitUntil(view.now), "has passed"),
            (|view| Decision::WaitUntil(view.now + Duration::from_secs(1)), "ten minutes"),
            (|view| Decision::WaitUntil(view.now + Duration::from_nanos(1)), "over and over"),
        ];
        for (rule, words) in mistakes {
            let violation = check_conformance(|| Ruled(rule)).unwrap_err().to_string();
            assert!(violation.contains(words), "{violation}");
        }
    }

    #[test]
    fn a_scheduler_that_does_not_repeat_is_caught() {
        let mut fair = false;
        let new = || {
            fair = !fair;
            let mut scheduler = if fair { built_in("fair", None).unwrap() } else { Box::new(Fifo) };
            Ruled(move |view: &View<'_>| scheduler.decide(view))
        };
        assert!(check_conformance(new).unwrap_err().to_string().contains("played again"));
    }
}
