//! A map task's output: one file, in which the blocks of all partitions are interleaved.

use std::path::PathBuf;

use bytes::Bytes;

use super::{BlockBuffer, BlockFile};
use crate::limits::{BLOCK_BYTES, LEAST_BLOCK_BYTES, TRIAL_BLOCK_PARTS, WRITE_BUFFER_SHARE};
use crate::wire::{Extent, Output};
use crate::{Task, fail, prefetch};

/// Sorts a map task's records into its reducers' partitions.
pub struct ShuffleWriter {
    task: Task,
    path: PathBuf,
    /// Made with the first block, so a task with no output has no file.
    file: Option<BlockFile>,
    /// Each with the size at which it gets its full room, or else is written.
    buffers: Vec<(BlockBuffer, usize)>,
    /// Of all of each partition's records.
    digests: Vec<u32>,
    block_bytes: usize,
    /// Up to this much goes to the master, and needs no file.
    carried_bytes: usize,
    records: u64,
    extents: Vec<Extent>,
}

impl ShuffleWriter {
    pub(crate) fn new(task: Task, path: PathBuf, partitions: usize, carried_bytes: usize) -> Self {
        let buffered = (task.memory_share() as f64 * WRITE_BUFFER_SHARE) as usize;
        let block_bytes = (buffered / partitions.max(1)).clamp(LEAST_BLOCK_BYTES, BLOCK_BYTES);
        let trial = || (BlockBuffer::default(), block_bytes / TRIAL_BLOCK_PARTS);
        let buffers = std::iter::repeat_with(trial).take(partitions).collect();
        let digests = vec![0; partitions];
        Self {
            task,
            path,
            file: None,
            buffers,
            digests,
            block_bytes,
            carried_bytes,
            records: 0,
            extents: Vec::new(),
        }
    }

    /// Counts one more record of `partition`, and gives the bytes to append it to.
    #[inline]
    pub fn record(&mut self, partition: usize) -> &mut Vec<u8> {
        let (buffer, limit) = &self.buffers[partition];
        if buffer.has_reached(*limit) {
            self.make_room(partition);
        }
        let bytes = self.buffers[partition].0.record();
        // The processor follows only a few streams of writes by itself.
        let end = bytes.as_ptr_range().end;
        [128, 192].into_iter().for_each(|ahead| prefetch(end.wrapping_add(ahead)));
        bytes
    }

    #[cold]
    fn make_room(&mut self, partition: usize) {
        let (buffer, limit) = &mut self.buffers[partition];
        *limit = self.block_bytes;
        match buffer.has_reached(*limit) {
            true => self.write(partition),
            // With some for the record that passes the limit.
            false => buffer.reserve(*limit + *limit / TRIAL_BLOCK_PARTS),
        }
    }

    fn tally(&mut self, partition: usize) {
        let mut digest = crc32fast::Hasher::new_with_initial(self.digests[partition]);
        digest.update(self.buffers[partition].0.bytes());
        self.digests[partition] = digest.finalize();
        self.records += u64::from(self.buffers[partition].0.records());
    }

    fn write(&mut self, partition: usize) {
        self.tally(partition);
        let (offset, len) = self.task.writing(|| {
            let file = self.file.get_or_insert_with(|| BlockFile::create(self.path.clone()));
            file.append(&mut self.buffers[partition].0)
        });
        self.extents.push(Extent { partition: partition as u32, offset, len });
    }

    /// Writes what is left and gives the file's index, or else gives all of a small output.
    pub fn finish(mut self) -> Output {
        let left: usize = self.buffers.iter().map(|(buffer, _)| buffer.sealed_len()).sum();
        let carries = self.file.is_none() && self.carried_bytes > 0 && left <= self.carried_bytes;
        let mut carried = Vec::<(u32, Bytes)>::new();
        for partition in 0..self.buffers.len() {
            match (self.buffers[partition].0.is_empty(), carries) {
                (true, _) => {}
                (false, false) => self.write(partition),
                (false, true) => {
                    self.tally(partition);
                    let sealed = self.buffers[partition].0.seal();
                    let (header, body) = sealed.unwrap_or_else(|flaw| fail(flaw));
                    carried.push((partition as u32, [&header[..], &body].concat().into()));
                }
            }
        }
        self.task.writing(|| self.file.map(BlockFile::finish));
        let written = self.extents.iter().map(|extent| u64::from(extent.len));
        let bytes: u64 = written.chain(carried.iter().map(|block| block.1.len() as u64)).sum();
        self.task.measure(|metrics| metrics.shuffle_bytes_written += bytes);
        self.extents.sort_unstable();
        let mut digest = crc32fast::Hasher::new();
        digest.update(&self.records.to_le_bytes());
        self.digests.iter().for_each(|part| digest.update(&part.to_le_bytes()));
        match carries {
            true => Output::Carried(carried, digest.finalize()),
            false => Output::Shuffle(self.extents, digest.finalize()),
        }
    }
}
