//! Reads blocks in order from files on any nodes, with the next ones already on their way.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;

use bytes::Bytes;

use super::Block;
use super::fetch::{Fetch, Miss, Request};
use super::file::read_block;
use crate::Task;
use crate::executor::interrupt;
use crate::ids::{ExecutorId, NodeId};
use crate::limits::{FETCH_WINDOW_BYTES, FETCH_WINDOW_RANGES};
use crate::wire::{Failure, FileName, Stored};

/// The blocks of a shuffle's partition, or of a cached one. One that can't be had interrupts the
/// task, and the master has it made again.
pub struct Blocks {
    task: Task,
    /// Who was said to have them, if they are a cached partition.
    holder: Option<ExecutorId>,
    unasked: VecDeque<Location>,
    /// The one being read, and the next.
    windows: VecDeque<Window>,
    open: Option<(FileName, File)>,
}

struct Location {
    node: NodeId,
    file: FileName,
    range: (u64, u32),
    carried: Option<Bytes>,
}

/// Consecutive blocks, and one request to each other node that has some of them.
struct Window {
    blocks: VecDeque<Location>,
    fetches: BTreeMap<NodeId, Fetch>,
}

impl Blocks {
    pub(crate) fn new(task: Task, files: &[Stored], holder: Option<ExecutorId>) -> Self {
        let locations = |stored: &Stored| {
            let Stored { node, file, ranges, mut carried } = stored.clone();
            ranges.into_iter().map(move |range| Location {
                node,
                file,
                range,
                carried: carried.take(),
            })
        };
        let unasked = files.iter().flat_map(locations).collect();
        Self { task, holder, unasked, windows: VecDeque::new(), open: None }
    }

    fn ask(&mut self) -> Window {
        let (mut blocks, mut bytes) = (VecDeque::new(), 0);
        let mut requests = BTreeMap::<NodeId, Request>::new();
        while bytes < FETCH_WINDOW_BYTES
            && blocks.len() < FETCH_WINDOW_RANGES
            && let Some(at) = self.unasked.pop_front()
        {
            if at.node != self.task.node_id() && at.carried.is_none() {
                bytes += u64::from(at.range.1);
                requests.entry(at.node).or_default().push_back((at.file, at.range));
            }
            blocks.push_back(at);
        }
        let fetch = |(node, request)| (node, self.task.fetch(node, request));
        Window { blocks, fetches: requests.into_iter().map(fetch).collect() }
    }

    fn read_here(&mut self, at: &Location) -> Result<Block, String> {
        if let Some(block) = &at.carried {
            return Block::open(block.to_vec());
        }
        let path = || self.task.folder().join(at.file.path());
        let file = match self.open.take() {
            Some((name, file)) if name == at.file => file,
            _ => File::open(path()).map_err(|cause| format!("{}: {cause}", path().display()))?,
        };
        read_block(&self.open.insert((at.file, file)).1, at.range)
    }
}

impl Iterator for Blocks {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        self.windows.pop_front_if(|window| window.blocks.is_empty());
        while self.windows.len() < 2 && !self.unasked.is_empty() {
            let window = self.ask();
            self.windows.push_back(window);
        }
        let window = self.windows.front_mut()?;
        let at = window.blocks.pop_front()?;
        let task = self.task.clone();
        let fetch = window.fetches.get_mut(&at.node).filter(|_| at.carried.is_none());
        let fetched = fetch.map(|fetch| task.fetching(|| fetch.next()));
        self.task.stop_if_cancelled();
        if self.holder.is_none() {
            self.task.measure(|metrics| match at.node == task.node_id() {
                false => metrics.shuffle_bytes_remote += u64::from(at.range.1),
                true => metrics.shuffle_bytes_local += u64::from(at.range.1),
            });
        }
        let block = match fetched {
            None => task.fetching(|| self.read_here(&at)),
            Some(Ok(bytes)) => Block::open(bytes),
            Some(Err(Miss::Gone(reason))) => Err(reason),
            Some(Err(Miss::Silent(reason))) => interrupt(Failure::Unreachable(at.node, reason)),
        };
        Some(block.unwrap_or_else(|reason| match self.holder {
            Some(holder) => self.task.miss(at.file.block, holder),
            None => interrupt(Failure::Fetch(at.file, reason)),
        }))
    }
}
