//! A shuffle whose two reducers wait at a gate. It prints `before`, and then `sum 4950`.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, gate: &str) -> Result<()> {
    ctx.wait_for_executors()?;
    println!("before");
    let sums = ctx.range(0..100, 2).map(|n| (n % 10, n)).reduce_by_key(|a, b| a + b);
    let held = sums.with(gate.to_owned()).map(|gate, (_, sum)| {
        eprintln!("a task is at the gate");
        crate::gate::pass(gate);
        sum
    });
    println!("sum {}", held.collect()?.iter().sum::<u64>());
    Ok(())
}
