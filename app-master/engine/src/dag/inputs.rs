//! What one task reads, and so where it would rather run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bobbin_scheduler_plugins::task::Place;

use super::Dag;
use super::stage::{Part, Stage};
use crate::Split;
use crate::ids::{BlockId, ExecutorId, NodeId, RddId};
use crate::limits::{PLACED_INPUT_BYTES, PLACED_INPUT_SHARE};
use crate::wire::{Input, Parent, Plan};

/// Weighing every reducer against every map task costs their product, which past this many map
/// tasks buys nothing: no node has a large share then.
const PLACED_MAPS: usize = 1000;

/// Where a walk down a plan ends.
enum Leaf<'a> {
    Cached(&'a [ExecutorId]),
    Split(&'a Split),
    Shuffle,
    /// The plan counted on a block that is no longer cached.
    Lost,
}

impl Dag {
    fn leaves(&self, plan: &Plan, partition: u32) -> Vec<(BlockId, Leaf<'_>)> {
        let (mut leaves, mut seen) = (Vec::new(), BTreeSet::new());
        let (mut stack, mut branched) = (vec![(plan.steps.len() as u32 - 1, partition)], false);
        while let Some((index, partition)) = stack.pop() {
            if branched && !seen.insert((index, partition)) {
                continue;
            }
            let step = &plan.steps[index as usize];
            let block = BlockId { rdd: step.rdd, partition };
            if let Some(holders) = step.storage.and_then(|_| self.cache.holders(block)) {
                leaves.push((block, Leaf::Cached(holders)));
            } else if step.code.is_none() {
                leaves.push((block, Leaf::Lost));
            } else if step.parents.is_empty() {
                let split = self.lineage[step.rdd].splits.get(partition as usize);
                leaves.extend(split.map(|split| (block, Leaf::Split(split))));
            } else {
                for &parent in step.parents.iter().rev() {
                    match parent {
                        Parent::Shuffle(rdd) => {
                            leaves.push((BlockId { rdd, partition }, Leaf::Shuffle))
                        }
                        Parent::Step(parent, link) => {
                            let parents = plan.steps[parent as usize].partitions;
                            let read = link.partitions(partition, step.partitions, parents);
                            stack.extend(read.rev().map(|partition| (parent, partition)));
                        }
                    }
                }
                branched |= stack.len() > 1;
            }
        }
        leaves
    }

    /// The stage that wrote a shuffle, and those of its tasks whose output `part` reads.
    fn maps_read(&self, shuffle: RddId, part: &Part) -> Option<(&Stage, Range<usize>)> {
        let stage = &self.stages[self.shuffles.get(&shuffle)?];
        let piece = part.piece.as_ref().filter(|piece| piece.shuffle == shuffle);
        Some((stage, piece.map_or(0..stage.parts.len(), |piece| piece.maps.clone())))
    }

    /// What a task must be told to run on `executor`, or nothing if some of it has gone.
    pub(super) fn inputs(
        &self,
        plan: &Plan,
        part: &Part,
        executor: ExecutorId,
    ) -> Option<Vec<(BlockId, Input)>> {
        let input = |(block, leaf): (BlockId, Leaf)| {
            let input = match leaf {
                Leaf::Split(split) => Input::Split(split.data.clone()),
                Leaf::Cached(holders) if holders.contains(&executor) => Input::Cached(executor),
                Leaf::Cached(holders) => Input::Cached(holders[0]),
                Leaf::Shuffle if self.is_written(block.rdd) => {
                    let read = self.maps_read(block.rdd, part);
                    let stored = read.map(|(stage, maps)| stage.outputs_for(block.partition, maps));
                    Input::Shuffle(stored.unwrap_or_default())
                }
                Leaf::Shuffle | Leaf::Lost => return None,
            };
            Some((block, input))
        };
        let leaves = self.leaves(plan, part.partition);
        let mut inputs = leaves.into_iter().map(input).collect::<Option<Vec<_>>>()?;
        inputs.sort_by_key(|(block, _)| *block);
        Some(inputs)
    }

    /// Whether any task of a plan could care where it runs.
    pub(super) fn has_preferences(&self, plan: &Plan) -> bool {
        plan.steps.iter().any(|step| {
            step.storage.is_some()
                || step.parents.iter().any(|parent| matches!(parent, Parent::Shuffle(_)))
        }) || self.names_nodes(plan)
    }

    /// Whether a source in a plan prefers some nodes.
    pub(super) fn names_nodes(&self, plan: &Plan) -> bool {
        let mut splits = plan.steps.iter().flat_map(|step| &self.lineage[step.rdd].splits);
        splits.any(|split| !split.nodes.is_empty())
    }

    /// Where a task's data is: its first cached block or placed split, or else much of its shuffle.
    pub(super) fn places(&self, plan: &Plan, part: &Part) -> Vec<Place> {
        let mut by_node = BTreeMap::<NodeId, u64>::new();
        for (block, leaf) in self.leaves(plan, part.partition) {
            match leaf {
                Leaf::Cached(holders) => {
                    return holders
                        .iter()
                        .flat_map(|&at| self.cluster.around_executor(at))
                        .collect();
                }
                Leaf::Split(split) if !split.nodes.is_empty() => {
                    let nodes = split.nodes.iter().filter_map(|name| self.cluster.node_named(name));
                    return nodes.flat_map(|node| self.cluster.around_node(node)).collect();
                }
                Leaf::Shuffle => {
                    let read = self.maps_read(block.rdd, part);
                    let Some((stage, maps)) = read.filter(|(_, maps)| maps.len() <= PLACED_MAPS)
                    else {
                        continue;
                    };
                    for (node, map) in
                        stage.parts[maps].iter().filter_map(|map| Some((map.node()?, map)))
                    {
                        *by_node.entry(node).or_default() += map.bytes_for(block.partition);
                    }
                }
                Leaf::Split(_) | Leaf::Lost => {}
            }
        }
        let total: u64 = by_node.values().sum();
        by_node.retain(|_, bytes| {
            total >= PLACED_INPUT_BYTES && *bytes as f64 >= total as f64 * PLACED_INPUT_SHARE
        });
        by_node.into_keys().flat_map(|node| self.cluster.around_node(node)).collect()
    }

    /// A task's partition and the first of its files, in words.
    pub(super) fn describe_part(&self, stage: &Stage, part: &Part) -> String {
        let leaves = self.leaves(&self.plan(stage.sink), part.partition);
        let mut labels = leaves.iter().filter_map(|(_, leaf)| match leaf {
            Leaf::Split(split) if !split.label.is_empty() => Some(&split.label),
            _ => None,
        });
        match (labels.next(), labels.count()) {
            (None, _) => format!("partition {}", part.partition),
            (Some(label), 0) => format!("partition {} ({label})", part.partition),
            (Some(label), more) => {
                format!("partition {} ({label}, and {more} more)", part.partition)
            }
        }
    }
}
