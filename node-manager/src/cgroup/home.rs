//! The NM's own cgroup, beneath which its containers' are made.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bobbin_protocol::{ContainerId, Cores, Memory, Resources};

use super::{Cgroup, set, with_subfolders};
use crate::processes::Mark;

/// In version 2, a cgroup cannot both have processes and share out memory. So the daemon and its
/// shims step down into a child of this name, unless they were started in one.
const DAEMON: &str = "bobbin-daemon";

pub(crate) struct Home {
    /// Of the containers' cgroups.
    pub(super) parent: Cgroup,
    stepped_down: bool,
}

impl Home {
    /// Finds this process's cgroup, and proves that it can make one beneath it, for a node of so
    /// many cores.
    pub(crate) fn open(node: Cores, processes: u32) -> Result<Self> {
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let own = locate(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?, node);
        let home =
            Self::enter(own.context("the memory, cpu and pids controllers are not mounted")?)?;
        let trial = home.parent.child(&format!("bobbin-trial-{}", Mark::new()));
        let made = trial.create(Resources::new(Cores::MASTER, Memory::mib(64)), processes);
        made.map(drop).and(trial.remove()).map(|()| home)
    }

    pub(super) fn enter(own: Cgroup) -> Result<Self> {
        let mut home = Self { parent: own, stepped_down: false };
        let Cgroup::V2(folder) = &mut home.parent else {
            home.parent = home.parent.child(&format!("bobbin-node-{}", Mark::new()));
            return Ok(home);
        };
        if folder.ends_with(DAEMON) {
            folder.pop();
        }
        let read = |name| fs::read_to_string(folder.join(name)).unwrap_or_default();
        let (controllers, shown) = (read("cgroup.controllers"), folder.display());
        for needed in ["cpu", "memory", "pids"] {
            let has = controllers.split_whitespace().any(|controller| controller == needed);
            ensure!(has, "{shown} has not been given the {needed} controller");
        }
        if read("cgroup.procs").trim() == std::process::id().to_string() {
            let inner = folder.join(DAEMON);
            fs::create_dir_all(&inner).with_context(|| format!("{shown} is not writable"))?;
            home.stepped_down = true;
            set(&inner, "cgroup.procs", 0)?;
        }
        set(folder, "cgroup.subtree_control", "+cpu +memory +pids")
            .with_context(|| format!("{shown} is not writable, or has other processes"))?;
        Ok(home)
    }

    /// Where a container's cgroup is to be. The mark sets it apart from another cluster's.
    pub(crate) fn of(&self, id: ContainerId, mark: Mark) -> Cgroup {
        self.parent.child(&format!("bobbin-{id}-{mark}"))
    }
}

impl Drop for Home {
    /// Steps back up, unless containers are left that still need their limits.
    fn drop(&mut self) {
        if let Cgroup::V2(folder) = &self.parent
            && self.stepped_down
            && with_subfolders(folder) == [folder.clone(), folder.join(DAEMON)]
        {
            // What cannot be undone goes with the NM's own cgroup, which it had to itself.
            let _ = set(folder, "cgroup.subtree_control", "-cpu -memory -pids");
            let _ = set(folder, "cgroup.procs", 0);
            let _ = fs::remove_dir(folder.join(DAEMON));
        }
    }
}

impl Display for Home {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.parent {
            Cgroup::V1 { memory, .. } => write!(f, "cgroups (v1) beneath {}", memory.display()),
            Cgroup::V2(folder) => write!(f, "cgroups (v2) beneath {}", folder.display()),
        }
    }
}

/// A process's cgroup, from the text of its `cgroup` and `mountinfo` in `/proc`.
pub(super) fn locate(memberships: &str, mounts: &str, node: Cores) -> Option<Cgroup> {
    // Version 2's line in `cgroup` has an empty list of controllers.
    let folder = |controller: &str| -> Option<PathBuf> {
        let lists = |list: &str| list.split(',').any(|item| item == controller);
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            lists(controllers).then_some(Path::new(path))
        })?;
        mounts.lines().rev().find_map(|line| {
            let (place, kind) = line.split_once(" - ")?;
            let serves = match kind.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => controller.is_empty(),
                ["cgroup", _, options] => lists(options),
                _ => false,
            };
            // A mount may show only part of its hierarchy, as a container runtime's does.
            let mut fields = place.split(' ').skip(3);
            let below = own.strip_prefix(fields.next()?).ok()?;
            let folder = Path::new(fields.next()?).iter().chain(below).collect();
            // A cgroup outside the process's namespace is shown so.
            (serves && !below.starts_with("..")).then_some(folder)
        })
    };
    match folder("memory") {
        Some(memory) => {
            Some(Cgroup::V1 { memory, cpu: folder("cpu")?, pids: folder("pids")?, node })
        }
        None => folder("").map(Cgroup::V2),
    }
}
