//! Cuts the lineage into stages, and a stage into a plan.

use std::collections::BTreeSet;

use super::Dag;
use super::stage::Stage;
use crate::ids::{self, RddId, StageId};
use crate::limits::{CARRIED_MAPS, CARRIED_SHARE, INDEX_TO_RESULTS};
use crate::wire::{Parent, Plan, Step};
use crate::{Error, Link};

impl Dag {
    /// The recipes of one stage, by id. The walk ends at shuffles and at fully cached RDDs.
    pub(super) fn members(&self, sink: RddId) -> BTreeSet<RddId> {
        let (mut members, mut stack) = (BTreeSet::from([sink]), vec![sink]);
        while let Some(rdd) = stack.pop() {
            let narrow =
                self.parents_read(sink, rdd).iter().filter(|(_, link)| *link != Link::Shuffle);
            stack
                .extend(narrow.map(|&(parent, _)| parent).filter(|&parent| members.insert(parent)));
        }
        members
    }

    fn is_fully_cached(&self, sink: RddId, rdd: RddId) -> bool {
        self.cache.partitions(rdd) == Some(self.lineage[rdd].partitions)
            && self.storage_in(sink, rdd).is_some()
    }

    pub(super) fn parents_read(&self, sink: RddId, rdd: RddId) -> &[(RddId, Link)] {
        if self.is_fully_cached(sink, rdd) { &[] } else { &self.lineage[rdd].parents }
    }

    pub(super) fn is_written(&self, shuffle: RddId) -> bool {
        match self.shuffles.get(&shuffle) {
            Some(stage) => self.stages[stage].missing == 0,
            None => self.lineage[shuffle].partitions == 0,
        }
    }

    /// The incomplete shuffles that a stage reads, or why one of its operators can't run.
    pub(super) fn missing_shuffles(&self, sink: RddId) -> Result<BTreeSet<RddId>, Error> {
        let mut missing = BTreeSet::new();
        for rdd in self.members(sink) {
            self.lineage[rdd].operator.as_ref().map_err(Error::clone)?;
            for &(shuffle, _) in
                self.parents_read(sink, rdd).iter().filter(|to| to.1 == Link::Shuffle)
            {
                // No task will run for a shuffle of no partitions, but its flaw must still show.
                self.lineage[shuffle].operator.as_ref().map_err(Error::clone)?;
                missing.extend(Some(shuffle).filter(|&shuffle| !self.is_written(shuffle)));
            }
        }
        Ok(missing)
    }

    /// Makes a stage for each incomplete shuffle behind `sink`, parents first.
    pub(super) fn add_map_stages(&mut self, sink: RddId) -> Result<(), Error> {
        let (mut found, mut stack) = (BTreeSet::new(), vec![sink]);
        while let Some(sink) = stack.pop() {
            stack.extend(self.missing_shuffles(sink)?.into_iter().filter(|&at| found.insert(at)));
        }
        for shuffle in found {
            self.map_stage(shuffle);
        }
        Ok(())
    }

    /// The one stage that writes a shuffle.
    pub(super) fn map_stage(&mut self, shuffle: RddId) -> StageId {
        *self.shuffles.entry(shuffle).or_insert_with(|| {
            let id = StageId(ids::next(&mut self.next.stage));
            self.stages.insert(id, Stage::new(shuffle, None, 0..self.lineage[shuffle].partitions));
            id
        })
    }

    /// What each of a new stage's tasks may have carried, given what running stages may yet add.
    fn carried_bytes_for(&self, sink: RddId) -> u32 {
        let running = self.sets.iter().map(|set| &self.stages[&StageId(set.stage())]);
        let most = |stage: &Stage| Some(stage.missing as u64 * stage.plan()?.carried_bytes as u64);
        let coming: u64 = running.filter(|stage| stage.result_of.is_none()).filter_map(most).sum();
        let room = ((self.result_limit * INDEX_TO_RESULTS) as f64 * CARRIED_SHARE) as u64;
        let fits =
            self.lineage[sink].partitions <= CARRIED_MAPS && self.index_bytes + coming < room;
        if fits { self.carried_bytes } else { 0 }
    }

    pub(super) fn plan(&self, sink: RddId) -> Plan {
        let members: Vec<_> = self.members(sink).into_iter().collect();
        let mut depths: Vec<u32> = Vec::with_capacity(members.len());
        let mut step = |&rdd: &RddId| {
            let (recipe, mut depth) = (&self.lineage[rdd], 0);
            let parent = |&(parent, link): &(RddId, Link)| {
                if link == Link::Shuffle {
                    return Parent::Shuffle(parent);
                }
                let index = members.binary_search(&parent).expect("a narrow parent is a member");
                depth = depth.max(depths[index]);
                Parent::Step(index as u32, link)
            };
            let parents = self.parents_read(sink, rdd).iter().map(parent).collect();
            depths.push(depth + 1);
            let operator =
                recipe.operator.as_ref().ok().filter(|_| !self.is_fully_cached(sink, rdd));
            let code = operator.map(|operator| operator.0.clone());
            let storage = self.storage_in(sink, rdd);
            Step { rdd, partitions: recipe.partitions, storage, code, parents }
        };
        let steps = members.iter().map(&mut step).collect();
        let carried_bytes = self.carried_bytes_for(sink);
        Plan { steps, depth: depths.last().copied().unwrap_or_default(), carried_bytes }
    }
}
