//! Caches one partition, then reads it in two tasks that wait at a gate. While both wait on
//! one-slot executors, one of them is away from the block.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, gate: &str) -> Result<()> {
    ctx.wait_for_executors()?;
    // A block that was computed again, rather than fetched, would hold another process id.
    let cached = ctx.range(0..1000, 1).map(|n| (n, std::process::id())).cache();
    let first = cached.collect()?;
    let twice = cached.union(&cached).with(gate.to_owned()).map(|gate, record| {
        crate::gate::pass(gate);
        record
    });
    println!("same {}", twice.collect()? == [&first[..], &first[..]].concat());
    Ok(())
}
