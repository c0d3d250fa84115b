//! A program's connection to its driver.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{self, Debug, Formatter};
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::LocalKey;

use bobbin_engine::settings::Settings;
use bobbin_engine::{Driver, Error, JobReport, JobRequest, Memory, Task};
use bytes::Bytes;

use crate::Job;
use crate::scheduler::Pool;
use crate::step::Handle;

thread_local! {
    static NAME: RefCell<Option<String>> = const { RefCell::new(None) };
    static GROUP: RefCell<Option<String>> = const { RefCell::new(None) };
    static POOL: RefCell<Option<Pool>> = const { RefCell::new(None) };
    static LAST_JOB: RefCell<Option<JobReport>> = const { RefCell::new(None) };
}

/// Makes RDDs and runs their jobs. A clone is the same context, and any thread may use it.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    driver: Driver,
    warned: Mutex<BTreeSet<String>>,
}

impl Debug for Context {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}

impl Context {
    pub(crate) fn new(driver: Driver) -> Self {
        Self(Arc::new(Shared { driver, warned: Mutex::default() }))
    }

    /// A context that runs tasks on this process's threads, for tests. A program that is to be
    /// submitted gets its context from [`run`](crate::run).
    ///
    /// ```
    /// let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..4, 2).sum()?, 6);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn local() -> Result<Self, Error> {
        Job::new().start(None, Settings::default())
    }

    /// The same with this many slots, and this many bytes of memory for the whole process. Little
    /// memory makes operators spill.
    ///
    /// ```
    /// let ctx = bobbin::Context::local_with(3, 64 << 20)?;
    /// assert_eq!(ctx.wait_for_executors()?, 3);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn local_with(slots: u32, memory: u64) -> Result<Self, Error> {
        let mut settings = Settings::default();
        let slots = NonZeroU32::new(slots).ok_or_else(|| Error::new("a context needs a slot"))?;
        (settings.executor_cores, settings.executor_memory) = (Some(slots), Some(Memory(memory)));
        Job::new().start(None, settings)
    }

    /// Gets all the executors that the cluster has room for, or as many as `--executors` says, and
    /// gives how many tasks they run at once. Jobs need not wait: they start on the first
    /// executor, and more are asked for as tasks pile up.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let slots = ctx.wait_for_executors()?;
    /// assert_eq!(ctx.range(0..100, 2 * slots).count()?, 100);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn wait_for_executors(&self) -> Result<usize, Error> {
        self.driver().wait_for_executors(usize::MAX)
    }

    /// Gives this name to the jobs that `work` runs on this thread.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// ctx.job_name("the census", || ctx.range(0..9, 2).count())?;
    /// assert_eq!(ctx.last_job().unwrap().name, "the census");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn job_name<R>(&self, name: &str, work: impl FnOnce() -> R) -> R {
        labelled(&NAME, name.to_owned(), work)
    }

    /// Puts the jobs that `work` runs on this thread in a group, which can be cancelled as one.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let endless = ctx.range(0..u64::MAX, 1).filter(|n| n % 2 == 0);
    /// let outcome = std::thread::scope(|threads| {
    ///     let job = threads.spawn(|| ctx.job_group("slow", || endless.count()));
    ///     while !job.is_finished() {
    ///         ctx.cancel_job_group("slow");
    ///     }
    ///     job.join().unwrap()
    /// });
    /// assert!(outcome.unwrap_err().is_cancelled());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn job_group<R>(&self, group: &str, work: impl FnOnce() -> R) -> R {
        labelled(&GROUP, group.to_owned(), work)
    }

    /// Puts the jobs that `work` runs on this thread in a pool. The schedulers `fair` and
    /// `locality-fair` divide the slots among pools.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let urgent = bobbin::scheduler::Pool::new("urgent").with_weight(3).with_min_share(2);
    /// assert_eq!(ctx.job_pool(&urgent, || ctx.range(0..9, 2).count())?, 9);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn job_pool<R>(&self, pool: &Pool, work: impl FnOnce() -> R) -> R {
        labelled(&POOL, pool.clone(), work)
    }

    /// Ends the running jobs of a [group](Self::job_group) with an error. Later ones still run.
    pub fn cancel_job_group(&self, group: &str) {
        self.driver().cancel(Some(group));
    }

    /// Ends every running job with an error. Later ones still run.
    pub fn cancel_all_jobs(&self) {
        self.driver().cancel(None);
    }

    /// What this thread's latest successful job took.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// ctx.range(0..9, 2).distinct().count()?;
    /// assert_eq!(ctx.last_job().unwrap().stages, 2);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn last_job(&self) -> Option<JobReport> {
        LAST_JOB.with_borrow(Clone::clone)
    }

    pub(crate) fn driver(&self) -> &Driver {
        &self.0.driver
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Warns, unless it has already of this `subject`: loops repeat themselves.
    pub(crate) fn warn_once(&self, subject: String, warning: &str) {
        if self.0.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(subject) {
            self.driver().warn(warning);
        }
    }

    /// Runs `sink` on these partitions, and gives each task's value.
    pub(crate) fn run_job(
        &self,
        sink: &Handle,
        partitions: std::ops::Range<usize>,
    ) -> Result<Vec<Bytes>, Error> {
        refuse_in_task()?;
        let output = self.driver().run(JobRequest {
            sink: sink.id,
            partitions: partitions.map(|partition| partition as u32).collect(),
            name: NAME.with_borrow(Clone::clone),
            group: GROUP.with_borrow(Clone::clone),
            pool: POOL.with_borrow(Clone::clone).unwrap_or_default(),
        })?;
        LAST_JOB.set(Some(output.report));
        Ok(output.values)
    }
}

pub(crate) fn refuse_in_task() -> Result<(), Error> {
    match Task::current() {
        None => Ok(()),
        Some(_) => Err(Error::new(
            "a task can't run an action or start a context: only the driver can. `join` the other \
             RDD, or `collect` it first and pass it in with `.with` or `broadcast`",
        )),
    }
}

type Label<T> = LocalKey<RefCell<Option<T>>>;

fn labelled<T, R>(label: &'static Label<T>, value: T, work: impl FnOnce() -> R) -> R {
    struct Restore<T: 'static>(&'static Label<T>, Option<T>);
    impl<T> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1.take());
        }
    }
    let _restore = Restore(label, label.replace(Some(value)));
    work()
}
