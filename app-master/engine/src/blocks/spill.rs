//! What an operator puts on disk for want of memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::file::read_block;
use super::{Block, BlockBuffer, BlockFile};
use crate::Task;
use crate::executor::fail;
use crate::limits::SPILL_BLOCK_BYTES;

/// One nameless file that holds any number of runs, so spilling often opens no more files.
pub struct SpillFile {
    task: Task,
    file: Rc<RefCell<BlockFile>>,
}

impl SpillFile {
    /// An empty file, on the node's disk.
    pub fn new(task: &Task) -> Self {
        Self { task: task.clone(), file: Rc::new(BlockFile::nameless(task.folder()).into()) }
    }

    /// Begins another run.
    pub fn run(&self) -> Run {
        let (task, file) = (self.task.clone(), self.file.clone());
        Run { task, file, ranges: VecDeque::new(), open: BlockBuffer::default() }
    }
}

/// Records that are written and then, as an iterator, read back in the same order.
pub struct Run {
    task: Task,
    file: Rc<RefCell<BlockFile>>,
    ranges: VecDeque<(u64, u32)>,
    open: BlockBuffer,
}

impl Run {
    /// Counts one more record, and gives the bytes to append it to.
    #[inline]
    pub fn record(&mut self) -> &mut Vec<u8> {
        if self.open.has_reached(SPILL_BLOCK_BYTES) {
            self.write();
        }
        self.open.record()
    }

    fn write(&mut self) {
        let range = self.file.borrow_mut().append(&mut self.open);
        self.task.measure(|metrics| metrics.spilled_bytes += u64::from(range.1));
        self.ranges.push_back(range);
    }

    /// Writes the last records, and frees their buffer.
    pub fn close(&mut self) {
        if !self.open.is_empty() {
            self.write();
        }
        self.open = BlockBuffer::default();
    }

    /// Another reader of the records that have yet to be read.
    pub fn reread(&mut self) -> Self {
        self.close();
        let (task, file, ranges) = (self.task.clone(), self.file.clone(), self.ranges.clone());
        Self { task, file, ranges, open: BlockBuffer::default() }
    }
}

impl Iterator for Run {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        self.close();
        self.task.stop_if_cancelled();
        let range = self.ranges.pop_front()?;
        let block = read_block(self.file.borrow_mut().flushed(), range);
        Some(block.unwrap_or_else(|cause| fail(format_args!("cannot read a spill back: {cause}"))))
    }
}
