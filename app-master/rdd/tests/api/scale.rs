//! Deep lineages, hostile keys, and partitions of very different sizes.

use std::hash::{Hash, Hasher};

use bobbin::{Bytes, Context, Order, Rdd};
use serde::{Deserialize, Serialize};

use crate::{assert_fails, cramped, local, sorted};

#[test]
fn ten_thousand_chained_maps_run_and_are_dropped() {
    let deep = (0..10_000).fold(local().range(0..10, 2), |rdd, _| rdd.map(|n| n + 1));
    assert_eq!(deep.sum().unwrap(), 100_045);
    assert_eq!(deep.to_debug_string().lines().count(), 10_001);
}

#[test]
fn a_thousand_shuffles_in_a_loop_run_as_one_job() {
    let ctx = local();
    let pairs = (0..1000).fold(ctx.range(0..10, 2).map(|n| (n, 0)), |pairs, _| {
        pairs.map(|(key, hops)| ((key + 1) % 10, hops + 1)).reduce_by_key(|a, b| a + b)
    });
    assert_eq!(pairs.values().collect().unwrap(), [1000; 10]);
    assert_eq!(ctx.last_job().unwrap().stages, 1001);
}

#[test]
fn each_of_five_hundred_iterations_does_only_its_own_work() {
    let ctx = local();
    let runs = ctx.accumulator::<u64>();
    let (mut shuffled, mut cached) = (ctx.range(0..4, 2), ctx.range(0..4, 2));
    for round in 1..=500 {
        let step = |runs: &bobbin::Accumulator<u64>, n| (runs.add(1), n + 1).1;
        shuffled = shuffled.with(runs.clone()).map(step).repartition(2);
        assert_eq!(shuffled.sum().unwrap(), 6 + 4 * round);
        assert_eq!(ctx.last_job().unwrap().tasks, 4);
        cached = cached.with(runs.clone()).map(step).cache();
        assert_eq!(cached.sum().unwrap(), 6 + 4 * round);
        assert_eq!(runs.value(), 8 * round);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Colliding(u64);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[test]
fn keys_whose_hashes_all_collide_give_the_same_answers_with_little_memory() {
    let answers = |ctx: bobbin::Context| {
        let pairs =
            ctx.range(0..600, 2).map(|n| (Colliding(n % 40), Bytes::from(vec![n as u8; 4000])));
        let groups = sorted(pairs.group_by_key().collect().unwrap());
        let spilled = ctx.last_job().unwrap().spilled_bytes;
        let others = pairs
            .filter(|(key, _)| key.0 % 2 == 0)
            .map(|(key, bytes)| (Colliding(key.0 + 20), bytes));
        let rows =
            pairs.full_outer_join(&others).map_values(|(a, b)| [a, b].map(|at| at.map(|at| at[0])));
        let longest = sorted(pairs.reduce_by_key(Bytes::max).collect().unwrap());
        ((groups, sorted(rows.collect().unwrap()), longest), spilled)
    };
    let (roomy, tight) = (answers(local()), answers(cramped()));
    assert!(roomy.0 == tight.0 && roomy.0.0.len() == 40);
    assert!(roomy.1 == 0 && tight.1 > 0);
}

#[test]
fn a_group_too_large_for_memory_names_the_cure() {
    let one_key = cramped().range(0..400, 2).map(|_| (0, Bytes::from(vec![0; 100_000])));
    assert_fails(
        one_key.group_by_key().count(),
        &["one key", "reduce_by_key", "--executor-memory"],
    );
}

#[test]
fn many_tiny_partitions_are_repartitioned_evenly() {
    let sizes = local().range(0..1000, 250).repartition(64).map_partitions(|all| [all.count()]);
    let sizes = sizes.collect().unwrap();
    assert!(sizes.iter().all(|size| (13..=18).contains(size)), "{sizes:?}");
}

#[test]
fn a_sort_is_stable_and_its_partitions_even() {
    for ctx in [local(), cramped()] {
        let pairs = ctx.range(0..40_000, 3).map(|n| (n * n % 1009, n));
        let ranked = pairs.shuffle_into(4).sort_by_key(Order::Ascending);
        assert!(ranked.collect().unwrap() == sorted(pairs.collect().unwrap()));
        let sizes = ranked.map_partitions(|all| [all.count()]).collect().unwrap();
        assert!(sizes.iter().all(|size| (8000..12_000).contains(size)), "{sizes:?}");
        assert_eq!(ranked.lookup(&4).unwrap(), pairs.lookup(&4).unwrap());
    }
}

#[test]
fn small_reduce_partitions_run_together() {
    let ctx = local();
    assert_eq!(ctx.range(0..1000, 1).repartition(1000).glom().count().unwrap(), 1000);
    let job = ctx.last_job().unwrap();
    assert!(job.tasks == 1001 && job.launches < 500, "{job:?}");
}

type Keyed<V> = Rdd<(u64, V)>;

/// Facts, nine tenths of which have one key, and names for a hundred keys.
fn skewed(ctx: &Context) -> (Keyed<Bytes>, Keyed<u64>) {
    let noise = |n: u64| {
        (0..250).flat_map(move |at| {
            ((n + at).wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64).sin().to_le_bytes()
        })
    };
    let facts = ctx.range(0..6000, 8).map(move |n| {
        (if n % 10 == 0 { n } else { 1 }, Bytes::from(Vec::from_iter(noise(n * 250))))
    });
    let names = ctx.range(0..100, 1).map(|n| (n, n));
    (facts, names)
}

#[test]
fn an_emitter_gives_what_flat_map_does_however_much_a_record_makes() {
    const COUNTS: [u64; 8] = [0, 0, 5000, 1, 895, 130, 0, 1024];
    let counts = local().parallelize(COUNTS.repeat(3), 2).cache();
    let expected = Vec::from_iter(COUNTS.repeat(3).into_iter().flat_map(|count| 0..count));
    let emitted = counts.flat_map_into(|&count, out| out.extend(0..count));
    assert_eq!(emitted.collect().unwrap(), expected);
    let largest = emitted
        .map_partitions(|mut all| std::iter::from_fn(|| all.next_slice().map(<[u64]>::len)).max());
    assert_eq!(largest.max().unwrap(), 1024);
    assert_eq!(counts.flat_map_into(|_, _: &mut bobbin::Emitter<u8>| ()).count().unwrap(), 0);
}

#[test]
fn a_skewed_join_partition_is_split_only_where_that_does_not_show() {
    let ctx = local();
    let (facts, names) = skewed(&ctx);
    let tasks = || ctx.last_job().unwrap().tasks;

    assert_eq!(facts.left_outer_join(&names).keys().count().unwrap(), 6000);
    assert!(tasks() > 8 + 1 + 8);
    assert_eq!(facts.right_outer_join(&names).count().unwrap(), 5400 + 99);
    assert_eq!(tasks(), 8 + 1 + 8);
    assert_eq!(facts.join(&names).glom().count().unwrap(), 8);
    assert_eq!(tasks(), 8 + 1 + 8);
}

#[test]
fn a_join_that_is_cached_after_its_stage_was_split_keeps_every_row_once() {
    for fill_first in [false, true] {
        let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
        let (facts, names) = skewed(&ctx);
        let (joined, mended) = (facts.left_outer_join(&names), folder.path().join("mended"));
        let ones = joined.with(mended.clone()).try_map(|mended, _| {
            std::fs::metadata(mended)?;
            Ok(((), 1))
        });
        let gathered = ones.partition_by(1);
        assert!(gathered.count().is_err());
        std::fs::write(mended, "").unwrap();
        let joined = joined.cache();
        assert!(!fill_first || joined.count().unwrap() == 6000);
        assert_eq!([gathered.count().unwrap(), joined.count().unwrap()], [6000; 2]);
    }
}

#[test]
fn spilling_does_not_change_the_order_of_a_partition() {
    let rows = |ctx: Context| {
        let pairs = |count, keys| {
            ctx.range(0..count, 3).with(keys).map(|keys, n| (n * n % keys, n)).shuffle_into(2)
        };
        let (many, fewer) = (pairs(30_000, 20_011u64), pairs(28_000, 30_011));
        let sums = many.reduce_by_key(|a, b| a + b).collect().unwrap();
        let groups = many.cogroup(&fewer).collect().unwrap();
        let joins = [many.full_outer_join(&fewer), fewer.full_outer_join(&many)];
        let joins = joins.map(|join| join.collect().unwrap());
        ((sums, groups, joins), ctx.last_job().unwrap().spilled_bytes)
    };
    let (roomy, tight) = (rows(local()), rows(cramped()));
    assert!(roomy.1 == 0 && tight.1 > 0);
    assert!(roomy.0 == tight.0);
}

#[test]
fn a_sort_of_values_that_stay_encoded_is_stable_at_any_length_and_on_disk() {
    for (ctx, spills) in [(local(), false), (cramped(), true)] {
        let pairs = ctx.range(0..6000, 3).map(|n| (n * 7 % 101, (n, "x".repeat(n as usize % 300))));
        let mut expected = pairs.collect().unwrap();
        expected.sort_by_key(|pair| std::cmp::Reverse(pair.0));
        let ranked = pairs.shuffle_into(2).sort_by_key(Order::Descending);
        assert!(ranked.collect().unwrap() == expected);
        assert_eq!(ctx.last_job().unwrap().spilled_bytes > 0, spills);
    }
}
