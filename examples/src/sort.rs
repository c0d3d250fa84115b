//! Sorts records of 100 bytes, and prints a checksum that depends on their order.

use std::num::Wrapping;

use bobbin::{Context, Order, Result};

use crate::Args;
use crate::data::{ids, mix, payload};

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [mappers, records, reducers] = args.numbers()?;
    let sorted = ids(ctx, mappers, records)
        .map(|id| (mix(id) >> 1, payload(id, 92)))
        .shuffle_into(reducers as usize)
        .sort_by_key(Order::Ascending);
    // For each partition: its count, the sum of its terms, and their sum weighted by rank.
    let parts = sorted.map_partitions(|rows| {
        let [mut count, mut sum, mut weighted] = [Wrapping(0u64); 3];
        for (key, value) in rows {
            let term = Wrapping(key + u64::from(value[91]));
            count += 1;
            sum += term;
            weighted += count * term;
        }
        [(count, sum, weighted)]
    });
    let [mut before, mut checksum] = [Wrapping(0u64); 2];
    for (count, sum, weighted) in parts.collect()? {
        checksum += weighted + before * sum;
        before += count;
    }
    println!("records {before}\nchecksum {checksum}");
    Ok(())
}
