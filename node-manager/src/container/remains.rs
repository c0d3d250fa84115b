//! What is left of a container whose shim has died, and so no longer holds it together.

use std::collections::BTreeSet;

use super::ContainerFolder;
use crate::cgroup::Cgroup;
use crate::limits::DEATH_PAUSE;
use crate::processes::{ProcessId, Snapshot, boot_id, kill_together};
use crate::record::{self, Plan, Started};

/// Kills its processes, waits until they have died, and removes its cgroup.
pub(super) fn clear(folder: &ContainerFolder) {
    let plan = record::read::<Plan>(&folder.plan()).ok();
    let root = record::read(&folder.started()).ok().and_then(|started| living_root(&started));
    let cgroup = plan.as_ref().and_then(|plan| plan.cgroup.as_ref());
    // A process can start another and end within one look, which then shows neither.
    let mut empty_looks = 0;
    while empty_looks < 2 {
        let snapshot = Snapshot::take();
        let mut known: BTreeSet<_> = plan.iter().flat_map(|it| snapshot.marked(it.mark)).collect();
        known.extend(cgroup.iter().flat_map(|cgroup| cgroup.members()).chain(root));
        known.retain(|process| process.is_alive());
        empty_looks = if known.is_empty() { empty_looks + 1 } else { 0 };
        let below = snapshot.descendants(known.iter().map(|process| process.pid));
        known.extend(below);
        kill_together(&known);
        // Until then they hold their memory and their GPUs.
        while known.iter().any(|process| process.is_alive()) {
            std::thread::sleep(DEATH_PAUSE);
        }
    }
    if let Some(Err(error)) = cgroup.map(Cgroup::remove) {
        tracing::warn!("{error:#}");
    }
}

/// The container's first process, unless its pid may have passed to a stranger.
fn living_root(started: &Started) -> Option<ProcessId> {
    let same_boot = boot_id().is_ok_and(|boot| boot == started.boot);
    Some(started.root).filter(|root| same_boot && root.is_alive())
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    /// The signal that ends a process whose record has been altered so: SIGTERM if it was spared.
    fn fate(alter: impl FnOnce(&mut Started)) -> Option<Signal> {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let id = ProcessId::of(child.id()).unwrap();
        let mut started = Started { boot: boot_id().unwrap(), shim: id, root: id, polled: true };
        alter(&mut started);
        let temporary = tempfile::tempdir().unwrap();
        let folder = ContainerFolder::new(temporary.path().into());
        record::write(&folder.started(), &started).unwrap();
        clear(&folder);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        Signal::from_named_raw(child.wait().unwrap().signal()?)
    }

    #[test]
    fn a_recorded_pid_is_killed_only_if_its_start_time_and_boot_match() {
        assert_eq!(fate(|_| ()), Some(Signal::KILL));
        assert_eq!(fate(|started| started.root.start -= 1), Some(Signal::TERM));
        assert_eq!(fate(|started| started.boot = "another".into()), Some(Signal::TERM));
    }
}
