//! Where tasks go, what a task scheduler may decide, and executors that are let go.

use std::time::Duration;

use bobbin_scheduler_plugins::task::{Decision, Delay, TaskScheduler, View};

use super::rig::{Rig, recipe, report};
use crate::ids::{ExecutorId, RddId};
use crate::limits::PLACED_INPUT_BYTES;
use crate::wire::{Extent, Output};
use crate::{Link, Recipe, Split, Storage};

/// A source with a partition on each of these nodes.
fn placed(rig: &mut Rig, nodes: &[&str]) -> RddId {
    let (data, label) = (bytes::Bytes::new, String::new);
    let split = |node: &&str| Split { data: data(), label: label(), nodes: vec![node.to_string()] };
    let splits = nodes.iter().map(split).collect();
    rig.dag.define(Recipe { splits, ..recipe(nodes.len() as u32, &[]) })
}

/// The nodes that the one task of `rdd` prefers, once the map tasks have written these sizes.
fn preferred(sizes: [u64; 3], narrow_parent: Option<&str>) -> Vec<String> {
    let mut rig = Rig::new(&["a", "b", "c"], 1);
    let source = placed(&mut rig, &["a", "b", "c"]);
    let (write, mut rdd) = rig.shuffle(source, 1);
    if let Some(node) = narrow_parent {
        let parent = placed(&mut rig, &[node]);
        rdd = rig.define(1, &[(rdd, Link::Same), (parent, Link::Same)]);
    }
    rig.submit(rdd, None);
    rig.dag.drain(&[0, 1, 2]);
    for (size, map) in sizes.into_iter().zip(0..) {
        let output = Output::Shuffle(vec![Extent { partition: 0, offset: 0, len: size as u32 }], 0);
        rig.end(&rig.given(write, map), vec![report(Ok(output))], None);
    }
    assert_eq!(rig.dag.demand(), 1);
    rig.dag.preferred_nodes().into_keys().collect()
}

#[test]
fn a_reducer_prefers_the_nodes_with_a_fifth_of_its_input_unless_a_narrow_parent_has_a_place() {
    let sizes = [61, 20, 19].map(|share| share * PLACED_INPUT_BYTES);
    assert_eq!(preferred(sizes, None), ["a", "b"]);
    assert_eq!(preferred(sizes, Some("c")), ["c"]);
    assert_eq!(preferred([61, 20, 19], None), [""; 0], "so little is not worth a wait");
}

#[test]
fn a_preferred_node_that_joins_after_the_stage_began_is_preferred() {
    let mut rig = Rig::new(&[], 1);
    let source = placed(&mut rig, &["a", "b"]);
    let (_, sink) = rig.submit(source, None);
    rig.join("b", 1);
    assert_eq!(rig.partitions(sink), [1]);
}

#[test]
fn a_slot_that_waits_for_locality_is_filled_when_its_time_comes() {
    let mut rig = Rig::new(&["a", "b"], 1);
    rig.dag.scheduler = Box::new(Delay::fifo().with_wait(Duration::from_secs(3)));
    let source = placed(&mut rig, &["a", "a"]);
    let (_, sink) = rig.submit(source, None);
    assert_eq!((rig.partitions(sink), rig.alarm), (vec![0], Some(Duration::from_secs(3))));
    rig.now = Duration::from_secs(3);
    rig.settle();
    assert_eq!(rig.given(sink, 1).executor, ExecutorId(1));
}

#[test]
fn a_scheduler_that_errs_fails_the_job_instead_of_hanging_it() {
    struct Ruled(fn(&View<'_>) -> Decision);
    impl TaskScheduler for Ruled {
        fn decide(&mut self, view: &View<'_>) -> Decision {
            self.0(view)
        }
    }
    for (scheduler, words) in [
        (Ruled(|view| Decision::launch(&view.sets[0], 9, &view.executors[0])), "not pending"),
        (Ruled(|_| Decision::Wait), "for ever"),
        (Ruled(|view| Decision::WaitUntil(view.now)), "has passed"),
        (Ruled(|_| panic!("a plugin's bug")), "panicked"),
    ] {
        let mut rig = Rig::new(&["a"], 1);
        rig.dag.scheduler = Box::new(scheduler);
        let source = rig.source(1);
        let (job, _) = rig.submit(source, None);
        assert!(rig.error(job).contains(words), "{}", rig.error(job));
    }
}

#[test]
fn a_draining_executor_finishes_its_tasks_and_takes_more_only_if_the_need_passes() {
    let mut rig = Rig::new(&["a"], 2);
    let source = rig.source(4);
    let (job, sink) = rig.submit(source, None);
    rig.dag.drain(&[0]);
    rig.succeed(sink, 0);
    assert_eq!((rig.partitions(sink), rig.dag.drained().count()), (vec![1], 0));
    rig.succeed(sink, 1);
    assert_eq!((rig.partitions(sink), Vec::from_iter(rig.dag.drained())), (vec![], vec![0]));
    rig.dag.drain(&[]);
    rig.settle();
    assert_eq!(rig.drain(None), [(sink, 2), (sink, 3)]);
    rig.assert_whole(job, 4);
}

#[test]
fn a_dismissed_executors_shuffle_is_still_read_and_its_successor_deletes_it() {
    let mut rig = Rig::new(&["a"], 1);
    let source = rig.source(1);
    let (write, read) = rig.shuffle(source, 1);
    rig.submit(read, None);
    rig.drain(None);
    rig.dag.dismiss(ExecutorId(0));
    rig.join("b", 1);
    let (_, sink) = rig.submit(read, None);
    assert_eq!(rig.drain(None), [(sink, 0)]);

    [write, read].into_iter().for_each(|rdd| rig.dag.release(rdd));
    rig.settle();
    rig.forgotten.clear();
    rig.join("a", 1);
    assert_eq!(rig.forgotten, [write]);
}

#[test]
fn it_knows_which_executors_have_had_work_and_which_hold_blocks() {
    let mut rig = Rig::new(&["a", "b"], 1);
    let source = placed(&mut rig, &["b"]);
    rig.dag.persist(source, Some(Storage::Memory));
    rig.submit(source, None);
    assert_eq!([rig.dag.take_active(), rig.dag.take_active()], [[1].into(), [1].into()]);
    rig.drain(Some(source));
    assert_eq!([rig.dag.take_active(), rig.dag.take_active()], [[1].into(), [].into()]);
    assert_eq!(rig.dag.caching(), [1].into());
    rig.dag.persist(source, None);
    assert_eq!(rig.dag.caching(), [].into());
}
