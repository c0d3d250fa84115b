//! Actions that bring records to the driver.

use std::collections::HashMap;
use std::ops::Range;

use bobbin_engine::{Error, Grain, Site};

use crate::step::{Args, Handle};
use crate::{Data, Key, Rdd, Records, codec};

/// How many times more partitions `take` reads in each job than it has so far.
const TAKE_GROWTH: usize = 3;

/// Slices of records, end to end, so that a task holds them only as bytes.
fn pack<T: Data>(mut records: Records<T>, mut most: usize) -> bytes::Bytes {
    let mut bytes = Vec::new();
    while most > 0
        && let Some(slice) = records.next_slice()
    {
        let slice = &slice[..slice.len().min(most)];
        codec::encode(slice, &mut bytes);
        most -= slice.len();
        if bytes.len() > bobbin_engine::VALUE_BYTES {
            break;
        }
    }
    bytes.into()
}

fn fetch<T: Data>(sink: &Handle, partitions: Range<usize>) -> Result<Vec<T>, Error> {
    let mut records = Vec::new();
    for value in sink.context.run_job(sink, partitions)? {
        let mut rest = &value[..];
        while !rest.is_empty() {
            records.append(&mut codec::take(&mut rest)?);
        }
    }
    Ok(records)
}

/// Actions that bring records to the driver.
impl<T: Data> Rdd<T> {
    /// All of the records, in order. Encoded, they may take a quarter of the driver's memory.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..3, 2).collect()?, [0, 1, 2]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>, Error> {
        fetch(&self.firsts(Site::of("collect"), usize::MAX), 0..self.partitions)
    }

    /// The same, with a job for each partition as it is reached, so the driver holds only one.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let mut sum = 0;
    /// for number in ctx.range(0..4, 2).to_local_iter() {
    ///     sum += number?;
    /// }
    /// assert_eq!(sum, 6);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn to_local_iter(&self) -> LocalIter<T> {
        let sink = self.firsts(Site::of("to_local_iter"), usize::MAX);
        LocalIter { sink, partitions: 0..self.partitions, records: Vec::new().into_iter() }
    }

    /// The first `count` records, from as few partitions as it takes.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..u64::MAX, 100).take(2)?, [0, 1]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn take(&self, count: usize) -> Result<Vec<T>, Error> {
        self.taken(Site::of("take"), count)
    }

    /// The first record. It is an error if there is none.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(5..9, 2).first()?, 5);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn first(&self) -> Result<T, Error> {
        let site = Site::of("first");
        self.taken(site, 1)?.pop().ok_or_else(|| super::empty(site))
    }

    /// Whether it has no record.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert!(ctx.range(0..9, 2).filter(|n| *n > 9).is_empty()?);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.taken(Site::of("is_empty"), 1)?.is_empty())
    }

    fn firsts(&self, site: Site, most: usize) -> Handle {
        self.sink(site, Grain::Record, &Args::new(&most), |&most, all| pack(all, most))
    }

    fn taken(&self, site: Site, count: usize) -> Result<Vec<T>, Error> {
        let (mut records, mut read) = (Vec::new(), 0);
        while records.len() < count {
            let next = read..(read + (read * TAKE_GROWTH).max(1)).min(self.partitions);
            read = next.end;
            records.append(&mut fetch(&self.firsts(site, count - records.len()), next)?);
            if read == self.partitions {
                break;
            }
        }
        records.truncate(count);
        Ok(records)
    }
}

/// Actions that bring pairs to the driver.
impl<K: Key, V: Data> Rdd<(K, V)> {
    /// The pairs as a map. Of those with one key, the last stays.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.parallelize([('a', 1), ('a', 2)], 2).collect_as_map()?, [('a', 2)].into());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn collect_as_map(&self) -> Result<HashMap<K, V>, Error> {
        let sink = self.firsts(Site::of("collect_as_map"), usize::MAX);
        Ok(fetch::<(K, V)>(&sink, 0..self.partitions)?.into_iter().collect())
    }

    /// The values of one key. With a partitioner, only that key's partition is read.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([('a', 1), ('b', 2), ('a', 3)], 2).partition_by(4);
    /// assert_eq!(pairs.lookup(&'a')?, [1, 3]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn lookup(&self, key: &K) -> Result<Vec<V>, Error> {
        let site = Site::of("lookup");
        let partitions = match &self.layout {
            Some(layout) => layout.locate(self.context(), site, key).map(|at| at..at + 1)?,
            None => 0..self.partitions,
        };
        let pairs = self.filtered(site, &Args::new(key), |key, pair| pair.0 == *key);
        let pairs = fetch::<(K, V)>(&pairs.firsts(site, usize::MAX), partitions)?;
        Ok(pairs.into_iter().map(|(_, value)| value).collect())
    }
}

/// An RDD's records, fetched a partition at a time; see [`Rdd::to_local_iter`]. It ends after an
/// error.
#[must_use = "it fetches nothing until it is read"]
pub struct LocalIter<T> {
    sink: Handle,
    partitions: Range<usize>,
    records: std::vec::IntoIter<T>,
}

impl<T: Data> Iterator for LocalIter<T> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.records.len() == 0 {
            let partition = self.partitions.next()?;
            match fetch(&self.sink, partition..partition + 1) {
                Ok(records) => self.records = records.into_iter(),
                Err(error) => {
                    self.partitions = 0..0;
                    return Some(Err(error));
                }
            }
        }
        self.records.next().map(Ok)
    }
}

impl<T> std::fmt::Debug for LocalIter<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LocalIter").field("partitions", &self.partitions).finish_non_exhaustive()
    }
}
