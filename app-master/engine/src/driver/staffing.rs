//! What the threads that run jobs and the one that gets executors tell each other.

pub(super) struct Staffing {
    /// The most slots that there has been work for since the fleet last looked.
    peak: usize,
    /// The slots that each waiting thread hopes for.
    awaited: Vec<usize>,
    /// The demand past which the fleet would grow.
    covered: usize,
    /// Whether every executor that the cluster has granted has registered.
    settled: bool,
}

impl Staffing {
    /// The first executor is asked for at once, and starts while the driver prepares its job.
    pub(super) fn new() -> Self {
        Self { peak: 1, awaited: Vec::new(), covered: 0, settled: false }
    }

    /// Notes that there is work for so many slots, and says whether the fleet should hear of it.
    pub(super) fn note_demand(&mut self, slots: usize) -> bool {
        self.peak = self.awaited.iter().copied().fold(self.peak.max(slots), usize::max);
        self.peak > self.covered
    }

    /// The greatest demand since the last call. There is work for `slots` now.
    pub(super) fn take_demand(&mut self, slots: usize) -> usize {
        self.note_demand(slots);
        std::mem::take(&mut self.peak)
    }

    pub(super) fn set(&mut self, covered: usize, settled: bool) {
        (self.covered, self.settled) = (covered, settled);
    }

    pub(super) fn begin_wait(&mut self, slots: usize) {
        self.awaited.push(slots);
    }

    pub(super) fn end_wait(&mut self, slots: usize) {
        let at = self.awaited.iter().position(|awaited| *awaited == slots);
        self.awaited.swap_remove(at.expect("the wait began"));
    }

    pub(super) fn is_awaited(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Whether the executors have so many slots, or else all that the cluster has room for.
    pub(super) fn has_met(&self, slots: usize) -> bool {
        self.settled && self.covered >= slots
    }
}
