//! Shuffles on two executors, perhaps caches a partition, rests until `rest` opens, and then reads
//! the shuffle again.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, cache: bool, gate: &str, rest: &str) -> Result<()> {
    let pairs = ctx.range(0..100, 2).with(gate.to_owned()).map(|gate, n| {
        crate::gate::pass(gate);
        (n % 10, n)
    });
    let sums = pairs.reduce_by_key(|a, b| a + b).values();
    let holder = ctx.range(0..1, 1).map(|_| std::process::id());
    let holder = if cache { holder.cache() } else { holder };
    let first = holder.collect()?;
    println!("sum {}", sums.sum()?);
    crate::gate::wait_until_open(rest);
    println!("sum {} in {} stage", sums.sum()?, ctx.last_job().unwrap().stages);
    println!("same executor {}", holder.collect()? == first);
    Ok(())
}
