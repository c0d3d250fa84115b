//! What a waiting user is told of an application: bars on a terminal, and a few lines otherwise.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bobbin_protocol::messages::{Activity, AppReport};

use crate::console::Console;

/// How often the display catches up with the clock. Nothing but the display waits for this.
pub(crate) const REFRESH: Duration = Duration::from_millis(200);
/// How long an activity runs before it earns a line, where there are no bars.
const SLOW: Duration = Duration::from_secs(5);

/// Shows an application's progress. Dropping it clears the bars.
pub(crate) struct ProgressView<'a> {
    console: &'a Console,
    activities: Vec<Activity>,
    /// When the master last reported. Its activities have aged since.
    heard: Instant,
    called_slow: BTreeSet<u64>,
    /// Why the application waits, and whether that has been said.
    reason: (String, bool),
}

impl<'a> ProgressView<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        Self {
            console,
            activities: Vec::new(),
            heard: Instant::now(),
            called_slow: BTreeSet::new(),
            reason: Default::default(),
        }
    }

    /// Takes in a report on a live application, for the next refresh to show.
    pub(crate) fn update(&mut self, report: &AppReport) {
        if self.activities != report.progress.activities {
            self.activities.clone_from(&report.progress.activities);
            self.heard = Instant::now();
            self.called_slow.retain(|id| self.activities.iter().any(|live| live.id == *id));
        }
        if self.reason.0 != report.diagnostics {
            self.reason = (report.diagnostics.clone(), false);
        }
    }

    pub(crate) fn refresh(&mut self) {
        if let (reason, said @ false) = &mut self.reason
            && !reason.is_empty()
        {
            self.console.note(reason);
            *said = true;
        }
        let mut activities = self.activities.clone();
        for activity in &mut activities {
            activity.elapsed = activity.elapsed.saturating_add(self.heard.elapsed());
        }
        if self.console.has_bars() {
            return self.console.draw(&activities);
        }
        for activity in activities.iter().filter(|activity| activity.elapsed >= SLOW) {
            if self.called_slow.insert(activity.id) {
                self.console.note(describe(activity));
            }
        }
    }
}

impl Drop for ProgressView<'_> {
    fn drop(&mut self) {
        self.console.draw(&[]);
    }
}

/// An activity as one line.
pub(crate) fn describe(activity: &Activity) -> String {
    let Activity { label, done, running, total, elapsed, .. } = activity;
    format!("{label}: {done} of {total} done, {running} running after {}s", elapsed.as_secs())
}
