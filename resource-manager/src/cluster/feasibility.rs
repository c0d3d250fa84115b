//! What no node could hold even if the cluster were empty, and how long a larger one is awaited.

use std::time::Duration;

use bobbin_protocol::messages::{AppState, MasterPlace, RmToMaster, Submission};
use bobbin_protocol::{AppId, Resources};

use super::Cluster;
use super::app::{Ask, Outcome, Phase};
use super::timers::{Timer, millis};
use crate::limits::{JOINING, NO_NODE_PATIENCE};

const NO_NODES: &str =
    "the cluster has no nodes: start `node-manager` with this cluster's node.profile";

/// The flags that set a container's cores and its memory.
type Flags = (&'static str, &'static str);

const WORKER: &str = "a container";
const MASTER_FLAGS: Flags = ("the master's cores", "--driver-memory");
const WORKER_FLAGS: Flags = (
    "--executor-cores (--cores for `app-master run`)",
    "--executor-memory (--memory for `app-master run`)",
);

impl Cluster {
    /// How much longer a missing node is worth waiting for, if at all.
    pub(super) fn patience(&self) -> Option<Duration> {
        if self.nodes.len() == 0 {
            return Some(NO_NODE_PATIENCE);
        }
        millis(JOINING).checked_sub(self.awake).filter(|&left| left > 0).map(Duration::from_millis)
    }

    /// Gives an application a while for a node to join that can hold what it needs.
    pub(super) fn await_nodes(&mut self, id: AppId) {
        if !self.timers.is_set(&Timer::Feasibility(id)) {
            self.start_timer(Timer::Feasibility(id), self.patience().unwrap_or(NO_NODE_PATIENCE));
        }
    }

    pub(super) fn give_up_on_impossible(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let untried = app.containers.is_empty() && app.history.is_empty() && !app.inherited;
        let judged_whole =
            untried || matches!(app.phase, Phase::Queued(_)) || self.nodes.len() == 0;
        match self.why_impossible(&app.submission).filter(|_| judged_whole) {
            Some(why) => self.end_app(id, Outcome::new(AppState::Failed, why)),
            None => self.refuse_asks(id, |cluster, ask| cluster.why_never_granted(id, ask)),
        }
    }

    /// Drops each of an application's asks for which `why` gives a reason, and tells its master.
    pub(super) fn refuse_asks(&mut self, id: AppId, why: impl Fn(&Self, &Ask) -> Option<String>) {
        let asks = self.apps[&id].asks.from(0);
        let refused: Vec<(String, Vec<u32>)> = asks
            .filter_map(|(_, ask)| Some((why(self, ask)?, ask.numbers.iter().copied().collect())))
            .collect();
        for (reason, containers) in refused {
            let asks = &mut self.app_mut(id).asks;
            containers.iter().for_each(|&number| asks.remove(number));
            self.tell_master(id, RmToMaster::Refused { containers, reason });
            self.step.asking.insert(id);
        }
    }

    pub(super) fn why_impossible(&self, submission: &Submission) -> Option<String> {
        let master = match submission.master {
            MasterPlace::Container(size) => Some(size),
            MasterPlace::Client => None,
        };
        let alone = master.and_then(|size| self.why_too_large("the master", size, MASTER_FLAGS));
        let alone = alone.or_else(|| self.why_too_large(WORKER, submission.workers.first().map(|it| it.least)?, WORKER_FLAGS));
        alone.or_else(|| self.why_not_together(master?, submission.workers.first().map(|it| it.least)?))
    }

    /// An application's own master outlasts all that it asks for, so that room never comes free.
    pub(super) fn why_never_granted(&self, id: AppId, ask: &Ask) -> Option<String> {
        let least = ask.least;
        let name = match &ask.node {
            Some(name) => name,
            None => {
                let mut hosts = self.nodes.index().by_capacity.holding(least);
                let Some(only) = hosts.next().filter(|_| hosts.next().is_none()) else {
                    return self.why_too_large(WORKER, least, WORKER_FLAGS);
                };
                only
            }
        };
        let Some(node) = self.nodes.get(name) else {
            return Some(format!("node {name} is lost or has never joined: ask for another"));
        };
        let master = self.apps[&id].master().map(|it| &it.report).filter(|it| it.node == *name);
        let room =
            node.info.capacity.saturating_sub(master.map(|it| it.resources).unwrap_or_default());
        (!least.fits_in(room)).then(|| {
            let beside = if master.is_some() { " beside the master" } else { "" };
            let flag = flag_to_lower(least, room, WORKER_FLAGS);
            format!("{WORKER} needs {least}, and node {name} has {room}{beside}: lower {flag}")
        })
    }

    fn why_too_large(&self, what: &str, need: Resources, flags: Flags) -> Option<String> {
        let nodes = &self.nodes.index().by_capacity;
        if nodes.holding(need).next().is_some() {
            return None;
        }
        let nearest = nodes.sizes().max_by_key(|size| {
            (size.cores >= need.cores, size.memory >= need.memory, size.memory, size.cores)
        });
        Some(nearest.map_or(NO_NODES.to_owned(), |nearest| {
            format!(
                "no node can hold {what} of {need}, and the nearest has {nearest}: lower {}, or \
                 add a larger node",
                flag_to_lower(need, nearest, flags)
            )
        }))
    }

    /// Each fits alone, so they clash only if both need the same one node.
    fn why_not_together(&self, master: Resources, worker: Resources) -> Option<String> {
        let nodes = &self.nodes.index().by_capacity;
        let name = nodes.holding(master).next()?;
        let capacity = self.nodes.get(name)?.info.capacity;
        let elsewhere = nodes.holding(master).chain(nodes.holding(worker)).any(|it| it != name);
        (!elsewhere && !(master + worker).fits_in(capacity)).then(|| {
            format!(
                "the master ({master}) and one container ({worker}) do not fit together on node \
                 {name} ({capacity}), and fit no other: lower {}, or add a node",
                flag_to_lower(master + worker, capacity, WORKER_FLAGS)
            )
        })
    }
}

fn flag_to_lower(need: Resources, room: Resources, (cores, memory): Flags) -> String {
    match (need.cores > room.cores, need.memory > room.memory) {
        (true, true) => format!("{cores} and {memory}"),
        (true, false) => cores.to_owned(),
        (false, _) => memory.to_owned(),
    }
}
