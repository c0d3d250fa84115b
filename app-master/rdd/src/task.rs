//! What a closure can learn of the task that runs it.

/// The running task.
#[derive(Clone)]
pub struct Task(bobbin_engine::Task);

/// The task that this thread is running.
///
/// # Panics
/// Outside an operator's closure, or on a thread that the closure started.
///
/// ```
/// # let ctx = bobbin::Context::local()?;
/// let partitions = ctx.range(0..4, 2).map(|_| bobbin::task().partition());
/// assert_eq!(partitions.collect()?, [0, 0, 1, 1]);
/// # bobbin::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn task() -> Task {
    Task(bobbin_engine::Task::current().expect("`bobbin::task` is for an operator's closure"))
}

impl Task {
    /// The partition that it computes, of its stage's last RDD. After a `union` or a `coalesce`
    /// that is not the one of the RDD before: `map_partitions_with_index` gives that.
    pub fn partition(&self) -> usize {
        self.0.partition() as usize
    }

    /// How many attempts at that partition have ended before this one.
    pub fn attempt(&self) -> u32 {
        self.0.attempt()
    }

    /// The name of its node.
    pub fn node(&self) -> &str {
        self.0.node()
    }

    /// Whether its job has no more use for it. Operators look between batches, so only a closure
    /// that runs long need ask.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl std::fmt::Debug for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Task(partition {}, attempt {})", self.partition(), self.attempt())
    }
}

/// The value, or else fails the task with the error and its causes.
#[inline]
pub(crate) fn or_fail<T>(outcome: crate::Result<T>, site: &str) -> T {
    #[cold]
    fn give_up(error: &(dyn std::error::Error + 'static), site: &str) -> ! {
        bobbin_engine::fail(format_args!("{site}: {}", in_full(error)))
    }
    outcome.unwrap_or_else(|error| give_up(&*error, site))
}

/// An error's text, and that of each of its causes.
pub(crate) fn in_full(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
