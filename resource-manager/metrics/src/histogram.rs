use std::time::Duration;

/// The upper bounds of every histogram's buckets, in milliseconds.
const BOUNDS: [u64; 15] = [
    1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 60_000, 180_000, 600_000, 1_800_000,
    7_200_000,
];

/// Counts of durations, from a millisecond to two hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The last is for those above every bound.
    counts: [u64; BOUNDS.len() + 1],
    pub(crate) sum: Duration,
}

impl Histogram {
    /// Counts one.
    pub fn record(&mut self, value: Duration) {
        let passed = BOUNDS.iter().take_while(|&&bound| Duration::from_millis(bound) < value);
        self.counts[passed.count()] += 1;
        self.sum = self.sum.saturating_add(value);
    }

    /// How many have been counted.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bound in seconds, as Prometheus writes it, with how many were no longer than that.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (String, u64)> {
        let bounds = BOUNDS.iter().map(|&bound| (bound as f64 / 1000.0).to_string());
        let counts = self.counts.iter().scan(0, |below, count| {
            *below += count;
            Some(*below)
        });
        bounds.chain(["+Inf".to_owned()]).zip(counts)
    }
}
