//! Speculation, and tasks that ignore a cancel.

use std::time::Duration;

use super::rig::{Given, Rig, recipe, report};
use crate::ids::{ExecutorId, JobId, RddId};
use crate::limits::CANCEL_PATIENCE;
use crate::wire::{Failure, Input};
use crate::{Link, Recipe};

/// The attempts at partition 0 of `sink`, the oldest first.
fn attempts(rig: &Rig, sink: RddId) -> Vec<Given> {
    let own = rig.running.iter().flatten().filter(|at| (at.sink, at.task.partition) == (sink, 0));
    own.cloned().collect()
}

/// A shuffle in one of whose stages task 0, on node `a`, has been copied to `b`.
fn straggling(in_map: bool) -> (Rig, JobId, [RddId; 2], [Given; 2]) {
    let mut rig = Rig::new(&["a", "b"], 2);
    let source = rig.source(2);
    let (write, read) = rig.shuffle(source, 2);
    let (job, sink) = rig.submit(read, None);
    if !in_map {
        (0..2).for_each(|map| rig.succeed(write, map));
    }
    let slow = if in_map { write } else { sink };
    rig.succeed(slow, 1);
    rig.pass(Duration::from_millis(2999));
    assert_eq!(attempts(&rig, slow).len(), 1, "it has yet to take three times the median");
    rig.pass(Duration::from_millis(1));
    rig.pass(Duration::from_secs(9));
    let both: [Given; 2] = attempts(&rig, slow).try_into().expect("there is one copy");
    assert_eq!([both[0].executor, both[1].executor], [ExecutorId(0), ExecutorId(1)]);
    (rig, job, [write, sink], both)
}

#[test]
fn a_straggler_gets_one_copy_elsewhere_and_the_winner_stops_the_other() {
    for winner in [0, 1] {
        let (mut rig, job, [write, sink], both) = straggling(true);
        rig.end(&both[winner], vec![rig.success(&both[winner])], None);
        assert!(attempts(&rig, write)[0].cancelled);
        rig.end(&both[1 - winner], vec![rig.success(&both[1 - winner])], None);
        let Input::Shuffle(files) = &rig.given(sink, 0).task.inputs[0].1 else { unreachable!() };
        assert_eq!((files.len(), files[0].file.task), (2, both[winner].task.id));
        rig.drain(None);
        rig.assert_whole(job, 2);
    }
}

#[test]
fn either_attempt_may_fail_and_the_other_still_counts() {
    for failing in [0, 1] {
        let (mut rig, job, [_, sink], both) = straggling(false);
        rig.end(&both[failing], vec![report(Err(Failure::Error("broke".to_owned())))], None);
        rig.pass(Duration::from_secs(9));
        assert_eq!(rig.drain(None), [(sink, 0)]);
        rig.assert_whole(job, 2);
    }
}

#[test]
fn a_copy_that_cannot_fetch_does_not_hold_up_the_original() {
    let (mut rig, job, [write, _], [original, copy]) = straggling(false);
    let Input::Shuffle(files) = &copy.task.inputs[0].1 else { unreachable!() };
    rig.end(&copy, vec![report(Err(Failure::Fetch(files[0].file, "gone".to_owned())))], None);
    rig.end(&original, vec![rig.success(&original)], None);
    rig.assert_whole(job, 2);
    assert!(rig.given(write, 0).cancelled);
}

#[test]
fn only_the_loss_of_the_winners_node_has_the_task_run_again() {
    for (lost, reruns) in [("a", false), ("b", true)] {
        let (mut rig, _, [write, _], [original, copy]) = straggling(true);
        rig.end(&copy, vec![rig.success(&copy)], None);
        rig.end(&original, vec![report(Err(Failure::Cancelled))], None);
        rig.lose_node(lost);
        assert_eq!(rig.drain(None).contains(&(write, 0)), reruns);
    }
}

#[test]
fn a_task_with_effects_is_not_copied() {
    let mut rig = Rig::new(&["a", "b"], 2);
    let source = rig.source(2);
    let piped = rig.dag.define(Recipe { has_effects: true, ..recipe(2, &[(source, Link::Same)]) });
    let (_, sink) = rig.submit(piped, None);
    rig.succeed(sink, 1);
    rig.pass(Duration::from_secs(99));
    assert_eq!(attempts(&rig, sink).len(), 1);
}

#[test]
fn a_task_that_ignores_a_cancel_costs_its_executor_and_other_jobs_finish() {
    let mut rig = Rig::new(&["a"], 2);
    let source = rig.source(1);
    let (_, (job, _)) = (rig.submit(source, Some("deaf")), rig.submit(source, None));
    rig.dag.cancel(Some("deaf"));
    rig.pass(CANCEL_PATIENCE / 2);
    assert_eq!(rig.dag.take_unwanted().executors, []);
    rig.pass(CANCEL_PATIENCE / 2);
    assert_eq!(rig.dag.take_unwanted().executors, [0]);
    rig.join("a", 2);
    rig.drain(None);
    rig.assert_whole(job, 1);
}
