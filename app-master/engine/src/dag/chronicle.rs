//! The events that describe stages and tasks to whoever watches the job.

use bobbin_history::{self as history, Event, Operator, TaskEnd, TaskOutcome};
use bobbin_scheduler_plugins::task::Locality;

use super::Dag;
use super::dispatch::InFlight;
use crate::Link;
use crate::ids::StageId;
use crate::limits::{PUBLISHED_OPERATORS, PUBLISHED_REASON_BYTES};
use crate::wire::{Failure, Report};

impl Dag {
    /// Says what a stage is made of, the first time that it is needed.
    pub(super) fn publish_stage(&mut self, id: StageId) {
        if std::mem::replace(&mut self.stage_mut(id).published, true) {
            return;
        }
        let sink = self.stages[&id].sink;
        let members = self.members(sink);
        let read = members.iter().flat_map(|&rdd| self.parents_read(sink, rdd));
        let shuffles = read.filter(|(_, link)| *link == Link::Shuffle);
        let parents = shuffles.filter_map(|(rdd, _)| Some(self.shuffles.get(rdd)?.0)).collect();

        let mut shown = Vec::from_iter(members);
        shown.retain(|&rdd| rdd == sink || !self.lineage[rdd].hidden);
        let (half, omitted) =
            (PUBLISHED_OPERATORS / 2, shown.len().saturating_sub(PUBLISHED_OPERATORS));
        if omitted > 0 {
            shown.drain(half..half + omitted);
        }
        let mut operators = Vec::from_iter(shown.into_iter().map(|rdd| Operator {
            name: self.lineage[rdd].site.to_string(),
            cached: self.lineage.storage(rdd).is_some(),
        }));
        if omitted > 0 {
            operators.insert(half, Operator { name: format!("{omitted} more"), cached: false });
        }
        let (name, partitions) =
            (self.lineage[sink].site.to_string(), self.stages[&id].parts.len() as u32);
        self.publish(Event::StageDefined { stage: id.0, name, partitions, operators, parents });
    }

    pub(super) fn publish_slot_freed(&mut self, flight: &InFlight, reports: &[Report]) {
        let ran: std::time::Duration = reports.iter().map(|report| report.metrics.duration).sum();
        // A lost executor has measured nothing.
        let waited =
            if ran.is_zero() { ran } else { self.now.saturating_sub(flight.started + ran) };
        self.publish(Event::SlotFreed { slot: flight.slot, stage: flight.stage.0, waited });
    }

    pub(super) fn publish_task_end(
        &mut self,
        flight: &InFlight,
        partition: u32,
        report: &Report,
        awaited: bool,
    ) {
        let (outcome, reason) = match &report.outcome {
            Ok(_) if awaited => (TaskOutcome::Succeeded, ""),
            Err(Failure::Error(why) | Failure::Hopeless(why)) => (TaskOutcome::Failed, &why[..]),
            Err(Failure::Fetch(_, why) | Failure::Unreachable(_, why)) => {
                (TaskOutcome::Interrupted, &why[..])
            }
            Err(Failure::BlockMissing(..)) => (TaskOutcome::Interrupted, "a cached block had gone"),
            Err(Failure::Cancelled) if awaited => (TaskOutcome::Interrupted, "it was stopped"),
            _ => (TaskOutcome::Interrupted, "it was no longer needed"),
        };
        let reason = reason.lines().next().unwrap_or_default();
        let reason = reason[..reason.floor_char_boundary(PUBLISHED_REASON_BYTES)].to_owned();
        let locality = match flight.locality {
            Locality::Executor => history::Locality::Executor,
            Locality::Node => history::Locality::Node,
            Locality::NoPreference => history::Locality::NoPreference,
            Locality::Rack => history::Locality::Rack,
            _ => history::Locality::Any,
        };
        let (slot, stage, metrics) = (flight.slot, flight.stage.0, report.metrics);
        self.publish(Event::TaskEnded(TaskEnd {
            slot,
            stage,
            partition,
            locality,
            outcome,
            reason,
            metrics,
        }));
    }
}
