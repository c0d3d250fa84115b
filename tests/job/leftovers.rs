//! Makes wide shuffles, blocks on disk and broadcasts, and drops each round's. It waits at a gate
//! after the first round and after the last.

use bobbin::{Context, Result, Storage};

pub(crate) fn run(ctx: &Context, first: &str, last: &str) -> Result<()> {
    let slots = ctx.wait_for_executors()?;
    for (rounds, gate) in [(1, first), (4, last)] {
        for _ in 0..rounds {
            let numbers =
                ctx.range(0..256 * 256, 256).with(ctx.broadcast(1)).map(|one, n| n + **one);
            println!("{}", numbers.repartition(256).persist(Storage::Disk).count()?);
        }
        ctx.range(0..slots as u64, slots)
            .with(gate.to_owned())
            .for_each(|gate, _| crate::gate::pass(gate))?;
    }
    Ok(())
}
