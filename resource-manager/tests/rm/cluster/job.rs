//! An application for the simulated cluster.

use bobbin_protocol::messages::{MasterPlace, Shape, Submission, Want};
use bobbin_protocol::{Resources, Role};

use crate::samples::{client_job, size, want};

/// The unit of the scenarios: a core, and so little memory that only cores count.
pub(super) const SLOT: Resources = slots(1);

pub(super) const fn slots(count: u32) -> Resources {
    size(count as u64 * 1000, count * 64)
}

#[derive(Clone, Debug)]
pub(super) struct Job {
    pub(super) role: Role,
    pub(super) submission: Submission,
    pub(super) want: Want,
    /// How many workers it wants at once.
    pub(super) count: u32,
    /// How many milliseconds each runs, if not for ever.
    pub(super) lasting: Option<u64>,
    /// It succeeds when this many times `count` have finished.
    pub(super) rounds: u32,
}

impl Job {
    /// One whose master takes no room, and that wants `count` slots for ever.
    pub(super) fn new(queue: &str, count: u32) -> Self {
        let submission = Submission { queue: queue.to_owned(), ..client_job() };
        let (role, want) = (Role::User("ann".into()), want([], SLOT));
        Self { role, submission, want, count, lasting: None, rounds: u32::MAX }
    }

    pub(super) fn by(self, user: &str) -> Self {
        Self { role: Role::User(user.into()), ..self }
    }

    pub(super) fn of(self, size: Resources) -> Self {
        self.wanting(|want| (want.least, want.most) = (size, size))
    }

    pub(super) fn wanting(mut self, change: impl FnOnce(&mut Want)) -> Self {
        change(&mut self.want);
        self
    }

    pub(super) fn taking(self, resource: &str, count: u32) -> Self {
        self.wanting(|want| _ = want.needs.counted.insert(resource.to_owned(), count))
    }

    pub(super) fn requiring(self, key: &str, value: &str) -> Self {
        self.wanting(|want| _ = want.needs.labels.insert(key.to_owned(), value.to_owned()))
    }

    pub(super) fn gang(self) -> Self {
        self.wanting(|want| want.gang = Some(0))
    }

    pub(super) fn priority(mut self, priority: i32) -> Self {
        self.submission.priority = priority;
        self
    }

    pub(super) fn lasting(self, millis: u64) -> Self {
        Self { lasting: Some(millis), ..self }
    }

    pub(super) fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Puts its master in a container, and submits its workers as they are described so far.
    pub(super) fn master(mut self, size: Resources) -> Self {
        let Want { least, needs, spread, gang, .. } = self.want.clone();
        let count = if gang.is_some() { self.count } else { 1 };
        self.submission.workers = vec![Shape { count, least, needs, spread: spread.is_some() }];
        self.submission.master = MasterPlace::Container(size);
        self
    }

    /// Its queue and each above, alone and as `queue:user`.
    pub(super) fn accounts(&self) -> Vec<String> {
        let queue = &self.submission.queue;
        let user = if let Role::User(name) = &self.role { name } else { "admin" };
        let ends = queue.match_indices('/').map(|(end, _)| end).chain([queue.len()]);
        ends.flat_map(|end| [queue[..end].to_owned(), format!("{}:{user}", &queue[..end])])
            .collect()
    }
}
