//! Lost outputs are computed again, and nothing else is.

use super::rig::{Rig, report};
use crate::dag::Fault;
use crate::ids::{ExecutorId, JobId, RddId};
use crate::wire::{Input, Output};

/// A job whose two map tasks have run on `a` and `b`, and whose reducers are running.
fn reducing(reducers: u32) -> (Rig, JobId, RddId, RddId) {
    let mut rig = Rig::new(&["a", "b"], 2);
    let source = rig.source(2);
    let (write, read) = rig.shuffle(source, reducers);
    let (job, sink) = rig.submit(read, None);
    (0..2).for_each(|map| rig.succeed(write, map));
    (rig, job, write, sink)
}

#[test]
fn a_failed_fetch_reruns_that_map_and_then_the_unfinished_reducers() {
    let (mut rig, job, write, sink) = reducing(2);
    rig.succeed(sink, 0);
    rig.miss(sink, 1, 1);
    assert_eq!(rig.drain(None), [(write, 1), (sink, 1)]);
    rig.assert_whole(job, 2);
}

#[test]
fn many_reports_of_one_loss_fail_the_stage_once_and_rerun_the_map_once() {
    let (mut rig, job, write, sink) = reducing(4);
    (0..3).for_each(|reducer| rig.miss(sink, reducer, 0));
    assert_eq!(rig.partitions(write), [0]);
    rig.succeed(write, 0);
    // This one was launched before the map ran again.
    rig.miss(sink, 3, 0);
    assert_eq!((rig.partitions(write), rig.partitions(sink)), (vec![], vec![0, 1, 2, 3]));
    rig.drain(None);
    rig.assert_whole(job, 4);
}

#[test]
fn a_second_loss_joins_the_rerun_that_is_under_way() {
    let (mut rig, job, write, sink) = reducing(2);
    (0..2).for_each(|at| rig.miss(sink, at, at as usize));
    assert_eq!(rig.partitions(write), [0, 1]);
    assert_eq!(rig.drain(None), [(write, 0), (write, 1), (sink, 0), (sink, 1)]);
    rig.assert_whole(job, 2);
}

#[test]
fn a_reducer_of_an_earlier_start_still_counts() {
    let (mut rig, job, write, sink) = reducing(2);
    rig.miss(sink, 0, 0);
    rig.succeed(sink, 1);
    assert_eq!(rig.drain(None), [(write, 0), (sink, 0)]);
    rig.assert_whole(job, 2);
}

#[test]
fn four_failed_fetches_in_a_row_fail_the_job_but_not_the_next() {
    let (mut rig, job, write, sink) = reducing(1);
    let read = rig.dag.lineage[sink].parents[0].0;
    for _ in 0..3 {
        rig.miss(sink, 0, 0);
        rig.succeed(write, 0);
    }
    rig.miss(sink, 0, 0);
    assert!(rig.error(job).ends_with("4 times: gone"));
    let (next, sink) = rig.submit(read, None);
    assert_eq!(rig.drain(None), [(write, 0), (sink, 0)]);
    rig.assert_whole(next, 1);
}

#[test]
fn a_node_that_comes_back_without_its_files_costs_one_failure_and_few_rounds() {
    let mut rig = Rig::new(&["a"], 8);
    let source = rig.source(8);
    let (write, read) = rig.shuffle(source, 1);
    let (job, sink) = rig.submit(read, None);
    (0..8).for_each(|map| rig.succeed(write, map));
    for map in 0..2 {
        rig.miss(sink, 0, map as usize);
        assert_eq!(rig.partitions(write), [map]);
        rig.succeed(write, map);
    }
    rig.miss(sink, 0, 2);
    assert_eq!(rig.partitions(write), Vec::from_iter(0..8));
    assert_eq!(rig.dag.stages.values().map(|stage| stage.fetch_failures).sum::<u8>(), 1);
    rig.drain(None);
    rig.assert_whole(job, 1);
}

#[test]
fn a_lost_nodes_executors_are_given_back_in_case_they_live_on_its_successor() {
    let mut rig = Rig::new(&["a", "b"], 1);
    rig.lose_node("b");
    assert_eq!(rig.dag.take_unwanted().executors, [1]);
}

#[test]
fn failed_fetches_are_counted_for_each_stage() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let first = rig.shuffle(source, 1);
    let second = rig.shuffle(first.1, 1);
    let (job, sink) = rig.submit(second.1, None);
    for (writer, reader) in [(first.0, second.0), (second.0, sink)] {
        for _ in 0..3 {
            rig.succeed(writer, 0);
            rig.miss(reader, 0, 0);
        }
        rig.succeed(writer, 0);
    }
    rig.drain(None);
    rig.assert_whole(job, 1);
}

#[test]
fn a_stages_success_clears_its_failed_fetches() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (first, read) = rig.shuffle(source, 1);
    let (second, read) = rig.shuffle(read, 1);
    let (job, sink) = rig.submit(read, None);
    rig.succeed(first, 0);
    for _ in 0..2 {
        for _ in 0..3 {
            rig.miss(second, 0, 0);
            rig.succeed(first, 0);
        }
        rig.succeed(second, 0);
        rig.miss(sink, 0, 0);
    }
    rig.drain(None);
    rig.assert_whole(job, 1);
}

#[test]
fn a_dead_executors_outputs_stay_with_its_node() {
    let (mut rig, job, _, sink) = reducing(2);
    rig.dag.lose_executor(ExecutorId(0), "died", Fault::Tasks);
    rig.settle();
    assert_eq!(rig.drain(None), [(sink, 0), (sink, 1)]);
    rig.assert_whole(job, 2);
}

#[test]
fn a_node_that_dies_in_a_stage_has_its_finished_maps_run_again() {
    let mut rig = Rig::new(&["a", "b"], 1);
    let source = rig.source(3);
    let (write, read) = rig.shuffle(source, 1);
    let (job, sink) = rig.submit(read, None);
    rig.succeed(write, 0);
    let late = rig.given(write, 2);
    rig.lose_node("a");
    rig.end(&late, vec![rig.success(&late)], None);
    assert_eq!(rig.drain(None), [(write, 0), (write, 1), (write, 2), (sink, 0)]);
    rig.assert_whole(job, 1);
}

#[test]
fn chained_shuffles_are_rebuilt_from_the_first_and_only_where_missing() {
    let mut rig = Rig::new(&["a", "b"], 1);
    let source = rig.source(2);
    let first = rig.shuffle(source, 2);
    let second = rig.shuffle(first.1, 1);
    rig.submit(second.1, None);
    rig.drain(None);
    rig.lose_node("a");
    let (job, sink) = rig.submit(second.1, None);
    assert_eq!(rig.partitions(first.0), [0]);
    assert_eq!(rig.drain(None), [(first.0, 0), (second.0, 0), (sink, 0)]);
    assert_eq!(rig.assert_whole(job, 1), 3);
}

#[test]
fn a_success_from_a_lost_node_is_discarded_and_one_from_after_its_return_counts() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 1);
    let (job, sink) = rig.submit(read, None);
    let late = rig.given(write, 0);
    rig.lose_node("a");
    rig.join("a", 1);
    rig.events.clear();
    rig.end(&late, vec![rig.success(&late)], None);
    assert_eq!(rig.events, [], "that attempt has had its one end");
    assert_eq!(rig.drain(None), [(write, 0), (sink, 0)]);
    rig.assert_whole(job, 1);
}

#[test]
fn a_later_job_revives_a_finished_stage_for_its_missing_part_only() {
    let mut rig = Rig::new(&["a", "b"], 1);
    let source = rig.source(2);
    let (write, read) = rig.shuffle(source, 1);
    rig.submit(read, None);
    rig.drain(None);
    rig.lose_node("b");
    let (job, sink) = rig.submit(read, None);
    assert_eq!(rig.drain(None), [(write, 1), (sink, 0)]);
    assert_eq!(rig.assert_whole(job, 1), 2);
}

#[test]
fn a_cached_copy_spares_the_shuffle_behind_it() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (first, middle) = rig.shuffle(source, 1);
    rig.dag.persist(middle, Some(crate::Storage::Memory));
    let (second, last) = rig.shuffle(middle, 1);
    let (job, sink) = rig.submit(last, None);
    rig.join("b", 2);
    rig.succeed(first, 0);
    let given = rig.given(second, 0);
    rig.end(&given, vec![rig.success(&given)], Some(middle));
    rig.lose_node("a");
    rig.miss(sink, 0, 0);
    assert_eq!(rig.drain(None), [(second, 0), (sink, 0)]);
    rig.assert_whole(job, 1);
}

#[test]
fn an_output_that_the_master_carries_outlives_its_node() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 2);
    let (job, sink) = rig.submit(read, None);
    let output = Output::Carried(vec![(0, "x".into()), (1, "y".into())], 0);
    rig.end(&rig.given(write, 0), vec![report(Ok(output))], None);
    rig.lose_node("a");
    rig.join("b", 2);
    let Input::Shuffle(maps) = &rig.given(sink, 1).task.inputs[0].1 else { panic!() };
    assert_eq!(maps[0].carried, Some("y".into()));
    assert_eq!(rig.drain(None).len(), 2);
    rig.assert_whole(job, 2);
}
