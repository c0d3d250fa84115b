//! Gives a value of 2 MiB to tasks that wait at a gate: as a broadcast, or else through `with`.

use bobbin::{Bytes, Context, Result};

pub(crate) fn run(ctx: &Context, how: &str, gate: &str) -> Result<()> {
    let (slots, value) = (ctx.wait_for_executors()?, Bytes::from(vec![1; 2 << 20]));
    let numbers = ctx.range(0..2 * slots as u64, 2 * slots);
    let numbers = numbers.with(gate.to_owned()).map(|gate, _| crate::gate::pass(gate));
    let broadcast = ctx.broadcast(value.clone());
    for _ in 0..2 {
        let sizes = match how {
            "broadcast" => numbers.with(broadcast.clone()).map(|value, ()| value.len()),
            _ => numbers.with(value.clone()).map(|value, ()| value.len()),
        };
        println!("{}", sizes.min()?);
    }
    Ok(())
}
