//! Planning, sharing and cancelling.

use bobbin_history::Event;

use super::rig::{Rig, recipe};
use crate::ids::ExecutorId;
use crate::wire::Input;
use crate::{Error, Link, Recipe, Storage};

#[test]
fn a_job_over_no_partitions_succeeds_at_once() {
    let mut rig = Rig::new(&[], 1);
    let source = rig.source(0);
    let (job, _) = rig.submit(source, None);
    rig.assert_whole(job, 0);
}

#[test]
fn several_paths_to_one_shuffle_share_its_stage_which_has_the_lower_id() {
    let mut rig = Rig::new(&["a"], 8);
    let source = rig.source(2);
    let (write, read) = rig.shuffle(source, 1);
    let (left, right) = (rig.shuffle(read, 1), rig.shuffle(read, 1));
    let both = rig.define(1, &[(left.1, Link::Same), (right.1, Link::Same)]);
    let (job, sink) = rig.submit(both, None);
    assert_eq!(rig.drain(None), [(write, 0), (write, 1), (left.0, 0), (right.0, 0), (sink, 0)]);
    assert_eq!(rig.assert_whole(job, 1), 4);
    let started = rig.events.iter().filter_map(|event| match event {
        Event::StageStarted { stage, .. } => Some(*stage),
        _ => None,
    });
    assert_eq!(Vec::from_iter(started), [0, 1, 2, 3]);
}

#[test]
fn a_finished_shuffle_is_reused() {
    let mut rig = Rig::new(&["a"], 8);
    let source = rig.source(2);
    let (_, read) = rig.shuffle(source, 1);
    rig.submit(read, None);
    rig.drain(None);
    let (job, sink) = rig.submit(read, None);
    assert_eq!(rig.drain(None), [(sink, 0)]);
    assert_eq!(rig.assert_whole(job, 1), 1);
}

#[test]
fn a_fully_cached_rdd_needs_no_map_stage_and_runs_where_it_is() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 1);
    rig.dag.persist(read, Some(Storage::Memory));
    rig.submit(read, None);
    let map = rig.given(write, 0);
    rig.join("b", 4);
    rig.end(&map, vec![rig.success(&map)], None);
    rig.drain(Some(read));
    rig.lose_node("a");
    rig.join("c", 8);

    let (job, sink) = rig.submit(read, None);
    assert_eq!(rig.given(sink, 0).executor, ExecutorId(1));
    assert!(matches!(rig.given(sink, 0).task.inputs[..], [(_, Input::Cached(ExecutorId(1)))]));
    assert_eq!(rig.drain(None), [(sink, 0)]);
    rig.assert_whole(job, 1);
}

#[test]
fn an_rdd_zipped_with_itself_over_and_over_is_walked_once() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let top = (0..200).fold(source, |at, _| rig.define(1, &[(at, Link::Same), (at, Link::Same)]));
    let (job, _) = rig.submit(top, None);
    rig.drain(None);
    rig.assert_whole(job, 1);
    assert_eq!(rig.dag.lineage().describe(top).lines().count(), 401);
}

#[test]
fn an_operator_that_cannot_be_shipped_fails_only_its_own_job() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (good, _) = rig.submit(source, None);
    let flawed =
        Recipe { operator: Err(Error::new("unfit")), ..recipe(1, &[(source, Link::Same)]) };
    let flawed = rig.dag.define(flawed);
    let (_, read) = rig.shuffle(flawed, 1);
    let (bad, _) = rig.submit(read, None);
    assert_eq!(rig.error(bad), "unfit");
    rig.drain(None);
    rig.assert_whole(good, 1);
}

#[test]
fn cancelling_one_of_two_jobs_leaves_their_shared_stage_to_the_other() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(2);
    let (write, read) = rig.shuffle(source, 1);
    let ((first, _), (second, sink)) = (rig.submit(read, Some("first")), rig.submit(read, None));
    rig.dag.cancel(Some("first"));
    rig.settle();
    assert!(rig.answers[&first].as_ref().unwrap_err().is_cancelled());
    assert_eq!((rig.partitions(write), rig.dag.sets[0].job()), (vec![0], second.0));
    assert_eq!(rig.dag.sets[0].pool().name(), "default");
    assert_eq!(rig.drain(None), [(write, 0), (write, 1), (sink, 0)]);
    rig.assert_whole(second, 1);
}

#[test]
fn a_task_that_ends_after_its_stage_is_published_and_changes_nothing() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(2);
    let (job, sink) = rig.submit(source, None);
    rig.dag.cancel(None);
    rig.settle();
    assert!(rig.given(sink, 0).cancelled);
    rig.events.clear();
    rig.succeed(sink, 0);
    assert!(matches!(rig.events[..], [Event::SlotFreed { .. }, Event::TaskEnded { .. }]));
    assert!(rig.running.is_empty() && rig.error(job).contains("cancelled"));
}

#[test]
fn a_shuffle_is_deleted_once_nothing_reaches_it() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 1);
    rig.submit(read, None);
    [source, write, read].into_iter().for_each(|rdd| rig.dag.release(rdd));
    rig.succeed(write, 0);
    assert_eq!(rig.forgotten, []);
    rig.drain(None);
    assert_eq!(rig.forgotten, [write]);
    assert!(rig.dag.stages.is_empty() && rig.dag.lineage().get(source).is_none());
}

#[test]
fn a_shuffle_whose_index_outgrows_the_driver_fails_with_the_cures() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(100);
    let (_, read) = rig.shuffle(source, 100);
    let (job, _) = rig.submit(read, None);
    rig.drain(None);
    assert!(["shuffle_into", "--driver-memory"].iter().all(|cure| rig.error(job).contains(cure)));
}

#[test]
fn small_reducers_share_a_slot() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 100);
    let (job, _) = rig.submit(read, None);
    rig.succeed(write, 0);
    assert_eq!(rig.running[0].len(), 50);
    rig.drain(None);
    rig.assert_whole(job, 100);
}

#[test]
fn stages_that_start_together_share_the_room_for_carried_outputs() {
    let mut rig = Rig::new(&["a"], 1);
    rig.dag.carried_bytes = super::rig::RESULT_LIMIT as u32 / 10;
    let source = rig.source(2);
    let reads = [(); 4].map(|()| (rig.shuffle(source, 1).1, crate::Link::Same));
    let all = rig.define(1, &reads);
    rig.submit(all, None);
    let plans = rig.dag.stages.values().filter_map(|stage| stage.plan());
    assert_eq!(
        Vec::from_iter(plans.map(|plan| plan.carried_bytes > 0)),
        [true, true, false, false]
    );
}
