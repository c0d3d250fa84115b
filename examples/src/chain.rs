//! One job of many small shuffles in a row.

use bobbin::{Context, Result};

use crate::Args;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [length] = args.numbers()?;
    let mut pairs = ctx.range(0..1000, 2).map(|i| (i, i));
    for _ in 0..length {
        let moved = pairs.map(|(key, value)| ((key * 7 + 1) % 1000, value + key));
        pairs = moved.shuffle_into(2).reduce_by_key(|a, b| a + b);
    }
    println!("sum {}", pairs.map(|(key, value)| key * value).reduce(|a, b| a + b)?);
    Ok(())
}
