//! A sort in a context so small that nearly every block becomes a run.

use bobbin::{Bytes, Context, Result};

pub(crate) fn run(runs: u64) -> Result<()> {
    let ctx = Context::local_with(1, 16 << 10)?;
    // Each record fills a block of its own.
    let pairs = ctx.range(0..runs, 1).map(|n| (n * 7919 % 1009, Bytes::from(vec![0; 8 << 10])));
    let keys = pairs.repartition_and_sort_within_partitions(1).keys().collect()?;
    let spilled = ctx.last_job().is_some_and(|job| job.spilled_bytes > 0);
    println!("{} keys, sorted {}, spilled {spilled}", keys.len(), keys.is_sorted());
    Ok(())
}
