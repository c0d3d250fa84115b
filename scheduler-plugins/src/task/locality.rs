//! Delay scheduling: a slot waits a little for a task whose data is near.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Decision, Executor, Locality, TaskScheduler, TaskSet, View, fair};

/// The schedulers `locality` and `locality-fair`.
///
/// A stage takes only the slots that are as near to its data as its level. Each time that it has
/// refused slots for a whole wait, its level widens: from the executor to the node, the rack and
/// anywhere. Meanwhile later stages may take what it refuses.
#[derive(Clone, Debug)]
pub struct Delay {
    fair: bool,
    wait: Duration,
    stages: BTreeMap<u32, Patience>,
}

#[derive(Clone, Copy, Debug)]
struct Patience {
    /// The furthest that its tasks go now.
    level: Locality,
    /// Since when it has refused slots at that level.
    since: Option<Duration>,
    /// The nearest that any executor was, when it was last offered a slot.
    best: Locality,
}

impl Delay {
    /// The wait at each level, unless it is set.
    pub(super) const WAIT: Duration = Duration::from_millis(100);

    /// Offers slots to stages in the order of [`Fifo`](super::Fifo).
    pub fn fifo() -> Self {
        Self { fair: false, wait: Self::WAIT, stages: BTreeMap::new() }
    }

    /// Offers slots to stages in the order of [`Fair`](super::Fair).
    pub fn fair() -> Self {
        Self { fair: true, ..Self::fifo() }
    }

    /// Sets the wait at each level.
    #[must_use]
    pub fn with_wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// A launch from `set`, or when it will take one of the slots that it refuses.
    fn offer(&mut self, view: &View<'_>, set: &TaskSet) -> Option<Result<Decision, Duration>> {
        let (launch, near) = view.nearest(set)?;
        if !set.has_preferences() {
            return Some(Ok(launch));
        }
        let distance = |executor: &Executor| Some(set.nearest(executor)?.1);
        let levels = || view.executors.iter().filter_map(distance);
        let free = || view.executors.iter().filter(|executor| executor.free > 0);

        let best = levels().min()?;
        let fresh = Patience { level: best, since: None, best };
        let stage = self.stages.entry(set.stage()).or_insert(fresh);
        // An executor has joined, or a task has come back, that is worth waiting for.
        if best < stage.best {
            *stage = fresh;
        }
        (stage.best, stage.level) = (best, stage.level.max(best));

        while near > stage.level {
            let unplaced = free().filter_map(|on| Some((set.first_without_preference(on)?, on)));
            if let Some((task, on)) = unplaced.max_by_key(|(_, on)| on.free) {
                return Some(Ok(Decision::launch(set, task, on)));
            }
            let until = stage.since.get_or_insert(view.now).saturating_add(self.wait);
            if until > view.now {
                return Some(Err(until));
            }
            // A level at which there is no executor is not waited at.
            let wider = levels().filter(|level| *level > stage.level).min()?;
            (stage.level, stage.since) = (wider, Some(until));
        }
        // Were the clock restarted while a further slot is idle, a trickle of local launches would
        // keep that slot idle for ever.
        if near != Locality::NoPreference && free().filter_map(distance).all(|other| other <= near)
        {
            (stage.level, stage.since) = (near, None);
        }
        Some(Ok(launch))
    }
}

impl TaskScheduler for Delay {
    fn decide(&mut self, view: &View<'_>) -> Decision {
        if self.stages.len() > view.sets.len() {
            self.stages.retain(|stage, _| view.sets.iter().any(|set| set.stage() == *stage));
        }
        let order = if self.fair { fair::order(view.sets) } else { view.sets.iter().collect() };
        let mut soonest = None;
        for set in order {
            match self.offer(view, set) {
                Some(Ok(launch)) => return launch,
                Some(Err(until)) => soonest = Some(until.min(soonest.unwrap_or(until))),
                None => {}
            }
        }
        soonest.map_or(Decision::Wait, Decision::WaitUntil)
    }
}

#[cfg(test)]
mod tests;
