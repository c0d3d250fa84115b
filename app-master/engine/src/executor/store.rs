//! An executor's cached partitions, and the eviction that keeps its heap within bounds.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::Setup;
use crate::ids::{BlockId, NodeId, RddId};
use crate::limits::{
    CACHE_KEPT_SHARE, CACHE_MOST_SHARE, EXECUTOR_BASE_BYTES, HEAP_SHARE, SLOT_BASE_BYTES,
};
use crate::sync::lock;
use crate::wire::{FileName, Held, Stored};
use crate::{BlockFile, memory};

/// A partition's records, as they are in memory.
pub trait Cached: Any + Send + Sync {
    /// Serializes them.
    fn write(&self, file: &mut BlockFile);
}

pub(super) struct Store {
    node: NodeId,
    folder: PathBuf,
    heap: usize,
    /// How much of the heap is in use.
    used: fn() -> usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<BlockId, Entry>,
    /// The blocks in memory, the least recently used first.
    by_use: BTreeMap<u64, BlockId>,
    clock: u64,
    bytes: usize,
    /// What the master has yet to be told.
    changes: BTreeMap<BlockId, Held>,
}

/// It is in memory, on disk, or both.
struct Entry {
    file: FileName,
    memory: Option<InMemory>,
    disk: Option<Stored>,
}

struct InMemory {
    records: Arc<dyn Cached>,
    bytes: usize,
    used_at: u64,
    /// Whether eviction writes it out.
    to_disk: bool,
}

impl Store {
    pub(super) fn new(setup: &Setup, used: fn() -> usize) -> Self {
        let (node, folder) = (setup.seat.node, setup.folder.clone());
        let base = EXECUTOR_BASE_BYTES + u64::from(setup.seat.slots) * SLOT_BASE_BYTES;
        let free = setup.memory.saturating_sub(base).max(setup.memory / 4);
        let heap = (free as f64 * HEAP_SHARE) as usize;
        Self { node, folder, heap, used, state: Mutex::default() }
    }

    /// How large the heap may grow.
    pub(super) fn heap(&self) -> usize {
        self.heap
    }

    /// A block's records, or else its file.
    pub(super) fn get(&self, block: BlockId) -> Option<Result<Arc<dyn Cached>, Stored>> {
        let State { entries, by_use, clock, changes, .. } = &mut *lock(&self.state);
        let entry = entries.get_mut(&block)?;
        // The master may have given it up after a failed fetch.
        changes.entry(block).or_insert(Held::Yes);
        let Some(memory) = &mut entry.memory else { return entry.disk.clone().map(Err) };
        by_use.remove(&memory.used_at);
        *clock += 1;
        memory.used_at = *clock;
        by_use.insert(*clock, block);
        Some(Ok(memory.records.clone()))
    }

    pub(super) fn put(
        &self,
        file: FileName,
        records: Arc<dyn Cached>,
        bytes: usize,
        to_disk: bool,
    ) {
        memory::adopt(-(bytes as isize));
        let memory = InMemory { records, bytes, used_at: 0, to_disk };
        self.insert(Entry { file, memory: Some(memory), disk: None });
    }

    pub(super) fn put_on_disk(&self, file: FileName, write: impl FnOnce(&mut BlockFile)) -> Stored {
        let stored = self.write(file, write);
        self.insert(Entry { file, memory: None, disk: Some(stored.clone()) });
        stored
    }

    fn write(&self, file: FileName, write: impl FnOnce(&mut BlockFile)) -> Stored {
        let mut blocks = BlockFile::create(self.folder.join(file.path()));
        write(&mut blocks);
        Stored { node: self.node, file, ranges: blocks.finish(), carried: None }
    }

    fn insert(&self, mut entry: Entry) {
        let (mut state, block) = (lock(&self.state), entry.file.block);
        let twin = state.remove(block);
        if let Some(memory) = &mut entry.memory {
            state.clock += 1;
            memory.used_at = state.clock;
            state.bytes += memory.bytes;
            state.by_use.insert(memory.used_at, block);
        }
        state.add(entry);
        drop(state);
        drop(twin);
    }

    /// The block's file, which is written if it has none.
    pub(super) fn export(&self, block: BlockId) -> Option<Stored> {
        // One file has one writer.
        static WRITING: Mutex<()> = Mutex::new(());
        let _alone = lock(&WRITING);
        let (file, records) = match lock(&self.state).entries.get(&block)? {
            Entry { disk: Some(stored), .. } => return Some(stored.clone()),
            Entry { file, memory, .. } => (*file, memory.as_ref()?.records.clone()),
        };
        let stored = self.write(file, |blocks| records.write(blocks));
        if let Some(entry) = lock(&self.state).entries.get_mut(&block) {
            entry.disk = Some(stored.clone());
        }
        Some(stored)
    }

    /// Drops a block whose file can't be read.
    pub(super) fn discard(&self, block: BlockId) {
        let mut state = lock(&self.state);
        let _gone = state.remove(block);
        state.changes.insert(block, Held::No);
        drop(state);
    }

    /// Takes these RDDs' blocks out, for the caller to drop.
    pub(super) fn forget(&self, rdds: &[RddId]) -> impl Send + use<> {
        let (mut state, mut gone) = (lock(&self.state), Vec::new());
        for &rdd in rdds {
            while let Some((&block, _)) = state.entries.range(BlockId::all_of(rdd)).next() {
                gone.extend(state.remove(block));
                state.changes.remove(&block);
            }
        }
        gone
    }

    pub(super) fn take_changes(&self) -> Vec<(BlockId, Held)> {
        std::mem::take(&mut lock(&self.state).changes).into_iter().collect()
    }

    /// Whether a block of `rdd`, already on the heap, can stay. An RDD never evicts its own blocks:
    /// reading one that is too large in order would then find none of them.
    pub(super) fn make_room_for_block(&self, rdd: RddId, bytes: usize) -> bool {
        let most = (self.heap as f64 * CACHE_MOST_SHARE) as usize;
        let fits = || lock(&self.state).bytes + bytes <= most && (self.used)() <= self.heap;
        bytes <= most && self.evict_until(fits, Some(rdd), 0)
    }

    /// Whether the heap can take `more`.
    pub(super) fn make_room_for_work(&self, more: usize) -> bool {
        let kept = (self.heap as f64 * CACHE_KEPT_SHARE) as usize;
        self.evict_until(|| (self.used)() + more <= self.heap, None, kept)
    }

    fn evict_until(&self, fits: impl Fn() -> bool, spared: Option<RddId>, kept: usize) -> bool {
        while !fits() {
            let state = lock(&self.state);
            // Evicting a block that a task is reading would free nothing.
            let idle = |block: &BlockId| {
                let memory = state.entries[block].memory.as_ref()?;
                let free = Some(block.rdd) != spared && Arc::strong_count(&memory.records) == 1;
                free.then(|| (*block, memory.records.clone(), memory.to_disk))
            };
            let victim = state.by_use.values().take_while(|_| state.bytes > kept).find_map(idle);
            drop(state);
            let Some((block, _claim, to_disk)) = victim else { return false };
            if to_disk {
                self.export(block);
            }
            let mut state = lock(&self.state);
            let Some(Entry { file, memory, disk }) = state.remove(block) else { continue };
            match disk {
                Some(_) => state.add(Entry { file, memory: None, disk }),
                None => drop(state.changes.insert(block, Held::No)),
            }
            drop(state);
            memory::adopt(memory.map_or(0, |memory| memory.bytes as isize));
        }
        true
    }
}

impl State {
    fn add(&mut self, entry: Entry) {
        let memory = entry.memory.as_ref().map_or(0, |memory| memory.bytes as u64);
        let disk = entry.disk.as_ref().map_or(0, Stored::bytes);
        self.changes.insert(entry.file.block, Held::Anew { memory, disk });
        self.entries.insert(entry.file.block, entry);
    }

    fn remove(&mut self, block: BlockId) -> Option<Entry> {
        let entry = self.entries.remove(&block)?;
        if let Some(memory) = &entry.memory {
            self.by_use.remove(&memory.used_at);
            self.bytes -= memory.bytes;
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::TaskId;

    impl Cached for () {
        fn write(&self, file: &mut BlockFile) {
            file.record().push(1);
        }
    }

    fn block(rdd: u32) -> BlockId {
        BlockId { rdd: RddId(rdd), partition: 0 }
    }

    /// A cache of 800 bytes that holds a block of 250 of each of the RDDs 0, 1 and 2.
    fn full(folder: &tempfile::TempDir, to_disk: bool) -> Store {
        let (folder, state) = (folder.path().to_owned(), Mutex::default());
        let store = Store { node: NodeId(0), folder, heap: 1000, used: || 0, state };
        for rdd in 0..3 {
            store.put(FileName { block: block(rdd), task: TaskId(0) }, Arc::new(()), 250, to_disk);
        }
        store
    }

    fn lost(store: &Store) -> Vec<u32> {
        let lost = store.take_changes().into_iter().filter(|(_, held)| *held == Held::No);
        lost.map(|(block, _)| block.rdd.0).collect()
    }

    #[test]
    fn the_least_recently_used_block_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let store = full(&folder, false);
        store.get(block(0));
        assert!(store.make_room_for_block(RddId(9), 250));
        assert_eq!(lost(&store), [1]);
    }

    #[test]
    fn a_block_that_is_being_read_or_is_of_the_same_rdd_stays() {
        let folder = tempfile::tempdir().unwrap();
        let store = full(&folder, false);
        let _reading = store.get(block(0));
        assert!(!store.make_room_for_block(RddId(1), 700));
        assert_eq!(lost(&store), [2]);
    }

    #[test]
    fn a_block_that_could_never_fit_evicts_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = full(&folder, false);
        assert!(!store.make_room_for_block(RddId(9), 801));
        assert_eq!(lost(&store), []);
    }

    #[test]
    fn an_evicted_block_moves_to_disk_if_its_storage_allows() {
        let folder = tempfile::tempdir().unwrap();
        let store = full(&folder, true);
        assert!(store.make_room_for_block(RddId(9), 250));
        assert_eq!(lost(&store), []);
        let Some(Err(stored)) = store.get(block(0)) else { panic!("it is not on disk") };
        assert_eq!(
            folder.path().join(stored.file.path()).metadata().unwrap().len(),
            stored.bytes()
        );
    }

    #[test]
    fn operators_leave_the_cache_its_share() {
        let folder = tempfile::tempdir().unwrap();
        let store = full(&folder, false);
        assert!(!store.make_room_for_work(2000));
        assert_eq!(lost(&store), [0, 1]);
    }
}
