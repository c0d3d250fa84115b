//! RDDs that have no parent.

use std::ops::Range;

use bobbin_engine::{Error, PARTITIONS, Site, Split};

use crate::step::{Args, Step};
use crate::task::{in_full, or_fail};
use crate::{Context, Data, Rdd, Result, codec, stream};

/// A source of your own, such as a database table; see [`Context::source`].
pub trait Source: Data {
    /// What it yields.
    type Record: Data;
    /// What a task needs to know to read one partition.
    type Split: Data;

    /// Its partitions. This runs once, on the driver.
    fn splits(&self) -> Result<Vec<Self::Split>>;

    /// The names of the nodes on which a partition is best read.
    fn preferred_nodes(&self, _split: &Self::Split) -> Vec<String> {
        Vec::new()
    }

    /// What an error calls a partition, beside its number.
    fn describe(&self, _split: &Self::Split) -> String {
        String::new()
    }

    /// One partition's records. This runs in a task, on a clone, and may run again: it must then
    /// give the same records. An error fails the task.
    fn read(self, split: Self::Split) -> Result<impl Iterator<Item = Result<Self::Record>>>;
}

/// Where partition `at` of `parts` begins among `total` records.
fn cut(total: u64, at: usize, parts: usize) -> u64 {
    (u128::from(total) * at as u128 / parts as u128) as u64
}

/// Sources.
impl Context {
    /// These records, in so many even runs.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize(1..=4, 2).glom().collect()?, [[1, 2], [3, 4]]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn parallelize<T: Data>(
        &self,
        records: impl IntoIterator<Item = T>,
        partitions: usize,
    ) -> Rdd<T> {
        let step = self.counted(Site::of("parallelize"), partitions);
        let mut records = Vec::from_iter(records).into_iter();
        let (total, parts) = (records.len() as u64, partitions.min(PARTITIONS));
        let run = |at| {
            let size = cut(total, at + 1, parts) - cut(total, at, parts);
            (records.by_ref().take(size as usize).collect(), Vec::new())
        };
        given(step, (0..parts).map(run))
    }

    /// A partition for each of these: its records, and the names of the nodes that it prefers.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let placed = ctx.parallelize_with_nodes([(vec![1, 2], vec!["rack1-a".to_owned()])]);
    /// assert_eq!(placed.collect()?, [1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn parallelize_with_nodes<T: Data>(
        &self,
        partitions: impl IntoIterator<Item = (Vec<T>, Vec<String>)>,
    ) -> Rdd<T> {
        let partitions = Vec::from_iter(partitions);
        given(Step::new(self, Site::of("parallelize"), partitions.len()), partitions.into_iter())
    }

    /// These numbers, in so many even runs. The driver sends only their ends.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..4, 2).glom().collect()?, [[0, 1], [2, 3]]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn range(&self, numbers: Range<u64>, partitions: usize) -> Rdd<u64> {
        let args = Args::new(&(numbers.start, numbers.end.saturating_sub(numbers.start)));
        self.counted(Site::of("range"), partitions).rdd(&args, |args, scope| {
            let at = |partition| args.0 + cut(args.1, partition, scope.partitions());
            stream::of(at(scope.partition())..at(scope.partition() + 1))
        })
    }

    /// The numbers from `start` to before `end`, `step` apart. All three may be negative.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range_step(10, -5, -4, 2).collect()?, [10, 6, 2, -2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn range_step(&self, start: i64, end: i64, step: i64, partitions: usize) -> Rdd<i64> {
        let ahead = step != 0 && (end > start) == (step > 0);
        let count = if ahead { end.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
        let source = self.counted(Site::of("range"), partitions).ensure(step != 0, "the step is 0");
        source.rdd(&Args::new(&(start, step, count)), |args, scope| {
            let (start, step, count) = *args;
            let at = |partition| cut(count, partition, scope.partitions());
            let own = at(scope.partition())..at(scope.partition() + 1);
            stream::of(own.map(move |n| start.wrapping_add(step.wrapping_mul(n as i64))))
        })
    }

    /// No records, in no partitions.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.empty::<u8>().count()?, 0);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn empty<T: Data>(&self) -> Rdd<T> {
        given(Step::new(self, Site::of("empty"), 0), std::iter::empty())
    }

    /// The records of a source of your own.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Pages(u32);
    /// impl bobbin::Source for Pages {
    ///     type Record = String;
    ///     type Split = u32;
    ///     fn splits(&self) -> bobbin::Result<Vec<u32>> {
    ///         Ok((1..=self.0).collect())
    ///     }
    ///     fn read(self, page: u32) -> bobbin::Result<impl Iterator<Item = bobbin::Result<String>>> {
    ///         Ok([Ok(format!("page {page} of {}", self.0))].into_iter())
    ///     }
    /// }
    /// assert_eq!(ctx.source(Pages(2))?.collect()?, ["page 1 of 2", "page 2 of 2"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn source<S: Source>(&self, source: S) -> Result<Rdd<S::Record>, Error> {
        let site = Site::of("source");
        let splits = source.splits().map_err(|cause| format!("{site}: {}", in_full(&*cause)));
        let splits = splits.map_err(Error::new)?.into_iter().map(|split| {
            let (label, nodes) = (source.describe(&split), source.preferred_nodes(&split));
            Ok(Split { data: Args::new(&split).bytes?, label, nodes })
        });
        let splits = splits.collect::<Result<Vec<_>, Error>>()?;
        let step = Step::new(self, site, splits.len()).splits(splits);
        Ok(step.rdd(&Args::new(&(site.to_string(), source)), |args, scope| {
            let records = or_fail(args.1.clone().read(codec::decode(&scope.split())), &args.0);
            stream::of(records.map(move |record| or_fail(record, &args.0)))
        }))
    }

    fn counted(&self, site: Site, partitions: usize) -> Step {
        Step::new(self, site, partitions).ensure(partitions > 0, "it needs at least one partition")
    }
}

/// Each task is sent its own records.
fn given<T: Data>(mut step: Step, parts: impl Iterator<Item = (Vec<T>, Vec<String>)>) -> Rdd<T> {
    let mut splits = Vec::new();
    for (records, nodes) in parts {
        let Args { bytes, uses, .. } = Args::new(&records);
        step = step.uses(&uses);
        match bytes {
            Ok(data) => splits.push(Split { data, label: String::new(), nodes }),
            Err(error) => step = step.flaw(error),
        }
    }
    let open = |_, scope: bobbin_engine::Scope| stream::of(codec::decode::<Vec<T>>(&scope.split()));
    step.splits(splits).rdd(&Args::none(), open)
}
