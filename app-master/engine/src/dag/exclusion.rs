//! Keeps a task from the nodes on which it has failed, and gives up on a node that fails many.

use bobbin_scheduler_plugins::task::TaskSet;

use super::stage::Stage;
use super::{Dag, Effect};
use crate::ids::{ExecutorId, NodeId, StageId};
use crate::limits::{EXCLUSION, NODE_STRIKES};

impl Dag {
    /// The nodes that a pending task is kept from. Were that all that can run it, it is none.
    pub(super) fn bars(&self, stage: &Stage, task: u32) -> Vec<u32> {
        let leaves_one =
            |nodes: &&Vec<NodeId>| self.cluster.working_nodes().any(|node| !nodes.contains(&node));
        let nodes = stage.failed_on.get(&task).filter(leaves_one);
        nodes.into_iter().flatten().map(|node| node.0).collect()
    }

    /// Lifts the bars that would leave a task nowhere to run, now that there are fewer executors.
    pub(super) fn review_bars(&mut self) {
        let barred =
            |set: &TaskSet| Vec::from_iter(set.barred().map(|task| (StageId(set.stage()), task)));
        for (stage, task) in Vec::from_iter(self.sets.iter().flat_map(barred)) {
            self.reopen(stage, task);
        }
    }

    /// Counts a task that has succeeded on `node` against the others on which it had failed. Only
    /// that shows that the fault was theirs, and not the task's.
    pub(super) fn blame(&mut self, failed_on: Vec<NodeId>, node: NodeId) {
        self.strikes.remove(&node);
        for suspect in failed_on.into_iter().filter(|suspect| *suspect != node) {
            let strikes = self.strikes.entry(suspect).or_default();
            *strikes += 1;
            if *strikes >= NODE_STRIKES {
                self.exclude(suspect);
            }
        }
    }

    fn exclude(&mut self, node: NodeId) {
        self.strikes.remove(&node);
        let Some(name) = self.cluster.live_name(node).map(str::to_owned) else { return };
        let there = self.cluster.executors().iter().filter(|executor| executor.node == node.0);
        let there = Vec::from_iter(there.map(|executor| ExecutorId(executor.id)));
        if there.is_empty() {
            return;
        }
        self.effects.push(Effect::Warn(format!(
            "node {name} is not used for {} minutes: {NODE_STRIKES} tasks in a row that failed \
             there succeeded elsewhere",
            EXCLUSION.as_secs() / 60
        )));
        self.unwanted.nodes.push(name);
        there.into_iter().for_each(|executor| self.give_up(executor));
    }
}
