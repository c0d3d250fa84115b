//! A partition that can be read any number of times.

use std::rc::Rc;
use std::sync::Arc;

use bobbin_engine::{Run, SpillFile, Task};

use super::Budget;
use crate::stream::{self, Batch, Stream};
use crate::{Data, codec};

/// Its first records are in memory, and any that don't fit on disk.
pub(crate) struct Replay<T> {
    head: Rc<[Arc<Vec<T>>]>,
    tail: Option<Run>,
}

impl<T: Data> Replay<T> {
    pub(crate) fn new(task: &Task, records: Stream<T>) -> Self {
        let (mut head, mut tail, mut budget) = (Vec::new(), None, Budget::new(task));
        for batch in records {
            if tail.is_none() && !budget.is_spent(0) {
                head.push(batch.into_shared());
                continue;
            }
            let run = tail.get_or_insert_with(|| SpillFile::new(task).run());
            batch.iter().for_each(|record| codec::encode(record, run.record()));
        }
        Self { head: head.into(), tail }
    }

    pub(crate) fn read(&mut self) -> Stream<T> {
        let head = self.head.clone();
        let head = (0..head.len()).map(move |at| Batch::Shared(head[at].clone()));
        let tail = self.tail.as_mut().map(Run::reread).into_iter().flat_map(stream::decoded);
        Box::new(head.chain(tail))
    }
}
