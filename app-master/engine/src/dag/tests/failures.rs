//! Tasks that fail, and results that must count once.

use super::rig::{RESULT_LIMIT, Rig, report};
use crate::dag::Fault;
use crate::ids::ExecutorId;
use crate::wire::{Failure, Output};

fn error() -> Failure {
    Failure::Error("it broke".to_owned())
}

#[test]
fn a_fourth_failure_fails_the_job_and_says_where() {
    let mut rig = Rig::new(&["a"], 2);
    let source = rig.source(2);
    let (job, sink) = rig.submit(source, None);
    for attempt in 0..4 {
        assert_eq!(rig.given(sink, 1).task.attempt, attempt);
        rig.fail(sink, 1, error());
    }
    assert!(rig.error(job).ends_with("partition 1 failed 4 times, last on node a: it broke"));
    assert!(rig.given(sink, 0).cancelled);
}

#[test]
fn a_hopeless_task_fails_its_job_at_once() {
    let mut rig = Rig::new(&["a"], 2);
    let source = rig.source(2);
    let (job, sink) = rig.submit(source, None);
    rig.fail(sink, 1, Failure::Hopeless("line 3 is bad".to_owned()));
    assert!(rig.error(job).ends_with("): line 3 is bad"));
    assert!(rig.given(sink, 0).cancelled);
}

#[test]
fn a_success_resets_a_tasks_failures() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 1);
    let (job, sink) = rig.submit(read, None);
    for _ in 0..2 {
        (0..3).for_each(|_| rig.fail(write, 0, error()));
        rig.succeed(write, 0);
        rig.miss(sink, 0, 0);
    }
    rig.drain(None);
    rig.assert_whole(job, 1);
}

#[test]
fn only_the_deaths_that_a_task_may_have_caused_count_against_it() {
    for (fault, survives) in [(Fault::Cluster, true), (Fault::Tasks, false)] {
        let mut rig = Rig::new(&["a"], 1);
        let source = rig.source(1);
        let (job, _) = rig.submit(source, None);
        for executor in 0..4 {
            rig.dag.lose_executor(ExecutorId(executor), "died", fault);
            rig.join("a", 1);
        }
        rig.drain(None);
        assert_eq!(rig.answers[&job].is_ok(), survives);
    }
}

#[test]
fn a_shared_stage_that_fails_fails_both_jobs_and_stops_what_only_they_needed() {
    let mut rig = Rig::new(&["a"], 8);
    let source = rig.source(1);
    let [shared, own, other] = [(); 3].map(|()| rig.shuffle(source, 1));
    let both = rig.define(1, &[(shared.1, crate::Link::Same), (own.1, crate::Link::Same)]);
    let jobs = [both, shared.1, other.1].map(|rdd| rig.submit(rdd, None).0);
    (0..4).for_each(|_| rig.fail(shared.0, 0, error()));
    assert_eq!(rig.error(jobs[0]), rig.error(jobs[1]));
    assert_eq!((rig.partitions(own.0), rig.partitions(other.0)), (vec![], vec![0]));
    rig.drain(None);
    rig.assert_whole(jobs[2], 1);
}

#[test]
fn updates_count_once_however_often_a_task_runs_or_reports() {
    let mut rig = Rig::new(&["a"], 1);
    let (total, source) = (rig.source(0), rig.source(1));
    let (write, read) = rig.shuffle(source, 1);
    let (job, sink) = rig.submit(read, None);
    let add = |rig: &mut Rig, sink, repeats| {
        let given = rig.given(sink, 0);
        for _ in 0..repeats {
            let mut done = rig.success(&given);
            done.updates.push((total, "1".into()));
            rig.end(&given, vec![done], None);
        }
        rig.dag.take_updates(total).len()
    };
    assert_eq!(add(&mut rig, write, 1), 1);
    rig.miss(sink, 0, 0);
    assert_eq!(add(&mut rig, write, 1), 0);
    assert_eq!(add(&mut rig, sink, 2), 1);
    rig.assert_whole(job, 1);
}

#[test]
fn results_past_the_drivers_share_fail_the_job_and_name_the_cure_and_map_output_does_not() {
    let mut rig = Rig::new(&["a"], 2);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 2);
    let (job, sink) = rig.submit(read, None);
    let large = crate::wire::Extent { partition: 0, offset: 0, len: 100 * RESULT_LIMIT as u32 };
    rig.end(&rig.given(write, 0), vec![report(Ok(Output::Shuffle(vec![large], 0)))], None);
    for partition in 0..2 {
        let value = Output::Value(vec![0; RESULT_LIMIT as usize / 2 + 1].into());
        rig.end(&rig.given(sink, partition), vec![report(Ok(value))], None);
    }
    assert!(rig.error(job).contains("--driver-memory"));
}
