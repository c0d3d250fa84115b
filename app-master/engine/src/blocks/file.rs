//! A file of blocks. It is never synced: nothing in it outlives its node.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::{Block, BlockBuffer};
use crate::executor::fail;
use crate::limits::{BLOCK_BYTES, FILE_BUFFER_BYTES};

/// Blocks being appended to a file. A failure to write fails the task.
pub struct BlockFile {
    file: BufWriter<File>,
    /// What an error calls it.
    path: PathBuf,
    /// Whether the path is removed with this.
    unfinished: bool,
    len: u64,
    ranges: Vec<(u64, u32)>,
    open: BlockBuffer,
}

impl BlockFile {
    /// Makes the file at `path` and its folder, but none above that: those may have been removed.
    pub(crate) fn create(path: PathBuf) -> Self {
        let created = make_folder_of(&path).and_then(|()| File::create(&path));
        Self::new(created, path, true)
    }

    /// Makes a file in `folder` that has no name, and so ends with its last user.
    pub(super) fn nameless(folder: &Path) -> Self {
        Self::new(tempfile::tempfile_in(folder), folder.to_owned(), false)
    }

    fn new(file: io::Result<File>, path: PathBuf, unfinished: bool) -> Self {
        let file = file.unwrap_or_else(|cause| unwritable(&path, &cause));
        let file = BufWriter::with_capacity(FILE_BUFFER_BYTES, file);
        Self { file, path, unfinished, len: 0, ranges: Vec::new(), open: BlockBuffer::default() }
    }

    /// Counts one more record, and gives the bytes to append it to.
    #[inline]
    pub fn record(&mut self) -> &mut Vec<u8> {
        if self.open.has_reached(BLOCK_BYTES) {
            self.close_block();
        }
        self.open.record()
    }

    fn close_block(&mut self) {
        let mut open = std::mem::take(&mut self.open);
        if !open.is_empty() {
            let range = self.append(&mut open);
            self.ranges.push(range);
        }
        self.open = open;
    }

    /// Empties `buffer` into a block, and gives its offset and length.
    pub(super) fn append(&mut self, buffer: &mut BlockBuffer) -> (u64, u32) {
        let (header, body) = buffer.seal().unwrap_or_else(|flaw| fail(flaw));
        let written = self.file.write_all(&header).and_then(|()| self.file.write_all(&body));
        written.unwrap_or_else(|cause| unwritable(&self.path, &cause));
        let range = (self.len, (header.len() + body.len()) as u32);
        self.len += u64::from(range.1);
        buffer.clear();
        range
    }

    /// The file, with all that was appended.
    pub(super) fn flushed(&mut self) -> &File {
        self.file.flush().unwrap_or_else(|cause| unwritable(&self.path, &cause));
        self.file.get_ref()
    }

    /// Keeps the file, and gives the blocks that [`record`](Self::record) made.
    pub(crate) fn finish(mut self) -> Vec<(u64, u32)> {
        self.close_block();
        self.flushed();
        self.unfinished = false;
        std::mem::take(&mut self.ranges)
    }
}

impl Drop for BlockFile {
    fn drop(&mut self) {
        if self.unfinished {
            // What stays goes with the application's folder.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

pub(crate) fn make_folder_of(path: &Path) -> io::Result<()> {
    match path.parent().map_or(Ok(()), std::fs::create_dir) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> ! {
    fail(format_args!("cannot write to {}: {cause}", path.display()))
}

/// Reads the block at `offset`.
pub(super) fn read_block(file: &File, (mut offset, len): (u64, u32)) -> Result<Block, String> {
    let mut bytes = Vec::with_capacity(len as usize);
    while bytes.len() < len as usize {
        match rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset) {
            Ok(0) => return Err("the file has been cut short".to_owned()),
            Ok(read) => offset += read as u64,
            Err(rustix::io::Errno::INTR) => {}
            Err(cause) => return Err(cause.to_string()),
        }
    }
    bytes.truncate(len as usize);
    Block::open(bytes)
}
