//! A map task that gives other output when it runs again.

use super::rig::Rig;
use crate::Storage;
use crate::ids::{JobId, RddId};

/// Two chained shuffles with a cache between them. The last stage has finished one task, and node
/// `a`, which has one map output of each shuffle, is then lost.
fn losing(cache: bool) -> (Rig, JobId, [RddId; 3]) {
    let mut rig = Rig::new(&["a", "b"], 1);
    let source = rig.source(2);
    let (first, middle) = rig.shuffle(source, 2);
    rig.dag.persist(middle, cache.then_some(Storage::Memory));
    let (second, last) = rig.shuffle(middle, 3);
    let (job, sink) = rig.submit(last, None);
    (0..2).for_each(|map| rig.succeed(first, map));
    for map in 0..2 {
        let given = rig.given(second, map);
        rig.end(&given, vec![rig.success(&given)], cache.then_some(middle));
    }
    rig.succeed(sink, 1);
    rig.lose_node("a");
    rig.miss(sink, 2, 0);
    (rig, job, [first, second, sink])
}

#[test]
fn the_same_output_costs_nothing_more() {
    let (mut rig, job, [first, second, sink]) = losing(true);
    assert_eq!(rig.drain(None), [(first, 0), (second, 0), (sink, 0), (sink, 2)]);
    rig.assert_whole(job, 3);
}

#[test]
fn other_output_has_the_shuffles_blocks_and_results_made_of_the_old_computed_again() {
    for cache in [false, true] {
        let (mut rig, job, [first, second, sink]) = losing(cache);
        rig.digest += 1;
        rig.succeed(first, 0);
        assert_eq!((rig.dag.caching().len(), rig.forgotten.len()), (0, usize::from(cache)));
        assert_eq!(rig.drain(None), [(second, 0), (second, 1), (sink, 0), (sink, 1), (sink, 2)]);
        rig.assert_whole(job, 3);
    }
}

#[test]
fn a_reducer_that_still_runs_on_the_old_output_is_not_believed_and_caches_nothing() {
    for cache in [false, true] {
        let mut rig = Rig::new(&["a", "b"], 1);
        let source = rig.source(1);
        let (write, read) = rig.shuffle(source, 2);
        rig.dag.persist(read, cache.then_some(Storage::Memory));
        let (job, sink) = rig.submit(read, None);
        rig.succeed(write, 0);
        let stale = rig.given(sink, 1);
        rig.miss(sink, 0, 0);
        rig.digest += 1;
        rig.succeed(write, 0);
        rig.end(&stale, vec![rig.success(&stale)], cache.then_some(read));
        assert_eq!(rig.dag.take_unwanted().executors.len(), usize::from(cache));
        assert_eq!(rig.dag.caching().len(), 0);
        assert_eq!(rig.drain(None), [(sink, 0), (sink, 1)]);
        rig.assert_whole(job, 2);
    }
}
