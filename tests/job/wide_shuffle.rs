//! A shuffle of some megabytes, from 6 map tasks to 12 reducers, with a gate on either side. It
//! prints `before`, and then how many numbers came through and their sum.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, maps: &str, reducers: &str) -> Result<()> {
    ctx.wait_for_executors()?;
    println!("before");
    let numbers = ctx.range(0..6000, 6).with(maps.to_owned()).map(|gate, n| {
        if n % 1000 == 0 {
            crate::gate::pass(gate);
        }
        // A kilobyte that does not compress.
        let noise = (1..=128).map(|step| (n * 128 + step).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        (n, noise.collect::<Vec<u64>>())
    });
    let shuffled = numbers.shuffle_into(12).reduce_by_key(|first, _| first);
    let held = shuffled.with(reducers.to_owned()).map(|gate, (n, _)| {
        crate::gate::pass(gate);
        n
    });
    let numbers = held.collect()?;
    println!("{} numbers, sum {}", numbers.len(), numbers.iter().sum::<u64>());
    Ok(())
}
