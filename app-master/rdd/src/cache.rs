//! Reads and fills the cache for a persisted RDD.

use std::any::Any;
use std::sync::Arc;

use bobbin_engine::{BlockFile, Cached, Found, Gauge, Scope, Storage};

use crate::stream::{self, Batch, Stream};
use crate::{Data, codec};

/// A partition, in the batches that it came in.
struct Chunks<T>(Vec<Arc<Vec<T>>>);

impl<T: Data> Cached for Chunks<T> {
    fn write(&self, file: &mut BlockFile) {
        self.0.iter().for_each(|chunk| write(chunk, file));
    }
}

fn write<T: Data>(records: &[T], file: &mut BlockFile) {
    records.iter().for_each(|record| codec::encode(record, file.record()));
}

pub(crate) fn open<T: Data>(scope: Scope, storage: Storage) -> Stream<T> {
    match scope.find() {
        Some(Found::Memory(cached)) => {
            let any: Arc<dyn Any + Send + Sync> = cached;
            read(any.downcast().expect("an RDD has one record type"))
        }
        Some(Found::Blocks(blocks)) => stream::decoded(blocks),
        None if storage == Storage::Disk => to_disk(&scope, stream::compute(scope.clone())),
        None => fill(&scope, storage),
    }
}

/// Holding the whole partition tells the store that evicting it would free nothing.
fn read<T: Data>(chunks: Arc<Chunks<T>>) -> Stream<T> {
    Box::new((0..chunks.0.len()).map(move |at| {
        stream::stop_if_cancelled();
        Batch::Shared(chunks.0[at].clone())
    }))
}

fn fill<T: Data>(scope: &Scope, storage: Storage) -> Stream<T> {
    let gauge = Gauge::start();
    let (mut chunks, mut least) = (Vec::new(), 0);
    let mut input = stream::compute::<T>(scope.clone());
    while let Some(batch) = input.next() {
        least += size_of_val(&*batch);
        chunks.push(batch.into_shared());
        if !scope.fits_in_cache(least.max(gauge.grown().max(0) as usize)) {
            let all = Box::new(chunks.into_iter().map(Batch::Shared).chain(input));
            return if storage == Storage::Memory { all } else { to_disk(scope, all) };
        }
    }
    drop(input);
    // A closure that saw the cancel may have stopped short.
    stream::stop_if_cancelled();
    let chunks = Arc::new(Chunks(chunks));
    scope.keep_in_memory(chunks.clone(), least.max(gauge.grown().max(0) as usize));
    read(chunks)
}

fn to_disk<T: Data>(scope: &Scope, input: Stream<T>) -> Stream<T> {
    stream::decoded(scope.keep_on_disk(|file| {
        input.for_each(|batch| write(&batch, file));
        stream::stop_if_cancelled();
    }))
}
