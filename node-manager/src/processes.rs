//! The machine's processes, as `/proc` shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;

use bobbin_protocol::Memory;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// One process of one boot. A pid alone may have passed to a stranger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub(crate) pid: u32,
    /// When it started, in clock ticks since the boot.
    pub(crate) start: u64,
}

#[derive(Debug, PartialEq)]
struct Stat {
    id: ProcessId,
    parent: u32,
    session: u32,
}

impl Stat {
    fn read(pid: u32) -> io::Result<Self> {
        let path = format!("/proc/{pid}/stat");
        Self::parse(pid, &String::from_utf8_lossy(&fs::read(&path)?))
            .ok_or_else(|| io::Error::other(format!("{path} is malformed")))
    }

    fn parse(pid: u32, text: &str) -> Option<Self> {
        // The fields follow the process's name, which may itself hold spaces and parentheses.
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let id = ProcessId { pid, start: fields.get(19)?.parse().ok()? };
        Some(Self { id, parent: fields[1].parse().ok()?, session: fields[3].parse().ok()? })
    }
}

impl ProcessId {
    /// The process that has this pid now.
    pub(crate) fn of(pid: u32) -> io::Result<Self> {
        Ok(Stat::read(pid)?.id)
    }

    pub(crate) fn exists(self) -> bool {
        Self::of(self.pid).is_ok_and(|now| now == self)
    }

    fn signal(self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid.cast_signed()).filter(|_| self.exists()) {
            // It may have ended meanwhile.
            let _ = kill_process(pid, signal);
        }
    }

    /// A size from one of its files of `Key: N kB` lines.
    fn size(self, file: &str, key: &str) -> Option<u64> {
        let text = fs::read(format!("/proc/{}/{file}", self.pid)).ok()?;
        let text = String::from_utf8_lossy(&text);
        let value = text.lines().find_map(|line| line.strip_prefix(key))?;
        Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    }
}

/// Freezes them all before it kills any. One that saw another die would take that for the end of
/// its input, and could print half a result and exit with 0.
pub(crate) fn kill_together(processes: &BTreeSet<ProcessId>) {
    for signal in [Signal::STOP, Signal::KILL] {
        processes.iter().for_each(|process| process.signal(signal));
    }
}

pub(crate) fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

/// Every process at about one moment, by its parent's pid.
pub(crate) struct Snapshot(BTreeMap<u32, Vec<Stat>>);

impl Snapshot {
    pub(crate) fn take() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for stat in pids.filter_map(|pid| Stat::read(pid).ok()) {
            children.entry(stat.parent).or_default().push(stat);
        }
        Self(children)
    }

    /// The children of `pid`, their children, and so on.
    pub(crate) fn descendants(&self, pid: u32) -> BTreeSet<ProcessId> {
        let (mut found, mut parents) = (BTreeSet::new(), vec![pid]);
        while let Some(parent) = parents.pop() {
            let children = self.0.get(&parent).into_iter().flatten().map(|stat| stat.id);
            parents.extend(children.filter(|&id| found.insert(id)).map(|id| id.pid));
        }
        found
    }

    /// The members of the session that `leader` began, and their descendants.
    pub(crate) fn session(&self, leader: u32) -> BTreeSet<ProcessId> {
        let members = self.0.values().flatten().filter(|stat| stat.session == leader);
        members
            .flat_map(|stat| self.descendants(stat.id.pid).into_iter().chain([stat.id]))
            .collect()
    }

    /// The anonymous memory of the descendants of `pid`. Pages that forked processes share are
    /// slow to tell apart, so they count once only where the sum would otherwise pass `limit`.
    pub(crate) fn memory_below(&self, pid: u32, limit: Memory) -> Memory {
        let tree = self.descendants(pid);
        let resident = |id: &ProcessId| id.size("status", "RssAnon:");
        let sum = tree.iter().filter_map(resident).sum();
        if sum <= limit.0 || tree.len() == 1 {
            return Memory(sum);
        }
        // A process can keep its map private, but not its status.
        let share = |id: &ProcessId| id.size("smaps_rollup", "Pss_Anon:").or_else(|| resident(id));
        Memory(tree.iter().filter_map(share).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let text = "7 (a) S 1 1 1 (b) R 5 7 6 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 9876 1000 2";
        let stat = Stat { id: ProcessId { pid: 7, start: 9876 }, parent: 5, session: 6 };
        assert_eq!(Stat::parse(7, text), Some(stat));
        assert_eq!(Stat::parse(7, "7 (a) S 1"), None);
    }
}
