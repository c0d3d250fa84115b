use super::super::Place;
use super::*;

/// Executor `n` is on node `n / 10`, in rack `n / 100`. Times are in waits, of a second each.
struct Rig {
    delay: Delay,
    sets: Vec<TaskSet>,
    executors: Vec<Executor>,
}

impl Rig {
    /// Busy executors, and stages whose tasks each have their data on one executor or none.
    fn new(executors: &[u32], stages: &[&[Option<u32>]]) -> Self {
        let set = |(tasks, stage): (&&[Option<u32>], u32)| {
            let mut set = TaskSet::new(stage, stage);
            for (data, task) in tasks.iter().zip(0..) {
                let around = |n| [Place::Executor(n), Place::Node(n / 10), Place::Rack(n / 100)];
                set.insert(task, data.iter().copied().flat_map(around).collect());
            }
            set
        };
        let delay = Delay::fifo().with_wait(Duration::from_secs(1));
        let sets = stages.iter().zip(0..).map(set).collect();
        let mut rig = Self { delay, sets, executors: Vec::new() };
        executors.iter().for_each(|&id| rig.join(id));
        rig
    }

    fn join(&mut self, id: u32) {
        self.executors.push(Executor { free: 0, ..Executor::new(id, id / 10, id / 100, 1) });
    }

    /// Makes just these executors free, and says what is decided.
    fn offer(&mut self, now: f64, free: &[u32]) -> String {
        self.executors.iter_mut().for_each(|at| at.free = free.contains(&at.id).into());
        let view = View::new(Duration::from_secs_f64(now), &self.sets, &self.executors);
        match self.delay.decide(&view) {
            Decision::Launch { stage, task, executor } => {
                let set = &mut self.sets[stage as usize];
                set.remove(task);
                set.set_running(set.running() + 1);
                format!("{stage}.{task} on {executor}")
            }
            Decision::WaitUntil(time) => format!("until {}", time.as_secs_f64()),
            Decision::Wait => "wait".to_owned(),
        }
    }
}

const AT_100: &[Option<u32>] = &[Some(100); 9];

#[test]
fn a_far_slot_is_refused_until_the_wait_of_each_level_has_passed() {
    for (free, waits) in [(100, 0), (101, 1), (110, 2), (200, 3)] {
        let mut rig = Rig::new(&[100, 101, 110, 200], &[AT_100]);
        for wait in 0..waits {
            assert_eq!(rig.offer(wait.into(), &[free]), format!("until {}", wait + 1));
        }
        assert_eq!(rig.offer(waits.into(), &[free]), format!("0.0 on {free}"));
    }
}

#[test]
fn tasks_with_no_preference_need_no_timer() {
    let mut rig = Rig::new(&[100, 101, 110], &[&[Some(100), None, None]]);
    assert_eq!(rig.offer(0.0, &[101]), "0.1 on 101");
    assert_eq!(rig.offer(0.0, &[110]), "0.2 on 110");
    assert_eq!(rig.offer(5.0, &[101]), "until 6");
}

#[test]
fn levels_that_no_executor_can_satisfy_are_skipped() {
    assert_eq!(Rig::new(&[200], &[AT_100]).offer(0.0, &[200]), "0.0 on 200");
    let mut rig = Rig::new(&[100, 200], &[AT_100]);
    assert_eq!(rig.offer(0.0, &[200]), "until 1");
    assert_eq!(rig.offer(1.0, &[200]), "0.0 on 200");
}

#[test]
fn a_nearer_executor_that_joins_is_waited_for_until_it_is_lost() {
    let mut rig = Rig::new(&[200], &[AT_100]);
    assert_eq!(rig.offer(0.0, &[200]), "0.0 on 200");
    rig.join(101);
    assert_eq!(rig.offer(7.0, &[200]), "until 8");
    rig.executors.pop();
    assert_eq!(rig.offer(7.5, &[200]), "0.1 on 200");
}

#[test]
fn local_launches_do_not_restart_the_wait_of_a_slot_that_is_refused() {
    let mut rig = Rig::new(&[100, 200], &[AT_100]);
    assert_eq!(rig.offer(0.0, &[200]), "until 1");
    for (now, task) in [(0.4, 0), (0.8, 1), (1.0, 2)] {
        assert_eq!(rig.offer(now, &[100, 200]), format!("0.{task} on 100"));
    }
    assert_eq!(rig.offer(1.0, &[200]), "0.3 on 200");
    assert_eq!(rig.offer(1.1, &[200]), "0.4 on 200");
    // Nothing is refused in this offer, so the stage grows choosy again.
    assert_eq!(rig.offer(1.5, &[100]), "0.5 on 100");
    assert_eq!(rig.offer(2.0, &[200]), "until 3");
}

#[test]
fn the_wait_runs_on_while_another_stage_takes_every_slot() {
    let mut rig = Rig::new(&[100, 200], &[AT_100, &[None; 9]]);
    assert_eq!(rig.offer(0.0, &[200]), "1.0 on 200");
    assert_eq!(rig.offer(0.5, &[]), "wait");
    assert_eq!(rig.offer(0.9, &[200]), "1.1 on 200");
    assert_eq!(rig.offer(1.0, &[200]), "0.0 on 200");
}

#[test]
fn with_no_wait_the_local_slot_is_still_used_first() {
    let mut rig = Rig::new(&[100, 200], &[&[Some(200); 2]]);
    rig.delay = Delay::fifo().with_wait(Duration::ZERO);
    assert_eq!(rig.offer(0.0, &[100, 200]), "0.0 on 200");
    assert_eq!(rig.offer(0.0, &[100]), "0.1 on 100");
}

#[test]
fn over_the_fair_order_jobs_take_turns() {
    for (delay, second) in [(Delay::fifo(), "0.1 on 100"), (Delay::fair(), "1.0 on 100")] {
        let mut rig = Rig { delay, ..Rig::new(&[100], &[AT_100, AT_100]) };
        assert_eq!([rig.offer(0.0, &[100]), rig.offer(0.0, &[100])], ["0.0 on 100", second]);
    }
}

#[test]
fn a_stage_that_has_ended_is_forgotten() {
    let mut rig = Rig::new(&[100], &[AT_100, AT_100]);
    rig.delay = Delay::fair();
    rig.offer(0.0, &[100]);
    rig.offer(0.0, &[100]);
    rig.sets.pop();
    rig.offer(0.0, &[100]);
    assert_eq!(Vec::from_iter(rig.delay.stages.into_keys()), [0]);
}
