//! A partition, as a user's closure sees it.

use crate::stream::{Batch, Stream};

/// The records of one partition, in order.
///
/// As an iterator it gives them by value, which clones those of a cached partition.
/// [`for_each_ref`](Self::for_each_ref) and [`next_slice`](Self::next_slice) borrow them in place.
pub struct Records<T> {
    current: std::vec::IntoIter<T>,
    lent: Option<Batch<T>>,
    rest: std::iter::Fuse<Stream<T>>,
}

impl<T> Records<T> {
    pub(crate) fn new(stream: Stream<T>) -> Self {
        Self { current: Vec::new().into_iter(), lent: None, rest: stream.fuse() }
    }

    /// Borrows the next few records: at least one, unless none is left.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let sizes = ctx.range(0..5000, 1).cache().map_partitions(|mut records| {
    ///     let mut size = 0;
    ///     while let Some(slice) = records.next_slice() {
    ///         size += slice.len();
    ///     }
    ///     [size]
    /// });
    /// assert_eq!(sizes.collect()?, [5000]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn next_slice(&mut self) -> Option<&[T]> {
        self.lent = None;
        self.lent = match self.current.len() {
            0 => self.rest.find(|batch| !batch.is_empty()),
            _ => Some(Batch::Owned(std::mem::take(&mut self.current).collect())),
        };
        self.lent.as_deref()
    }

    /// Calls `visit` on each record, cloning none.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let rows = ctx.parallelize([vec![1, 2], vec![3]], 1).cache();
    /// let cells = rows.map_partitions(|rows| {
    ///     let mut cells = 0;
    ///     rows.for_each_ref(|row| cells += row.len());
    ///     [cells]
    /// });
    /// assert_eq!(cells.collect()?, [3]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[inline]
    pub fn for_each_ref(mut self, mut visit: impl FnMut(&T)) {
        while let Some(slice) = self.next_slice() {
            slice.iter().for_each(&mut visit);
        }
    }
}

impl<T: Clone> Records<T> {
    #[cold]
    fn refill(&mut self) -> Option<T> {
        self.current = Vec::new().into_iter();
        self.current = self.rest.find(|batch| !batch.is_empty())?.into_iter();
        self.current.next()
    }
}

impl<T: Clone> Iterator for Records<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.current.next().or_else(|| self.refill())
    }

    #[inline]
    fn fold<B, F: FnMut(B, T) -> B>(self, first: B, mut fold: F) -> B {
        let first = self.current.fold(first, &mut fold);
        self.rest.fold(first, |sum, batch| batch.into_iter().fold(sum, &mut fold))
    }

    fn count(self) -> usize {
        self.current.len() + self.rest.map(|batch| batch.len()).sum::<usize>()
    }
}

impl<T> std::fmt::Debug for Records<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}
