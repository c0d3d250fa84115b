//! A task scheduler of the job's own. `app-master --scheduler shortest-first` selects it.

use bobbin::Job;
use bobbin::scheduler::{Decision, TaskScheduler, View};

/// Serves the stage that has the fewest tasks left.
struct ShortestFirst;

impl TaskScheduler for ShortestFirst {
    fn decide(&mut self, view: &View<'_>) -> Decision {
        let waiting = view.sets.iter().filter(|set| set.pending() > 0);
        let shortest = waiting.min_by_key(|set| set.pending());
        match shortest.and_then(|set| view.nearest(set)) {
            Some((launch, _locality)) => launch,
            None => Decision::Wait,
        }
    }
}

/// `main` runs this, where a plain job calls `bobbin::run`.
pub(crate) fn job() -> Job {
    Job::new().scheduler("shortest-first", ShortestFirst)
}

#[test]
fn it_conforms() {
    bobbin::scheduler::check_conformance(|| ShortestFirst).unwrap();
}
