//! Random pipelines give what plain `Vec` and `HashMap` code gives, with room and without.

use std::collections::{HashMap, HashSet};

use bobbin::{Context, Order, Partitioner, Rdd, Storage};
use proptest::prelude::*;

use crate::{cramped, local, seeded, sorted};

/// A key on the heap, so that operators hold enough to spill.
type Pair = (String, u32);
/// An operator, a number for it, and which earlier result is its other side.
type Step = (u8, u32, usize);

const OPERATORS: u8 = 27;
/// Operators that multiply records are left out beyond this many.
const MOST: usize = 40_000;

fn groups(pairs: &[Pair]) -> HashMap<String, Vec<u32>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(key, value)| groups.entry(key.clone()).or_default().push(*value));
    groups
}

/// The same in any order.
fn digest(values: Vec<u32>) -> u32 {
    values.into_iter().fold(7, |sum, value| sum.wrapping_add(value.wrapping_mul(value | 1)))
}

fn blend(left: Option<u32>, right: Option<u32>) -> u32 {
    left.unwrap_or(3).wrapping_mul(31) ^ right.unwrap_or(5)
}

fn joined(left: &[Pair], right: &[Pair], keep: [bool; 2]) -> Vec<Pair> {
    let (own, others, mut rows) = (groups(left), groups(right), Vec::new());
    for (key, value) in left {
        let row = |other| (key.clone(), blend(Some(*value), other));
        match others.get(key) {
            Some(matches) => rows.extend(matches.iter().copied().map(Some).map(row)),
            None => rows.extend(keep[0].then(|| row(None))),
        }
    }
    let alone = right.iter().filter(|(key, _)| keep[1] && !own.contains_key(key));
    rows.extend(alone.map(|(key, value)| (key.clone(), blend(None, Some(*value)))));
    rows
}

type Both = (Rdd<Pair>, Vec<Pair>);

fn apply((kind, n, _): Step, (rdd, all): &Both, (other, others): &Both) -> Both {
    let (own, parts) = (all.iter().cloned(), n as usize % 5 + 1);
    let by_key =
        |fold: fn(Vec<u32>) -> u32| groups(all).into_iter().map(|(k, v)| (k, fold(v))).collect();
    let sum = |values: Vec<u32>| values.into_iter().fold(0, u32::wrapping_add);
    let (theirs, set): (_, HashSet<_>) = (groups(others), others.iter().cloned().collect());
    let rows: usize = all.iter().map(|(key, _)| theirs.get(key).map_or(1, Vec::len)).sum();
    let small = rows + others.len() < MOST;
    match kind {
        0 => {
            let f = |n: &u32, (_, v): Pair| ((v % (n + 1)).to_string(), v);
            (rdd.with(n).map(f), own.map(|pair| f(&n, pair)).collect())
        }
        1 => (rdd.filter(|p| p.1 % 3 > 0), own.filter(|p| p.1 % 3 > 0).collect()),
        2 if small => {
            let twice = own.flat_map(|(k, v)| [(k.clone(), v), (k, v / 2)]);
            (rdd.flat_map_values(|v| [v, v / 2]), twice.collect())
        }
        3 => (rdd.map_values(|v| v % 7), own.map(|(k, v)| (k, v % 7)).collect()),
        4 => (rdd.reduce_by_key(u32::wrapping_add), by_key(sum)),
        5 => (rdd.shuffle_into(parts).fold_by_key(0, u32::wrapping_add), by_key(sum)),
        6 => (rdd.group_by_key().map_values(digest), by_key(digest)),
        7 => {
            let list = |mut list: Vec<u32>, v| (list.push(v), list).1;
            let lists = rdd.aggregate_by_key(Vec::new(), list, |a, b| [a, b].concat());
            (lists.map_values(digest), by_key(digest))
        }
        8 => (rdd.distinct(), own.collect::<HashSet<_>>().into_iter().collect()),
        9 => (rdd.repartition(parts), all.clone()),
        10 => (rdd.coalesce(parts), all.clone()),
        11 => (rdd.partition_by(parts), all.clone()),
        12 => (rdd.partition_by(Partitioner::range(parts, other)), all.clone()),
        13 if small => (rdd.union(other), [&all[..], others].concat()),
        14 if small => (
            rdd.join(other).map_values(|(a, b)| blend(Some(a), Some(b))),
            joined(all, others, [false, false]),
        ),
        15 if small => (
            rdd.left_outer_join(other).map_values(|(a, b)| blend(Some(a), b)),
            joined(all, others, [true, false]),
        ),
        16 if small => (
            rdd.right_outer_join(other).map_values(|(a, b)| blend(a, Some(b))),
            joined(all, others, [false, true]),
        ),
        17 if small => (
            rdd.full_outer_join(other).map_values(|(a, b)| blend(a, b)),
            joined(all, others, [true, true]),
        ),
        18 => {
            let row = |(a, b)| blend(Some(digest(a)), Some(digest(b)));
            let ours = groups(all);
            let keys: HashSet<_> = ours.keys().chain(theirs.keys()).collect();
            let of = |side: &HashMap<_, Vec<_>>, key| side.get(key).cloned().unwrap_or_default();
            let rows = keys.into_iter().map(|k| (k.clone(), row((of(&ours, k), of(&theirs, k)))));
            (rdd.cogroup(other).map_values(row), rows.collect())
        }
        19 => (rdd.subtract_by_key(other), own.filter(|p| !theirs.contains_key(&p.0)).collect()),
        20 => (rdd.subtract(other), own.filter(|pair| !set.contains(pair)).collect()),
        21 => {
            (rdd.intersection(other), (&own.collect::<HashSet<_>>() & &set).into_iter().collect())
        }
        22 => {
            let ranked = rdd.shuffle_into(parts).sort_by(Pair::clone, Order::Descending);
            let ranks = sorted(all.clone()).into_iter().rev().zip(0..);
            let ranked = ranked.zip_with_index().map(|((k, _), rank)| (k, rank as u32));
            (ranked, ranks.map(|((k, _), rank)| (k, rank)).collect())
        }
        23 => (rdd.sort_by_key(Order::Ascending), all.clone()),
        24 if all.len() * others.len() < MOST => {
            let row = |(a, b): (Pair, Pair)| (a.0, a.1 ^ b.1);
            let rows = own.flat_map(|a| others.iter().map(move |b| row((a.clone(), b.clone()))));
            (rdd.coalesce(3).cartesian(&other.coalesce(3)).map(row), rows.collect())
        }
        25 => {
            let storage = [Storage::Memory, Storage::MemoryAndDisk, Storage::Disk][n as usize % 3];
            (rdd.persist(storage), all.clone())
        }
        _ => (rdd.map_partitions(|pairs| pairs).glom().flat_map(|pairs| pairs), all.clone()),
    }
}

/// Gives how many bytes were spilled.
fn check(ctx: &Context, sizes: &[(u32, u32, usize)], steps: &[Step]) -> u64 {
    let source = |&(count, keys, partitions): &(u32, u32, usize)| {
        let pairs =
            (0..count).map(|n| ((n * n % keys).to_string(), n.wrapping_mul(2_654_435_761) % 999));
        (ctx.parallelize(pairs.clone(), partitions), pairs.collect())
    };
    let mut results: Vec<Both> = sizes.iter().map(source).collect();
    for &step in steps {
        results.push(apply(step, results.last().unwrap(), &results[step.2 % results.len()]));
    }
    let (rdd, expected) = results.pop().unwrap();
    assert!(sorted(rdd.collect().unwrap()) == sorted(expected.clone()));
    let spilled = ctx.last_job().unwrap().spilled_bytes;
    // These find the shuffles and the cache filled.
    assert_eq!(rdd.count().unwrap(), expected.len() as u64);
    assert_eq!(rdd.top(3).unwrap(), Vec::from_iter(sorted(expected).into_iter().rev().take(3)));
    spilled
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_pipeline_gives_what_plain_code_does(
        sizes in prop::collection::vec((prop_oneof![0..40u32, 2000..7000u32], 1..9000u32, 1..4usize), 2),
        steps in prop::collection::vec((0..OPERATORS, 0..3000u32, 0..9usize), 1..6),
    ) {
        prop_assert_eq!(check(&local(), &sizes, &steps), 0);
        check(&cramped(), &sizes, &steps);
    }
}

#[test]
fn each_operator_that_holds_records_does_spill_when_cramped() {
    for kind in [4, 6, 7, 8, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23] {
        let sizes = [(9000, 50_021, 2), (9000, 40_009, 2)];
        assert!(check(&cramped(), &sizes, &[(kind, 0, 0)]) > 0, "operator {kind}");
    }
}
