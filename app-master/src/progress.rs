//! What a waiting user is told of an application: bars on a terminal, and a few lines otherwise.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use bobbin_protocol::messages::{Activity, AppReport};

use crate::console::Console;
use crate::limits::{LASTING_WAIT, REASONS_REMEMBERED, SLOW};

/// Shows an application's progress. Dropping it clears the bars.
pub(crate) struct ProgressView<'a> {
    console: &'a Console,
    activities: Vec<Activity>,
    /// When the master last reported. Its activities have aged since.
    heard: Instant,
    called_slow: BTreeSet<u64>,
    /// Why the application waits, and since when it has waited.
    waiting: Option<(String, Instant)>,
    /// The latest reasons that were said. Work that runs in waves has the same one again and again.
    said: VecDeque<String>,
}

impl<'a> ProgressView<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        Self {
            console,
            activities: Vec::new(),
            heard: Instant::now(),
            called_slow: BTreeSet::new(),
            waiting: None,
            said: VecDeque::new(),
        }
    }

    /// Takes in a report on a live application, for the next refresh to show.
    pub(crate) fn update(&mut self, report: &AppReport) {
        if self.activities != report.progress.activities {
            self.activities.clone_from(&report.progress.activities);
            self.heard = Instant::now();
            self.called_slow.retain(|id| self.activities.iter().any(|live| live.id == *id));
        }
        let since = self.waiting.take().map_or_else(Instant::now, |(_, since)| since);
        self.waiting =
            (!report.diagnostics.is_empty()).then(|| (report.diagnostics.clone(), since));
    }

    pub(crate) fn refresh(&mut self) {
        if let Some((reason, since)) = &self.waiting
            && since.elapsed() >= LASTING_WAIT
            && !self.said.contains(reason)
        {
            self.console.note(reason);
            self.said.push_front(reason.clone());
            self.said.truncate(REASONS_REMEMBERED);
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
