//! Ending a tug of war.
//!
//! No single taking entitles its victim to take back. But a victim may be larger than what it is
//! taken for, and the rest goes to a third, so several can go round in a circle. A circle needs
//! somebody who keeps taking and losing, and so that is bounded while nothing else changes.

use std::collections::BTreeMap;

use bobbin_protocol::AppId;

use crate::limits::REVERSALS;

#[derive(Default)]
struct Contest {
    /// Whether it has taken since it last lost.
    ahead: bool,
    reversals: u32,
}

/// The applications that have preempted since the cluster last changed.
#[derive(Default)]
pub(super) struct Contests(BTreeMap<AppId, Contest>);

impl Contests {
    pub(super) fn may_take(&self, id: AppId) -> bool {
        self.0.get(&id).is_none_or(|contest| contest.reversals < REVERSALS)
    }

    pub(super) fn took(&mut self, id: AppId) {
        self.0.entry(id).or_default().ahead = true;
    }

    pub(super) fn lost(&mut self, id: AppId) {
        if let Some(contest) = self.0.get_mut(&id) {
            contest.reversals += u32::from(std::mem::take(&mut contest.ahead));
        }
    }

    /// One of its containers has ended unbidden, so its demand is not steady.
    pub(super) fn forget(&mut self, id: AppId) {
        self.0.remove(&id);
    }

    /// The applications, the nodes or the settings have changed.
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
