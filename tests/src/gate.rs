//! Holding a job's tasks at a known point. `job/gate.rs` is the tasks' side.

use std::path::PathBuf;

use rustix::process::Pid;

use crate::eventually;

/// A folder in which tasks announce themselves, and then wait until the test opens it.
pub struct Gate(PathBuf);

/// A task that has come to a gate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    /// Its partition.
    pub partition: usize,
    /// Its executor.
    pub pid: Pid,
}

impl Gate {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// The argument by which a scenario is told of it.
    pub fn arg(&self) -> &str {
        self.0.to_str().unwrap()
    }

    /// Waits until `count` tasks have come in all, dead ones included, and returns them.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Waiter> {
        let waiter = |entry: std::fs::DirEntry| {
            let name = entry.file_name();
            let (partition, pid) = name.to_str()?.split_once('-')?;
            Some(Waiter {
                partition: partition.parse().ok()?,
                pid: Pid::from_raw(pid.parse().ok()?)?,
            })
        };
        eventually(|| {
            let come: Vec<_> = self.0.read_dir().unwrap().flatten().filter_map(waiter).collect();
            if come.len() >= count {
                Ok(come)
            } else {
                Err(format!("of {count} tasks, {come:?} came"))
            }
        })
    }

    /// Lets every task through, now and later.
    pub fn open(&self) {
        std::fs::write(self.0.join("open"), "").unwrap();
    }
}
