//! Making many records of one, with no collection in between.

use bobbin_engine::{Gauge, Grain, Site};

use crate::data::{Code, ship};
use crate::limits::BATCH_BYTES;
use crate::step::Args;
use crate::stream::{self, Batch, Stream};
use crate::task::or_fail;
use crate::{Closure, Data, Rdd, Result};

/// Takes the records that the closure of [`Rdd::flat_map_into`] makes, singly or by [`Extend`].
#[derive(Debug)]
pub struct Emitter<T>(Vec<T>);

impl<T> Emitter<T> {
    /// Adds a record.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let twice = ctx.range(0..2, 1).flat_map_into(|&n, out| (0..2).for_each(|_| out.push(n)));
    /// assert_eq!(twice.collect()?, [0, 0, 1, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[inline]
    pub fn push(&mut self, record: T) {
        self.0.push(record);
    }
}

// A second `Extend` would keep callers' record types from being inferred.
impl<T> Extend<T> for Emitter<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        records.into_iter().for_each(|record| self.push(record));
    }
}

impl<T: Data> Rdd<T> {
    /// As [`flat_map`](Self::flat_map), where `f` borrows the record and hands on what it makes. That
    /// spares collecting what borrows from the record, and cloning a cached one. All that it makes
    /// of one record is in memory together.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let lines = ctx.parallelize(["a b".to_owned(), "c".to_owned()], 2);
    /// let words = lines.flat_map_into(|line, out| out.extend(line.split(' ').map(String::from)));
    /// assert_eq!(words.collect()?, ["a", "b", "c"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map_into<U: Data, F: Fn(&T, &mut Emitter<U>) + Closure>(&self, f: F) -> Rdd<U> {
        ship!(f: F);
        self.emitting(Site::of("flat_map_into"), &Args::none(), move |(), at, out| f()(at, out))
    }

    /// The same, where `?` fails the task.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let numbers = ctx.parallelize(["1 x".to_owned()], 1).try_flat_map_into(|line, out| {
    ///     line.split(' ').try_for_each(|field| Ok(out.push(field.parse::<u8>()?)))
    /// });
    /// assert!(numbers.collect().unwrap_err().to_string().contains("invalid digit"));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn try_flat_map_into<U: Data, F>(&self, f: F) -> Rdd<U>
    where
        F: Fn(&T, &mut Emitter<U>) -> Result<()> + Closure,
    {
        ship!(f: F);
        let site = Site::of("try_flat_map_into");
        let at = Args::new(&site.to_string());
        self.emitting(site, &at, move |at, record, out| or_fail(f()(record, out), at))
    }

    pub(crate) fn emitting<A: Data, U: Data>(
        &self,
        site: Site,
        args: &Args<A>,
        f: impl Fn(&A, &T, &mut Emitter<U>) + Code,
    ) -> Rdd<U> {
        self.derive(site, Grain::Record, args, move |args, _, input| {
            Box::new(input.flat_map(move |batch| {
                let (args, mut done) = (args.clone(), 0);
                let next = move || emit(&batch, &mut done, |record, out| f(&args, record, out));
                std::iter::from_fn(next).flatten()
            }))
        })
    }
}

/// What `f` makes of the records after those `done`, until that fills a batch.
fn emit<T, U: 'static>(
    records: &[T],
    done: &mut usize,
    f: impl Fn(&T, &mut Emitter<U>),
) -> Option<Stream<U>> {
    records.get(*done)?;
    stream::stop_if_cancelled();
    let most = stream::most_in_batch::<U>();
    let (mut out, gauge) = (Emitter(Vec::with_capacity(most)), Gauge::start());
    // It stops a little short, so that the last record's mostly fit too.
    while out.0.len() < most - most / 8
        && gauge.grown() < BATCH_BYTES
        && let Some(record) = records.get(*done)
    {
        f(record, &mut out);
        *done += 1;
    }
    let Emitter(made) = out;
    Some(match made.len() > most {
        true => stream::of(made),
        false => Box::new((!made.is_empty()).then_some(Batch::Owned(made)).into_iter()),
    })
}
