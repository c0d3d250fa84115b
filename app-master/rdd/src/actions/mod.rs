//! The actions. Each runs a job, and merges its tasks' results in the order of the partitions.

mod aggregate;
mod distinct;
mod fetch;
mod numeric;
mod ranking;

use bobbin_engine::{Error, Grain, Output, Site};

use crate::data::{Code, ship};
use crate::step::{Args, Handle, Step};
use crate::task::or_fail;
use crate::{Closure, Data, Rdd, Records, Result, codec, stream};
pub use fetch::LocalIter;
pub use numeric::Stats;

impl<T: Data> Rdd<T> {
    /// The sink that gives what `f` makes of a partition.
    fn sink<A: Data>(
        &self,
        site: Site,
        grain: Grain,
        args: &Args<A>,
        f: impl Fn(&A, Records<T>) -> bytes::Bytes + Code,
    ) -> Handle {
        Step::after(self, site).grain(grain).sink(args, move |args, scope| {
            Output::Value(f(args, Records::new(stream::parent(&scope, 0))))
        })
    }

    /// What `f` makes of each partition, or with [`Grain::Record`] of each piece of one.
    pub(crate) fn each<A: Data, R: Data>(
        &self,
        site: Site,
        grain: Grain,
        args: &Args<A>,
        f: impl Fn(&A, Records<T>) -> R + Code,
    ) -> Result<Vec<R>, Error> {
        let sink = self.sink(site, grain, args, move |args, all| codec::encoded(&f(args, all)));
        let values = self.context().run_job(&sink, 0..self.partitions)?;
        values.into_iter().map(|value| codec::try_decode(&value)).collect()
    }

    pub(crate) fn visit<A: Data>(
        &self,
        site: Site,
        grain: Grain,
        args: &Args<A>,
        f: impl Fn(&A, Records<T>) + Code,
    ) -> Result<(), Error> {
        let step = Step::after(self, site).grain(grain).with_effects();
        let sink = step.sink(args, move |args, scope| {
            f(args, Records::new(stream::parent(&scope, 0)));
            Output::Value(bytes::Bytes::new())
        });
        self.context().run_job(&sink, 0..self.partitions).map(drop)
    }
}

/// Actions for their effects. A task that runs again repeats them.
impl<T: Data> Rdd<T> {
    /// Calls `f` on each record, in the executors.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// ctx.range(0..4, 2).for_each(|n| eprintln!("{n} goes to the executor's log"))?;
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn for_each<F: Fn(T) + Closure>(&self, f: F) -> Result<(), Error> {
        ship!(f: F);
        self.visit(Site::of("for_each"), Grain::Record, &Args::none(), move |(), all| {
            all.for_each(f());
        })
    }

    /// Calls `f` on each partition, in the executors.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// ctx.range(0..4, 2).for_each_partition(|rows| eprintln!("{} rows", rows.count()))?;
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn for_each_partition<F: Fn(Records<T>) + Closure>(&self, f: F) -> Result<(), Error> {
        ship!(f: F);
        let site = Site::of("for_each_partition");
        self.visit(site, Grain::Partition, &Args::none(), move |(), all| f()(all))
    }

    /// The same, where `?` fails the task.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// use std::io::Write;
    /// ctx.range(0..4, 2).try_for_each_partition(|mut rows| {
    ///     Ok(rows.try_for_each(|row| writeln!(std::io::stderr(), "{row}"))?)
    /// })?;
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_for_each_partition<F>(&self, f: F) -> Result<(), Error>
    where
        F: Fn(Records<T>) -> Result<()> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_for_each_partition");
        let at = Args::new(&site.to_string());
        self.visit(site, Grain::Partition, &at, move |at, all| or_fail(f()(all), at))
    }
}

/// The error of an action that needs a record.
fn empty(site: Site) -> Error {
    Error::new(format_args!("{site}: the RDD is empty"))
}
