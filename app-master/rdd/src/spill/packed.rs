//! Sorts a shuffle's pairs where they lie in its blocks. Only the keys are decoded and moved. A value
//! is decoded when its turn comes, so what it allocates is used and freed while the processor still
//! has it in its cache.

use std::cmp::Ordering;
use std::marker::PhantomData;

use bobbin_engine::{Block, Blocks, Task, fail, prefetch};

use super::Budget;
use super::sort::Runs;
use crate::data::Code;
use crate::limits::{LOOKAHEAD_KEYS, MOVED_VALUE_BYTES};
use crate::stream::{self, Stream};
use crate::{Data, codec};

/// The length of a value that gives its own, in four more bytes.
const LONG: u8 = u8::MAX;

/// Whether values of this type are dearer to hold and move than to find again.
pub(crate) const fn is_worth_packing<V>() -> bool {
    std::mem::needs_drop::<V>() || size_of::<V>() > MOVED_VALUE_BYTES
}

/// Appends the key, the value's length, and the value.
#[inline]
pub(crate) fn pack<K: Data, V: Data>((key, value): &(K, V), out: &mut Vec<u8>) {
    codec::encode(key, out);
    out.push(LONG);
    let start = out.len();
    codec::encode(value, out);
    match out.len() - start {
        short if short < LONG.into() => out[start - 1] = short as u8,
        // A block refuses a record that is too long for this.
        long => drop(out.splice(start..start, (long as u32).to_le_bytes())),
    }
}

/// Takes a length and that many bytes off the front.
#[inline]
fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = match *bytes.split_off_first()? {
        LONG => u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize,
        short => short.into(),
    };
    bytes.split_off(..len)
}

#[cold]
fn misshapen<K>() -> ! {
    fail(codec::left_over::<K>())
}

/// Blocks, and each pair's key with the block and offset of its value.
struct Held<K, V> {
    blocks: Vec<Block>,
    keys: Vec<(K, u32, u32)>,
    marker: PhantomData<V>,
}

impl<K: Data, V: Data> Held<K, V> {
    fn new() -> Self {
        Self { blocks: Vec::new(), keys: Vec::new(), marker: PhantomData }
    }

    fn add(&mut self, block: Block) {
        let (number, mut rest) = (self.blocks.len() as u32, block.bytes());
        self.keys.reserve(block.records().min(rest.len()));
        for _ in 0..block.records() {
            let key = codec::take(&mut rest).unwrap_or_else(|error| fail(error));
            self.keys.push((key, number, (block.bytes().len() - rest.len()) as u32));
            take_value(&mut rest).unwrap_or_else(|| misshapen::<K>());
        }
        if !rest.is_empty() {
            misshapen::<K>();
        }
        self.blocks.push(block);
    }

    fn sorted(self, compare: impl Fn(&K, &K) -> Ordering + Code) -> impl Iterator<Item = (K, V)> {
        let Self { blocks, mut keys, .. } = self;
        keys.sort_by(|a, b| compare(&a.0, &b.0));
        let mut keys = keys.into_iter();
        std::iter::from_fn(move || {
            let from = |block: u32, offset: u32| &blocks[block as usize].bytes()[offset as usize..];
            if let Some(&(_, block, offset)) = keys.as_slice().get(LOOKAHEAD_KEYS) {
                let ahead = from(block, offset).as_ptr();
                [0, 64, 128].into_iter().for_each(|line| prefetch(ahead.wrapping_add(line)));
            }
            let (key, block, offset) = keys.next()?;
            let value = take_value(&mut from(block, offset)).expect("it was passed over before");
            Some((key, codec::decode(value)))
        })
    }
}

/// The pairs that [`pack`] wrote, in the order of their keys and then of their arrival.
pub(crate) fn sort_packed<K: Data, V: Data>(
    task: &Task,
    blocks: Blocks,
    compare: impl Fn(&K, &K) -> Ordering + Code,
) -> Stream<(K, V)> {
    let (mut held, mut budget, mut runs) = (Held::new(), Budget::new(task), Runs::new(task));
    for block in blocks {
        if budget.is_spent(super::sort::growth(&held.keys, block.records()))
            && !held.keys.is_empty()
        {
            runs.push(std::mem::replace(&mut held, Held::new()).sorted(compare));
            budget.reset();
        }
        held.add(block);
    }
    if runs.is_empty() {
        return stream::of(held.sorted(compare));
    }
    runs.push(held.sorted(compare));
    stream::of(runs.merge(move |a: &(K, V), b| compare(&a.0, &b.0)))
}
