//! Splits a join's skewed partitions, where nothing downstream can tell.

use super::Dag;
use super::stage::{Part, Piece, Stage};
use crate::ids::{RddId, StageId};
use crate::limits::{SKEW_BYTES, SKEW_FACTOR};
use crate::{Grain, Link, Storage};

impl Dag {
    /// Replaces each skewed task of a stage that has yet to start by several, each of which joins
    /// a run of the large side's map outputs with all of the other side.
    pub(super) fn split_skewed(&mut self, id: StageId) {
        let sink = self.stages[&id].sink;
        let reducers = self.lineage[sink].partitions;
        let sides: Vec<_> =
            self.divisible_shuffles(sink).map(|at| Side::new(at, reducers)).collect();
        if sides.is_empty() {
            return;
        }
        let mut parts = Vec::new();
        for partition in self.stages[&id].parts.iter().map(|part| part.partition) {
            let largest = sides.iter().max_by_key(|side| side.sizes[partition as usize]);
            match largest.map(|side| side.pieces(partition)).filter(|pieces| pieces.len() > 1) {
                Some(pieces) => {
                    parts
                        .extend(pieces.into_iter().map(|at| Part::new(partition, Some(at.into()))));
                }
                None => parts.push(Part::new(partition, None)),
            }
        }
        if parts.len() > self.stages[&id].parts.len() {
            let chain = self.chain_to_join(sink);
            let sides = self.lineage[*chain.last().expect("it has the sink")].parents.iter();
            let read = |&(side, _): &(RddId, Link)| {
                matches!(self.passes_to(side), Some((_, Link::Shuffle))).then_some(side)
            };
            self.divided.insert(sink, sides.filter_map(read).chain(chain).collect());
        }
        let stage = self.stage_mut(id);
        (stage.missing, stage.parts) = (parts.len(), parts);
    }

    /// The first parent of an operator that works record by record and keeps nothing.
    fn passes_to(&self, rdd: RddId) -> Option<(RddId, Link)> {
        let recipe = &self.lineage[rdd];
        let plain = recipe.grain == Grain::Record && self.lineage.storage(rdd).is_none();
        recipe.parents.first().copied().filter(|_| plain)
    }

    /// `sink` and what reaches it record by record, down to the first RDD that may be a join.
    fn chain_to_join(&self, sink: RddId) -> Vec<RddId> {
        let parent = |rdd: &RddId| self.passes_to(*rdd).filter(|to| to.1 == Link::Same);
        std::iter::successors(Some(sink), |rdd| Some(parent(rdd)?.0)).collect()
    }

    /// Where a stage keeps an RDD's partitions. One that was persisted after the stage's tasks were
    /// split is neither cached nor read from the cache there: a piece is not a partition.
    pub(super) fn storage_in(&self, sink: RddId, rdd: RddId) -> Option<Storage> {
        let in_pieces = self.divided.get(&sink).is_some_and(|rdds| rdds.contains(&rdd));
        self.lineage.storage(rdd).filter(|_| !in_pieces)
    }

    /// The map stages behind a join that reaches `sink` record by record.
    fn divisible_shuffles(&self, sink: RddId) -> impl Iterator<Item = &Stage> {
        let join = *self.chain_to_join(sink).last().expect("it has the sink");
        let divisible = match self.lineage[join].grain {
            Grain::Join(sides) if self.lineage.storage(join).is_none() => sides,
            _ => [false; 2],
        };
        let sides = self.lineage[join].parents.iter().zip(divisible).filter(|(_, may)| *may);
        sides.filter_map(move |(&(side, _), _)| {
            let (shuffle, Link::Shuffle) = self.passes_to(side)? else { return None };
            // Whatever else in the stage read the same shuffle would see only the piece.
            let steps = self.plan(sink).steps;
            let parents = steps.iter().flat_map(|step| &self.lineage[step.rdd].parents);
            let once = parents.filter(|(parent, _)| [side, shuffle].contains(parent)).count() == 2;
            self.shuffles.get(&shuffle).filter(|_| once).map(|stage| &self.stages[stage])
        })
    }
}

/// One shuffled side of a join.
struct Side<'a> {
    stage: &'a Stage,
    sizes: Vec<u64>,
    median: u64,
}

impl<'a> Side<'a> {
    fn new(stage: &'a Stage, reducers: u32) -> Self {
        let sizes = stage.bytes_by_reducer(reducers);
        let median = *sizes.clone().select_nth_unstable((sizes.len() - 1) / 2).1;
        Self { stage, sizes, median }
    }

    /// Runs of map tasks that each wrote a fair amount of `partition`; none if it is not skewed.
    fn pieces(&self, partition: u32) -> Vec<Piece> {
        if self.sizes[partition as usize] <= SKEW_BYTES.max(self.median * SKEW_FACTOR) {
            return Vec::new();
        }
        let fair = self.median.max(SKEW_BYTES / 2);
        let (mut pieces, mut bytes) = (Vec::<Piece>::new(), 0);
        for (index, map) in self.stage.parts.iter().enumerate() {
            let more = map.bytes_for(partition);
            match pieces.last_mut() {
                Some(piece) if bytes < fair || more == 0 => piece.maps.end += 1,
                _ => {
                    pieces.push(Piece { shuffle: self.stage.sink, maps: index..index + 1 });
                    bytes = 0;
                }
            }
            bytes += more;
        }
        pieces
    }
}
