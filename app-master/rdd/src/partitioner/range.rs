//! Finds the bounds of a range partitioner. Two small shuffles do it, so that a sort stays lazy:
//! one gathers samples, and the other offers the bounds to each task.

use bobbin_engine::{Grain, Link, Site};

use super::router::OpenRoute;
use super::{Kind, Layout};
use crate::hash::{Random, below};
use crate::limits::{RANGE_SAMPLES, RANGE_SAMPLES_MOST};
use crate::step::{Args, Step};
use crate::stream::{self, Stream};
use crate::{Data, Key, Order, Rdd, Records};

impl Layout {
    pub(crate) fn range<K: Key + Ord, V: Data>(
        site: Site,
        partitions: usize,
        rdd: &Rdd<(K, V)>,
        order: Order,
    ) -> Self {
        if partitions <= 1 {
            return Self::hash(partitions);
        }
        let wanted = RANGE_SAMPLES.saturating_mul(partitions).min(RANGE_SAMPLES_MOST);
        let each = Args::new(&wanted.div_ceil(rdd.partitions.max(1)));
        let samples = rdd.helper(site, Grain::Partition, &each, |each, scope, pairs| {
            stream::of(sample(pairs, *each, Random::new(0, scope.partition())))
        });
        let count = Args::new(&partitions);
        let bounds =
            samples.gather(site).helper(site, Grain::Partition, &count, |count, _, all| {
                stream::of(bounds::<K>(Records::new(all).collect(), *count))
            });
        let descending = Args::new(&(order == Order::Descending));
        let operator = descending.operator(|descending| {
            Box::new(OpenRoute::<K>(Box::new(move |scope| {
                let bounds: Vec<K> = stream::parent(&scope, 0).flatten().collect();
                Box::new(move |key| {
                    let ascending = bounds.partition_point(|bound| bound < key);
                    if descending { bounds.len() - ascending } else { ascending }
                })
            })))
        });
        let step = Step::new(rdd.context(), site, 1).hidden();
        let source = step.parent(&bounds.gather(site).handle, Link::Same).define(operator);
        Self { partitions, kind: Kind::Range(source) }
    }
}

/// A uniform sample of the keys, each with the number of records that it stands for.
fn sample<K: Clone, V>(pairs: Stream<(K, V)>, size: usize, mut random: Random) -> Vec<(K, f64)> {
    let (mut keys, mut seen) = (Vec::new(), 0);
    Records::new(pairs).for_each_ref(|(key, _)| {
        seen += 1;
        if keys.len() < size {
            keys.push(key.clone());
        } else if let Some(kept) = keys.get_mut(below(random.next(), seen)) {
            kept.clone_from(key);
        }
    });
    let weight = seen as f64 / keys.len() as f64;
    keys.into_iter().map(|key| (key, weight)).collect()
}

/// The last key of each partition but the last. There are fewer if keys repeat.
fn bounds<K: Ord>(mut samples: Vec<(K, f64)>, partitions: usize) -> Vec<K> {
    samples.sort_by(|a, b| a.0.cmp(&b.0));
    let step = samples.iter().map(|(_, weight)| weight).sum::<f64>() / partitions as f64;
    let (mut bounds, mut passed) = (Vec::new(), 0.0);
    for (key, weight) in samples {
        passed += weight;
        let due = bounds.len() + 1 < partitions && passed >= step * (bounds.len() + 1) as f64;
        if due && bounds.last().is_none_or(|last| *last < key) {
            bounds.push(key);
        }
    }
    bounds
}
