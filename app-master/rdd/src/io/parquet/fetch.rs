//! Gets columns' bytes in few reads, since on S3 each is a request, and with bounded memory.

use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;

use crate::io::pinned::Pinned;
use crate::limits::{PARQUET_GAP_BYTES, PARQUET_READ_BYTES};

pub(super) fn read(file: &Pinned, range: Range<u64>) -> Bytes {
    file.read_at(range).unwrap_or_else(|cause| file.fail(cause))
}

/// Pieces of a file, each with its offset.
#[derive(Default)]
pub(super) struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    pub(super) fn one(file: &Pinned, range: Range<u64>) -> Self {
        Self::of(file, &[range])
    }

    pub(super) fn of(file: &Pinned, ranges: &[Range<u64>]) -> Self {
        Self(ranges.iter().map(|range| (range.start, read(file, range.clone()))).collect())
    }

    /// The ranges of as many of these row groups as fit, which may be none. Near ones are one read.
    pub(super) fn ahead(file: &Pinned, groups: impl Iterator<Item = Vec<Range<u64>>>) -> Self {
        let mut spans = Vec::<Range<u64>>::new();
        for group in groups {
            let (count, last) = (spans.len(), spans.last().cloned());
            for range in group {
                match spans.last_mut() {
                    Some(last)
                        if (last.end..=last.end + PARQUET_GAP_BYTES).contains(&range.start) =>
                    {
                        last.end = range.end;
                    }
                    _ => spans.push(range),
                }
            }
            if spans.iter().map(|span| span.end - span.start).sum::<u64>() > PARQUET_READ_BYTES {
                spans.splice(count.saturating_sub(1).., last);
                break;
            }
        }
        Self::of(file, &spans)
    }

    pub(super) fn get(&self, range: Range<u64>) -> Option<Bytes> {
        self.0.iter().find_map(|(start, bytes)| {
            let (from, to) = (range.start.checked_sub(*start)?, range.end - start);
            (to <= bytes.len() as u64).then(|| bytes.slice(from as usize..to as usize))
        })
    }
}

/// One column of one row group. Unless it came whole, it is read a step at a time.
pub(super) struct Chunk {
    file: Pinned,
    pub(super) range: Range<u64>,
    step: u64,
    held: Mutex<Fetched>,
}

impl Chunk {
    /// It takes its share of the bytes that may be held, among chunks of `total` bytes.
    pub(super) fn new(file: &Pinned, range: Range<u64>, total: u64, fetched: &Fetched) -> Self {
        let share = (range.end - range.start) as f64 / total as f64;
        let step = ((PARQUET_READ_BYTES as f64 * share) as u64).max(PARQUET_GAP_BYTES);
        let whole = fetched.get(range.clone()).map(|bytes| (range.start, bytes));
        Self { file: file.clone(), range, step, held: Mutex::new(Fetched(Vec::from_iter(whole))) }
    }

    /// So many bytes from `start`, or as many as it has.
    pub(super) fn get(&self, start: u64, length: usize) -> Bytes {
        let at = |offset: u64| offset.clamp(self.range.start, self.range.end);
        let range = at(start)..at(start + length as u64);
        let mut held = self.held.lock().expect("a failed read ends the task");
        held.get(range.clone()).unwrap_or_else(|| {
            *held = Fetched::default();
            *held = Fetched::one(&self.file, range.start..at(range.end + self.step));
            held.get(range).expect("it has just been read")
        })
    }
}
